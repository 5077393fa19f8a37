"""Rows on their way into a store, held in a temporary file until all are read and checked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import TypeAlias

from tf_memory.engine.batches import chunks
from tf_memory.engine.scratch import KeyList, Scratch
from tf_memory.journal import format
from tf_memory.model import locks
from tf_memory.model.columns import Columns
from tf_memory.model.errors import StoreError
from tf_memory.model.rows import Cell, Ref, Space
from tf_memory.model.sealed import failed_to_open
from tf_memory.transfer.lines import Title
from tf_memory.transfer.sorted_keys import SortedKeys

JournalRow: TypeAlias = tuple[str, Cell]
"""Its key and its value."""

_PAGE_ROWS = 1000


class Details:
    """The changes, index rows and reminders of a journal's entries, in pages and in no order."""

    def __init__(self, pages: KeyList) -> None:
        self._pages = pages
        self._length = 0

    def add_page(self, rows: list[JournalRow]) -> None:
        if rows:
            self._pages.add(Ref(Space.JOURNAL, f"{self._length:020d}"), tuple(rows))
            self._length += len(rows)

    def __iter__(self) -> Iterator[JournalRow]:
        return chain.from_iterable(page for _, page in self._pages.items())

    def __len__(self) -> int:
        return self._length


class StagedTenant:
    def __init__(self, scratch: Scratch) -> None:
        self.new_list = scratch.new_list
        self.keys = SortedKeys(scratch.new_list)
        self.with_masks = scratch.new_list()
        """Those of an import's keys whose value holds the mask."""
        self.titles: dict[str, Title] = {}
        """By the workflow's id, where the source says."""
        self.origin: str | None = None
        """Of a copy: names the tenant in its source."""
        self.head = scratch.new_list()
        """The journal's rows that belong to no entry, each with its value."""
        self.entries = scratch.new_list()
        self.details = Details(scratch.new_list())
        self.damaged_history = scratch.new_list()
        """The journal's rows that are left out, as they cannot be decrypted."""

    @property
    def journal_rows(self) -> int:
        return len(self.head) + len(self.details) + len(self.entries)

    def add_keys(self, columns: Columns) -> None:
        """As `SortedKeys.add`. A lock is left out: its holder renews and checks it elsewhere."""
        if any(map(str.startswith, columns.keys, repeat(locks.PREFIX))):
            found = map(locks.value_of, columns.refs(), columns.rows())
            columns = columns.where([lock is None for lock in found])
        self.keys.add(columns)

    def add_history(self, rows: Iterable[JournalRow]) -> None:
        for some in chunks(rows, _PAGE_ROWS, lambda row: len(row[1])):
            details = []
            for key, value in some:
                if failed_to_open(value):
                    self.damaged_history.add(Ref(Space.JOURNAL, key), ())
                elif key.startswith((format.CHANGES, format.INDEX)):  # nearly all of them
                    details.append((key, value))
                elif not key.startswith(format.LOCAL):
                    entry = format.entry_of(key)
                    if entry is None or entry.key == key:
                        part = self.head if entry is None else self.entries
                        part.add(Ref(Space.JOURNAL, key), (value,))
                    else:
                        details.append((key, value))
            self.details.add_page(details)


class Staging:
    """A source as it was read."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.scratch = scratch = Scratch()
        self.tenants: defaultdict[str, StagedTenant] = defaultdict(lambda: StagedTenant(scratch))
        """By their names in the source."""
        self.notes: list[str] = []
        self.failures: list[StoreError] = []
