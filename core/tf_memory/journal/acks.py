"""Acknowledgements: entries of the journal that are about keys, but change none.

As entries they are in the history, and are backed up, copied, erased and aged like any other.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from tf_memory.engine.batches import BATCH_ROWS, chunks
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import write_exactly
from tf_memory.journal import format
from tf_memory.journal.format import ACKNOWLEDGED, WITHDRAWN, Ack, Change, JournalEntry
from tf_memory.journal.history import Journal
from tf_memory.journal.recorder import Note
from tf_memory.journal.staged import take_id
from tf_memory.model.query import Query
from tf_memory.model.rows import Ref, Row, Space, to_bytes


def tag_of(ref: Ref, row: Row) -> str:
    """Tells that a value has changed, and is too short to give it back."""
    return hashlib.blake2b(to_bytes(ref.key) + to_bytes(row.value), digest_size=4).hexdigest()


def given(ref: Ref, ack: Ack) -> Change:
    return Change(ref, ACKNOWLEDGED, None, None, has_values=False, ack=ack)


def opposite(change: Change) -> Change:
    """What an undo records. An acknowledgement stands while its entry is not undone."""
    return replace(
        change, effect=WITHDRAWN if change.effect == ACKNOWLEDGED else ACKNOWLEDGED, ack=None
    )


async def record(gateway: Gateway, note: Note, changes: Sequence[Change]) -> JournalEntry:
    """The entry is written last: until then nothing counts, and the reminders clear the rest."""
    entry = replace(await gateway.commit(take_id(note, None)), count=len(changes))
    first = format.due_rows(entry)
    rows: dict[Ref, Row] = {}
    for number, change in enumerate(changes):
        rows |= format.change_rows(entry.id, number, change)
    if any(change.ack for change in changes):
        rows[format.ack_marker(entry.id)] = Row("")
    for part in (first, rows, {format.entry_ref(entry.id): format.entry_row(entry)}):
        for some in chunks(part.items(), gateway.batch_rows()):
            await gateway.commit_each([write_exactly(ref, row) for ref, row in some])
    return entry


async def standing(gateway: Gateway) -> dict[Ref, list[tuple[JournalEntry, Ack]]]:
    """By key, latest first."""
    found, journal = defaultdict(list), Journal(gateway)
    query = Query(Space.JOURNAL, format.ACKS, reverse=True, limit=BATCH_ROWS, preview=0)
    async for items in gateway.pages(query):
        refs = [format.entry_ref(item.ref.key.removeprefix(format.ACKS)) for item in items]
        for ref, row in zip(refs, await gateway.each(gateway.read, refs), strict=True):
            if row is None:
                continue
            with gateway.error_context():
                entry = format.entry_at(ref, row)
            if not entry.undone_by:
                async for change in journal.changes(entry):
                    if change.ack:
                        found[change.ref].append((entry, change.ack))
    return found
