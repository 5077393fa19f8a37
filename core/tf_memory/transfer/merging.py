"""Merging a source's journal into the target's: what is new, and what the source has erased."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import NOTHING, Decision, Operation
from tf_memory.journal import format
from tf_memory.journal.erasure import Erasure
from tf_memory.journal.format import Detail, JournalEntry
from tf_memory.journal.old_entries import OldEntries
from tf_memory.model import locks
from tf_memory.model.query import Query
from tf_memory.model.rows import Ref, Row, Rows, Scope, Space
from tf_memory.model.sealed import is_damaged
from tf_memory.transfer.staging import Details, JournalRow, StagedTenant


class Merge:
    def __init__(self, staged: StagedTenant, target: Gateway) -> None:
        self.erased = staged.new_list()
        """The target's keys of which the source has erased something, each with the `Erasure`."""
        self.reworded: dict[Ref, JournalEntry] = {}
        """The target's entries from whose reason or summary the source has erased something."""
        self._staged = staged
        self._target = target
        self._head, self._details, self._entries = staged.head, staged.details, staged.entries
        self._known = staged.new_list()
        self._spare_ids: dict[str, str] = {}
        self._old = OldEntries(0)
        self._erased_digests: set[str] = set()
        self._erased_in: set[Scope] = set()
        """Where keys were erased that nothing identifies any more."""

    async def make(self, *, with_erasures: bool) -> None:
        """Leave in the staged journal what the target is to get."""
        if not self._staged.journal_rows:
            return
        self._old = OldEntries(self._target.now())
        for _, (value, *_) in self._entries.items():
            self._old.add(format.read_entry(Row(value)))
        self._known.extend(self._staged.damaged_history.items())  # no change without its entry
        await self._find_known(with_erasures)
        counters = {ref: Row(row[0]) for ref, row in self._head.items() if locks.is_counter(ref)}
        for ref, here in (await self._target.read_together([*counters])).items():
            if not _is_later(ref, counters[ref], here):
                self._head.discard(ref)
        if with_erasures and self._find_new_erasures():
            await self._find_erased_history()
        self._keep_new()

    def note_change(self, ref: Ref, *, removed: bool) -> None:
        """Of a row from the source that is now to go. If in doubt, it counts as erased."""
        if ref.scope in self._erased_in or (
            self._erased_digests and format.digest_of(ref) in self._erased_digests
        ):
            self._note(ref, Erasure.NAME_AND_DIGEST if removed else Erasure.VALUES)

    async def _find_known(self, with_erasures: bool) -> None:
        """An entry that the target has is left as it is there, with what was erased of it."""
        async for items in self._target.pages(Query(Space.JOURNAL, format.ENTRIES)):
            for ref, row, _ in items:
                if (theirs := self._entry(ref)) is None or is_damaged(row.value):
                    continue
                ours = format.read_entry(row)
                if format.author_of(theirs) != format.author_of(ours):
                    spare = self._spare_ids[theirs.id] = format.spare_id(theirs)
                    if (spared := await self._target.read(format.entry_ref(spare))) is None:
                        continue
                    ours = format.entry_at(format.entry_ref(spare), spared)
                self._known.add(ref, ())
                if with_erasures and _erasures_in(theirs) > _erasures_in(ours):
                    self.reworded[format.entry_ref(ours.id)] = theirs

    def _find_new_erasures(self) -> bool:
        new = (format.read_entry(Row(row[0])) for _, row in self._entries.missing_from(self._known))
        erasures = {format.entry_ref(entry.id) for entry in new if entry.detail is Detail.KEYS}
        for key, value in self._details if erasures else ():
            if key.startswith(format.CHANGES) and format.entry_of(key) in erasures:
                change = format.read_change(Row(value))
                if digest := change.digest if change.erased else format.digest_of(change.ref):
                    self._erased_digests.add(digest)
                else:
                    self._erased_in.add(change.ref.scope)
        return bool(erasures)

    async def _find_erased_history(self) -> None:
        """The source has forgotten the names, but the target has them in the same entries."""
        now = self._target.now()
        sources = {format.entry_ref(spare): id for id, spare in self._spare_ids.items()}
        changes = self._staged.new_list()
        changes.extend(
            (Ref(Space.JOURNAL, key), (value,))
            for key, value in self._details
            if key.startswith(format.CHANGES)
        )
        async for items in self._target.pages(Query(Space.JOURNAL, format.CHANGES)):
            for place, row, _ in items:
                head = format.entry_of(place.key)
                if spared := head and sources.get(head):
                    place, _ = format.under_id(place, Row(""), spared)
                entry, fields = self._entry(format.entry_of(place.key)), changes.get(place)
                if entry is None or fields is None or (entry.id in self._spare_ids and not spared):
                    continue
                ours, theirs = format.read_change(row), format.read_change(Row(fields[0]))
                if theirs.erased and not ours.erased:
                    self._note(ours.ref, Erasure.NAME_AND_DIGEST)
                elif ours.has_values and not theirs.has_values and entry.has_values(now):
                    self._note(ours.ref, Erasure.VALUES)

    def _note(self, ref: Ref, erasure: Erasure) -> None:
        self.erased.add(ref, (erasure.value,))

    def _keep_new(self) -> None:
        """Without the values that have aged, and under a spare id where the target has that one."""
        staged = self._staged
        staged.details, staged.entries = Details(staged.new_list()), staged.new_list()
        staged.add_history(chain(self._new_details(), self._new_entries()))
        if staged.journal_rows == len(self._head):
            self._head.discard(format.HEAD)

    def _new_details(self) -> Iterator[JournalRow]:
        now = self._target.now()

        @lru_cache(maxsize=1024)
        def about(ref: Ref | None) -> tuple[bool, JournalEntry | None]:
            return bool(ref and self._known and self._known.get(ref) is not None), self._entry(ref)

        for key, value in self._details:
            is_change = key.startswith(format.CHANGES)
            if not (is_change or self._known or self._spare_ids):
                yield key, value
                continue
            is_known, entry = about(format.entry_of(key))
            if is_known:
                continue
            row = Row(value)
            if is_change and not (entry and entry.has_values(now)):
                row = format.change_row(format.without_values(format.read_change(row)))
            if entry and (spare := self._spare_ids.get(entry.id)):
                ref, row = format.under_id(Ref(Space.JOURNAL, key), row, spare)
                yield ref.key, row.value
            else:
                yield key, row.value

    def _new_entries(self) -> Iterator[JournalRow]:
        for ref, (value,) in self._entries.missing_from(self._known):
            row = Row(value)
            if spare := self._spare_ids:
                entry = format.read_entry(row)
                undoes, undone_by = (
                    id and spare.get(id, id) for id in (entry.undoes, entry.undone_by)
                )
                entry = replace(
                    entry, id=spare.get(entry.id, entry.id), undoes=undoes, undone_by=undone_by
                )
                ref, row = format.entry_ref(entry.id), format.entry_row(entry)
            yield ref.key, row.value

    def _entry(self, ref: Ref | None) -> JournalEntry | None:
        fields = None if ref is None else self._entries.get(ref)
        if ref is None or fields is None:
            return None
        return replace(format.read_entry(Row(fields[0])), aged=ref in self._old)


