"""Many keys as one sequence for each field, which is several times cheaper than objects for each.

The keys are one tenant's, and none is the journal's.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple, Self

from tf_memory.model.query import Item
from tf_memory.model.rows import Cell, Ref, Row, Scope, Space, new_tuple, scope_of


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
    def of_items(cls, items: Sequence[Item], unindexed: Collection[Ref] = ()) -> Self:
        if not items:
            return cls()
        refs, rows, _ = zip(*items, strict=True)
        scopes, keys = zip(*refs, strict=True)
        values, updated, expires = zip(*rows, strict=True)
        workflows = [scope if type(scope) is str else None for scope in scopes]
        flags = [ref in unindexed for ref in refs] if unindexed else [False] * len(keys)
        return cls(workflows, keys, values, updated, expires, flags, [0] * len(keys))

    def where(self, kept: Sequence[bool]) -> "Columns":
        return Columns._make(list(compress(each, kept)) for each in self)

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


def without_history(items: list[Item]) -> tuple[list[Item], list[Item]]:
    """A page of a dump as its keys, and the rows of the journal, which come after those."""
    cut = bisect_left(items, True, key=lambda item: item.ref.scope is Space.JOURNAL)
    return items[:cut], items[cut:]
