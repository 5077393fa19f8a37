"""The one entrance for an operator's changes: masks, erasure and the journal are applied here."""

import contextlib
import enum
from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from tf_memory.admin import sequence
from tf_memory.admin.placement import Placement
from tf_memory.engine.batches import chunks
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import Decision, Operation, together, unless_changed, write_exactly
from tf_memory.engine.scratch import Scratch
from tf_memory.journal import acks, ageing
from tf_memory.journal.erasure import Eraser, Erasure, quoting, rewording, without_names
from tf_memory.journal.format import ERASED, Change, Detail, JournalEntry
from tf_memory.journal.journaled_gateway import recorder
from tf_memory.journal.kept_drafts import KeptDrafts
from tf_memory.journal.links import CameFrom
from tf_memory.journal.recorder import Note
from tf_memory.journal.staged import StagedRecorder
from tf_memory.model import locks
from tf_memory.model.errors import InputError, StoreError
from tf_memory.model.limits import MAX_REASON_LENGTH
from tf_memory.model.mask import refuse_new_mask
from tf_memory.model.remains import UntilCompacted
from tf_memory.model.rows import Ref, Row, Rows, Space, unless_expired
from tf_memory.model.whole_words import Match, Word

T = TypeVar("T")

_MOVED_AWAY = "copies of keys that were moved to another tenant"


class Origin(enum.Enum):
    """Where the values come from. A store may hold the mask's text, and must get it back."""

    TYPED = enum.auto()
    """No value may gain a mask."""
    FILE = enum.auto()
    """An export, which may have been edited: only a new key may bring a mask."""
    STORE = enum.auto()
    """The journal, a verified backup or another store: values are written as they were."""


@dataclass(frozen=True, slots=True)
class Intent(Note):
    """What an operator means to do: its journal entry's heading, and how it is guarded."""

    origin: Origin = Origin.TYPED
    whole_tenant: bool = False
    """Whether it brings a tenant as it was, with whatever its host does not read."""
    erases: Erasure | None = None
    """What the journal must lose of the keys that it changes."""
    compacts: bool = False
    """Whether their old bytes must leave the store's files too."""
    staying: Container[Ref] = ()
    """Keys of which an erase takes only the earlier values."""
    word: Word | None = None
    """What an erase takes out of every reason and summary, even if it changes no key."""

    def erasing(self, erasure: Erasure) -> "Intent":
        """The same change, keeping no copy of what it replaces or removes."""
        return replace(self, detail=Detail.KEYS, erases=erasure, compacts=True)


