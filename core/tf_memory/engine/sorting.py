"""Long listings in an order that no index has. A backend sorts all its rows for each page of one.

So past the first pages the rows are read once in key order, and sorted here in bounded memory.
"""

import asyncio
import heapq
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from dataclasses import replace
from itertools import chain, count, islice
from operator import itemgetter

from tf_memory.engine.gateway import Gateway
from tf_memory.engine.scratch import Fields, Spool
from tf_memory.model.query import Item, Order, Query, whole_item
from tf_memory.model.rows import Ref, Row, new_tuple

_RUN_BYTES = 8_000_000
_ROW_BYTES = 400
"""What a row takes in memory besides its key and value."""
_BLOCKS_PER_RUN = 256
_LONGEST_KEPT = 4000
"""A longer value is read again when its turn comes."""
_ROWS_PER_READ = 1000
_LONG_BYTES_AT_ONCE = 2_000_000


async def sorted_pages(
    gateway: Gateway, query: Query, wanted: Callable[[Item], bool] | None, asked: int
) -> AsyncGenerator[list[Item], None]:
    """As `Gateway.pages`, of the `wanted` rows, in linear time. A page may be empty.

    The backend sorts the first `asked` pages, for a caller that may want no more.
    """
    for _ in count() if query.order is Order.KEY else range(asked):
        page = await gateway.scan(query)
        yield page.items if wanted is None else list(filter(wanted, page.items))
        if not page.more:
            return
        query = query.following(page)
    with Spool() as spool:
        merged = heapq.merge(*await _runs(gateway, query, wanted, spool))
        while rows := list(islice(merged, query.limit)):
            async with aclosing(_restored(gateway, query, rows)) as parts:
                async for items in parts:
                    yield items
            await asyncio.sleep(0)


async def _runs(
    gateway: Gateway, query: Query, wanted: Callable[[Item], bool] | None, spool: Spool
) -> list[Iterator[Fields]]:
    """Sorted runs of rows, each of which starts with its rank and its place in key order."""
    order, sign, edge = query.order, -1 if query.reverse else 1, query.after
    assert edge is not None
    edge_rank, places = sign * edge.rank(order), count(0, sign)
    past_edge = replace(query, contains="", mentions="").matches
    runs: list[Iterator[Fields]] = []
    run: list[Fields] = []
    held = 0

    def in_order() -> list[Fields]:
        if query.reverse:
            run.reverse()
        run.sort(key=itemgetter(0))  # stable, so ties stay in key order
        return run

    by_key = replace(query, order=Order.KEY, reverse=False, after=None, limit=_ROWS_PER_READ)
    async for items in gateway.pages(by_key):
        for item in items if wanted is None else filter(wanted, items):
            rank = sign * item.rank(order)
            if rank > edge_rank or (rank == edge_rank and past_edge(item)):
                (scope, key), (value, updated_at, expires_at), size = item
                workflow = scope if isinstance(scope, str) else None
                kept = value if len(value) <= _LONGEST_KEPT else None
                run.append((rank, next(places), workflow, key, kept, updated_at, expires_at, size))
                held += _ROW_BYTES + len(key) + len(kept or "")
        if held > _RUN_BYTES:
            rows, step = in_order(), len(run) // _BLOCKS_PER_RUN + 1
            blocks = [spool.put(tuple(rows[n : n + step])) for n in range(0, len(rows), step)]
            runs.append(chain.from_iterable(map(spool.get, blocks)))
            run, held = [], 0
    return [*runs, iter(in_order())]


async def _restored(
    gateway: Gateway, query: Query, rows: list[Fields]
) -> AsyncGenerator[list[Item], None]:
    items: list[Item] = []
    unread: list[Ref] = []
    held = 0
    for _, _, workflow, key, value, updated_at, expires_at, size in rows:
        ref = new_tuple(Ref, (query.scope if workflow is None else workflow, key))
        items.append(new_tuple(Item, (ref, new_tuple(Row, (value, updated_at, expires_at)), size)))
        if value is None:
            unread.append(ref)
            if (held := held + size) > _LONG_BYTES_AT_ONCE:
                yield await _with_long_values(gateway, query, items, unread)
                items, unread, held = [], [], 0
    yield await _with_long_values(gateway, query, items, unread) if unread else items


async def _with_long_values(
    gateway: Gateway, query: Query, items: list[Item], unread: list[Ref]
) -> list[Item]:
    """One that was rewritten meanwhile keeps its place, unless it no longer matches."""
    rows, anywhere = await gateway.read_together(unread), replace(query, after=None)
    found = []
    for item in items:
        if item.ref not in rows:
            found.append(item)
        elif (row := rows[item.ref]) and anywhere.matches(whole := whole_item(item.ref, row)):
            found.append(query.shortened(whole))
    return found
