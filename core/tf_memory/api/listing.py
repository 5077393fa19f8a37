"""The keys of many tenants as one list, read by the page from any place in it.

Each tenant's views are merged. The rows that were last read of each are kept until its version
changes, so that scrolling and following thousands of tenants asks only a few of them.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Hashable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from tf_memory.api.browsing import Entry, View
from tf_memory.api.fanout import across
from tf_memory.api.store import Store
from tf_memory.api.tenant import Tenant
from tf_memory.model.errors import StoreError
from tf_memory.model.query import NEVER, Count, Item, Order, sum_of
from tf_memory.model.rows import Ref, Row, Space, to_bytes

Position: TypeAlias = tuple[int, bytes, bool, bytes, bytes, int]
"""Rank, tenant, whether it is a record, workflow, key; and -1 or 1 for just before or after it."""

_LOWEST: Position = -(2**64), b"", False, b"", b"", 0
_HIGHEST: Position = 2**64, b"", False, b"", b"", 0
_FIRST_LOOK = 8
_ROWS_KEPT = 50_000
_CHECKED_PER_TURN = 50


class Strand(NamedTuple):
    """One of the sorted runs of which each tenant's part of a list is made."""

    view: View
    rank: int | None
    """That of all its rows, if they have the same."""


@dataclass(slots=True)
class _Known:
    """All the rows of a tenant's strand from `low` to `high`, in ascending order."""

    rows: list[tuple[Position, Entry]]
    low: Position
    high: Position


@dataclass(slots=True)
class _Seen:
    version: Hashable | None
    rows: dict[Strand, _Known] = field(default_factory=dict)
    counts: dict[Strand, Count] = field(default_factory=dict)


