"""Taking rows from one place to another, so that no failure and no other writer can lose one.

Within a tenant that has transactions, a row leaves and arrives in one commit. Anywhere else it
arrives first, and leaves only if it is still the row that arrived.
"""

from __future__ import annotations  # or each call evaluates its inner functions' annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tf_memory.admin.bulk import Bulk, Outcomes
from tf_memory.admin.entrance import Entrance, Intent
from tf_memory.engine.batches import BATCH_ROWS, Batcher
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import NOTHING, Decision, Operation, together
from tf_memory.journal.links import CameFrom, Route
from tf_memory.model.errors import StoreError, UnknownOutcomeError
from tf_memory.model.limits import MAX_TRANSACTION_KEYS
from tf_memory.model.rows import Ref, Row, Rows, unless_expired

_COPIES_HELD = 4
"""A value in a commit is held as read and as written, and twice more for the journal."""


class Swap(NamedTuple):
    """One key's row for another. None is an absent key, and an expired one counts as absent."""

    ref: Ref
    expected: Row | None
    wanted: Row | None
    unindexed: bool = False

    @property
    def size(self) -> int:
        return sum(len(row.value) for row in (self.expected, self.wanted) if row)

    def applies(self, row: Row | None, now: int) -> bool:
        return unless_expired(row, now) == unless_expired(self.expected, now)

    def back(self) -> Swap:
        return self._replace(expected=self.wanted, wanted=self.expected)

    def step(self) -> Operation[bool | None]:
        """Gives whether it wrote, or None if the key holds neither row."""
        ref = self.ref

        def decide(rows: Rows, now: int) -> Decision[bool | None]:
            if rows[ref] == self.wanted:
                return NOTHING, False
            return ({ref: self.wanted}, True) if self.applies(rows[ref], now) else (NOTHING, None)

        return Operation((ref,), decide, unindexed={ref: True} if self.unindexed else {})


class Hop(NamedTuple):
    """One row's way. Either both of its swaps are made, or neither."""

    leave: Swap
    arrive: Swap

    def is_made(self, here: Row | None, there: Row | None) -> bool:
        return (here, there) == (self.leave.wanted, self.arrive.wanted)

    def step(self) -> Operation[bool | None]:
        leave, arrive = self
        both = together([arrive.step(), leave.step()])

        def decide(rows: Rows, now: int) -> Decision[bool | None]:
            if self.is_made(rows[leave.ref], rows[arrive.ref]):
                return NOTHING, False
            writes, (arrived, _) = both.decide(rows, now)
            can = arrived is not None and leave.applies(rows[leave.ref], now)
            return (writes, True) if can else (NOTHING, None)

        return both.deciding(decide)


class Side:
    """One tenant's part in a move, and its entry of the journal."""

    def __init__(self, bulk: Bulk, gateway: Gateway, intent: Intent) -> None:
        self.gateway = gateway
        self.entrance = bulk.entrance(gateway, intent)
        self._report = bulk.report
        self._intent = intent

    @property
    def changes(self) -> int:
        return self.entrance.entry.count if self.entrance.entry else 0

    async def read(self, swaps: Sequence[Swap]) -> list[Row | None]:
        return await self.gateway.each(self.gateway.read, [swap.ref for swap in swaps])

    async def holds(self, swaps: Sequence[Swap]) -> list[bool]:
        """Whether each key is live."""
        rows, now = await self.read(swaps), self.gateway.now()
        return [unless_expired(row, now) is not None for row in rows]

    async def commit(
        self, steps: Sequence[Operation[bool | None]], arriving: Sequence[Hop] = ()
    ) -> list[bool | None]:
        sources = {
            arrive.ref: CameFrom(leave.ref.workflow, leave.ref.key != arrive.ref.key)
            for leave, arrive in arriving
        }
        self.entrance.expect(sources)
        try:
            return await self.entrance.commit(steps) if steps else []
        finally:
            if (entry := self.entrance.entry) is not None:
                self._report.entries[self.gateway.tenant] = entry.id

    async def mend(self, swaps: Sequence[Swap]) -> list[bool | None]:
        """As an entry of its own, because an entry changes each key once."""
        if not swaps or (entry := self.entrance.entry) is None:
            return [None] * len(swaps)
        summary = "keys that could not be moved"
        intent = replace(self._intent, action="undo", summary=summary, undoes=entry.id, route=None)
        return await Entrance(self.gateway, intent).commit([swap.step() for swap in swaps])


