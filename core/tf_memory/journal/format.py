"""The journal's rows. docs/formats.md describes them; changing one needs a new format version."""

import enum
import hashlib
import os
from dataclasses import dataclass, field, replace
from typing import Any, Final, NamedTuple

import msgspec

from tf_memory.journal.links import CameFrom, Route, began_after
from tf_memory.model.errors import CorruptError
from tf_memory.model.exact import dump_exactly, read_cell
from tf_memory.model.rows import (
    Ref,
    Row,
    Rows,
    Space,
    new_tuple,
    scope_of,
    size_of,
    to_bytes,
    to_text,
)
from tf_memory.model.sealed import failed_to_open
from tf_memory.model.times import DAY, HOUR, SECOND, YEAR

VALUES_KEPT_MS: Final = 7 * DAY
ENTRIES_KEPT_MS: Final = YEAR

HEAD: Final = Ref(Space.JOURNAL, "head")
ENTRIES: Final = "e:"
CHANGES: Final = "c:"
INDEX: Final = "k:"
DUE: Final = "due:"
ACKS: Final = "ack:"
LOCAL: Final = "local."
"""Rows about this very copy of the tenant, which no backup or copy takes along."""

ACKNOWLEDGE: Final = "ack"
"""The action of an entry that silences findings."""
ACKNOWLEDGED: Final = "acknowledged"
WITHDRAWN: Final = "no longer acknowledged"
ERASED: Final = "(erased)"
"""Stands where the name of an erased key stood."""
DAMAGED: Final = "damaged"
"""The action of an entry whose row cannot be decrypted."""
OF_A_RECORD: Final = '{"workflow":null,"key"'
"""How the row of a record's change starts."""
_UNREADABLE = "(cannot be decrypted)"

_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
_PAIRS = [first + second for first in _DIGITS for second in _DIGITS]
_ID_WIDTH = 10
_TIME_WIDTH, _SALT_WIDTH = 8, 6
_SALTS: int = 36**_SALT_WIDTH
_ID_TIMES = 36**7, 34 * 36**7
"""From 1972 to 2054 a time has eight digits, so that ids sort as text. Later ids just count on."""
_SMALLER_STEPS = 256
"""Past 2,000 entries a second, whole salts would take ids ever further ahead of the clock."""
_CLOCK_SLACK = HOUR

_JOURNAL = Space.JOURNAL
_EMPTY = Row("")
_NEW_DIGEST = hashlib.blake2b(digest_size=12)
_encode = msgspec.json.Encoder().encode


class Detail(enum.Enum):
    """How much an entry keeps."""

    VALUES = "values"
    KEYS = "keys"
    COUNT = "count"


@dataclass(frozen=True, slots=True)
class JournalEntry:
    """One change by one actor, to one key or to many."""

    id: str
    at: int
    """Epoch milliseconds."""
    actor: str
    action: str
    reason: str | None = None
    summary: str | None = None
    detail: Detail = Detail.VALUES
    count: int = 0
    """How many keys it changed."""
    undoes: str | None = None
    operation: str | None = field(default=None, kw_only=True)
    """The same in the entries that one operation made in several tenants."""
    route: Route | None = field(default=None, kw_only=True)
    """Only if it moved keys."""
    undone_by: str | None = None
    confirmed: bool = True
    """False if the intent was recorded, on a backend without transactions, but not its result."""
    clock_in_doubt: bool = False
    """The store held later times than `at`, which therefore cannot say how old the entry is."""
    later_seen: int | None = field(default=None, kw_only=True)
    """The latest of those times."""
    aged: bool = field(default=False, kw_only=True, compare=False)
    """Set on reading, where `at` may be wrong: the entries around it show that it is old."""

    def is_dated(self, now: int) -> bool:
        """Whether `at` can be believed. A later time that has still not come is the wrong one."""
        doubted = self.clock_in_doubt and not is_behind(now, self.later_seen or 0)
        return not (doubted or is_behind(now, self.at))

    def has_values(self, now: int) -> bool:
        """Whether the values before and after are still kept, so that it can be undone."""
        young = self.clock_in_doubt or now < self.at + VALUES_KEPT_MS
        return self.detail is Detail.VALUES and young and not self.aged


