"""A source's keys with their rows, in key order, in a temporary file and a page at a time."""

import operator
from collections.abc import Callable, Iterator
from itertools import islice

from tf_memory.engine.batches import chunks
from tf_memory.engine.scratch import Fields, KeyList, place_of
from tf_memory.model.columns import Columns
from tf_memory.model.errors import InputError
from tf_memory.model.query import PAGE_BYTES
from tf_memory.model.rows import Ref, Scope, Space, is_unicode

_PAGE_ROWS = 1000


class RepeatedKeyError(InputError):
    """Two lines give one key different rows. `line` is the later."""

    line = 0


class SortedKeys:
    """An export, a backup and a dump come in key order, so their pages are kept as they come.

    From the first key that is out of order, SQLite sorts them one by one.
    """

    def __init__(self, new_list: Callable[[], KeyList]) -> None:
        self.workflows: set[str] = set()
        self._new_list = new_list
        self._pages = new_list()
        """Each under its last key. None has both workflow keys and records."""
        self._loose: KeyList | None = None
        self._last: Ref | None = None
        self._length = 0

    def __len__(self) -> int:
        return self._length if self._loose is None else len(self._loose)

    def add(self, columns: Columns) -> None:
        """A row that is given twice counts once. RepeatedKeyError if the two differ."""
        if not columns.keys:
            return
        self.workflows.update(id for id in set(columns.workflows) if id is not None)
        if self._loose is None and self._follows(columns):
            self._add_pages(columns)
            return
        if self._loose is None:
            loose = self._new_list()
            for page in self.pages():
                loose.extend(zip(page.refs(), zip(*page, strict=True), strict=True))
            self._loose = loose
        self._add_loose(self._loose, columns)

    def pages(self, space: Space | None = None) -> Iterator[Columns]:
        return (Columns(*page) for _, page in self._sorted().items(space))

    def beside(
        self, notes: KeyList, space: Space | None = None
    ) -> Iterator[tuple[Columns, Fields | None]]:
        """As `pages`, each with what the list holds for its last key."""
        return ((Columns(*page), note) for _, page, note in self._sorted().beside(notes, space))

    def lines(self, scope: Scope | None = None) -> Iterator[tuple[Ref, int]]:
        """Each key with the number of its line."""
        if isinstance(scope, str) and scope not in self.workflows:
            return
        for page in self.pages(scope if isinstance(scope, Space) else None):
            pairs = zip(page.refs(), page.lines, strict=True)
            yield from (
                (p for p in pairs if p[0].scope == scope) if isinstance(scope, str) else pairs
            )

    def _follows(self, columns: Columns) -> bool:
        if self._last is not None and place_of(columns.ref(0)) <= place_of(self._last):
            return False
        ids = set(columns.workflows)
        names = "".join([*columns.keys, *filter(None, ids)])
        places: list[Fields]
        if is_unicode(names) and (None not in ids or len(ids) == 1):  # such text sorts as its bytes
            places = list(zip(columns.workflows, columns.keys, strict=True))
        else:
            places = list(map(place_of, columns.refs()))
        return all(map(operator.lt, places, islice(places, 1, None)))

    def _add_pages(self, columns: Columns) -> None:
        count, records = len(columns.keys), columns.workflows.count(None)
        is_large = count > 2 * _PAGE_ROWS or sum(map(len, columns.values)) > 2 * PAGE_BYTES
        if 0 < records < count or (is_large and count > 1):
            cut = (count - records) % count or count // 2
            self._add_pages(columns.part(None, cut))
            self._add_pages(columns.part(cut, None))
        else:
            self._last = columns.ref(-1)
            self._pages.add(self._last, tuple(columns))
            self._length += count

    def _add_loose(self, loose: KeyList, columns: Columns) -> None:
        keys = list(zip(columns.refs(), zip(*columns, strict=True), strict=True))
        expected = len(loose) + len(keys)
        loose.extend(keys)
        for ref, key in keys if len(loose) < expected else ():
            if (first := loose.get(ref)) and first[2:5] != key[2:5]:
                error = RepeatedKeyError(
                    f"Line {first[-1]} gives the same key with other content",
                    "Remove one of the two.",
                )
                error.line = key[-1]
                raise error.at("", ref)

    def _sorted(self) -> KeyList:
        if (loose := self._loose) is not None:
            self._pages, self._loose, self._length = self._new_list(), None, 0
            for some in chunks((key for _, key in loose.items()), _PAGE_ROWS, lambda k: len(k[2])):
                self._add_pages(Columns.of(some))
        return self._pages
