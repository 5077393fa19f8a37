"""Reading a target in step with the staged pages, at a cost that follows the source's size."""

import asyncio
import math
from bisect import bisect_right
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Final, Literal, NamedTuple, TypeAlias

from tf_memory.engine.batches import REQUESTS_AT_ONCE, chunks
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.scratch import Fields, place_of
from tf_memory.model.columns import Columns
from tf_memory.model.query import Query
from tf_memory.model.rows import KEY_SPACES, Ref, Row, size_of

SAME: Final = True

Found: TypeAlias = Fields | Literal[True] | None
"""What the target has for a staged key: nothing, the `SAME`, or the fields of a `Seen`."""

_ROWS_PER_PAGE = 1000


class Seen(NamedTuple):
    """A row of the target, without its value."""

    fingerprint: bytes
    updated_at: int | None
    expires_at: int | None
    size: int

    def expired(self, now: int) -> bool:
        return Row("", None, self.expires_at).expired(now)


class TargetReader:
    """Give it every page in order, then `finish`.

    It lists the target's keys, but once those exceed the `budget` it asks for each by name. With
    a budget of `math.inf`, `on_other` is called for each key that only the target has.
    """

    def __init__(
        self, gateway: Gateway, budget: float, on_other: Callable[[Ref, Row], None]
    ) -> None:
        self._gateway = gateway
        self._budget = budget
        self._on_other = on_other
        self._pages = self._list()
        self._ahead = Columns()
        self._passed: Fields = ()

    async def look_up(self, page: Columns) -> list[Found] | None:
        """For each of its keys; None if the target has none of them."""
        await asyncio.sleep(0)
        last = place_of(page.ref(-1))
        wanted: dict[Ref, Row] = {}
        found: dict[Ref, Found] = {}

        def compare(rows: Iterable[tuple[Ref, Row | None]]) -> None:
            if not wanted:
                wanted.update(zip(page.refs(), page.rows(), strict=True))
            for ref, row in rows:
                if (ours := wanted.get(ref)) is None:
                    if row is not None:
                        self._other(ref, row, last)
                elif row is not None:
                    found[ref] = SAME if row == ours or is_as_wanted(row, ours) else seen_of(row)

        while (listed := await self._next()).keys:
            places = range(len(listed.keys))
            cut = bisect_right(places, last, key=lambda at: place_of(listed.ref(at)))
            theirs, self._ahead = listed.part(None, cut), listed.part(cut, None)
            if theirs.has_the_rows_of(page):
                self._passed = last
                return [SAME] * cut
            if cut:
                compare(zip(theirs.refs(), theirs.rows(), strict=True))
            if self._ahead.keys:
                break
        else:
            for refs in chunks(page.refs(), REQUESTS_AT_ONCE) if self._budget < 0 else ():
                compare((await self._gateway.read_together(refs)).items())
        self._passed = last
        return list(map(found.get, wanted)) if found else None

    async def finish(self) -> None:
        while self._budget == math.inf and (listed := await self._next()).keys:
            for ref, row in zip(listed.refs(), listed.rows(), strict=True):
                self._other(ref, row, (math.inf,))

    async def _next(self) -> Columns:
        ahead, self._ahead = self._ahead, Columns()
        if not ahead.keys:
            async for listed in self._pages:  # anext() takes a default that is a tuple apart
                return listed
        return ahead

    def _other(self, ref: Ref, row: Row, last: Fields) -> None:
        # A key that is listed out of its turn may be in another page, and must not be removed.
        if self._budget == math.inf and self._passed < place_of(ref) <= last:
            self._on_other(ref, row)

    async def _list(self) -> AsyncIterator[Columns]:
        for space in KEY_SPACES:
            query = Query(space, limit=int(min(self._budget + 1, _ROWS_PER_PAGE)))
            async for listed in self._gateway.column_pages(query):
                yield listed
                self._budget -= len(listed.keys)
                if self._budget < 0:
                    return


def is_as_wanted(row: Row | None, wanted: Row) -> bool:
    return row is not None and row == dated(wanted, row.updated_at)


def dated(row: Row, updated_at: int | None) -> Row:
    """A workflow key from a line that gives no `updated_at` takes this one."""
    undated = row.updated_at is None and updated_at is not None
    return row._replace(updated_at=updated_at) if undated else row


def seen_of(row: Row) -> Fields:
    return row.fingerprint(), row.updated_at, row.expires_at, size_of(row.value)
