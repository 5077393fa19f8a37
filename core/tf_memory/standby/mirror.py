"""Keeping one tenant of a standby as its source has it: keys, records and journal, row for row."""

import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass

from tf_memory.api.clearing import delete_all
from tf_memory.engine.batches import Batcher
from tf_memory.engine.changes import Difference, Finder
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import NOTHING, Decision, Operation, write_exactly
from tf_memory.engine.scanner import Scanned
from tf_memory.journal import format
from tf_memory.model import locks
from tf_memory.model.errors import ConflictError, CorruptError, NotFoundError, StoreError
from tf_memory.model.query import Item, Query
from tf_memory.model.rows import (
    CLAIMS,
    EVERY_SPACE,
    KEY_SPACES,
    Ref,
    Row,
    Rows,
    Space,
    unless_expired,
)
from tf_memory.model.sealed import is_damaged
from tf_memory.model.times import HOUR
from tf_memory.standby.record import Term

FOLLOWED = tuple(Ref(space, "") for space in EVERY_SPACE)

_SEAL = Ref(Space.JOURNAL, f"{format.LOCAL}standby")
"""Says that the tenant is followed, and which incarnation of the source's its rows are from."""
_MANY_KEYS = 10
_ACCEPT = "Its keys stay as they were. If that change is meant, follow with accept= for it."


def travels(ref: Ref) -> bool:
    return ref.scope is not Space.JOURNAL or not (ref == CLAIMS or ref.key.startswith(format.LOCAL))


async def rows_of(gateway: Gateway) -> AsyncIterator[list[Item]]:
    async with contextlib.aclosing(gateway.dump()) as pages:
        async for items in pages:
            yield [item for item in items if travels(item.ref)]


def differences(finder: Finder, start: Space = Space.WORKFLOWS) -> Iterator[Difference]:
    for batch in finder.differences(start):
        finder.accept([found for found in batch if not travels(found.ref)], 0)
        yield from (found for found in batch if travels(found.ref))


def is_loss(found: Difference, now: int) -> bool:
    """Whether it replaces or removes a live key."""
    return found.ref.scope is not Space.JOURNAL and (found.live_until or 0) > now


@dataclass(slots=True)
class _Survey:
    """What a pass would do to the standby."""

    removed: int = 0
    replaced: int = 0
    backdated: int = 0
    """New keys that the source should have had at an earlier pass, by their own time."""
    loses_journal: bool = False
    has_entry: bool = False
    has_erase: bool = False


