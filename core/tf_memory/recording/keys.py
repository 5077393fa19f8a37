"""The versions of keys in a recording: adding, reading, ageing and forgetting them."""

import contextlib
import functools
import json
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any, Final, NamedTuple

from tf_memory.backends.sqlite.cells import CELL, bind_key, bind_value, read_key
from tf_memory.engine.batches import chunks
from tf_memory.engine.changes import own_time
from tf_memory.model.progress import fallen
from tf_memory.model.query import NEVER, Item, whole_item
from tf_memory.model.rows import Cell, Ref, Row, Space, to_bytes
from tf_memory.recording.file import get, one, owe_scrub, put
from tf_memory.recording.seal import Seal, Values, values_of
from tf_memory.recording.timeline import TIME_MASK, in_era_of, next_position, time_of

CATALOG: Final = Ref(Space.JOURNAL, "catalog")
"""What the host says of its workflows is kept like a key. The journal itself is not recorded."""

_SPACES = (Space.WORKFLOWS, Space.RECORDS, Space.JOURNAL)
_ROWS_PER_PAGE = 1000
_MOST_FALLS = 10_000
_AT = f"k.tenant = ? AND k.space = ? AND k.workflow = {CELL} AND k.key = {CELL}"
_ROW = "v.value, v.updated_at, v.expires_at"
_LATEST = f"""
    SELECT k.id, k.since, k.version, k.erased, {_ROW}
    FROM keys k LEFT JOIN versions v ON v.id = k.version WHERE {_AT}"""
_HELD = f"""
    FROM keys k JOIN versions v ON v.key = k.id WHERE {_AT} AND v.at <= ?
    ORDER BY v.at DESC, v.id DESC LIMIT 1"""
_ADD_VERSION = f"INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, {CELL})"
_ADD_KEY = f"INSERT INTO keys VALUES (?, ?, {CELL}, {CELL}, ?, ?, ?, ?, NULL)"
_EARLIER = """(SELECT id FROM versions WHERE key = v.key AND at <= v.at AND id < v.id
    ORDER BY at DESC, id DESC LIMIT 1)"""


class Seen(NamedTuple):
    """The interval in which some rows were found to have changed, in epoch milliseconds."""

    after: int | None
    """None for the rows that were there when the recording of their tenant began."""
    by: int
    in_gap: bool


class Version(NamedTuple):
    """What a key held from one position on."""

    ref: Ref
    row: Row | None
    before: Row | None
    position: int
    seen: Seen
    id: int
    follows_erasure: bool


def advance(db: sqlite3.Connection, now: int) -> int:
    """The position of this time."""
    put(db, latest=(position := next_position(get(db, "latest"), now)))
    return position


def add(
    db: sqlite3.Connection, tenant: int, rows: Iterable[tuple[Ref, Row | None]], seen: Seen
) -> int:
    """A version for each row that differs from the latest one. Gives how many those were."""
    now, id, versions, new_keys, old_keys = advance(db, seen.by), get(db, "next"), [], [], []
    values = values_of(db, tenant)
    for ref, row in rows:
        place = _place(tenant, ref)
        key, since, _, erased, *cells = _latest(db, place) or (None, 0, None, None, None)
        if row == (before := _row(values, ref, cells)):
            continue
        at = now
        if seen.after is not None and (own := own_time(row, before, seen.after, seen.by)) < seen.by:
            at = max(in_era_of(now, own), since)
        value, updated_at, expires_at = row or (None, None, None)
        bound = (None, None) if value is None else bind_value(values.seal(ref, value))
        fell = _fell(values, ref, before, row)
        versions.append((id, tenant, key or id, at, *seen, fell, updated_at, expires_at, *bound))
        state = at, None if row is None else id, expires_at
        if key is None:
            new_keys.append((*place, id, *state))
        else:
            old_keys.append((*state, at if erased == NEVER else erased, key))
        id += 1
    db.executemany(_ADD_VERSION, versions)
    db.executemany(_ADD_KEY, new_keys)
    sql = "UPDATE keys SET since = ?, version = ?, expires_at = ?, erased = ? WHERE id = ?"
    db.executemany(sql, old_keys)
    put(db, next=id)
    return len(versions)