class Ack(NamedTuple):
    """Which of a key's findings are silenced, and for which value."""

    kinds: tuple[str, ...]
    tag: str


@dataclass(frozen=True, slots=True)
class Change:
    """What an entry did to one key."""

    ref: Ref
    effect: str
    """`created`, `changed` or `deleted`; or `acknowledged` or `no longer acknowledged`."""
    before: Row | None
    after: Row | None
    came_from: CameFrom | None = field(default=None, kw_only=True)
    """Only for the key that a move wrote."""
    ack: Ack | None = field(default=None, kw_only=True)
    """Only for a key whose findings were acknowledged, until it is erased."""
    has_values: bool = True
    """If not, they were erased or have aged out, and `before` and `after` are None."""
    confirmed: bool = True
    unindexed: bool = False
    """Whether `before` was a record that its host kept out of its search index."""
    erased: bool = False
    """Whether the key was erased. Its name is then `(erased)`, unless the caller gave it."""
    digest: str | None = None
    """Of an erased key that can still be looked up: its `digest_of`."""

    @property
    def is_remark(self) -> bool:
        """Whether it gives or withdraws an acknowledgement, and so left its key as it was."""
        return self.effect in (ACKNOWLEDGED, WITHDRAWN)


def entry_row(entry: JournalEntry) -> Row:
    stored, _, _ = _encode(entry).rpartition(b',"aged":')  # the last field
    return new_tuple(Row, (stored.decode() + "}", None, None))


def entry_at(ref: Ref, row: Row) -> JournalEntry:
    """As `read_entry`, but one that cannot be decrypted is given as far as its id tells."""
    if not failed_to_open(row.value):
        return read_entry(row)
    id = ref.key.removeprefix(ENTRIES)
    return JournalEntry(id, id_time(id), _UNREADABLE, DAMAGED, detail=Detail.COUNT)


def read_entry(row: Row) -> JournalEntry:
    try:
        entry = msgspec.json.decode(to_bytes(row.value), type=JournalEntry)
        if len(entry.id) <= _ID_WIDTH and is_behind(entry.at, id_time(entry.id)):
            # Release 0.1.0 does not note it.
            return replace(entry, clock_in_doubt=True, later_seen=id_time(entry.id))
    except ValueError as error:
        raise _damaged(error) from None
    return entry


def without_values(change: Change) -> Change:
    return replace(change, before=None, after=None, has_values=False, unindexed=False)


def without_name(change: Change, digest: str | None) -> Change:
    nameless = change.ref._replace(key=ERASED)
    return replace(without_values(change), ref=nameless, erased=True, digest=digest)


def change_row(change: Change) -> Row:
    scope, key = change.ref
    document: dict[str, Any] = {
        "workflow": scope if isinstance(scope, str) else None,
        "key": key,
        "effect": change.effect,
        "confirmed": change.confirmed,
    }
    if change.came_from is not None:
        document["from"] = change.came_from._asdict()
    if change.ack is not None:
        document["ack"] = change.ack._asdict()
    if change.erased:
        document |= {"erased": True, "digest": change.digest}
    if change.has_values:
        document["before"] = _row_fields(change.before, change.unindexed)
        document["after"] = _row_fields(change.after, False)
    return new_tuple(Row, (dump_exactly(document), None, None))


_decode = msgspec.json.Decoder().decode  # orjson would make two copies of a large row


