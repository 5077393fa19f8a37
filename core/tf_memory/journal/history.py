"""Reading the journal. Values past their age are left out, whether or not they were removed yet."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

import orjson

from tf_memory.engine.batches import BATCH_ROWS
from tf_memory.engine.gateway import Gateway
from tf_memory.journal import format
from tf_memory.journal.format import Change, JournalEntry
from tf_memory.journal.old_entries import OldEntries
from tf_memory.model.arguments import checked
from tf_memory.model.checks import check_key
from tf_memory.model.errors import NotFoundError, quoted
from tf_memory.model.exact import cell_fields
from tf_memory.model.query import Query, whole_item
from tf_memory.model.rows import Ref, Row, Space, scope_of, to_text, unless_expired

_ENTRIES_PER_PAGE = 50
_FIRST_PAGE = 4
"""An undo asks every tenant for its newest entries, and on S3 each is a request."""


@dataclass(frozen=True, slots=True)
class LaterWrite:
    """A write that is not on record, such as a workflow's, after a key's last change that is."""

    deleted: bool
    """Whether the key is gone now."""
    at: int | None
    """Epoch milliseconds; None for a record or a key that is gone, which have no time."""


class Journal:
    """A tenant's record of who changed what, when and why: `tenant.journal`."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    @checked
    async def entries(self, *, before: str | None = None) -> AsyncIterator[JournalEntry]:
        """The tenant's entries, newest first; with `before`, those older than that id."""
        after = None if before is None else whole_item(format.entry_ref(before), Row(""))
        query = Query(Space.JOURNAL, format.ENTRIES, reverse=True, after=after, limit=_FIRST_PAGE)
        reader = _EntryReader(self._gateway)
        while (page := await self._gateway.scan(query)).items:
            for item in page.items:
                yield await reader.read(item.ref, item.row)
            if not page.more:
                return
            query = replace(query.following(page), limit=_ENTRIES_PER_PAGE)

    @checked
    async def entry(self, id: str) -> JournalEntry:
        """The entry with this id. Raises NotFoundError if there is none."""
        with self._gateway.error_context():
            check_key(id)
            row = await self._gateway.read(ref := format.entry_ref(id.lower()))
            if row is None:
                raise NotFoundError(
                    f"The journal has no change {quoted(id)}", "Its history lists the ids."
                )
        return await _EntryReader(self._gateway).read(ref, row)

    @checked
    async def changes(self, entry: JournalEntry) -> AsyncIterator[Change]:
        """What an entry did, key by key."""
        query = Query(Space.JOURNAL, format.changes_prefix(entry.id), limit=BATCH_ROWS)
        async for items in self._gateway.pages(query):
            for change in _shown(self._gateway, entry, [item.row for item in items]):
                yield change

    @checked
    async def of_key(
        self, workflow: str | None, key: str
    ) -> AsyncIterator[tuple[JournalEntry, Change]]:
        """The changes of one key, newest first. With no workflow the key is a record's.

        Of an erased key it has the changes without values if it was erased by its name, else none.
        """
        with self._gateway.error_context():
            check_key(key)
        asked = Ref(scope_of(workflow), key)
        prefix, reader = format.index_prefix(asked), _EntryReader(self._gateway)
        query = Query(Space.JOURNAL, prefix, reverse=True, limit=_ENTRIES_PER_PAGE)
        async for items in self._gateway.pages(query):
            for ref, index, _ in items:
                place = format.entry_ref(ref.key.removeprefix(prefix))
                head = await self._gateway.read(place)
                row = await self._gateway.read(Ref(Space.JOURNAL, to_text(index.value)))
                if head and row:
                    entry = await reader.read(place, head)
                    yield entry, replace(_shown(self._gateway, entry, [row])[0], ref=asked)

    @checked
    async def later_write(self, entry: JournalEntry, change: Change) -> LaterWrite | None:
        """What became of a key after its last change on record; None if it is as that left it."""
        row, now = await self._gateway.read(change.ref), self._gateway.now()
        if not change.confirmed or change.is_remark:
            return None
        if change.has_values:
            same = unless_expired(row, now) == unless_expired(change.after, now)
        elif row is None or change.effect == "deleted":
            same = row is None and change.effect == "deleted"
        else:
            same = entry.clock_in_doubt or (row.updated_at or 0) <= entry.at
        return None if same else LaterWrite(row is None, row.updated_at if row else None)

    @checked
    async def mentions_workflow(self, workflow: str) -> bool:
        """Whether a key of this workflow was changed on record."""
        field = orjson.dumps(cell_fields("workflow", workflow)).decode()[:-1]
        query = Query(Space.JOURNAL, format.CHANGES, mentions=field, limit=_ENTRIES_PER_PAGE)
        async for items in self._gateway.pages(query):
            if any(format.read_change(item.row).ref.scope == workflow for item in items):
                return True
        return False

    @checked
    async def latest(self, actor: str) -> JournalEntry | None:
        """What an undo with no id takes: this actor's latest change that stands and is no undo.

        A purge is housekeeping, often a timer's, so it is given only if there is nothing else.
        An erase is not passed over: whoever undoes after one means that erase.
        """
        purge = None
        async for entry in self.standing(actor):
            if entry.action != "purge":
                return entry
            purge = purge or entry
        return purge

    @checked
    async def standing(self, actor: str, before: str | None = None) -> AsyncIterator[JournalEntry]:
        """This actor's changes that were not undone and are no undo, newest first.

        An entry that cannot be decrypted may be anyone's, and is among them.
        """
        async for entry in self.entries(before=before):
            is_theirs = entry.actor == actor or entry.action == format.DAMAGED
            if is_theirs and not entry.undone_by and not entry.undoes:
                yield entry


async def replacements(gateway: Gateway, entry: JournalEntry) -> AsyncIterator[Change]:
    """The entry's changes of workflows' keys that have a `before`. It reads few of the others."""
    query = Query(Space.JOURNAL, format.changes_prefix(entry.id), limit=BATCH_ROWS)
    if entry.count > BATCH_ROWS:
        query = replace(query, mentions='"before":{')
    else:  # not worth the search, which makes several copies of each large row
        starts, more = await gateway.scan(replace(query, preview=len(format.OF_A_RECORD)))
        if not more and all(item.row.text == format.OF_A_RECORD for item in starts):
            return
    async for items in gateway.pages(query):
        for change in _shown(gateway, entry, [item.row for item in items]):
            if change.before is not None and change.ref.workflow is not None:
                yield change


def _shown(gateway: Gateway, entry: JournalEntry, rows: list[Row]) -> list[Change]:
    with gateway.error_context():
        changes = list(map(format.read_change, rows))
    return changes if entry.has_values(gateway.now()) else list(map(format.without_values, changes))


class _EntryReader:
    """It looks at the other entries once, and only if it meets one whose time may be wrong."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._old: OldEntries | None = None

    async def read(self, ref: Ref, row: Row) -> JournalEntry:
        with self._gateway.error_context():
            entry = format.entry_at(ref, row)
        if not (entry.clock_in_doubt or format.is_behind(self._gateway.now(), entry.at)):
            return entry
        self._old = self._old or await OldEntries.of(self._gateway)
        return replace(entry, aged=format.entry_ref(entry.id) in self._old)