class Mirror:
    """Its finder's accepted rows are those of the standby; if that is in doubt, it reads them."""

    def __init__(self, scanned: Scanned, term: Term, name: str) -> None:
        self.target = term.gateway(name)
        self.changes = 0
        """How many keys were written, since the caller last set it to 0."""
        self._scanned, self._finder, self._term = scanned, scanned.finder, term
        self._seal: Row | None = None
        self._knows_rows = self._has_rows = self._was_missing = False

    @property
    def is_followed(self) -> bool:
        return _is_sealed(self._seal, self._term)

    def doubt(self) -> None:
        self._knows_rows = False
        self._scanned.look_again()

    async def prepare(self, *, accepted: bool) -> None:
        """Ahead of each look. Reading the standby is how a follower resumes."""
        if accepted:
            self._finder.incarnation = None
        if not self._knows_rows:
            self._seal, self._has_rows = await self.target.read(_SEAL), False
            await self._finder.assume(self._rows())
            self._knows_rows = True

    async def take(self, *, accepted: bool) -> list[str]:
        """Write what the last look has found. Gives sentences on what may remain of an erase."""
        source, term, name = self._finder.gateway, self._term, self.target.tenant
        if (failure := self._scanned.failure) is not None:
            if not isinstance(failure, NotFoundError):
                raise failure
            self._was_missing = True
            if accepted and await source.incarnation() is None:
                await source.require_store()
                return await self._drop()
            raise NotFoundError(failure.problem, _ACCEPT, argument="accept=")
        survey = self._survey()
        if self.is_followed and not accepted:
            await self._require_same_tenant(survey)
        if survey.has_erase and name not in term.record.erasing:
            await term.save(erasing=(*term.record.erasing, name))
        try:
            await self._write()
        except StoreError:
            self.doubt()
            raise
        self._was_missing = False
        if name not in term.record.erasing:
            return []
        if survey.has_erase:  # a look is no snapshot: the next one may bring more of this erase
            self._scanned.look_again()
            return []
        return await self._compact()

    async def _rows(self) -> AsyncIterator[list[Item]]:
        async for items in rows_of(self.target):
            self._has_rows |= bool(items)
            yield items

    def _survey(self) -> _Survey:
        survey, now = _Survey(), self._scanned.seen
        long_ago = (self._term.record.synced_at or 0) - HOUR
        for found in differences(self._finder) if self._has_rows else ():
            ref, row = found.ref, found.row
            if is_loss(found, now):
                survey.removed += row is None
                survey.replaced += row is not None
            elif ref.scope is not Space.JOURNAL:
                survey.backdated += bool(row and row.updated_at and row.updated_at < long_ago)
            elif row is None:
                survey.loses_journal |= ref == format.HEAD
            elif ref.key.startswith(format.ENTRIES):
                survey.has_entry = True
                with contextlib.suppress(CorruptError):  # it is carried as it is
                    survey.has_erase |= format.read_entry(row).detail is format.Detail.KEYS
        # Rows that we have not followed so far have an unknown history, which may hold an erase.
        survey.has_erase |= self._has_rows and not self.is_followed
        return survey

    async def _require_same_tenant(self, survey: _Survey) -> None:
        """Most of its keys may go at once, but not together with a sign that it is another."""
        finder = self._finder
        # On a server the finder renews its `incarnation` only when a row has gone.
        if survey.replaced >= _MANY_KEYS:
            finder.incarnation = await finder.gateway.incarnation()
        is_new = self._seal != self._wanted_seal()
        overwritten = survey.backdated and survey.removed >= _MANY_KEYS and not survey.has_entry
        if not (is_new or overwritten or self._was_missing or survey.loses_journal):
            return
        lost = survey.removed + survey.replaced * (is_new and survey.replaced >= _MANY_KEYS)
        if not lost:
            return
        had = sum([(await self.target.count(Query(space))).live for space in KEY_SPACES])
        if 2 * lost > had:
            problem = "The source's tenant has been emptied, or another has taken its place"
            raise NotFoundError(problem, _ACCEPT, argument="accept=")

    def _wanted_seal(self) -> Row:
        return Row(f"{self._term.record.since} {self._finder.incarnation}")

    async def _write(self) -> None:
        """What leads to a change goes first, so that an erase finds all that a kill has left."""
        finder = self._finder
        async with Batcher(self._commit, self.target.batch_rows) as batches:
            for found in differences(finder, Space.JOURNAL):
                if _goes_first(found):
                    await batches.add(found)
            for found in differences(finder):
                if not _goes_first(found):
                    await batches.add(found, len(found.row.value) if found.row else 0)
        if self._has_rows and self._seal != self._wanted_seal():
            await self._commit([])

    async def _commit(self, batch: list[Difference]) -> None:
        unindexed = await self._finder.gateway.unindexed([f.ref for f in batch if f.row])
        steps = [_step(found.ref, found.row) for found in batch]
        for step in steps:
            step.unindexed = {step.refs[0]: step.refs[0] in unindexed}
        seal = self._wanted_seal()
        if seal != self._seal or self.target.atomic:
            steps.insert(0, _reseal(self._seal, seal))
        await self.target.commit_each(steps)
        self._seal, self._has_rows = seal, True
        self._finder.accept(batch, self._scanned.seen)
        self.changes += sum(found.ref.scope is not Space.JOURNAL for found in batch)

    async def _drop(self) -> list[str]:
        self.doubt()
        self.changes += await delete_all(self.target, EVERY_SPACE)
        self._seal, remains = None, await self._compact()
        await self.target.remove_tenant()
        return remains

    async def _compact(self) -> list[str]:
        """As after an erase, it rewrites no table that all tenants share."""
        target, term = self.target, self._term
        remains = await target.compact(() if target.compacts_all_tenants else None)
        await term.save(erasing=tuple(n for n in term.record.erasing if n != target.tenant))
        return remains


async def is_followed(term: Term, name: str) -> bool:
    return _is_sealed(await term.gateway(name).read(_SEAL), term)


def _is_sealed(seal: Row | None, term: Term) -> bool:
    return seal is not None and seal.text.startswith(f"{term.record.since} ")


def _goes_first(found: Difference) -> bool:
    """The journal's head, index and reminders, and the counters of locks."""
    is_history = found.ref.key.startswith((format.CHANGES, format.ENTRIES))
    return found.ref.scope is Space.JOURNAL and found.row is not None and not is_history


def _step(ref: Ref, row: Row | None) -> Operation[bool]:
    """As the source has it, but a lock's counter never falls, and damage replaces no value."""

    def decide(rows: Rows, now: int) -> Decision[bool]:
        if locks.is_counter(ref) and locks.last_token(rows[ref]) > locks.last_token(row):
            return NOTHING, False
        if row and is_damaged(row.value) and unless_expired(rows[ref], now):
            return NOTHING, False
        return write_exactly(ref, row).decide(rows, now)

    return Operation((ref,), decide)


def _reseal(seen: Row | None, seal: Row) -> Operation[bool]:
    def decide(rows: Rows, now: int) -> Decision[bool]:
        if rows[_SEAL] != seen:
            raise ConflictError("The standby has lost the tenant's rows", "They are copied anew.")
        return NOTHING if seal == seen else {_SEAL: seal}, False

    return Operation((_SEAL,), decide)
