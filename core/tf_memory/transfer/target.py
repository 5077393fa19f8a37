"""Reading a target in step with the staged pages, at a cost that follows the source's size."""

import asyncio
import math
from bisect import bisect_right
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Final, Literal, NamedTuple, TypeAlias

from tf_memory.engine.batches import REQUESTS_AT_ONCE, chunks
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.scratch import Fields, place_of
from tf_memory.model.query import Item, Query
from tf_memory.model.rows import Ref, Row, Space, size_of
from tf_memory.transfer.columns import Columns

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
        self._ahead: list[Item] = []
        self._passed: Fields = ()

    async def look_up(self, page: Columns) -> list[Found] | None:
        """For each of its keys; None if the target has none of them."""
        await asyncio.sleep(0)
        last = place_of(page.ref(-1))
        wanted: dict[Ref, Row] = {}
        found: dict[Ref, Found] = {}
        async for rows in self._up_to(page, last):
            wanted = wanted or dict(zip(page.refs(), page.rows(), strict=True))
            for ref, row, _ in rows:
                if (ours := wanted.get(ref)) is None:
                    self._other(ref, row, last)
                elif row is not None:
                    found[ref] = SAME if row == ours or is_as_wanted(row, ours) else seen_of(row)
        self._passed = last
        return list(map(found.get, wanted)) if found else None

    async def finish(self) -> None:
        while self._budget == math.inf and (items := self._ahead or await anext(self._pages, [])):
            self._ahead = []
            for ref, row, _ in items:
                self._other(ref, row, (math.inf,))

    async def _up_to(self, page: Columns, last: Fields) -> AsyncIterator[Iterable[Fields]]:
        while items := self._ahead or await anext(self._pages, []):
            cut = bisect_right(items, last, key=lambda item: place_of(item.ref))
            self._ahead = items[cut:]
            if cut:
                yield items[:cut]
            if self._ahead:
                return
        for refs in chunks(page.refs(), REQUESTS_AT_ONCE) if self._budget < 0 else ():
            rows = await self._gateway.read_together(refs)
            yield [(ref, row, 0) for ref, row in rows.items()]

    def _other(self, ref: Ref, row: Row, last: Fields) -> None:
        # A key that is listed out of its turn may be in another page, and must not be removed.
        if self._budget == math.inf and self._passed < place_of(ref) <= last:
            self._on_other(ref, row)

    async def _list(self) -> AsyncIterator[list[Item]]:
        for space in (Space.WORKFLOWS, Space.RECORDS):
            query = Query(space, limit=int(min(self._budget + 1, _ROWS_PER_PAGE)))
            async for items in self._gateway.pages(query):
                yield items
                self._budget -= len(items)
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
