"""One tenant's staged rows beside those of its target: what writing them would do."""

import asyncio
import enum
import math
import operator
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Final, NamedTuple

from tf_memory.api.browsing import Address
from tf_memory.engine.batches import BATCH_ROWS, chunks
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.scratch import Fields
from tf_memory.model.columns import Columns
from tf_memory.model.rows import Ref, Row, Space, new_tuple
from tf_memory.model.sealed import damaged_among
from tf_memory.transfer.merging import Merge
from tf_memory.transfer.provenance import Provenance
from tf_memory.transfer.staging import StagedTenant
from tf_memory.transfer.target import SAME, Found, Seen, TargetReader, seen_of


class Effect(enum.Enum):
    """What a plan would do to a key of its target."""

    CREATE = "create"
    """The key is absent, or has expired."""
    REPLACE = "replace"
    REMOVE = "remove"
    UNCHANGED = "unchanged"


WRITES: Final = (Effect.CREATE, Effect.REPLACE, Effect.REMOVE)


@dataclass(slots=True)
class Tally:
    """How many keys a plan would create, replace, remove, and leave because they are identical."""

    create: int = 0
    replace: int = 0
    remove: int = 0
    unchanged: int = 0
    journal_rows: int = 0
    """Rows of the source's journal that the target lacks."""
    erase: int = 0
    """Keys of which the source has erased values that the target still holds, now or as history."""
    damaged: int = 0
    """Values of the source that cannot be decrypted. None of them replaces a live key."""

    @property
    def writes(self) -> int:
        """How many keys would change."""
        return self.create + self.replace + self.remove

    def __bool__(self) -> bool:
        """Whether anything would be written."""
        return self.writes + self.journal_rows > 0


class Pair(NamedTuple):
    """A key that is to be written, or with nothing `wanted` to be removed."""

    effect: Effect
    seen: Seen | None
    ref: Ref
    wanted: Row | None
    unindexed: bool
    size: int
    """The bytes that it adds to a commit."""


class Difference(NamedTuple):
    """A key that the target does not have as it is wanted."""

    ref: Ref
    wanted: Row | None
    is_there: bool
    planned: bool
    """Whether it differed already when the plan was made."""


