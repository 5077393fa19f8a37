"""Which entries are past the 7 days of their values, where some were dated by a wrong clock."""

from collections.abc import AsyncIterator
from typing import Self

from tf_memory.engine.gateway import Gateway
from tf_memory.journal import format
from tf_memory.journal.format import JournalEntry
from tf_memory.model.query import Query
from tf_memory.model.rows import Ref, Space


async def all_entries(gateway: Gateway) -> AsyncIterator[JournalEntry]:
    """Oldest first, as they are stored."""
    async for items in gateway.pages(Query(Space.JOURNAL, format.ENTRIES)):
        for item in items:
            with gateway.error_context():
                entry = format.entry_at(item.ref, item.row)
            yield entry


class OldEntries:
    """An entry is no younger than one that follows it, and no older than one before it."""

    def __init__(self, now: int) -> None:
        self._now = now
        self._newest = ""
        self._met_a_young_one = False

    @classmethod
    async def of(cls, gateway: Gateway) -> Self:
        old = cls(await gateway.synced_now())
        async for entry in all_entries(gateway):
            old.add(entry)
        return old

    def add(self, entry: JournalEntry) -> None:
        """Oldest first."""
        if self._now < entry.at + format.VALUES_KEPT_MS:
            self._met_a_young_one |= not format.is_behind(self._now, entry.at)
        elif not entry.clock_in_doubt or (entry.is_dated(self._now) and not self._met_a_young_one):
            self._newest, self._met_a_young_one = format.entry_ref(entry.id).key, False

    def __contains__(self, entry: Ref) -> bool:
        return entry.key <= self._newest