def note_unindexed(db: sqlite3.Connection, tenant: int, refs: Iterable[Ref], flag: bool) -> None:
    """Whether the host keeps the latest row of these records out of its search index."""
    sql = f"UPDATE versions SET unindexed = ? WHERE id = (SELECT version FROM keys k WHERE {_AT})"
    db.executemany(sql, ((flag, *_place(tenant, ref)) for ref in refs))


def unindexed_at(
    db: sqlite3.Connection, tenant: int, refs: Iterable[Ref], position: int
) -> set[Ref]:
    sql = f"SELECT v.unindexed {_HELD}"
    return {ref for ref in refs if one(db, sql, *_place(tenant, ref), position)}


def latest_rows(
    db: sqlite3.Connection, tenant: int, after: Ref | None
) -> list[tuple[Ref, Row | None]]:
    """The next page of all keys, each with its latest row."""
    start = (tenant, -1, "", None, "", None) if after is None else _place(tenant, after)
    sql = f"""
        SELECT k.space, k.workflow, k.key, {_ROW}
        FROM keys k LEFT JOIN versions v ON v.id = k.version
        WHERE k.tenant = ? AND (k.space, k.workflow, k.key) > (?, {CELL}, {CELL}) AND k.space < 2
        ORDER BY k.space, k.workflow, k.key"""
    values = values_of(db, tenant)
    return [(ref := _ref(*f[:3]), _row(values, ref, f[3:])) for f in _page(db, sql, start, 3)]


def as_items(rows: Iterable[tuple[Ref, Row | None]]) -> list[Item]:
    return [whole_item(ref, row) for ref, row in rows if row is not None]


def versions(
    db: sqlite3.Connection,
    tenant: int,
    *,
    ref: Ref | None = None,
    workflow: str | None = None,
    until: int = NEVER,
    after: tuple[int, int] | None = None,
    most: int = 100,
    forwards: bool = False,
    changes_only: bool = False,
) -> list[Version]:
    """The next page, newest first: of one key, or else of a workflow or all. Up to a position.

    `after` is the position and the id of the last one of the page before.
    """
    where, arguments = "v.tenant = ? AND k.space < 2", list[Any]([tenant])
    source = "versions v CROSS JOIN keys k ON k.id = v.key"
    if ref is not None:
        where, arguments = _AT, list(_place(tenant, ref))
        source = "keys k CROSS JOIN versions v ON k.id = v.key"
    elif workflow is not None:
        where += f" AND k.space = 0 AND k.workflow = {CELL}"
        arguments += bind_key(workflow)
    if changes_only:
        where += " AND v.after NOT NULL"
    sign, direction = (">", "") if forwards else ("<", "DESC")
    order = f"v.at {direction}, v.id {direction}"
    if ref is None and not changes_only:  # no index has their times
        order, where = f"v.id {direction}", f"{where} AND v.id {sign} ?"
        arguments.append(after[1] if after else 0 if forwards else NEVER)
    elif after is not None:
        where += f" AND v.at {sign}= ? AND (v.at, v.id) {sign} (?, ?)"
        arguments += [after[0], *after]
    bound = "v.at" if after is None or forwards else "+v.at"
    sql = f"""
        SELECT k.space, k.workflow, k.key, {_ROW}, b.value, b.updated_at, b.expires_at,
            v.at, v.after, v.seen, v.in_gap, v.id, b.id IS NULL AND k.erased NOT NULL
        FROM {source} LEFT JOIN versions b ON b.id = {_EARLIER}
        WHERE {where} AND {bound} <= ? ORDER BY {order}"""
    values = values_of(db, tenant)
    return [
        Version(
            at := _ref(*f[:3]),
            _row(values, at, f[3:6]),
            _row(values, at, f[6:9]),
            f[9],
            Seen(f[10], f[11], bool(f[12])),
            f[13],
            bool(f[14]),
        )
        for f in _page(db, sql, [*arguments, until], 3, most)
    ]


def falls(db: sqlite3.Connection, tenant: int, until: int) -> list[tuple[Ref, int, int, int]]:
    """For each key and set of fields that went down: the last position and id, and how often."""
    sql = """
        SELECT space, workflow, keys.key, at, last, times FROM (
            SELECT key, max(at) AS at, id AS last, count(*) AS times FROM versions INDEXED BY falls
            WHERE tenant = ? AND fell NOT NULL AND at <= ? GROUP BY key, fell) AS found
        CROSS JOIN keys ON keys.id = found.key WHERE space < 2 ORDER BY at DESC LIMIT ?"""
    found = db.execute(sql, (tenant, until, _MOST_FALLS)).fetchall()
    return [(_ref(*place), at, id, times) for *place, at, id, times in found]


