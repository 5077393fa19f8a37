"""Many keys as one sequence for each field, which is several times cheaper than objects for each.

The keys are one tenant's. The journal's are never among others, and look like records.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, repeat
from typing import Any, NamedTuple, Self

from tf_memory.model.query import Item, Query
from tf_memory.model.rows import Cell, Ref, Row, Scope, new_tuple, scope_of


class Columns(NamedTuple):
    """`zip(*columns)` gives a tuple for each key, which `of` takes."""

    workflows: Sequence[str | None] = ()
    keys: Sequence[str] = ()
    values: Sequence[Cell] = ()
    updated: Sequence[int | None] = ()
    """None for a record, and if a line gives none."""
    expires: Sequence[int | None] = ()
    unindexed: Sequence[bool] = ()
    lines: Sequence[int] = ()
    """Their numbers in a file, or 0."""

    @classmethod
    def of(cls, keys: Iterable[tuple[Any, ...]]) -> Self:
        return cls(*zip(*keys, strict=True))

    @classmethod
    def of_stored(cls, *fields: Sequence[Any]) -> Self:
        """From the first five fields, which are all that a row has."""
        return cls._make([*fields, [False] * len(fields[0]), [0] * len(fields[0])])

    @classmethod
    def of_items(cls, items: Sequence[Item]) -> Self:
        if not items:
            return cls()
        refs, rows, _ = zip(*items, strict=True)
        scopes, keys = zip(*refs, strict=True)
        workflows = [scope if isinstance(scope, str) else None for scope in scopes]
        return cls.of_stored(workflows, keys, *zip(*rows, strict=True))

    def where(self, kept: Sequence[bool]) -> "Columns":
        return Columns._make(list(compress(each, kept)) for each in self)

    def part(self, start: int | None, end: int | None) -> "Columns":
        return Columns._make(each[start:end] for each in self)

    def has_the_rows_of(self, other: "Columns") -> bool:
        return all(tuple(a) == tuple(b) for a, b in zip(self[:5], other[:5], strict=True))

    def refs(self) -> Iterator[Ref]:
        scopes: Iterable[Scope | None] = self.workflows
        if None in self.workflows:
            scopes = map(scope_of, self.workflows)
        return map(new_tuple, repeat(Ref), zip(scopes, self.keys, strict=True))

    def rows(self) -> Iterator[Row]:
        return map(
            new_tuple, repeat(Row), zip(self.values, self.updated, self.expires, strict=True)
        )

    def ref(self, at: int) -> Ref:
        return Ref(scope_of(self.workflows[at]), self.keys[at])

    def row(self, at: int) -> Row:
        return Row(self.values[at], self.updated[at], self.expires[at])


class ColumnPage(NamedTuple):
    """As a `Page`."""

    columns: Columns
    more: bool


def unzipped(cells: list[Any], width: int) -> list[list[Any]]:
    """The columns of rows that were laid end to end, which spares the collector a tuple a row."""
    return [cells[at::width] for at in range(width)]


async def column_pages(
    scan: Callable[[Query], Awaitable[ColumnPage]], query: Query
) -> AsyncGenerator[Columns, None]:
    """Every match of a query in key order, page by page."""
    while (page := await scan(query)).columns.keys:
        yield page.columns
        if not page.more:
            return
        workflow, key = page.columns.workflows[-1], page.columns.keys[-1]
        last = Ref(query.scope if workflow is None else workflow, key)
        query = replace(query, after=Item(last, Row(""), 0))
