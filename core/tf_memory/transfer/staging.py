"""Rows on their way into a store, held in a temporary file until all are read and checked."""

from collections import defaultdict
from itertools import repeat

from tf_memory.engine.scratch import Scratch
from tf_memory.journal import format
from tf_memory.model import locks
from tf_memory.model.errors import StoreError
from tf_memory.model.rows import Ref, Row
from tf_memory.transfer.columns import Columns
from tf_memory.transfer.lines import Title
from tf_memory.transfer.sorted_keys import SortedKeys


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
        self.journal = [scratch.new_list() for _ in ("head", "details", "entries")]
        """In the order of writing: the head first, so that no new entry takes an id that is on
        its way, and the entries last, so that one which is there is whole."""

    @property
    def journal_rows(self) -> int:
        return sum(map(len, self.journal))

    def add_keys(self, columns: Columns) -> None:
        """As `SortedKeys.add`. A lock is left out: its holder renews and checks it elsewhere."""
        if any(map(str.startswith, columns.keys, repeat(locks.PREFIX))):
            found = map(locks.value_of, columns.refs(), columns.rows())
            columns = columns.where([lock is None for lock in found])
        self.keys.add(columns)

    def add_history(self, ref: Ref, row: Row) -> None:
        """A row of the journal."""
        if not ref.key.startswith(format.LOCAL):
            entry = format.entry_of(ref.key)
            part = 0 if entry is None else 2 if entry == ref else 1
            self.journal[part].add(ref, (row.value,), entry and entry.key)


class Staging:
    """A source as it was read."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.scratch = scratch = Scratch()
        self.tenants: defaultdict[str, StagedTenant] = defaultdict(lambda: StagedTenant(scratch))
        """By their names in the source."""
        self.notes: list[str] = []
        self.failures: list[StoreError] = []
