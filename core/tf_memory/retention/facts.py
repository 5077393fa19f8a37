"""Where rules look things up: the same rules run on the live store and inside a purge's commit."""

import asyncio
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Container, Coroutine
from functools import cached_property
from typing import Any, TypeVar

from tf_memory.engine.gateway import Gateway
from tf_memory.model.query import PREFIX_ROWS, Item, Page, Query
from tf_memory.model.rows import Cell, Ref, Row, Rows, Space, new_tuple
from tf_memory.retention.policy import Policy
from tf_memory.retention.rules import Facts, Judged, Rule
from tf_memory.retention.status import Verdict
from tf_memory.retention.timestamps import Doubt

T = TypeVar("T")

_RECORDS = Space.RECORDS
_FIRST_PAGE = 20
"""The last few records under a prefix usually settle the question."""


class StoredFacts(Facts):
    """From the store, as it is at each look."""

    def __init__(self, gateway: Gateway, policy: Policy, as_of: int) -> None:
        super().__init__(policy.rule, as_of)
        self._gateway = gateway
        self._answering = asyncio.Lock()

    async def read(self, key: str) -> Row | None:
        return await self._gateway.read(Ref(Space.RECORDS, key))

    async def page(self, prefix: str, after: Item | None = None, *, values: bool = True) -> Page:
        limit = _FIRST_PAGE if after is None and values else 500
        preview = None if values else 0
        return await self._gateway.scan(
            Query(Space.RECORDS, prefix, reverse=True, after=after, limit=limit, preview=preview)
        )

    async def judge_each(self, items: list[Item], rule: Rule | None = None) -> list[Judged]:
        found = await self._gateway.each(lambda i: self.judge(i.ref.key, i.row.value, rule), items)
        return list(zip(items, found, strict=True))

    async def once(self, question: str, answer: Callable[[], Awaitable[T]]) -> T:
        async with self._answering:
            return await super().once(question, answer)


class CommitFacts(Facts):
    """From the rows that a commit has read. Nothing here waits."""

    def __init__(self, rows: Rows, scanned: Container[str], policy: Policy, as_of: int) -> None:
        super().__init__(policy.rule, as_of)
        self._rows = rows
        self._scanned = scanned

    async def read(self, key: str) -> Row | None:
        ref = Ref(Space.RECORDS, key)
        if ref not in self._rows:  # which is not to say that it is absent
            raise Doubt("it depends on a record that it did not depend on before")
        return self._rows[ref]

    async def page(self, prefix: str, after: Item | None = None, *, values: bool = True) -> Page:
        found = [(ref, self._rows[ref]) for ref in reversed(self.under(prefix))]
        if len(found) >= PREFIX_ROWS and prefix in self._scanned:
            raise Doubt("it depends on more records than a commit reads")
        return Page([new_tuple(Item, (*each, 0)) for each in found if each[1] is not None], False)

    def under(self, prefix: str) -> list[Ref]:
        """The keys with this prefix that were read, absent ones included."""
        start = end = bisect_left(self._keys, prefix)
        while end < len(self._keys) and self._keys[end].startswith(prefix):
            end += 1
        return [new_tuple(Ref, (_RECORDS, key)) for key in self._keys[start:end]]

    def judge_at_once(self, key: str, value: Cell) -> Verdict:
        judging: Coroutine[Any, Any, Verdict] = self.judge(key, value)
        try:
            judging.send(None)
        except StopIteration as done:
            status: Verdict = done.value
            return status
        raise AssertionError("a rule awaited something other than its facts")

    @cached_property
    def _keys(self) -> list[str]:
        return sorted([key for scope, key in self._rows if scope is _RECORDS])