class Comparison:
    """Keys that only the target has are removed with `mirror`; else if a copy brought them.

    With `knows_index`, the source tells which memories were searchable, and they are to be so.
    """

    def __init__(
        self, staged: StagedTenant, gateway: Gateway, *, mirror: bool, knows_index: bool
    ) -> None:
        self.staged = staged
        self.gateway = gateway
        self.mirror = mirror
        self.knows_index = knows_index
        self.unsearchable: set[Ref] = set()
        """Memories that the target has, but without the search rows that they are to have."""
        self.now = gateway.now()
        self.tally = Tally()
        self.expired = 0
        """How many of the rows to write have expired already."""
        self.merge = Merge(staged, gateway)
        origin = staged.origin
        self.provenance = None if origin is None else Provenance(gateway, origin, staged.new_list)
        self._reads_all = mirror
        self._found = staged.new_list()
        """What was `Found` for each staged page of which the target had a key."""
        self._removals = staged.new_list()
        self._spared = staged.new_list()
        """The target's keys that stay as they are, as the source's value is damaged."""

    async def make(self, advance: Callable[[int], None]) -> None:
        self.now = await self.gateway.synced_now()
        tally, provenance = self.tally, self.provenance
        if provenance is not None:
            await provenance.load()
            self._reads_all = not provenance.is_first_copy
        await self.merge.make(with_erasures=provenance is not None)
        target = self._target(self._note_other)
        for page in self.staged.keys.pages():
            await self._compare(page, await target.look_up(page))
            if provenance is not None:
                provenance.add(page)
            advance(len(page.keys))
        await target.finish()
        if provenance is not None:
            provenance.flush()
        tally.remove, tally.erase = len(self._removals), len(self.merge.erased)
        tally.journal_rows = self.staged.journal_rows

    async def planned(self, effects: Iterable[Effect]) -> AsyncIterator[list[Pair]]:
        """The keys with these effects, some at a time."""
        for pairs in self._planned(effects):
            await asyncio.sleep(0)
            yield pairs

    def records(self, effects: Iterable[Effect]) -> Iterator[Address]:
        for pairs in self._planned(effects, Space.RECORDS):
            yield from (Address(self.gateway.tenant, None, pair.ref.key) for pair in pairs)

    async def look_again(self, on_difference: Callable[[Difference], None]) -> None:
        """Read the target anew."""

        def on_other(ref: Ref, _: Row) -> None:
            planned = bool(self._removals) and self._removals.get(ref) is not None
            if planned or self.mirror:
                on_difference(Difference(ref, None, True, planned))

        target = self._target(on_other)
        for page, then in self.staged.keys.beside(self._found):
            found = await target.look_up(page) or [None] * len(page.keys)
            if found.count(SAME) < len(found):
                for at, (ref, wanted) in enumerate(zip(page.refs(), page.rows(), strict=True)):
                    if found[at] is not SAME and not self._is_spared(ref):
                        planned = then is None or then[at] is not SAME
                        on_difference(Difference(ref, wanted, found[at] is not None, planned))
        await target.finish()

    def _target(self, on_other: Callable[[Ref, Row], None]) -> TargetReader:
        budget = math.inf if self._reads_all else 2 * len(self.staged.keys)
        return TargetReader(self.gateway, budget, on_other)

    async def _compare(self, page: Columns, found: list[Found] | None) -> None:
        tally, now = self.tally, self.now
        tally.damaged += len(damaged := damaged_among(page.values))
        if found is None:
            tally.create += len(page.keys)
            self.expired += sum(end <= now for end in page.expires if end is not None)
            return
        if self.knows_index and page.workflows[0] is None:
            await self._find_unsearchable(page, found)
        tally.unchanged += found.count(SAME)
        self._spare(page, found, damaged)
        for at, fields in enumerate(found):
            if fields is not SAME:
                seen = Seen(*fields) if fields else None
                self.expired += Row("", None, page.expires[at]).expired(now)
                tally.create += (effect := self._effect(seen)) is Effect.CREATE
                tally.replace += effect is Effect.REPLACE
                if seen and self._was_brought(page.ref(at), seen):
                    self.merge.note_change(page.ref(at), removed=False)
        self._found.add(page.ref(-1), tuple(found))

    def _spare(self, page: Columns, found: list[Found], damaged: list[int]) -> None:
        """The target may hold the last good copy of a damaged value."""
        for at in damaged:
            if isinstance(fields := found[at], tuple) and not Seen(*fields).expired(self.now):
                self._spared.add(page.ref(at), ())
                found[at] = SAME
                if self.provenance is not None:
                    self.provenance.keep(page.ref(at), Seen(*fields).fingerprint)

    def _is_spared(self, ref: Ref) -> bool:
        return bool(self._spared) and self._spared.get(ref) is not None

    async def _find_unsearchable(self, page: Columns, found: list[Found]) -> None:
        """They then count as different."""
        there = {
            ref: at for at, ref in enumerate(page.refs()) if found[at] and not page.unindexed[at]
        }
        for ref in await self.gateway.unindexed(list(there), or_no_index=True):
            self.unsearchable.add(ref)
            if found[at := there[ref]] is SAME:
                found[at] = seen_of(Row(page.values[at]))

    def _note_other(self, ref: Ref, row: Row) -> None:
        if brought := self._was_brought(ref, Seen(*(fields := seen_of(row)))):
            self.merge.note_change(ref, removed=True)
        if brought or self.mirror:
            self._removals.add(ref, fields)

    def _was_brought(self, ref: Ref, seen: Seen) -> bool:
        return self.provenance is not None and self.provenance.brought(ref, seen.fingerprint)

    def _effect(self, seen: Seen | None) -> Effect:
        """Of writing a key that is not as wanted."""
        return Effect.CREATE if seen is None or seen.expired(self.now) else Effect.REPLACE

    def _planned(
        self, effects: Iterable[Effect], space: Space | None = None
    ) -> Iterator[list[Pair]]:
        chosen = [effect for effect in effects if getattr(self.tally, effect.value)]
        if any(effect is not Effect.REMOVE for effect in chosen):
            for page, found in self.staged.keys.beside(self._found, space):
                yield self._pairs(page, found, chosen)
        if Effect.REMOVE in chosen:
            for some in chunks(self._removals.items(space), BATCH_ROWS):
                gone = ((ref, Seen(*seen)) for ref, seen in some)
                yield [
                    Pair(Effect.REMOVE, seen, ref, None, False, len(ref.key) + seen.size)
                    for ref, seen in gone
                ]

    def _pairs(self, page: Columns, found: Fields | None, chosen: list[Effect]) -> list[Pair]:
        sizes = map(operator.add, map(len, page.keys), map(len, page.values))
        keys = page.refs(), page.rows(), page.unindexed, sizes
        if found is None:
            new = zip(repeat(Effect.CREATE), repeat(None), *keys, strict=False)
            return list(map(new_tuple, repeat(Pair), new)) if Effect.CREATE in chosen else []
        pairs = []
        for fields, ref, wanted, unindexed, size in zip(found, *keys, strict=True):
            seen = None if fields is None or fields is SAME else Seen(*fields)
            if (effect := Effect.UNCHANGED if fields is SAME else self._effect(seen)) in chosen:
                size += seen.size if seen else 0
                pairs.append(Pair(effect, seen, ref, wanted, unindexed, size))
        return pairs
