"""`tenants`, `ls` and `get`: they read, and change nothing."""

import click

from tf_memory import Glob, State, Summary
from tf_memory.exact import cell_fields
from tf_memory.find import matching
from tf_memory_console.cli import completion, options, wording
from tf_memory_console.cli.listing import Listing, one_entry
from tf_memory_console.cli.missing import no_such_key
from tf_memory_console.cli.options import command
from tf_memory_console.cli.output import Styled
from tf_memory_console.cli.session import Session
from tf_memory_console.cli.table import Column, Table
from tf_memory_console.visible import visible


@command("tenants", [options.ONLY_TENANT], ["tenants -s tenants/", "tenants -t acme --json"])
async def tenants_command(session: Session) -> None:
    """List the tenants, with their counts.

    With -t, it lists that tenant's workflows too.
    """
    out, tenants = session.out, await session.tenants()
    counts = [Column(title, right=True) for title in ("workflows", "keys", "expired", "records")]
    with Table(out, [Column("tenant"), *counts, Column("host")]) as table:
        for tenant in tenants:
            with session.sparing_others():
                summary = await tenant.summary()
                memory, workflows = summary.memory, len(summary.workflows)
                numbers = (workflows, memory.live, memory.expired, summary.records)
                if session.settings.json:
                    fields = {c.title: n for c, n in zip(counts, numbers, strict=True)}
                    out.json(cell_fields("tenant", tenant.name) | fields | {"host": summary.host})
                    continue
                name = Styled(visible(tenant.name), "strong")
                table.add([name, *map(wording.number, numbers), summary.host or ""])
                if session.settings.tenant is not None and summary.workflows:
                    table.flush()
                    _show_workflows(session, summary)
    if not tenants:
        session.aside("The store has no tenant yet.")


@command(
    "ls",
    [options.ONLY_TENANT, options.ONLY_WORKFLOW, options.REVEAL],
    ["ls 'lock:*' -s tenants/", "ls -t acme -w 'Order sync'", "ls --expired --json"],
)
@click.argument("glob", required=False, shell_complete=completion.keys)
@click.option("--expired", is_flag=True, help="Only the expired keys that are not yet removed.")
async def ls_command(session: Session, glob: str | None, expired: bool) -> None:
    """List live keys.

    GLOB covers workflows and records alike. In it * is any text, ? is one character, and \\ makes
    either literal. Quote it, or the shell will expand it.
    """
    pattern = None if glob is None else Glob(glob)
    state = State.EXPIRED if expired else State.LIVE
    with Listing(session) as listing:
        for tenant, workflow in await session.scopes():
            with session.sparing_others():
                found = matching(tenant, pattern, workflow=workflow, state=state)
                await listing.add_all(tenant, found)
    total = wording.counted(listing.count, "expired key" if expired else "key")
    if pattern is not None and not pattern.has_wildcards and not listing.count:
        total += f". A pattern covers the whole key: try '*{visible(pattern.pattern)}*'"
    session.aside(f"{total}.")


@command(
    "get",
    [options.TENANT, options.WORKFLOW, options.ALWAYS_REVEALED],
    ["get cursor:orders -t acme -w 'Order sync'", "get main-session-id --json"],
)
@click.argument("key", shell_complete=completion.keys)
async def get_command(session: Session, key: str) -> None:
    """Print a key's exact text.

    Only on a terminal is a newline added, and are control characters made visible. Nothing is
    masked.
    """
    tenant, address = await session.address(key)
    entry = await tenant.entry(address.workflow, key)
    if entry is None or entry.expired(session.store.now()):
        raise await no_such_key(session, address, entry)
    if session.settings.json:
        session.out.json(await one_entry(session, entry, reveal=True))
    elif session.out.is_terminal:
        session.out.line(visible(entry.text, multiline=True, edges=False))
    else:
        session.out.write(entry.text.encode("utf-8", "surrogateescape"))


def _show_workflows(session: Session, summary: Summary) -> None:
    session.out.line()
    counts = [Column("keys", right=True), Column("expired", right=True)]
    with Table(session.out, [Column("workflow"), Column("id"), *counts]) as table:
        for workflow in summary.workflows:
            name = Styled("(deleted)", "faint") if workflow.gone else visible(workflow.label)
            numbers = map(wording.number, (workflow.count.live, workflow.count.expired))
            table.add([name, visible(workflow.id), *numbers])
