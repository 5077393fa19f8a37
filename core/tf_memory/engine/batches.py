"""Work on many rows: in short batches, so that no lock is held for long."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Generic, Self, TypeVar

from tf_memory.model.query import PAGE_BYTES

T = TypeVar("T")

BATCH_ROWS = 200
"""Bulk work takes the write lock for this many keys at a time."""

BATCH_ROWS_ALONE = 2000
"""For this many in a `LONG_JOB`, while nobody else has the file open."""
LONG_JOB = 10_000

BATCH_ROWS_BESIDE_HOST = 25
"""And for this many beside a host whose writes fail on that lock."""

REQUESTS_AT_ONCE = 16
"""How many requests of a batch are in flight where each key takes one."""


class Batcher(Generic[T]):
    """Hands what is added to `commit`, a batch at a time. `async with` commits the last one."""

    def __init__(
        self, commit: Callable[[list[T]], Awaitable[object]], batch_rows: Callable[[], int]
    ) -> None:
        self._commit = commit
        self._batch_rows = batch_rows
        self._most = self._most_bytes = 0
        self._batch: list[T] = []
        self._rows = self._bytes = 0

    async def add(self, item: T, size: int = 0, rows: int = 1) -> None:
        """`size` and `rows` are the bytes and rows that the item adds to a commit."""
        if self._rows + rows > self._most or self._bytes + size > self._most_bytes:
            await self.flush()
        if not self._batch:
            self._most = self._batch_rows()
            self._most_bytes = min(PAGE_BYTES, PAGE_BYTES * self._most // BATCH_ROWS)
        self._batch.append(item)
        self._rows += rows
        self._bytes += size

    async def flush(self) -> None:
        batch, self._batch, self._rows, self._bytes = self._batch, [], 0, 0
        if batch:
            await self._commit(batch)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            await self.flush()


def chunks(
    items: Iterable[T], most: int, size: Callable[[T], int] | None = None
) -> Iterator[list[T]]:
    """Lists of up to `most` items. With `size`, a list also ends once it holds a page of bytes."""
    rest = iter(items)
    while True:
        chunk, held = [], 0
        for item in islice(rest, most):
            chunk.append(item)
            if size is not None and (held := held + size(item)) > PAGE_BYTES:
                break
        if not chunk:
            return
        yield chunk


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """As `asyncio.gather`, but nothing is still running when the first error is raised."""
    results: list[Any] = await asyncio.gather(*work, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results