def has_workflow(tenant: str, workflow: str, db: sqlite3.Connection) -> bool:
    sql = f"""
        SELECT 1 FROM keys WHERE tenant = (SELECT id FROM tenants WHERE name = ?)
            AND space = 0 AND workflow = {CELL} LIMIT 1"""
    return bool(one(db, sql, to_bytes(tenant), *bind_key(workflow)))


def erased_since(db: sqlite3.Connection, tenant: int, position: int) -> list[Ref]:
    """The keys that are still there, but of which what they held then was erased."""
    sql = "SELECT space, workflow, key FROM keys INDEXED BY erased_keys WHERE tenant = ?"
    found = db.execute(f"{sql} AND erased NOT NULL AND erased > ?", (tenant, position))
    return [_ref(*columns) for columns in found.fetchall()]


def forget(db: sqlite3.Connection, tenant: int, rows: Iterable[tuple[Ref, Row | None]]) -> None:
    """Remove all that is recorded of these keys, but for the row that each has in the store now."""
    before, now, values = db.total_changes, get(db, "latest"), values_of(db, tenant)
    for ref, row in rows:
        if (found := _latest(db, _place(tenant, ref))) is None:
            continue
        key, since, version, _, *cells = found
        kept = version if row is not None and row == _row(values, ref, cells) else None
        lost = db.execute(
            "DELETE FROM versions WHERE key = ? AND id IS NOT ?", (key, kept)
        ).rowcount
        if row is None:
            db.execute("DELETE FROM keys WHERE id = ?", (key,))
        elif lost:
            state = (since, kept, since) if kept else (now, None, NEVER)
            sql = "UPDATE keys SET since = ?, version = ?, erased = ? WHERE id = ?"
            db.execute(sql, (*state, key))
            db.execute("UPDATE versions SET fell = NULL WHERE id = ?", (kept,))
    if db.total_changes != before:
        owe_scrub(db)
    # Tells a recorder that it must not add rows which it read before now.
    db.execute("UPDATE tenants SET erasures = erasures + 1 WHERE id = ?", (tenant,))


def age(db: sqlite3.Connection, start: int) -> bool:
    """Remove some versions that had been replaced by this position. False once none is left."""
    found = db.execute(
        f"""SELECT key, at, id FROM versions WHERE tenant IN (SELECT id FROM tenants)
            AND after NOT NULL AND at <= ? LIMIT {_ROWS_PER_PAGE}""",
        (start,),
    ).fetchall()
    db.executemany("DELETE FROM versions WHERE key = ? AND at <= ? AND id < ?", found)
    ids = [(id,) for _, _, id in found]
    db.executemany("DELETE FROM versions WHERE id = ? AND value IS NULL", ids)
    db.executemany("UPDATE versions SET after = NULL, fell = NULL WHERE id = ?", ids)
    if not found:
        db.execute("DELETE FROM keys WHERE version IS NULL AND since <= ?", (start,))
        db.execute("UPDATE keys SET erased = NULL WHERE erased <= ?", (start,))
    return bool(found)


def clear(db: sqlite3.Connection, tenant: int) -> None:
    sql = "DELETE FROM versions WHERE key IN (SELECT id FROM keys WHERE tenant = ?)"
    db.execute(sql, (tenant,))
    db.execute("DELETE FROM keys WHERE tenant = ?", (tenant,))


def held_at(db: sqlite3.Connection, tenant: int, ref: Ref, position: int) -> Row | None:
    sql = f"SELECT {_ROW} {_HELD}"
    found = db.execute(sql, (*_place(tenant, ref), position)).fetchall()
    return _row(values_of(db, tenant), ref, found[0]) if found else None


