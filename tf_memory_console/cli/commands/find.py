"""`tf-memory find`."""

import click

from tf_memory import State, StoreError
from tf_memory.find import Hit, find
from tf_memory_console.cli import options
from tf_memory_console.cli.key_table import KeyTable
from tf_memory_console.cli.session import Session
from tf_memory_console.text import figures
from tf_memory_console.text.visible import visible


@options.command(
    [
        click.Argument(["text"]),
        options.EXPIRED,
        options.ONLY_TENANT,
        options.ONLY_WORKFLOW,
        options.REVEAL,
    ],
    ["find cus_8841 -s tenants/", "find 'lock:*' -w 'Order sync'", "find timeout --json"],
)
async def run(session: Session, text: str, expired: bool) -> None:
    """List the keys whose name or value holds a text.

    Case does not count, and neither do JSON's escapes. TEXT is also tried as a glob.
    """
    state = State.EXPIRED if expired else State.LIVE
    with KeyTable(session) as table:
        for tenant, workflow in await session.scopes():
            with session.continue_on_error():
                hits = find(
                    session.store, text, tenants=[tenant.name], workflow=workflow, state=state
                )
                async for hit in hits:
                    if isinstance(hit, StoreError):
                        raise hit
                    await _add(session, table, hit)
    if session.out.is_terminal or not table.count:
        session.hint(f"{figures.counted(table.count, 'key')}.")


async def _add(session: Session, table: KeyTable, hit: Hit) -> None:
    entry, settings = hit.entry, session.settings
    if not settings.json:
        as_listed = hit.in_key or not entry.is_text or (settings.reveal and not entry.cut)
        await table.add_one(entry, value=None if as_listed else visible(hit.excerpt))
    elif not entry.cut:
        await table.add_one(entry)
    elif whole := await session.store.tenant(entry.tenant).entry(entry.workflow, entry.key):
        await table.add_one(whole)