class Crossing(Batcher[Hop]):
    """For `async with`: makes hops from one tenant to another, or within one.

    `intents` are those of the source and the target. The report counts a hop as one key.
    """

    def __init__(
        self, bulk: Bulk, source: Gateway, target: Gateway, intents: tuple[Intent, Intent]
    ) -> None:
        super().__init__(self._make, self._batch_size)
        self._bulk = bulk
        within = source.tenant == target.tenant
        self._at_once = within and source.atomic
        leaving = Route() if within else Route.to(target.tenant)
        self.source = self.target = Side(bulk, source, replace(intents[0], route=leaving))
        if not within:
            arriving = replace(intents[1], route=Route.out_of(source.tenant))
            self.target = Side(bulk, target, arriving)

    async def hop(self, hop: Hop) -> None:
        await self.add(hop, (hop.leave.size + hop.arrive.size) * _COPIES_HELD // 2)

    async def __aexit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            await self.flush()
            for side in {self.source, self.target}:
                await side.entrance.finish()

    def _batch_size(self) -> int:
        rows = min(self.source.gateway.batch_rows(), self.target.gateway.batch_rows())
        return MAX_TRANSACTION_KEYS // 2 if self._at_once and rows == BATCH_ROWS else rows

    async def _make(self, hops: list[Hop]) -> None:
        outcomes: Outcomes = dict.fromkeys(hop.leave.ref for hop in hops)
        if self._at_once:
            made = await self.source.commit([hop.step() for hop in hops], hops)
            outcomes = dict(zip(outcomes, made, strict=True))
        else:
            await self._in_turn(hops, outcomes)
        self._bulk.report.applied += sum(map(bool, outcomes.values()))
        self._bulk.tally(self.source.gateway.tenant, outcomes)

    async def _in_turn(self, hops: list[Hop], outcomes: Outcomes) -> None:
        source, target, ready = self.source, self.target, []
        for hop, row in zip(hops, await source.read([h.leave for h in hops]), strict=True):
            if hop.leave.applies(row, source.gateway.now()):
                ready.append(hop)
            elif row == hop.leave.wanted and hop.is_made(row, *await target.read([hop.arrive])):
                outcomes[hop.leave.ref] = False
        wrote = await target.commit([hop.arrive.step() for hop in ready], ready)
        arrived = {hop: how for hop, how in zip(ready, wrote, strict=True) if how is not None}
        earlier = source.changes
        try:
            left = await source.commit([hop.leave.step() for hop in arrived])
        except StoreError as error:
            self._bulk.report.applied += source.changes - earlier
            # Only if no removal can still land: it would take the last copy.
            if source.gateway.atomic and not isinstance(error, UnknownOutcomeError):
                with contextlib.suppress(StoreError):
                    await self._recall([hop for hop in arrived if arrived[hop]])
            raise
        gone = dict(zip(arrived, left, strict=True))
        outcomes |= {hop.leave.ref: True for hop in gone if gone[hop] is not None}
        await self._recall([hop for hop in gone if gone[hop] is None and arrived[hop]])
        outcomes |= dict.fromkeys(await self._rescue([hop for hop in gone if gone[hop]]))

    async def _recall(self, hops: list[Hop]) -> None:
        """Take back the copies of rows that stayed, for as long as the source has the key."""
        stayed = _where(hops, await self.source.holds([hop.leave for hop in hops]))
        recalled = _where(stayed, await self.target.mend([hop.arrive.back() for hop in stayed]))
        held = await self.source.holds([hop.leave for hop in recalled])
        await self.target.mend([h.arrive for h, ok in zip(recalled, held, strict=True) if not ok])

    async def _rescue(self, hops: list[Hop]) -> list[Ref]:
        """Put back what the target lost meanwhile, as it does to a move the other way."""
        held, now = await self.target.holds([h.arrive for h in hops]), self.target.gateway.now()
        lost = [
            hop.leave
            for hop, ok in zip(hops, held, strict=True)
            if not ok and unless_expired(hop.arrive.wanted, now)
        ]
        await self.source.mend([swap.back() for swap in lost])
        return [swap.ref for swap in lost]


def _where(hops: list[Hop], flags: Sequence[bool | None]) -> list[Hop]:
    return [hop for hop, flag in zip(hops, flags, strict=True) if flag]