def _erasures_in(entry: JournalEntry) -> int:
    return f"{entry.reason}{entry.summary}".count(format.ERASED)


def adopt_wording(ref: Ref, theirs: JournalEntry) -> Operation[None]:
    def decide(rows: Rows, now: int) -> Decision[None]:
        if (row := rows[ref]) is None:
            return NOTHING, None
        entry = replace(format.read_entry(row), reason=theirs.reason, summary=theirs.summary)
        return {ref: format.entry_row(entry)}, None

    return Operation((ref,), decide)


def adopt(theirs: list[JournalRow]) -> Operation[None]:
    """Add journal rows from a backup or another store. What is here already wins."""
    new = {Ref(Space.JOURNAL, key): Row(value) for key, value in theirs}

    def decide(rows: Rows, now: int) -> Decision[None]:
        return {ref: row for ref, row in new.items() if _is_later(ref, row, rows[ref])}, None

    return Operation(list(new), decide)


def _is_later(ref: Ref, row: Row, here: Row | None) -> bool:
    """The head and the counters of locks' tokens only ever rise. A damaged row is mended."""
    if here is not None and is_damaged(here.value):
        return True
    if here is None or locks.is_counter(ref):
        return here is None or locks.last_token(here) < locks.last_token(row)
    return ref == format.HEAD and format.id_number(here) < format.id_number(row)
