"""All that is known of one key's past, from every source, for a screen to show at once."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from tf_memory.api.browsing import Address
from tf_memory.api.store import Store
from tf_memory.api.tenant import Tenant
from tf_memory.api.watching import Event, EventKind
from tf_memory.journal.format import Change, JournalEntry
from tf_memory.model.arguments import checked
from tf_memory.model.catalog import Run
from tf_memory.model.errors import StoreError
from tf_memory.model.rows import Row
from tf_memory.model.times import HOUR, MINUTE
from tf_memory.past.key_history import Revision, history
from tf_memory.past.recorded_times import Extent, extent
from tf_memory.recording.coverage import Gap

Happening: TypeAlias = Revision | tuple[JournalEntry, Change] | Gap

_MOST_CHARACTERS = 8_000_000
_EFFECTS = {EventKind.DELETE: "deleted", EventKind.EXPIRE: "expired"}


@dataclass(slots=True)
class Timeline:
    """One key's changes, newest first, with the gaps of the recording between them."""

    items: list[Happening] = field(default_factory=list)
    complete: bool = True
    """False if there are older changes than were asked for."""
    recorded: Extent | None = None
    """None if there is no recording, or it cannot be read."""
    failure: StoreError | None = None
    """Why the recording cannot be read."""

    def rows(self) -> list[tuple[int, Row | None]]:
        """What the key held from each time on, oldest first. None where that is not known."""
        held: list[tuple[int, Row | None]] = []
        for item in reversed(self.items):
            if isinstance(item, Gap):
                held.append((item.start, None))
                if item.end is not None and len(held) > 1:
                    held.append((item.end, held[-2][1]))
            elif isinstance(item, Revision):
                held.append((item.at, item.after))
            elif not item[1].is_remark:
                held.append((item[0].at, item[1].after))
        return held


@checked
async def timeline(
    store: Store, address: Address, seen: Sequence[Event] = (), *, limit: int = 100
) -> Timeline:
    """The key's last changes in the journal and the recording, and those of `seen` that they lack.

    It gives fewer than `limit` if the values are large. `seen` is as `ChangeLog.of` gives it.
    A recording that cannot be read hides nothing else.
    """
    tenant, found = store.tenant(address.tenant), Timeline()
    try:
        found.recorded = await extent(store, address.tenant)
        items, is_all = await _latest(tenant, address, limit, recorded=True)
    except StoreError as error:
        found.recorded, found.failure = None, error
        items, is_all = await _latest(tenant, address, limit, recorded=False)
    erases = [_time(item) for item in items if _is_erase(item)]
    seen = [e for e in seen if all((e.after or 0) > at for at in erases)]  # ahead of its log
    end = -1 if found.recorded is None else found.recorded.end
    news = [e for e in seen[: limit + 1] if e.at > end and not any(_is_it(e, i) for i in items)]
    items = [*await _with_runs(tenant, address.workflow, news), *items]
    if news:
        items.sort(key=_time, reverse=True)
    found.items, found.complete = items[:limit], is_all and len(items) <= limit
    if found.recorded is not None:
        _add_gaps(found, found.recorded, store.now())
    return found


def revision_of(event: Event, run: Run | None = None) -> Revision:
    """A watch's event as a change in a history. It lacks a row that was too large to keep."""
    entry = event.entry
    effect = _EFFECTS.get(event.kind, "created" if event.is_new else "changed")
    after = None if entry is None or entry.cut else entry.row
    exact = event.kind is EventKind.EXPIRE or bool(entry and entry.row.updated_at == event.at)
    times = event.at, exact, event.after, event.seen
    return Revision(event.address, effect, event.before, after, *times, False, run)


async def _latest(
    tenant: Tenant, address: Address, most: int, recorded: bool
) -> tuple[list[Happening], bool]:
    """And whether those are all."""
    items, size = list[Happening](), 0
    changes = history(tenant, address.workflow, address.key, recorded=recorded)
    async with contextlib.aclosing(changes):
        async for item in changes:
            if len(items) == most or size > _MOST_CHARACTERS:
                return items, False
            items.append(item)
            change = item if isinstance(item, Revision) else item[1]
            size += sum(len(row.value) for row in (change.before, change.after) if row)
    return items, True


def _is_erase(item: Happening) -> bool:
    return not isinstance(item, Gap | Revision) and not (item[1].has_values or item[1].is_remark)


def _time(item: Happening) -> int:
    if isinstance(item, Gap):
        return item.start
    return item.at if isinstance(item, Revision) else item[0].at


def _is_it(event: Event, item: Happening) -> bool:
    """Whether the journal or the recording has this change too."""
    if isinstance(item, Gap) or not (event.after or 0) - HOUR <= _time(item) <= event.seen + MINUTE:
        return False
    change = item if isinstance(item, Revision) else item[1]
    if (entry := event.entry) is None:
        return change.effect == _EFFECTS[event.kind] and event.before in (None, change.before)
    if (row := change.after) is None or event.before not in (None, change.before):
        return row == entry.row
    return row[1:] == entry.row[1:] and row.value[: len(entry.value)] == entry.value


async def _with_runs(tenant: Tenant, workflow: str | None, events: list[Event]) -> list[Revision]:
    active: Sequence[Run] = ()

    async def run_at(id: str, time: int) -> Run | None:
        ended = [
            run for run in await tenant.runs(id, before=time, limit=1) if run.last_seen >= time
        ]
        started = [run for run in (*active, *ended) if (run.started_at or 0) <= time]
        return max(started, key=lambda run: run.started_at or 0, default=None)

    if workflow is None or not events:
        return [revision_of(event) for event in events]
    active = [run for run in (await tenant.catalog(runs=True)).runs.get(workflow, ()) if run.active]
    return [
        revision_of(e, await run_at(workflow, e.at) if e.entry and revision_of(e).exact else None)
        for e in events
    ]


def _add_gaps(found: Timeline, recorded: Extent, now: int) -> None:
    oldest = -1 if found.complete else _time(found.items[-1])
    for gap in filter(None, (*recorded.gaps, recorded.open_gap(now))):
        if oldest <= gap.start < now:
            older = (n for n, item in enumerate(found.items) if _time(item) <= gap.start)
            found.items.insert(next(older, len(found.items)), gap)
