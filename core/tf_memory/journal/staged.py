"""Writing the journal without transactions: the intent, the change, then the confirmation."""

import asyncio
import contextlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from tf_memory import operations
from tf_memory.backends.protocol import PREFIX_ROWS
from tf_memory.backends.query import Query
from tf_memory.errors import BusyError, StoreError, UnknownOutcomeError
from tf_memory.gateway import REQUESTS_AT_ONCE, Gateway, all_of, chunks
from tf_memory.journal import format
from tf_memory.journal.format import Detail, JournalEntry
from tf_memory.journal.recorder import Note, Recorder
from tf_memory.operations import NOTHING, Decision, Operation
from tf_memory.rows import Ref, Row, Rows

T = TypeVar("T")

_ATTEMPTS = 20


class StagedRecorder(Recorder):
    """For a backend that writes one row at a time: no change is made before it is on record."""

    def __init__(self, gateway: Gateway, note: Note) -> None:
        super().__init__(gateway, note)
        self._numbers = itertools.count()
        self._announcing = asyncio.Lock()
        self._applied = 0
        self._in_doubt = False

    async def commit_each(self, steps: Sequence[Operation[T]]) -> list[T]:
        self._gateway.committer.require_writable(self._gateway.tenant)
        results: list[T] = []
        try:
            for some in chunks(steps, REQUESTS_AT_ONCE):
                results += await all_of(map(self._stage, some))
        except StoreError:
            await self._confirm_entry()
            raise
        await self._confirm_entry()
        return results

    async def _stage(self, step: Operation[T]) -> T:
        ref = step.refs[0]
        for _ in range(_ATTEMPTS):
            rows = await self._read(step)
            now = self._gateway.now()
            with self._gateway.naming(ref):
                writes, result = step.decide(rows, now)
            if not writes:
                return result
            entry = await self._announce()
            change, number = self._change(ref, rows[ref], writes[ref]), next(self._numbers)
            intent = format.change_rows(entry.id, number, replace(change, confirmed=False))
            if entry.detail is Detail.COUNT:
                intent = {}
            await self._write(intent)
            if await self._apply(_as_intended(step, rows[ref], writes, now), intent):
                if intent:
                    await self._try_to_write({format.change_ref(entry.id, number): change.to_row()})
                return result
        raise BusyError("The key kept changing, so nothing was written", "Try again.").at(
            self._gateway.tenant, ref
        )

    async def _apply(self, operation: Operation[bool], intent: Rows) -> bool:
        """Make the change. The intent is withdrawn if that certainly did not happen."""
        try:
            applied = await self._gateway.commit(operation)
        except UnknownOutcomeError:
            self._in_doubt = True
            raise
        except StoreError:
            await self._try_to_write(dict.fromkeys(intent))
            raise
        self._applied += applied
        if not applied:
            await self._write(dict.fromkeys(intent))
        return applied

    async def _announce(self) -> JournalEntry:
        """The entry, stored as unconfirmed."""
        async with self._announcing:
            if self.entry is not None and not self.entry.confirmed:
                return self.entry
            rows: dict[Ref, Row] = {}
            if (entry := self.entry) is None:
                entry = self._note.entry(*await self._gateway.commit(_take_id()))
                rows = format.due_rows(entry)
            entry = replace(entry, confirmed=False)
            await self._write(rows | {format.entry_ref(entry.id): entry.to_row()})
            self.entry = entry
            return entry

    async def _confirm_entry(self) -> None:
        if self.entry is None or self.entry.confirmed:
            return
        entry = self.entry = replace(self.entry, count=self._applied, confirmed=not self._in_doubt)
        if entry.count or self._in_doubt:
            await self._try_to_write({format.entry_ref(entry.id): entry.to_row()})
        else:
            self.entry = None
            await self._try_to_write(
                dict.fromkeys([format.entry_ref(entry.id), *format.due_rows(entry)])
            )

    async def _read(self, step: Operation[Any]) -> dict[Ref, Row | None]:
        rows: dict[Ref, Row | None] = {}
        for scope, prefix in step.prefixes:
            found = 0
            async for items in self._gateway.pages(Query(scope, prefix, limit=PREFIX_ROWS)):
                rows.update((item.ref, item.row) for item in items[: PREFIX_ROWS - found])
                if (found := found + len(items)) >= PREFIX_ROWS:
                    break
        return rows | {ref: await self._gateway.read(ref) for ref in step.refs}

    async def _write(self, rows: Mapping[Ref, Row | None]) -> None:
        await self._gateway.commit_each([operations.write_exactly(*pair) for pair in rows.items()])

    async def _try_to_write(self, rows: Mapping[Ref, Row | None]) -> None:
        """The caller's outcome is settled. If this fails, the journal shows it as unconfirmed."""
        with contextlib.suppress(StoreError):
            await self._write(rows)


def _take_id() -> Operation[tuple[str, int]]:
    def decide(rows: Rows, now: int) -> Decision[tuple[str, int]]:
        id = format.next_id(rows[format.HEAD], now)
        return {format.HEAD: Row(id)}, (id, now)

    return Operation((format.HEAD,), decide)


def _as_intended(
    step: Operation[Any], before: Row | None, writes: Rows, at: int
) -> Operation[bool]:
    """The step, if it still does exactly what the journal says it will."""

    def decide(rows: Rows, now: int) -> Decision[bool]:
        same = rows[step.refs[0]] == before and step.decide(rows, at)[0] == writes
        return (writes, True) if same else (NOTHING, False)

    return Operation(step.refs, decide, step.prefixes)
