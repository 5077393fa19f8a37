"""`tf-memory drop`."""

import click

from tf_memory_console.cli import changes, options
from tf_memory_console.cli.exit_status import ExitStatus
from tf_memory_console.cli.session import Session
from tf_memory_console.text import reports
from tf_memory_console.text.figures import counted
from tf_memory_console.text.visible import visible


@options.command(
    [options.tenant("The tenant to remove."), options.YES],
    ["drop -t acme", "drop -t acme --yes"],
    writing=True,
)
async def run(session: Session) -> None:
    """Remove a tenant with all its keys and its history, for good.

    With no --yes it previews, and asks only on a terminal. A file of Medea or Triggerfish is never
    dropped. A program that still writes to the tenant starts it anew.
    """
    if session.settings.tenant is None:
        raise click.UsageError("Name the tenant to drop with -t/--tenant.")
    store, out, tenant = session.store, session.out, await session.tenant()
    await store.require_droppable(tenant.name)
    summary, name = await tenant.summary(), visible(tenant.name)
    keys, workflows = summary.memory.live, sum(bool(each.count) for each in summary.workflows)
    total = keys + summary.records
    action = (
        f"Drop the tenant {name}, with {counted(keys, 'key')} in {counted(workflows, 'workflow')},"
        f" {counted(summary.records, 'record')} and its history"
    )
    out.warn(reports.NO_UNDO)
    if not await changes.confirm_preview(session, action, 1):
        if session.settings.json:
            out.json({"tenant": tenant.name, "keys": total, "dropped": False})
        return
    session.if_interrupted = "Some of its keys may be gone. Run it again to finish."
    with out.progress("Dropping") as show:
        count = await store.drop_tenant(tenant.name, progress=lambda done: show(done, total))
    fields = {"tenant": tenant.name, "keys": count, "dropped": True}
    session.result(
        fields, ("Dropped", "good"), f" the tenant {name}: {counted(count, 'key')} went."
    )
    if tenant.name in await store.tenants():
        left = await tenant.summary()
        if left.memory or left.records:
            session.raise_status(ExitStatus.TROUBLE)
            out.warn("A program has written to it again. Stop that, then drop it once more.")
        else:
            out.warn("It is empty, but this store still lists its name.")