class Listing:
    """A view over some tenants, or all. Ties go by tenant, then workflows before records.

    The view's scope is a workflow's id, `Space.WORKFLOWS` or `Space.RECORDS`; `records` adds the
    records to it. Of several tenants, one that cannot be read is in `failures`, and is left out.
    The entries of a page hold only the first `PREVIEW_BYTES` of their values.
    """

    PREVIEW_BYTES = 400

    def __init__(
        self, store: Store, view: View, tenant: str | None = None, *, records: bool = False
    ) -> None:
        self.view = view
        self.failures: dict[str, StoreError] = {}
        """By tenant."""
        self._store = store
        self._only = None if tenant is None else store.tenant(tenant)
        self._views = [view, *[replace(view, scope=Space.RECORDS)] * records]
        self._names: list[str] | None = None if tenant is None else [tenant]
        self._seen: dict[str, _Seen] = {}
        self._unchecked: deque[str] = deque()
        self._rows_kept = 0

    async def page(
        self,
        after: Entry | None = None,
        *,
        backwards: bool = False,
        limit: int = 100,
        so_far: Callable[[list[Entry], int, int], None] | None = None,
    ) -> list[Entry]:
        """As `Tenant.page`. `so_far` gets the best rows yet, and how many tenants of how many."""
        if self._only is not None:
            return await self._only.page(
                self.view, after=after, backwards=backwards, limit=limit, preview=self.PREVIEW_BYTES
            )
        rising, names = backwards == self.view.reverse, await self._tenants()
        best: list[tuple[Position, Entry]] = []

        def is_beaten(position: Position) -> bool:
            if len(best) < limit:
                return False
            return position >= best[-1][0] if rising else position <= best[-1][0]

        def result() -> list[Entry]:
            return [entry for _, entry in (reversed(best) if backwards else best)]

        async def merge(tenant: Tenant) -> AsyncIterator[None]:
            for strand in self._strands():
                edge, wanted = after, limit
                if strand.rank is not None and is_beaten(_start(tenant.name, strand)):
                    continue
                if len(best) == limit and not self._store.metered:
                    wanted = _FIRST_LOOK
                while True:
                    rows, more = await self._following(tenant, strand, edge, rising, wanted)
                    if rows and not is_beaten(rows[0][0]):
                        best[:] = sorted(best + rows, key=itemgetter(0), reverse=not rising)[:limit]
                    if not more or is_beaten(rows[-1][0]):
                        break
                    edge, wanted = rows[-1][1], limit
                if after is not None and strand.rank is None and not self._store.metered:
                    # The page on the other side is asked for next, and its file is open only now.
                    await self._following(tenant, strand, after, not rising, _FIRST_LOOK)
            yield

        asked = [name for name in (names if rising else names[::-1]) if name not in self.failures]
        async with aclosing(self._each(asked, merge)) as turns:
            done = 0
            async for _ in turns:
                done += 1
                if so_far is not None:
                    so_far(result(), done, len(asked))
        return result()

    async def count(self, before: Entry | None = None) -> Count:
        """The size of the list; with `before`, of the part ahead of that entry."""
        if self._only is not None:
            return await self._only.count(self.view, before=before)
        counts: list[Count] = []

        async def add(tenant: Tenant) -> AsyncIterator[None]:
            counts.extend([await self._counted(tenant, each, before) for each in self._strands()])
            yield

        names = [name for name in await self._tenants() if name not in self.failures]
        async with aclosing(self._each(names, add)) as turns:
            async for _ in turns:
                pass
        return sum_of(counts)

    async def entries(self) -> AsyncIterator[Entry]:
        """Every entry, whole and as it is now, tenant by tenant."""
        for name in await self._tenants():
            try:
                for view in self._views:
                    in_key_order = replace(view, order=Order.KEY, reverse=False)
                    async for entry in self._matches(self._store.tenant(name), in_key_order):
                        yield entry
            except StoreError as error:
                if self._only is not None:
                    raise
                self.failures[name] = error.at(name)

    async def has_changed(self, first: Iterable[str] = ()) -> bool:
        """Whether to read again. It looks at the `first` tenants, and at some others in turn."""
        if self._only is not None:
            seen = self._seen.pop(self._only.name, _Seen(None))
            version = (await self._seen_of(self._only)).version
            return version is None or version != seen.version
        changed = False
        if not self._unchecked:
            before, self._names = self._names, None
            self._unchecked.extend(names := await self._tenants())
            changed = names != before
        turn = min(_CHECKED_PER_TURN, len(self._unchecked))
        for name in {*first, *(self._unchecked.popleft() for _ in range(turn))}:
            if name in self.failures or (name in self._seen and not await self._is_current(name)):
                changed = True
                self.forget([name])
        return changed

    def forget(self, tenants: Iterable[str] | None = None) -> None:
        """Read these tenants anew from now on, or all."""
        for name in [*self._seen, *self.failures] if tenants is None else tenants:
            self._seen.pop(name, None)
            self.failures.pop(name, None)
            if self._only is None and name not in (self._names or ()):
                self._names = None
        if tenants is None and self._only is None:
            self._names = None

    # `find.Results` overrides the methods from here to `_matches`.

    def _strands(self) -> Sequence[Strand]:
        return [Strand(view, _common_rank(view)) for view in self._views]

    def _rank(self, entry: Entry) -> int:
        return Item(entry.ref, entry.row, entry.size).rank(self.view.order)

    async def _read(
        self, tenant: Tenant, strand: Strand, after: Entry | None, limit: int
    ) -> list[Entry]:
        return await tenant.page(strand.view, after=after, limit=limit, preview=self.PREVIEW_BYTES)

    async def _count(self, tenant: Tenant, strand: Strand, before: Entry | None) -> Count:
        return await tenant.count(strand.view, before=before)

    def _matches(self, tenant: Tenant, view: View) -> AsyncIterator[Entry]:
        return tenant.entries(view)

    async def _tenants(self) -> list[str]:
        if self._names is None:
            self._names = await self._store.tenants()
        return self._names

    async def _each(
        self, names: list[str], work: Callable[[Tenant], AsyncIterator[None]]
    ) -> AsyncGenerator[None, None]:
        async with aclosing(across(self._store, names, work)) as results:
            async for result in results:
                if result is not None:
                    self.failures[result.tenant or ""] = result
                yield

    async def _seen_of(self, tenant: Tenant) -> _Seen:
        if tenant.name not in self._seen:
            asks = self._only is not None or not self._store.metered
            self._seen[tenant.name] = _Seen(await tenant.version() if asks else None)
        return self._seen[tenant.name]

    async def _is_current(self, name: str) -> bool:
        known = self._seen[name].version
        try:
            return known is not None and known == await self._store.tenant(name).version()
        except StoreError:  # the read that follows reports it
            return False

    def _position(self, entry: Entry, side: int = 0) -> Position:
        names = to_bytes(entry.workflow or ""), to_bytes(entry.key)
        return self._rank(entry), to_bytes(entry.tenant), entry.workflow is None, *names, side

    def _edge(
        self, tenant: str, strand: Strand, entry: Entry | None, rising: bool
    ) -> tuple[bool, Entry | None]:
        """Whether a strand can have rows past an entry of any strand, and where they start."""
        if entry is None:
            return True, None
        rank, *theirs = self._position(entry)[:3]
        _, *ours = _start(tenant, strand)[:3]
        if strand.rank in (None, rank) and ours == theirs:
            return True, entry
        if strand.rank is not None:
            return ([strand.rank, *ours] > [rank, *theirs]) == rising, None
        rank += ours < theirs  # the strand's rows of the same rank are before the entry
        if rank > NEVER:
            return not rising, None
        return True, Entry(tenant, Ref(strand.view.scope, ""), Row("", rank, rank), rank)

    async def _following(
        self, tenant: Tenant, strand: Strand, after: Entry | None, rising: bool, limit: int
    ) -> tuple[list[tuple[Position, Entry]], bool]:
        """Some of the strand's next rows, and whether more may follow. If so, there are some."""
        any_left, edge = self._edge(tenant.name, strand, after, rising)
        if not any_left:
            return [], False
        first, last, side = (_LOWEST, _HIGHEST, 1) if rising else (_HIGHEST, _LOWEST, -1)
        start = first
        if after is not None and edge is not None:  # only its own strand has a row at that place
            start = self._position(after, side if edge is after else 0)
        seen = await self._seen_of(tenant)
        known = seen.rows.get(strand)
        if known is not None and known.low <= start <= known.high:
            rows = [row for row in known.rows if (row[0] > start) == rising]
            more = known.high != _HIGHEST if rising else known.low != _LOWEST
            if rows or not more:
                return rows if rising else rows[::-1], more
        else:
            known = None
        turned = strand._replace(view=replace(strand.view, reverse=not rising))
        rows = [(self._position(e), e) for e in await self._read(tenant, turned, edge, limit)]
        more = len(rows) == limit
        end = self._position(rows[-1][1], side) if more else last
        self._keep(
            seen, strand, known, _Known(rows if rising else rows[::-1], *sorted([start, end]))
        )
        return rows, more

    def _keep(self, seen: _Seen, strand: Strand, known: _Known | None, new: _Known) -> None:
        self._rows_kept += len(new.rows)
        if self._rows_kept > _ROWS_KEPT:
            self._rows_kept, known = 0, None
            for each in self._seen.values():
                each.rows.clear()
        if known is not None:
            rows = sorted(dict([*known.rows, *new.rows]).items(), key=itemgetter(0))
            new = _Known(rows, min(known.low, new.low), max(known.high, new.high))
        seen.rows[strand] = new

    async def _counted(self, tenant: Tenant, strand: Strand, before: Entry | None) -> Count:
        seen, rising = await self._seen_of(tenant), self.view.reverse
        any_ahead, edge = self._edge(tenant.name, strand, before, rising)
        if not any_ahead:
            return Count()
        known = seen.rows.get(strand)
        ends = [_LOWEST, _HIGHEST]
        if edge is not None and before is not None:
            ends[not rising] = self._position(before, 1 if rising else -1)
        if known is not None and known.low <= ends[0] and ends[1] <= known.high:
            await asyncio.sleep(0)
            rows = [entry for position, entry in known.rows if ends[0] < position < ends[1]]
            return Count(len(rows), sum(entry.expired(self._store.now()) for entry in rows))
        if edge is not None:
            return await self._count(tenant, strand, edge)
        if strand not in seen.counts:
            seen.counts[strand] = await self._count(tenant, strand, None)
        return seen.counts[strand]


def _start(tenant: str, strand: Strand) -> Position:
    return strand.rank or 0, to_bytes(tenant), strand.view.scope is Space.RECORDS, b"", b"", 0


def _common_rank(view: View) -> int | None:
    """A record has no times."""
    if view.order is Order.KEY or (view.scope is Space.RECORDS and view.order is not Order.SIZE):
        return NEVER if view.order is Order.EXPIRES else 0
    return None