def read_change(row: Row) -> Change:
    """One that cannot be decrypted names no real key, and has no values."""
    if failed_to_open(row.value):
        return Change(Ref(Space.RECORDS, _UNREADABLE), "changed", None, None, has_values=False)
    try:
        document = _decode(row.value)
        ref = Ref(scope_of(read_cell("workflow", document)), read_cell("key", document))
        before, after = _read_row(document.get("before")), _read_row(document.get("after"))
        flags = (
            "before" in document,
            document["confirmed"],
            "unindexed" in (document.get("before") or ()),
            "erased" in document,
            document.get("digest"),
        )
        source = document.get("from")
        came_from = source and CameFrom(read_cell("workflow", source), source["renamed"])
        ack = (given := document.get("ack")) and Ack(tuple(given["kinds"]), given["tag"])
        return Change(ref, document["effect"], before, after, *flags, came_from=came_from, ack=ack)
    except (ValueError, KeyError, AttributeError) as error:
        raise _damaged(error) from None


def new_salt() -> int:
    """The random part of an id."""
    return int.from_bytes(os.urandom(8)) % _SALTS


def next_id(head: Row | None, now: int, salt: int) -> str:
    """Ids rise and follow the clock. The salt keeps apart those of two copies of a tenant."""
    earliest, latest = _ID_TIMES
    start = (earliest if now < earliest else latest if now > latest else now) * _SALTS
    after = id_number(head) + 1
    if after > start + SECOND * _SALTS:
        salt //= _SMALLER_STEPS
    return _base36((after if after > start else start) + salt)


def id_number(head: Row | None) -> int:
    return 0 if head is None or failed_to_open(head.value) else int(head.value, 36)


def id_time(id: str) -> int:
    """The latest time that any clock had shown when the id was taken."""
    salted = len(id) > _ID_WIDTH and not id.startswith("0")
    return int(id[: _TIME_WIDTH if salted else _ID_WIDTH], 36)


def is_behind(now: int, seen: int) -> bool:
    return now + _CLOCK_SLACK < seen


def spare_id(entry: JournalEntry) -> str:
    """For an entry whose id another has in the target. It sorts next to it, and never varies."""
    digest = hashlib.blake2b(repr(author_of(entry)).encode(), digest_size=8).digest()
    return f"{entry.id:0>{_ID_WIDTH}}{_base36(int.from_bytes(digest) % _SALTS):0>{_SALT_WIDTH}}"


def author_of(entry: JournalEntry) -> tuple[int, str, str]:
    """What never changes in an entry, and so tells it from another with its id."""
    return entry.at, entry.actor, entry.action


def precedes(entry: JournalEntry, linked: JournalEntry) -> bool:
    """Whether the entry, and so all before it, is older than the other's whole operation."""
    return began_after(linked.operation, id_time(entry.id))


def entry_ref(id: str) -> Ref:
    return new_tuple(Ref, (_JOURNAL, ENTRIES + id.zfill(_ID_WIDTH)))


def ack_marker(id: str) -> Ref:
    """An empty row, so that acknowledgements are found without reading the whole journal."""
    return Ref(Space.JOURNAL, f"{ACKS}{id:0>{_ID_WIDTH}}")


def changes_prefix(id: str) -> str:
    return f"{CHANGES}{id.zfill(_ID_WIDTH)}:"


def digest_of(ref: Ref) -> str:
    """What a key's changes are indexed by. A hash, so that any key fits and ends clearly."""
    scope, key = ref
    name = f"0 {size_of(scope)} {scope}{key}" if isinstance(scope, str) else f"1 0 {key}"
    digest = _NEW_DIGEST.copy()  # quicker than making one
    digest.update(to_bytes(name))
    return digest.hexdigest()


def index_prefix(ref: Ref) -> str:
    return f"{INDEX}{digest_of(ref)}:"


def index_refs(id: str, change: Change) -> list[Ref]:
    """The row that leads from a key to its change. That of an erased key may have none."""
    digest = change.digest if change.erased else digest_of(change.ref)
    return [new_tuple(Ref, (_JOURNAL, f"{INDEX}{digest}:{id.zfill(_ID_WIDTH)}"))] if digest else []


