"""Writing the journal without transactions: the intent, the change, then the confirmation.

Whatever fails, and whenever the process ends, a change that was made is on record, and a record
that may not be true is marked as unconfirmed.
"""

import asyncio
import contextlib
import itertools
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from tf_memory.engine import operations
from tf_memory.engine.batches import REQUESTS_AT_ONCE, all_of, chunks
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.key_locks import KeyLock
from tf_memory.engine.operations import NOTHING, Decision, Operation
from tf_memory.journal import format
from tf_memory.journal.format import Change, Detail, JournalEntry
from tf_memory.journal.recorder import Note, Recorder
from tf_memory.model.errors import BusyError, StoreError, UnknownOutcomeError, UnreachableError
from tf_memory.model.rows import Ref, Row, Rows, unless_expired

T = TypeVar("T")

_RETRY_SECONDS = 30.0
_LONGEST_BACKOFF = 1.0
_jitter = random.SystemRandom()


class StagedRecorder(Recorder):
    """For a backend that writes one row at a time: no change is made before it is on record."""

    def __init__(self, gateway: Gateway, note: Note) -> None:
        super().__init__(gateway, note)
        self._numbers = itertools.count()
        self._announcing = KeyLock()
        self._announced = False
        self._applied = 0
        self._settled = True
        """False once the outcome of a change is unknown, or an intent was left standing."""
        self._stray_rows = False
        """Whether a write to the journal that failed may still arrive."""

    async def commit(self, operation: Operation[T]) -> T:
        return (await self.commit_each([operation]))[0]

    async def commit_each(self, steps: Sequence[Operation[T]]) -> list[T]:
        self._gateway.require_writable()
        results: list[T] = []
        try:
            for some in chunks(steps, REQUESTS_AT_ONCE):
                results += await all_of(map(self._stage_in_turn, some))
        except Exception:
            await self._conclude()
            raise
        await self._conclude()
        return results

    async def discount(self, keys: int) -> None:
        """Count keys out of the entry that were changed and then put back."""
        if self.entry is not None:
            self._applied -= keys
            self.entry = replace(self.entry, confirmed=False)
            await self._conclude()

    async def _stage_in_turn(self, step: Operation[T]) -> T:
        gateway, ref = self._gateway, step.refs[0]
        with gateway.error_context(ref):
            async with gateway.key_lock(ref, "intent").held():
                return await self._stage(step)

    async def _stage(self, step: Operation[T]) -> T:
        ref, give_up = step.refs[0], time.monotonic() + _RETRY_SECONDS
        place: Ref | None = None
        index: list[Ref] = []
        try:
            while (started := time.monotonic()) < give_up:
                rows, now = await self._gateway.read_for(step), self._gateway.now()
                writes, result = step.decide(rows, now)
                if not writes:
                    await self._withdraw(place, index)
                    return result
                with self._before_the_change():
                    entry = await self._announce(rows[ref])
                    if entry.detail is not Detail.COUNT:
                        place = place or format.change_ref(entry.id, next(self._numbers))
                        change = self._change(ref, rows[ref], writes[ref])
                        index = format.index_refs(entry.id, change)
                        await self._intend(place, index, change)
                if await self._gateway.commit(_as_intended(step, rows[ref], writes, now)):
                    self._applied += 1
                    if place is not None:
                        await self._settle(_confirm(place))
                    return result
                lost = time.monotonic() - started
                await asyncio.sleep(_jitter.uniform(0, min(4 * lost, _LONGEST_BACKOFF)))
            raise BusyError("The key kept changing, so nothing was written", "Try again.")
        except UnknownOutcomeError:
            self._settled = False
            raise
        except Exception:
            await self._withdraw(place, index)
            raise

    @contextlib.contextmanager
    def _before_the_change(self) -> Iterator[None]:
        try:
            yield
        except UnknownOutcomeError as error:  # a journal row is in doubt, but the key is untouched
            self._stray_rows = True
            raise UnreachableError(
                "The server did not confirm a write to the journal, so the key was not changed",
                "Try again.",
            ) from error

    async def _announce(self, before: Row | None) -> JournalEntry:
        """The entry, stored as unconfirmed."""
        async with self._announcing.held():
            if self.entry is None:
                self.entry = await self._gateway.commit(take_id(self._note, before))
            if not self._announced:
                entry = self.entry = replace(self.entry, confirmed=False)
                rows = {} if self._applied else format.due_rows(entry)
                rows[format.entry_ref(entry.id)] = format.entry_row(entry)
                await self._gateway.commit_each(_exactly(rows))
                self._announced = True
            return self.entry

    async def _intend(self, place: Ref, index: list[Ref], change: Change) -> None:
        # The index first: it is how an erase finds the values.
        intent = format.change_row(replace(change, confirmed=False))
        for operation in _exactly(dict.fromkeys(index, Row(place.key)) | {place: intent}):
            await self._gateway.commit(operation)

    async def _withdraw(self, place: Ref | None, index: list[Ref]) -> None:
        """Remove the intent of a change that certainly was not made."""
        if place and await self._settle(operations.delete(place)) and not self._stray_rows:
            for ref in index:
                await self._settle(operations.delete(ref))

    async def _conclude(self) -> None:
        """Confirm the entry, or remove it if nothing came of it."""
        self._announced = False
        if self.entry is None or self.entry.confirmed:
            return
        entry = self.entry = replace(self.entry, count=self._applied, confirmed=self._settled)
        rows: dict[Ref, Row | None] = {format.entry_ref(entry.id): format.entry_row(entry)}
        if not entry.count and self._settled:
            self.entry = None
            # The reminders stay if an intent may still arrive: they will age it out.
            rows = dict.fromkeys([*rows, *(() if self._stray_rows else format.due_rows(entry))])
        with contextlib.suppress(StoreError):  # then it stays as announced: unconfirmed
            await self._gateway.commit_each(_exactly(rows))

    async def _settle(self, operation: Operation[Any]) -> bool:
        """The caller's outcome is decided, so a failure here only leaves the entry unconfirmed."""
        try:
            await self._gateway.commit(operation)
        except StoreError:
            self._settled = False
            return False
        return True


def _exactly(rows: Rows) -> list[Operation[bool]]:
    return [operations.write_exactly(ref, row) for ref, row in rows.items()]


def take_id(note: Note, before: Row | None) -> Operation[JournalEntry]:
    salt = format.new_salt()

    def decide(rows: Rows, now: int) -> Decision[JournalEntry]:
        entry = note.entry(rows[format.HEAD], now, salt, [before])
        return {format.HEAD: Row(entry.id)}, entry

    return Operation((format.HEAD,), decide)


def _as_intended(
    step: Operation[Any], before: Row | None, writes: Rows, at: int
) -> Operation[bool]:
    """The step, if it still does exactly what the journal says it will."""

    def decide(rows: Rows, now: int) -> Decision[bool]:
        unchanged = rows[step.refs[0]] == before and unless_expired(before, now) == unless_expired(
            before, at
        )
        same = unchanged and step.decide(rows, at)[0] == writes
        return (writes, True) if same else (NOTHING, False)

    return step.deciding(decide)


def _confirm(place: Ref) -> Operation[None]:
    """From the stored row, so that values which were erased meanwhile do not come back."""

    def decide(rows: Rows, now: int) -> Decision[None]:
        if (row := rows[place]) is None:
            return NOTHING, None
        return {place: format.change_row(replace(format.read_change(row), confirmed=True))}, None

    return Operation((place,), decide)
