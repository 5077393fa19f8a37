"""Writing the journal: in the same commit as the change."""

from __future__ import annotations  # or each call evaluates its inner functions' annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from tf_memory.engine import operations
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import NOTHING, Decision, Operation
from tf_memory.journal import format
from tf_memory.journal.format import Change, Detail, JournalEntry
from tf_memory.journal.links import CameFrom, Route
from tf_memory.model.checks import check_short_text
from tf_memory.model.limits import MAX_REASON_LENGTH
from tf_memory.model.rows import Ref, Row, Rows

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Note:
    """What an entry says about itself."""

    actor: str
    action: str
    reason: str | None = None
    summary: str | None = None
    detail: Detail = Detail.VALUES
    undoes: str | None = None
    operation: str | None = None
    route: Route | None = None

    def __post_init__(self) -> None:
        check_short_text(self.actor, "actor")
        check_short_text(self.reason or "", "reason")

    def entry(
        self, head: Row | None, now: int, salt: int, rows: Iterable[Row | None], count: int = 0
    ) -> JournalEntry:
        """The entry that follows `head`. `rows` are those that it changes, as they were."""
        seen = format.id_time(str(head.value)) if head and format.id_number(head) else 0
        for row in rows:
            if row and (row.updated_at or 0) > seen:
                seen = row.updated_at or 0
        in_doubt = format.is_behind(now, seen)
        return JournalEntry(
            format.next_id(head, now, salt),
            now,
            _printable(self.actor),
            self.action,
            _printable(self.reason) if self.reason else None,
            _printable(self.summary) if self.summary else None,
            self.detail,
            count,
            self.undoes,
            operation=self.operation,
            route=self.route,
            clock_in_doubt=in_doubt,
            later_seen=seen if in_doubt else None,
        )


class Recorder:
    """Commits operations as one journal entry, which appears with the first row that changes.

    Await one call at a time, and change each key once.
    """

    def __init__(self, gateway: Gateway, note: Note) -> None:
        self.entry: JournalEntry | None = None
        self.conceal: Callable[[Change], Change] = format.without_values
        """What is recorded of a change if the entry keeps no values."""
        self._gateway = gateway
        self._note = note
        self._unindexed: set[Ref] = set()
        self.came_from: dict[Ref, CameFrom] = {}
        """For the keys that the next commit moves in."""

    async def commit_each(self, steps: Sequence[Operation[T]]) -> list[T]:
        """As `Gateway.commit_each`."""
        return await self.commit(operations.together(steps)) if steps else []

    async def commit(self, operation: Operation[T]) -> T:
        """As `Gateway.commit`."""
        if self._note.detail is Detail.VALUES:
            self._unindexed = await self._gateway.unindexed(operation.refs)
        result, self.entry = await self._gateway.commit(self._recorded(operation))
        return result

    def reword(self, edit: Callable[[str | None], str | None]) -> None:
        """Edit the reason, from the next commit on."""
        reason = edit(self._note.reason)
        self._note = replace(self._note, reason=reason and reason[:MAX_REASON_LENGTH])
        if self.entry is not None:
            self.entry = replace(self.entry, reason=edit(self.entry.reason))

    def _recorded(self, operation: Operation[T]) -> Operation[tuple[T, JournalEntry | None]]:
        begun, salt = self.entry, format.new_salt()

        def decide(rows: Rows, now: int) -> Decision[tuple[T, JournalEntry | None]]:
            writes, result = operation.decide(rows, now)
            if not writes:
                return NOTHING, (result, begun)
            written = dict(writes)
            if begun is None:
                before = map(rows.get, writes)
                entry = self._note.entry(rows[format.HEAD], now, salt, before, len(writes))
                written[format.HEAD] = Row(entry.id)
                written |= format.due_rows(entry)
            else:
                entry = replace(begun, count=begun.count + len(writes))
            first = entry.count - len(writes)
            if entry.detail is Detail.VALUES and not (self._unindexed or self.came_from):
                written |= format.plain_change_rows(entry.id, first, rows, writes)
            elif entry.detail is not Detail.COUNT:
                for number, (ref, row) in enumerate(writes.items(), first):
                    change = self._change(ref, rows[ref], row)
                    written |= format.change_rows(entry.id, number, change)
            written[format.entry_ref(entry.id)] = format.entry_row(entry)
            return written, (result, entry)

        refs = operation.refs if begun else [*operation.refs, format.HEAD]
        return Operation(refs, decide, operation.prefixes, operation.unindexed)

    def _change(self, ref: Ref, before: Row | None, after: Row | None) -> Change:
        effect = format.effect_of(before, after)
        unindexed, came_from = ref in self._unindexed, self.came_from.get(ref)
        change = Change(ref, effect, before, after, unindexed=unindexed, came_from=came_from)
        return change if self._note.detail is Detail.VALUES else self.conceal(change)


def _printable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
