"""Ageing the journal out: values after 7 days and entries after a year, by `elapsed` time."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Sequence
from typing import Any, Final, NamedTuple

import msgspec

from tf_memory.engine.batches import BATCH_ROWS, chunks
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import NOTHING, Decision, Operation, delete, write_exactly
from tf_memory.journal import elapsed, format
from tf_memory.journal.elapsed import Reading
from tf_memory.journal.erasure import concealing
from tf_memory.journal.old_entries import OldEntries
from tf_memory.model.errors import BusyError, StoreError
from tf_memory.model.query import Item, Query, whole_item
from tf_memory.model.rows import Ref, Row, Rows, Space, to_bytes, to_text
from tf_memory.model.times import HOUR, SECOND, Clock

CLOCK: Final = Ref(Space.JOURNAL, f"{format.LOCAL}clock")

_ROWS_IN_PASSING = 1000
_ROWS_WHERE_COSTLY = 20
_REST, _REST_IF_BUSY = HOUR, 5 * SECOND
_FIRST_LOOK_SECONDS, _CLOSING_SECONDS = 0.2, 1.0
_AGES = {"values": format.VALUES_KEPT_MS, "entry": format.ENTRIES_KEPT_MS}


class _State(msgspec.Struct):
    readings: list[Reading] = []
    unfinished: bool = False
    """Whether something may have aged that is not removed yet."""


class _Reminder(NamedTuple):
    ref: Ref
    due: int
    stage: str
    id: str
    done: str
    """The key of the last change that was dealt with."""

    @classmethod
    def of(cls, item: Item) -> "_Reminder":
        _, due, stage, id = item.ref.key.split(":")
        return cls(item.ref, int(due), stage, id, to_text(item.row.value))


class Upkeep:
    """Ages the journals of the tenants that a store writes to, in the background."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        """It only paces the work. Every write reads it, and a server's would cost more."""
        self._rests: dict[str, tuple[int, int]] = {}
        self._running: dict[str, tuple[asyncio.Task[None], list[int]]] = {}
        """Each tenant's task, and the times that it has yet to note."""

    def is_resting(self, tenant: str) -> bool:
        rest = self._rests.get(tenant)
        return rest is not None and rest[0] <= self._clock() < rest[1]

    async def start(self, gateway: Gateway) -> None:
        """On a server, stay for its first look, so that an idle store has no request in flight."""
        if gateway.closed:
            return
        tenant, now = gateway.tenant, gateway.now()
        self._rest(tenant, _REST)
        running = self._running.get(tenant)
        if running is not None and _is_under_way(running[0]):
            running[1].append(now)
        else:
            times = [now]
            task = gateway.start_chore(self._run(gateway, times))
            self._running[tenant] = task, times
            if gateway.remote:
                await asyncio.wait([task], timeout=_FIRST_LOOK_SECONDS)

    async def finish(self) -> None:
        """Wait a moment for it, or a program that writes once and ends would never age anything."""
        if tasks := [task for task, _ in list(self._running.values()) if _is_under_way(task)]:
            await asyncio.wait(tasks, timeout=_CLOSING_SECONDS)

    def _rest(self, tenant: str, length: int) -> None:
        now = self._clock()
        self._rests[tenant] = now - length, now + length

    async def _run(self, gateway: Gateway, times: list[int]) -> None:
        try:
            await self._catch_up(gateway, times)
        except asyncio.CancelledError:  # as `finish`, for a loop that ends with the store open
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CLOSING_SECONDS):
                    await self._catch_up(gateway, times)
            raise

    async def _catch_up(self, gateway: Gateway, times: list[int]) -> None:
        while taken := times[:]:
            try:
                await trim(gateway, wait=False, times=taken)
            except BusyError:
                self._rest(gateway.tenant, _REST_IF_BUSY)
            except StoreError:
                pass  # the application's own calls report what is wrong
            del times[: len(taken)]


def _is_under_way(task: asyncio.Task[None]) -> bool:
    return not task.done() and task.get_loop() is asyncio.get_running_loop()


async def trim(
    gateway: Gateway, budget: float = math.inf, *, wait: bool = True, times: Sequence[int] = ()
) -> None:
    """Note the time, or these `times`, and remove what has aged, up to about `budget` rows.

    Beside a running host it does nothing without consent, and little with it.
    """
    if await gateway.read(format.HEAD) is None:
        return
    state, times = _read_state(await gateway.read(CLOCK)), times or [gateway.now()]
    wanted = any(elapsed.wants_reading(state.readings, at) for at in times)
    if not wanted and not state.unfinished:
        return
    if await gateway.running_host():
        if not gateway.beside_host:
            return
        budget = min(budget, _ROWS_WHERE_COSTLY)
    if wanted:
        # Two, as the newest is often the change that was made just now.
        newest = await gateway.scan(Query(Space.JOURNAL, format.ENTRIES, reverse=True, limit=2))
        known = [Reading(format.entry_at(ref, row).at, ref.key) for ref, row, _ in newest.items]
        [state] = await gateway.commit_each([_note(known[::-1], times)], wait=wait)
    if state.unfinished and await _remove(gateway, _aged(gateway, state.readings), budget, wait):
        await gateway.commit_each([_note_finished(state)], wait=wait)


