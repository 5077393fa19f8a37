"""`tf-memory history`."""

import contextlib
import heapq
from collections.abc import AsyncGenerator, AsyncIterator
from datetime import datetime
from typing import NamedTuple, TypeAlias

import click

from tf_memory import Change, JournalEntry, StoreError, Tenant, past
from tf_memory.model.times import parse_past, to_ms
from tf_memory.past import Revision
from tf_memory_console.cli import history_format, options
from tf_memory_console.cli.session import Session
from tf_memory_console.iterators import take
from tf_memory_console.text import figures
from tf_memory_console.text.past import HOW_TO_RECORD


class _Journaled(NamedTuple):
    tenant: Tenant
    entry: JournalEntry
    changes: list[Change] | None
    """Those that were asked about, if they are read already."""

    @property
    def at(self) -> int:
        return self.entry.at


_Event: TypeAlias = _Journaled | Revision

_OPTIONS = [
    options.value("-n --limit", "N", "Only the newest N.", type=click.IntRange(1)),
    options.value("--since", "TIME", "Only from this time on, such as 02:00 or -3h."),
    options.value("--actor", "NAME", "Only this operator's changes."),
    options.flag("--recorded", "With no KEY: the workflows' recorded changes too."),
    options.value("--id", "ID", "One change, with every key and whole diffs."),
]


@options.command(
    [options.OPTIONAL_KEY, *_OPTIONS, options.TENANT, options.WORKFLOW, options.REVEAL],
    [
        "history -n 10",
        "history cursor:orders -t acme -w 'Order sync' --since -12h",
        "history --id mjt0b1c2x7k4qa -t acme --json",
    ],
)
async def run(
    session: Session,
    key: str | None,
    limit: int | None,
    since: str | None,
    actor: str | None,
    recorded: bool,
    id: str | None,
) -> None:
    """Show who changed what, when and why, newest first.

    If the store has a recording, a KEY's history has the changes of workflows too, each with the
    run that was active. With no KEY it covers every tenant, or that of -t, or the workflow of -w.
    """
    options.either({"KEY": key, "--id": id})
    if id is not None:
        tenant = await session.tenant()
        entry, workflow = await tenant.journal.entry(id), await session.workflow(tenant)
        await history_format.print_whole_entry(session, tenant, entry, workflow)
        return
    start = None if since is None else parse_past(since, session.store.present.now())
    recorded = (recorded or key is not None) and actor is None
    recorded = recorded and await _has_recording(session, start)
    if key is None:
        events = _of_tenants(session, start, recorded)
    else:
        events = _of_key(session, key, start, recorded)
    shown = passed_over = 0
    async with contextlib.aclosing(events):
        async for event in events:
            if isinstance(event, _Journaled) and actor not in (None, event.entry.actor):
                passed_over += 1
                continue
            if shown and not session.settings.json:
                session.out.line()
            with session.continue_on_error():
                if isinstance(event, Revision):
                    await history_format.print_revision(session, event)
                else:
                    newest = not (shown or passed_over)
                    await history_format.print_entry(
                        session, *event, of_key=key is not None, newest=newest
                    )
            if (shown := shown + 1) == limit:
                break
    if not shown:
        session.hint("No change is on record.")
    if key is not None and actor is None and not recorded:
        session.hint(f"The journal has only operators' changes. {HOW_TO_RECORD}")


async def _has_recording(session: Session, start: datetime | None) -> bool:
    """It says what the recording lacks. One that cannot be read must not hide the journal."""
    try:
        extent = await past.extent(session.store)
    except StoreError as error:
        session.fail(error)
        return False
    if extent is not None and start is not None and to_ms(start) < extent.start:
        session.out.warn(f"The recording starts only at {figures.instant(extent.start)}.")
    if extent is not None and extent.open_gap(session.store.now()):
        session.out.warn(f"No recorder has looked since {figures.instant(extent.end)}.")
    return extent is not None


async def _of_key(
    session: Session, key: str, start: datetime | None, recorded: bool
) -> AsyncGenerator[_Event, None]:
    tenant, address = await session.address(key)
    found = past.history(tenant, address.workflow, key, since=start, recorded=recorded)
    async with contextlib.aclosing(found):
        async for item in found:
            yield item if isinstance(item, Revision) else _Journaled(tenant, item[0], [item[1]])


async def _of_tenants(
    session: Session, start: datetime | None, recorded: bool
) -> AsyncGenerator[_Event, None]:
    """The tenants' journals and recorded changes, merged by time."""
    scopes = await session.scopes()
    sources = [_journal(*scope, start) for scope in scopes]
    sources += [past.revisions(*scope, since=start) for scope in scopes if recorded]
    newest: list[tuple[int, int, _Event]] = []

    async def advance(number: int) -> None:
        with session.continue_on_error():
            if (event := await anext(sources[number], None)) is not None:
                heapq.heappush(newest, (-event.at, number, event))

    for number in range(len(sources)):
        await advance(number)
    while newest:
        _, number, event = heapq.heappop(newest)
        yield event
        await advance(number)


async def _journal(
    tenant: Tenant, workflow: str | None, start: datetime | None
) -> AsyncIterator[_Event]:
    async for entry in tenant.journal.entries():
        if start is not None and entry.at < to_ms(start) and not entry.clock_in_doubt:
            return
        changes = history_format.changes_in(tenant, entry, workflow)
        if workflow is None:
            yield _Journaled(tenant, entry, None)
        elif first := await take(changes, history_format.KEYS_SHOWN):
            yield _Journaled(tenant, entry, first)
