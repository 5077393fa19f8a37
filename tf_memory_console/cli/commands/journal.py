"""`history` and `undo`."""

import heapq
from collections.abc import AsyncIterator
from typing import NamedTuple

import click

from tf_memory import Address, Change, JournalEntry, Tenant
from tf_memory_console.cli import changing, chronicle, completion, options
from tf_memory_console.cli.options import command
from tf_memory_console.cli.output import Styled
from tf_memory_console.cli.session import Session


class _Event(NamedTuple):
    tenant: Tenant
    entry: JournalEntry
    changes: list[Change] | None = None
    """Those that were asked about; None if they are not read yet."""


@command(
    "history",
    [options.TENANT, options.WORKFLOW, options.REVEAL],
    [
        "history -n 10",
        "history cursor:orders -t acme -w 'Order sync'",
        "history --id mjt0b1c2 -t acme --json",
    ],
)
@click.argument("key", required=False, shell_complete=completion.keys)
@click.option("-n", "--limit", type=click.IntRange(1), metavar="N", help="Only the newest N.")
@click.option("--id", "change", metavar="ID", help="One change, with every key and whole diffs.")
async def history_command(
    session: Session, key: str | None, limit: int | None, change: str | None
) -> None:
    """Show who changed what, when and why, newest first.

    With no KEY it covers every tenant, or the one of -t, or the workflow of -w.
    """
    options.either({"KEY": key, "--id": change})
    if change is not None:
        await _show_whole(session, change)
        return
    shown = 0
    async for event in _of_tenants(session) if key is None else _of_key(session, key):
        with session.sparing_others():
            await _show(session, event, of_key=key is not None, first=not shown)
        if (shown := shown + 1) == limit:
            break
    if not shown:
        session.aside("No change is on record. The journal has operators' changes, not workflows'.")


@command(
    "undo",
    [options.TENANT, options.UNASKED, *options.CHANGING],
    ["undo -t acme", "undo mjt0b1c2 -t acme --reason 'wrong tenant'"],
    writing=True,
)
@click.argument("id", required=False)
async def undo_command(session: Session, id: str | None) -> None:
    """Take back a change, or your latest in the tenant.

    The exact bytes and the expiry come back. A key that was written since is left alone, with
    status 3. Undoing again with no ID goes further back.
    """
    session.require_writable()
    tenant = await session.tenant()
    with changing.bulk_work(session, "Restoring") as progress:
        report = await session.operator.undo(
            tenant.name, id, reason=session.reason, progress=progress
        )
    if (new_id := report.entries.get(tenant.name)) is not None:
        entry, cautions = await tenant.journal.entry(new_id), changing.Cautions(session)
        async for ref, effect in ((c.ref, c.effect) async for c in tenant.journal.changes(entry)):
            cautions.add(Address(tenant.name, ref.workflow, ref.key), deleting=effect == "deleted")
        if not session.settings.json:
            await _show(session, _Event(tenant, entry), of_key=False, first=True)
            session.out.line()
        await cautions.tell()
    await changing.tell_report(session, report, "Restored", way_back="To redo")


async def _of_key(session: Session, key: str) -> AsyncIterator[_Event]:
    tenant, address = await session.address(key)
    async for entry, change in tenant.journal.of_key(address.workflow, key):
        yield _Event(tenant, entry, [change])


async def _of_tenants(session: Session) -> AsyncIterator[_Event]:
    """The tenants' journals, merged by time."""
    sources = [_of_tenant(session, *scope) for scope in await session.scopes()]
    newest: list[tuple[int, int, _Event]] = []

    async def advance(number: int) -> None:
        if (event := await anext(sources[number], None)) is not None:
            heapq.heappush(newest, (-event.entry.at, number, event))

    for number in range(len(sources)):
        await advance(number)
    while newest:
        _, number, event = heapq.heappop(newest)
        yield event
        await advance(number)


async def _of_tenant(
    session: Session, tenant: Tenant, workflow: str | None
) -> AsyncIterator[_Event]:
    with session.sparing_others():
        async for entry in tenant.journal.entries():
            if workflow is None:
                yield _Event(tenant, entry)
            elif changes := await chronicle.first_changes(tenant, entry, workflow):
                yield _Event(tenant, entry, changes)


async def _show(session: Session, event: _Event, *, of_key: bool, first: bool) -> None:
    (tenant, entry, changes), out = event, session.out
    if changes is None:
        changes = await chronicle.first_changes(tenant, entry)
    if session.settings.json:
        reveal = session.settings.reveal
        fields = chronicle.heading_fields(tenant.name, entry, reveal=reveal)
        listed = [chronicle.change_fields(tenant.name, each, reveal=reveal) for each in changes]
        if listed and (of_key or entry.count == 1):
            fields |= listed[0]
        else:
            masked = any(each.get("masked") for each in listed)
            fields |= {"changes": listed} | ({"masked": True} if masked else {})
        out.json(fields)
        return
    if not first:
        out.line()
    chronicle.show_heading(session, tenant.name, entry)
    for change in changes:
        await chronicle.show_change(session, tenant.name, change, whole=False)
    if not of_key and 0 < len(changes) < entry.count:
        rest = changing.pasteable(session, ["history", "--id", entry.id, "-t", tenant.name])
        out.line(Styled(f"  and {entry.count - len(changes):,} more: {rest}", "faint"))


async def _show_whole(session: Session, id: str) -> None:
    tenant, reveal = await session.tenant(), session.settings.reveal
    entry, workflow = await tenant.journal.entry(id), await session.workflow(tenant)
    heading, listed = chronicle.heading_fields(tenant.name, entry, reveal=reveal), False
    if not session.settings.json:
        chronicle.show_heading(session, tenant.name, entry)
    async for change in chronicle.changes_in(tenant, entry, workflow):
        listed = True
        if session.settings.json:
            session.out.json(heading | chronicle.change_fields(tenant.name, change, reveal=reveal))
        else:
            await chronicle.show_change(session, tenant.name, change, whole=True)
    if session.settings.json and not listed:
        session.out.json(heading)