async def trim_in_passing(gateway: Gateway, added: int) -> None:
    """After a change that added rows: trim more than that, and never wait or fail for it."""
    budget = (_ROWS_IN_PASSING if gateway.atomic else _ROWS_WHERE_COSTLY) + 3 * added
    with contextlib.suppress(StoreError):
        await trim(gateway, budget, wait=False)


async def past_their_values(gateway: Gateway) -> set[Ref]:
    """The entries whose values are no longer shown, and may not have been removed yet."""
    now = await gateway.synced_now()
    kept = {format.entry_ref(r.id): r.due async for r in _reminders(gateway, "values", math.inf)}
    if not (due := [ref for ref, at in kept.items() if at <= now]):
        return set()
    found = set(filter((await OldEntries.of(gateway)).__contains__, kept))
    for refs in chunks((ref for ref in due if ref not in found), BATCH_ROWS):
        rows = zip(refs, await gateway.each(gateway.read, refs), strict=True)
        found.update(ref for ref, row in rows if row is None)  # intents that no entry announces
    return found


def _read_state(row: Row | None) -> _State:
    try:
        return _State() if row is None else msgspec.json.decode(to_bytes(row.value), type=_State)
    except ValueError:
        return _State()  # to count anew only delays ageing


def _state_row(state: _State) -> Rows:
    return {CLOCK: Row(msgspec.json.encode(state).decode())}


def _note(entries: Sequence[Reading], times: Sequence[int]) -> Operation[_State]:
    """An entry is a reading too, of its writer's clock."""

    def decide(rows: Rows, now: int) -> Decision[_State]:
        readings = _read_state(rows[CLOCK]).readings
        newest = readings[-1].newest if readings else ""
        readings += [entry for entry in entries if entry.newest > newest]
        head = format.entry_ref(to_text(row.value)).key if (row := rows[format.HEAD]) else ""
        newest = max([head, *(reading.newest for reading in readings[-1:])])
        for at in times:
            if elapsed.wants_reading(readings, at):
                readings.append(Reading(at, newest))
        unfinished = bool(elapsed.horizon(readings, now, format.VALUES_KEPT_MS))
        state = _State(elapsed.thinned(readings), unfinished)
        return _state_row(state), state

    return Operation((CLOCK, format.HEAD), decide)


def _note_finished(state: _State) -> Operation[None]:
    def decide(rows: Rows, now: int) -> Decision[None]:
        unchanged = _read_state(rows[CLOCK]) == state
        return _state_row(_State(state.readings)) if unchanged else NOTHING, None

    return Operation((CLOCK,), decide)


async def _reminders(gateway: Gateway, stage: str, until: float) -> AsyncIterator[_Reminder]:
    async for items in gateway.pages(Query(Space.JOURNAL, format.DUE, f":{stage}:", limit=50)):
        for reminder in map(_Reminder.of, items):
            if reminder.due > until:
                return
            yield reminder


async def _aged(gateway: Gateway, readings: Sequence[Reading]) -> AsyncIterator[_Reminder]:
    now = gateway.now()
    for stage, age in _AGES.items():
        if horizon := elapsed.horizon(readings, now, age):
            # A clock that was ahead must not keep values until its own date comes.
            until = math.inf if stage == "values" else now
            async for reminder in _reminders(gateway, stage, until):
                young = now < reminder.due <= now + age
                if not young and format.entry_ref(reminder.id).key <= horizon:
                    yield reminder


async def _remove(
    gateway: Gateway, reminders: AsyncIterator[_Reminder], budget: float, wait: bool
) -> bool:
    """False if the budget ran out."""
    work: list[Operation[Any]] = []
    progress: list[Operation[Any]] = []

    async def commit() -> None:
        for steps in (work, progress):  # so that an interruption repeats work and never skips it
            await gateway.commit_each(steps[:], wait=wait)
            steps.clear()

    async for reminder in reminders:
        while True:
            room = gateway.batch_rows()
            steps, done = await _age(gateway, reminder, int(max(1, min(budget, room - len(work)))))
            work += steps
            progress.append(write_exactly(reminder.ref, Row(done) if done else None))
            budget -= len(steps) + 1
            if done or budget <= 0 or len(work) + len(progress) >= room:
                await commit()
            if budget <= 0:
                return False
            if not done:
                break
            reminder = reminder._replace(done=done)
    await commit()
    return True


async def _age(
    gateway: Gateway, reminder: _Reminder, limit: int
) -> tuple[list[Operation[Any]], str | None]:
    """The next steps for a reminder and, if more follow, the key of the last change in them."""
    id, done = reminder.id, reminder.done
    after = whole_item(Ref(Space.JOURNAL, done), Row("")) if done else None
    page = await gateway.scan(
        Query(Space.JOURNAL, format.changes_prefix(id), after=after, limit=limit)
    )
    steps: list[Operation[Any]] = []
    for ref, row, _ in page.items:
        if reminder.stage == "values":
            steps.append(concealing(ref, format.without_values))
        else:
            steps += map(delete, [*format.index_refs(id, format.read_change(row)), ref])
    if page.more:
        return steps, page.items[-1].ref.key
    if reminder.stage == "entry":
        if any(format.read_change(item.row).effect == format.ACKNOWLEDGED for item in page.items):
            steps.append(delete(format.ack_marker(id)))
        steps.append(delete(format.entry_ref(id)))
    return steps, None