def change_ref(id: str, number: int) -> Ref:
    return new_tuple(Ref, (_JOURNAL, changes_prefix(id) + str(number).zfill(10)))


def change_rows(id: str, number: int, change: Change) -> dict[Ref, Row]:
    """A change, and the index row that leads to it from its key."""
    rows = {(place := change_ref(id, number)): change_row(change)}
    for ref in index_refs(id, change):
        rows[ref] = new_tuple(Row, (place.key, None, None))
    return rows


def plain_change_rows(id: str, first: int, before: Rows, after: Rows) -> dict[Ref, Row]:
    """As `change_rows` for each key of `after`, where a change has its values and nothing more."""
    rows, prefix, id = {}, changes_prefix(id), id.zfill(_ID_WIDTH)
    for number, (ref, new) in enumerate(after.items(), first):
        (scope, key), old, place = ref, before[ref], prefix + str(number).zfill(10)
        document = {
            "workflow": scope if isinstance(scope, str) else None,
            "key": key,
            "effect": effect_of(old, new),
            "confirmed": True,
            "before": old and _row_fields(old, False),
            "after": new and _row_fields(new, False),
        }
        change, index = dump_exactly(document), f"{INDEX}{digest_of(ref)}:{id}"
        rows[new_tuple(Ref, (_JOURNAL, place))] = new_tuple(Row, (change, None, None))
        rows[new_tuple(Ref, (_JOURNAL, index))] = new_tuple(Row, (place, None, None))
    return rows


def effect_of(before: Row | None, after: Row | None) -> str:
    return "deleted" if after is None else "created" if before is None else "changed"


def entry_of(key: str) -> Ref | None:
    """The entry that a row of the journal belongs to. The head and local rows have none."""
    kind, _, rest = key.partition(":")
    if not rest:
        return None
    return entry_ref(rest.partition(":")[0] if kind == "c" else rest.rpartition(":")[2])


def under_id(ref: Ref, row: Row, id: str) -> tuple[Ref, Row]:
    """A change, a row of the index or a reminder, as it would be if its entry had this id."""
    start, _, end = ref.key.rpartition(":")
    if ref.key.startswith(CHANGES):
        return change_ref(id, int(end)), row
    pointer = to_text(row.value)
    pointer = pointer and change_ref(id, int(pointer.rpartition(":")[2])).key
    return ref._replace(key=f"{start}:{id:0>{_ID_WIDTH}}"), Row(pointer)


def due_key(at: int, stage: str = "", id: str = "") -> str:
    return f"{DUE}{str(at if at > 0 else 0).zfill(15)}:{stage}:{id}"


def due_rows(entry: JournalEntry) -> dict[Ref, Row]:
    """Reminders to age an entry out. Each holds the key of the last change that was dealt with."""
    at, id = entry.at, entry.id
    rows = {new_tuple(Ref, (_JOURNAL, due_key(at + ENTRIES_KEPT_MS, "entry", id))): _EMPTY}
    if entry.detail is Detail.VALUES:
        rows[new_tuple(Ref, (_JOURNAL, due_key(at + VALUES_KEPT_MS, "values", id)))] = _EMPTY
    return rows


def _base36(number: int) -> str:
    digits = ""
    while number:
        digits = _PAIRS[number % 36**2] + digits
        number //= 36**2
    return digits.lstrip("0")


def _row_fields(row: Row | None, unindexed: bool) -> dict[str, Any] | None:
    if row is None:
        return None
    fields = {"value": row.value, "updated_at": row.updated_at, "expires_at": row.expires_at}
    return fields | {"unindexed": True} if unindexed else fields


def _read_row(fields: dict[str, Any] | None) -> Row | None:
    if fields is None:
        return None
    return Row(read_cell("value", fields), fields["updated_at"], fields["expires_at"])


def _damaged(error: Exception) -> CorruptError:
    return CorruptError(f"A row of the journal is damaged: {error}", "Restore it from a backup.")
