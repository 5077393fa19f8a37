"""A key's changes for an erase: its own, and those from before it was moved or renamed."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from tf_memory.engine.gateway import Gateway
from tf_memory.journal import format
from tf_memory.journal.format import Change, JournalEntry
from tf_memory.journal.history import Journal
from tf_memory.model.query import PAGE_BYTES, Query
from tf_memory.model.rows import Ref, Space, scope_of, to_text


class Filed(NamedTuple):
    """A change, with its row of the index and its own."""

    index_row: Ref
    place: Ref
    change: Change

    @property
    def is_arrival(self) -> bool:
        return self.change.came_from is not None and not self.change.erased


async def changes_of(gateway: Gateway, ref: Ref) -> AsyncIterator[list[Filed]]:
    """In batches, oldest first."""
    query = Query(Space.JOURNAL, format.index_prefix(ref), limit=gateway.batch_rows())
    async for items in gateway.pages(query):
        found, size = [], 0
        for index, pointer, _ in items:
            row = await gateway.read(place := Ref(Space.JOURNAL, to_text(pointer.value)))
            # An intent that never arrived has a row in the index too.
            change = format.read_change(row) if row else Change(ref, "", None, None, False)
            found.append(Filed(index, place, change))
            if (size := size + len(row.value if row else "")) > PAGE_BYTES:
                yield found
                found, size = [], 0
        yield found


async def before_arrival(gateway: Gateway, arrival: Filed) -> tuple[Gateway, list[Filed]]:
    """The tenant that a key was moved from, and the key's changes there, up to its departure.

    What the old name held before this key was created, or holds since, is another key's.
    """
    row = await gateway.read(place := format.entry_of(arrival.place.key) or arrival.place)
    entry = None if row is None else format.entry_at(place, row)
    if entry and entry.route and (other := entry.route.other) is not None:
        source = gateway.of_tenant(other)
        gateway, entry = source, await _other_half(source, entry, gateway.tenant)
    if entry is None or (ref := await _old_name(gateway, entry, arrival.change)) is None:
        return gateway, []
    life: list[Filed] = []
    async for batch in changes_of(gateway, ref):
        for filed in batch:
            if filed.change.effect == "created":
                life = []
            life.append(filed)
            if filed.place.key.startswith(format.changes_prefix(entry.id)):
                return gateway, life
            if filed.change.effect == "deleted":
                life = []
    return gateway, []


async def _other_half(source: Gateway, entry: JournalEntry, target: str) -> JournalEntry | None:
    assert entry.route is not None
    wanted = entry.operation, entry.route.mirrored(target)
    query = Query(Space.JOURNAL, format.ENTRIES, mentions=entry.operation or "")
    async for items in source.pages(query):
        with source.error_context():
            for each in (format.entry_at(item.ref, item.row) for item in items):
                if (each.operation, each.route) == wanted:
                    return each
    return None


async def _old_name(gateway: Gateway, entry: JournalEntry, arrival: Change) -> Ref | None:
    assert arrival.came_from is not None
    workflow, renamed = arrival.came_from
    if not renamed:
        return Ref(scope_of(workflow), arrival.ref.key)
    async for change in Journal(gateway).changes(entry):  # it was the only key
        if change.came_from is None and not change.erased:
            return change.ref
    return None
