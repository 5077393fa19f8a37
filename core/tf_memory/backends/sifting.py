"""Queries that a backend cannot answer, as it knows only ASCII's case or holds sealed values.

It gives more, and we sift.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import TypeAlias

from tf_memory.model.folding import needle
from tf_memory.model.query import Count, Item, Order, Page, Query, pages

Scan: TypeAlias = Callable[[Query], Awaitable[Page]]

_ROWS_PER_PAGE = 2000


async def scan(ask: Scan, query: Query) -> Page:
    found: list[Item] = []
    async for items in _matches(ask, query):
        found += map(query.shortened, items)
        if (page := query.fill(found)).more:
            return page
    return Page(found, False)


async def count(ask: Scan, query: Query, now: int) -> Count:
    # In key order, which an index gives: any other would sort the scope once per page.
    unsorted = replace(query, order=Order.KEY, reverse=False, after=None, preview=0)
    counts = [query.tally(items, now) async for items in _matches(ask, unsorted)]
    return Count(*map(sum, zip(*counts, strict=True)))


async def _matches(ask: Scan, query: Query) -> AsyncIterator[list[Item]]:
    wider = replace(
        query,
        contains=needle(query.contains).ascii_part(),
        mentions="",
        folded=False,
        limit=_ROWS_PER_PAGE,
        preview=None if query.mentions else query.preview,
    )
    async for items in pages(ask, wider):
        yield list(filter(query.matches, items))
