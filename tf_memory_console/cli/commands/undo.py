"""`tf-memory undo`."""

import click

from tf_memory.cautions import changeset_cautions
from tf_memory_console.cli import changes, history_format, options
from tf_memory_console.cli.session import Session

_ID = click.Argument(["id"], required=False)
_TENANTS_SHOWN = 3
_ALL = options.flag("--all-tenants", "In every tenant that the operation touched.")


@options.command(
    [_ID, _ALL, options.TENANT, options.ALWAYS_CONFIRMED, *options.CHANGE_OPTIONS],
    ["undo -t acme", "undo --all-tenants", "undo mjt0b1c2x7k4qa -t acme --reason 'wrong tenant'"],
    writing=True,
)
async def run(session: Session, id: str | None) -> None:
    """Take back a change, or your latest in the tenant.

    The exact bytes and the expiry come back. A key that was written since is left alone, with
    status 3. Undoing again with no ID goes further back: past a purge, but not past an erase. A
    move is taken back at both its ends.
    """
    session.require_writable()
    settings, operator, store = session.settings, session.operator, session.store
    anywhere = settings.all_tenants and settings.tenant is None
    name = None if anywhere else (await session.tenant(or_else="--all-tenants")).name
    found = await operator.changeset(name, id, all_tenants=settings.all_tenants)
    session.out.warn(*await changeset_cautions(store, found))
    with changes.bulk_work(session, "Restoring") as progress:
        report = await operator.undo_all(found, reason=session.reason, progress=progress)
    for name, new_id in [] if settings.json else list(report.entries.items())[:_TENANTS_SHOWN]:
        with session.continue_on_error():
            tenant = store.tenant(name)
            await history_format.print_entry(session, tenant, await tenant.journal.entry(new_id))
            session.out.line()
    await changes.print_report(session, report, "Restored", undo_label="To redo")
    entry = found.parts[0].entry
    if entry.operation and not settings.all_tenants and not (entry.route and entry.route.other):
        rest = session.command_line("undo", entry.id, "-t", found.tenants[0], "--all-tenants")
        session.hint(("That operation changed other tenants too. For those: ", "muted"), rest)