def reseal(db: sqlite3.Connection, to: Seal) -> None:
    """Write every value again, as the new seal has it."""
    sql = f"""
        SELECT v.id, v.tenant, k.space, k.workflow, k.key, v.value,
            CASE WHEN v.fell NOT NULL THEN (SELECT value FROM versions WHERE id = {_EARLIER}) END
        FROM versions v CROSS JOIN keys k ON k.id = v.key
        WHERE v.id < ? AND v.value NOT NULL ORDER BY v.id DESC"""
    both = functools.cache(lambda tenant: (values_of(db, tenant), to.of_tenant(db, tenant)))
    last = NEVER  # newest first, so that an earlier version is still as it was
    while page := _page(db, sql, [last], 5):
        changed = []
        for id, tenant, *place, stored, earlier in page:
            (old, new), ref = both(tenant), _ref(*place)
            value = old.open(ref, stored)
            fell = _fell(new, ref, _row(old, ref, [earlier]), Row(value))
            changed.append((*bind_value(new.seal(ref, value)), fell, last := id))
        db.executemany(f"UPDATE versions SET value = {CELL}, fell = ? WHERE id = ?", changed)


def views(position: int) -> list[str]:
    """The hosts' two tables as they were, for the tenant whose number `tenant()` gives.

    A key that has not changed since needs no look at its versions, unless for its value.
    """

    def column(latest: str, name: str) -> str:
        then = f"SELECT {name} FROM versions v WHERE v.key = k.id AND v.at <= {position}"
        then += " ORDER BY v.at DESC, v.id DESC LIMIT 1"
        return f"CASE WHEN k.since <= {position} THEN {latest} ELSE ({then}) END"

    value, updated_at = (
        column(f"(SELECT {name} FROM versions WHERE id = k.version)", name)
        for name in ("value", "updated_at")
    )
    exists = column("k.version NOT NULL", "typeof(value) <> 'null'")
    rows = f"FROM keys k WHERE k.tenant = tenant() AND {exists} AND k.space ="
    return [
        f"""CREATE TEMP VIEW workflow_memory AS
            SELECT k.workflow AS workflow_id, k.key AS key, {value} AS value,
                {updated_at} AS updated_at, {column("k.expires_at", "expires_at")} AS expires_at
            {rows} 0""",
        f"""CREATE TEMP VIEW kv AS SELECT k.key AS key, {value} AS value
            {rows} 1 AND k.workflow = ''""",
    ]


def uncertain_at(db: sqlite3.Connection, tenant: int, position: int) -> Seen | None:
    """The longest interval around this position in which a key changed at an unknown moment."""
    sql = f"""
        SELECT after, seen, in_gap FROM (
            SELECT key, at, after, seen, in_gap, updated_at FROM versions
            WHERE tenant = ? AND after NOT NULL AND at > ? ORDER BY at LIMIT {_ROWS_PER_PAGE})
        WHERE after < ? AND at & {TIME_MASK} = seen AND updated_at IS NOT seen
            AND key NOT IN (SELECT id FROM keys WHERE tenant = ?1 AND space = 2)
        ORDER BY seen - after DESC LIMIT 1"""
    found = db.execute(sql, (tenant, position, time_of(position))).fetchall()
    return Seen(*found[0]) if found else None


def _latest(db: sqlite3.Connection, place: Sequence[Any]) -> Any:
    return next(iter(db.execute(_LATEST, place).fetchall()), None)


def _page(
    db: sqlite3.Connection,
    sql: str,
    arguments: Sequence[Any],
    value: int,
    most: int = _ROWS_PER_PAGE,
) -> list[Any]:
    """`value` is the column whose sizes add up."""
    with contextlib.closing(db.execute(sql, arguments)) as rows:
        return next(chunks(rows, most, lambda row: len(row[value] or "")), [])


def _place(tenant: int, ref: Ref) -> tuple[Any, ...]:
    return tenant, _SPACES.index(ref.space), *bind_key(ref.workflow or ""), *bind_key(ref.key)


def _ref(space: int, workflow: str | bytes, key: str | bytes) -> Ref:
    return Ref(_SPACES[space] if space else read_key(workflow), read_key(key))


def _row(values: Values, ref: Ref, cells: Sequence[Any]) -> Row | None:
    return None if cells[0] is None else Row(values.open(ref, cells[0]), *cells[1:])


def _fell(values: Values, ref: Ref, before: Row | None, row: Row | None) -> Cell | None:
    return values.label(ref, json.dumps(list(down))) if (down := fallen(before, row)) else None