class Entrance:
    """One change in one tenant, which becomes one journal entry. End it with `finish`."""

    def __init__(self, gateway: Gateway, intent: Intent) -> None:
        self._gateway = gateway
        self._placement = Placement(gateway)
        self._drops_names = intent.erases in (Erasure.NAME, Erasure.NAME_AND_DIGEST)
        self._pattern: list[str] = []
        if intent.action == "erase" and intent.summary:  # a pattern, which quotes the names
            self._pattern, intent = [intent.summary], replace(intent, summary=None)
        if intent.word and intent.reason:
            reason = intent.word.replace(intent.reason, ERASED, Match.INSIDE)
            intent = replace(intent, reason=reason[:MAX_REASON_LENGTH])
        self._intent = intent
        self._remark: JournalEntry | None = None
        self._recorder = recorder(gateway, intent)
        self._eraser = Eraser(gateway, intent.erases or Erasure.VALUES, intent.staying)
        self._forgetting = None
        if intent.erases:
            from tf_memory.recording.erasure import Forgetting  # which a program's start can skip

            self._recorder.conceal = self._eraser.conceal
            self._forgetting = Forgetting(gateway, purging=not intent.compacts)
        self._remains: list[str] = []
        self._erased = Scratch().new_list() if intent.compacts else None

    @property
    def entry(self) -> JournalEntry | None:
        """None until something has changed."""
        return self._recorder.entry or self._remark

    async def commit(self, steps: Sequence[Operation[T]]) -> list[T]:
        """One batch. Each step changes keys that no other step of this change does."""
        if not (self._intent.undoes or self._intent.whole_tenant):
            await self._check_new_keys(steps)
        going = await self._erase_history(steps) if self._intent.erases else []
        is_new = self.entry is None
        try:
            results = await self._record(steps)
        finally:
            if is_new and self.entry is not None:
                await sequence.note(self.entry)
        if self._intent.compacts and len(steps) == 1:  # another change may have come in between
            self._note_erased(await self._eraser.forget(going))
        return results

    async def check_typed_key(self, ref: Ref) -> None:
        """Ahead of a change to a key that was named and not seen: is it in the right place?"""
        action = self._intent.action
        await self._placement.require_meant(
            ref, deleting=action in ("delete", "erase"), erasing=action == "erase"
        )

    async def remark(self, changes: Sequence[Change]) -> JournalEntry:
        """In place of any commit: record changes that write no key, as acknowledgements do."""
        self._remark = await acks.record(self._gateway, self._intent, changes)
        await sequence.note(self._remark)
        return self._remark

    def expect(self, came_from: dict[Ref, CameFrom]) -> None:
        """Say which keys the next batch moves in, so that an undo can take them back."""
        self._recorder.came_from = came_from

    async def put_back(self, rows: Rows) -> list[Ref]:
        """Without transactions: take removals back where the key is still absent. Gives those."""
        assert isinstance(self._recorder, StagedRecorder)
        done = await self._gateway.commit_each(
            [unless_changed(ref, None, write_exactly(ref, row)) for ref, row in rows.items()]
        )
        restored = [ref for ref, wrote in zip(rows, done, strict=True) if wrote]
        await self._recorder.discount(len(restored))
        return restored

    async def finish(self) -> list[str]:
        """Gives sentences on what may remain of what was erased."""
        gateway = self._gateway
        if word := self._intent.word:
            await self._unquote(word)
        if self.entry is not None:
            await ageing.trim_in_passing(gateway, self.entry.count)
        remains = [*self._eraser.remains, *self._remains]
        for tenant, refs in self._eraser.formerly.items():
            remains += await self._finish_old_names(tenant, refs)
        if self._erased is not None and (self._erased or word):
            remains += await compact_erased(gateway, (ref for ref, _ in self._erased.items()))
        remains += await self._forgetting.finish() if self._forgetting else []
        return list(dict.fromkeys(remains))

    async def _record(self, steps: Sequence[Operation[T]]) -> list[T]:
        if self._forgetting is None:
            return await self._commit_guarded(steps)
        async with self._forgetting.batch():
            results = await self._commit_guarded(steps)
            refs = [ref for done in zip(steps, results, strict=True) for ref in _dealt_with(*done)]
            await self._forgetting.forget(refs, self.entry)
        self._remains += KeptDrafts(self._gateway).remove(refs.__contains__)
        return results

    async def _commit_guarded(self, steps: Sequence[Operation[T]]) -> list[T]:
        if self._gateway.atomic and steps:  # they share no key, so one guard does for all
            return await self._recorder.commit(self._guarded(together(steps)))
        return await self._recorder.commit_each([self._guarded(step) for step in steps])

    async def _finish_old_names(self, tenant: str, refs: Collection[Ref]) -> list[str]:
        """Of erased keys that had been moved. That tenant's journal has lost their copies."""
        from tf_memory.recording.erasure import Forgetting

        forgetting = Forgetting(source := self._gateway.of_tenant(tenant))
        async with forgetting.batch():
            await forgetting.forget([ref for ref in refs if ref.scope is not Space.JOURNAL], None)
        if tenant == self._gateway.tenant:
            self._note_erased(refs)
            return await forgetting.finish()
        note = Note(self._intent.actor, "erase", None, _MOVED_AWAY, Detail.KEYS)
        with contextlib.suppress(StoreError):  # compacting meets it again, and reports it
            await acks.record(source, note, [])
        return await compact_erased(source, refs) + await forgetting.finish()

    async def _unquote(self, word: Word) -> None:
        def edit(text: str | None) -> str | None:
            return text and word.replace(text, ERASED)

        entries = await quoting(self._gateway, word)
        if entries and self.entry is None:
            await self.remark([])
        for some in chunks(entries, self._gateway.batch_rows()):
            await self._gateway.commit_each([rewording(entry, edit) for entry in some])

    def _guarded(self, step: Operation[T]) -> Operation[T]:
        """The step under the rules of every operator's change: no new mask, no revived lock."""
        origin = self._intent.origin

        def decide(rows: Rows, now: int) -> Decision[T]:
            writes, result = step.decide(rows, now)
            kept = dict(writes)
            for ref, row in writes.items():
                if row is None:
                    continue
                if origin is Origin.TYPED or (origin is Origin.FILE and rows[ref]):
                    _refuse_mask(ref, unless_expired(rows[ref], now), row, origin)
                if ref.key.startswith(locks.PREFIX):
                    kept[ref] = locks.unless_revived(ref, rows[ref], row, now)
            return kept, result

        return step.deciding(decide)

    async def _check_new_keys(self, steps: Sequence[Operation[Any]]) -> None:
        gateway, placement = self._gateway, self._placement
        if (doubts := await placement.doubter()) is None:
            return
        for step in steps:
            if any(map(doubts, step.refs)):
                rows = await gateway.read_for(step)
                with gateway.error_context(step.refs[0]):
                    writes, _ = step.decide(rows, gateway.now())
                for ref, row in writes.items():
                    if row is not None and rows[ref] is None:
                        await placement.require_creatable(ref)

    async def _erase_history(self, steps: Sequence[Operation[Any]]) -> list[Ref]:
        """Ahead of the change, so that an interruption leaves a key to erase, not a hidden copy."""
        gateway, eraser = self._gateway, self._eraser
        refs = [ref for step in steps for ref in step.refs]
        known, going = set(await eraser.with_history(refs)), []
        for step in steps:
            if not known.isdisjoint(step.refs):
                rows = await gateway.read_for(step)
                with gateway.error_context(step.refs[0]):
                    _, result = self._guarded(step).decide(rows, gateway.now())
                going += [ref for ref in _dealt_with(step, result) if ref in known]
        if self._drops_names:
            names = [*self._pattern, *(ref.key for ref in refs if ref not in self._intent.staying)]
            if word := self._intent.word:  # which is taken out only where it stands alone
                names = [name for name in names if name != word.text]
            self._pattern = []
            self._recorder.reword(partial(without_names, names))
            await eraser.unquote(names)
        self._note_erased([*refs, *await eraser.forget(going)])
        return going

    def _note_erased(self, refs: Iterable[Ref]) -> None:
        if self._erased is not None:
            self._erased.extend((ref, ()) for ref in refs)


def _refuse_mask(ref: Ref, before: Row | None, row: Row, origin: Origin) -> None:
    try:
        if before or origin is Origin.TYPED:
            refuse_new_mask(before.value if before else "", row.value)
    except InputError as error:
        raise error.at("", ref) from None


def _dealt_with(step: Operation[Any], result: object) -> list[Ref]:
    """A step gives the outcome of its key, or of each of several. None is a skip."""
    outcomes = result if isinstance(result, dict) and result else {step.refs[0]: result}
    return [ref for ref, outcome in outcomes.items() if outcome is not None]


async def compact_erased(gateway: Gateway, refs: Iterable[Ref]) -> list[str]:
    """As `Gateway.compact`, but a failure is one more sentence on what may remain."""
    try:
        return await gateway.compact(refs)
    except StoreError as error:  # the change itself is made
        return [
            UntilCompacted(f"{error.problem}. Old bytes may remain until the store is compacted.")
        ]
