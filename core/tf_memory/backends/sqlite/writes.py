"""One whole write transaction, from taking the lock to letting it go."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from operator import itemgetter
from typing import Any

from tf_memory.backends.protocol import Commit
from tf_memory.backends.sqlite import queries, schema
from tf_memory.backends.sqlite.cells import (
    CELL,
    Statement,
    bind_key,
    bind_value,
    table_of,
    time_column,
)
from tf_memory.backends.sqlite.faults import is_missing_table
from tf_memory.backends.sqlite.wal import FIRST_READ
from tf_memory.hosts import SEARCH_INDEXES
from tf_memory.hosts.triggerfish_search import AS_THEY_ARE, Unindexed
from tf_memory.model.limits import MAX_VALUE_BYTES
from tf_memory.model.query import PREFIX_ROWS, Query
from tf_memory.model.rows import Ref, Row, Rows, Scope, Space
from tf_memory.model.sealed import is_sealed

# An expiry that is kept stays in the very form that its writer gave it.
_PUT_MEMORY = Statement(f"""
    INSERT INTO workflow_memory (workflow_id, key, value, updated_at, expires_at)
    VALUES ({CELL}, {CELL}, {CELL}, ?, ?)
    ON CONFLICT (workflow_id, key) DO UPDATE
    SET value = excluded.value, updated_at = excluded.updated_at, expires_at = CASE
        WHEN {time_column("expires_at")} = excluded.expires_at THEN expires_at
        ELSE excluded.expires_at END""")
_PUT_LASTING = _PUT_MEMORY.plain.replace(", ?)", ", NULL)")  # sqlite3 is slow to bind None
_DELETE_MEMORY = f"DELETE FROM workflow_memory WHERE workflow_id = {CELL} AND key = {CELL}"
_PUT = {
    space: Statement(
        f"INSERT INTO {table_of(space)} (key, value) VALUES ({CELL}, {CELL})"
        " ON CONFLICT (key) DO UPDATE SET value = excluded.value"
    )
    for space in (Space.RECORDS, Space.JOURNAL)
}
_PUT_HISTORY = _PUT[Space.JOURNAL].plain
_ADDED_AT_ONCE = 100
_ADD_HISTORY = (
    f"INSERT OR IGNORE INTO {table_of(Space.JOURNAL)} (key, value)"
    f" VALUES {', '.join(['(?, ?)'] * _ADDED_AT_ONCE)}"
)
# A statement keeps a copy of what was last bound to it, so a large value is followed by no row.
_PUT_LARGE = {
    space: put.exact.replace(f"VALUES ({CELL}, {CELL})", f"SELECT {CELL}, {CELL} WHERE ?")
    for space, put in _PUT.items()
}
_NO_ROW = (None, None, None, None, False)
_RESERVE = _PUT[Space.JOURNAL].exact.replace(f", {CELL})", ", zeroblob(?))")
_DELETE = {space: f"DELETE FROM {table_of(space)} WHERE key = {CELL}" for space in _PUT}
_ROWS_BETWEEN_CHECKS = 16
_RECORDS, _SCOPE = Space.RECORDS, itemgetter(0)


def apply(
    db: sqlite3.Connection,
    commit: Commit,
    unindexed: Unindexed = AS_THEY_ARE,
    lock_late: bool = False,
    check: Callable[[], None] | None = None,
) -> bool:
    """Raises at once if another program has the lock. Gives whether anything was written.

    With `lock_late` the first write takes the lock, and raises if anyone wrote since the reads.
    `check` is called before that, every few rows and last, and may raise to give the lock up.
    """
    db.execute("BEGIN" if lock_late else "BEGIN IMMEDIATE")
    try:
        if lock_late:  # reading a table that is not there yet would start no snapshot
            db.execute(FIRST_READ).fetchall()
        wrote = decide_and_write(db, commit, unindexed, check)
        if check is not None:
            check()
        db.execute("COMMIT")
    except BaseException:
        db.rollback()
        raise
    return wrote


def decide_and_write(
    db: sqlite3.Connection,
    commit: Commit,
    unindexed: Unindexed,
    check: Callable[[], None] | None = None,
) -> bool:
    """Within a transaction."""
    rows = _read(db, commit) if commit.prefixes else queries.read_all(db, commit.refs)
    indexes = []
    if _RECORDS in map(_SCOPE, rows):
        indexes = [kind(db, rows, found) for kind in SEARCH_INDEXES if (found := kind.among(rows))]
    writes = commit.decide(rows)
    wrote = bool(writes)
    if commit.sealing and wrote:
        schema.require_sealing(db, commit.sealing)
    if large := {
        ref: row
        for ref, row in writes.items()
        if row and type(row[0]) is bytes and _can_stream(ref.scope, row[0])
    }:
        # These are let go before SQLite makes its two copies of the value that they record.
        write(db, large, check)
        writes = {ref: row for ref, row in writes.items() if ref not in large}
        del rows, large
    write(db, writes, check, has_triggers=bool(commit.sealing or commit.follower))
    for index in indexes:
        if index.exists or schema.may_have_index(db, type(index)):
            index.follow(writes, unindexed)
    return wrote


def _read(db: sqlite3.Connection, commit: Commit) -> dict[Ref, Row | None]:
    """The rows that it names are often under its prefixes, and are read once."""
    rows: dict[Ref, Row | None] = {}
    for prefix in commit.prefixes:
        rows |= _read_prefix(db, prefix)
    return rows | queries.read_all(db, [ref for ref in commit.refs if ref not in rows])


def _read_prefix(db: sqlite3.Connection, prefix: Ref) -> dict[Ref, Row | None]:
    rows: dict[Ref, Row | None] = {}
    query = Query(prefix.scope, prefix.key)
    while len(rows) < PREFIX_ROWS:
        page = queries.scan(db, replace(query, limit=PREFIX_ROWS - len(rows)))
        rows.update((item.ref, item.row) for item in page.items)
        if not page.more:
            break
        query = query.following(page)
    return rows


def write(
    db: sqlite3.Connection,
    writes: Rows,
    check: Callable[[], None] | None = None,
    *,
    has_triggers: bool = False,
) -> None:
    statements: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
    streamed: dict[str, bytes] = {}
    for (scope, key), row in writes.items():
        if row is None:
            if isinstance(scope, str):
                statements[_DELETE_MEMORY].append(bind_key(scope) + bind_key(key))
            else:
                statements[_DELETE[scope]].append(bind_key(key))
            continue
        value, updated_at, expires_at = row
        is_plain = key.isascii() and (value.isascii() or isinstance(value, bytes))
        if not isinstance(scope, str):
            if type(value) is bytes and _can_stream(scope, value):
                statements[_RESERVE].append((*bind_key(key), len(value)))
                streamed[key] = value
            elif len(value) > MAX_VALUE_BYTES:
                statements[_PUT_LARGE[scope]] += (*bind_key(key), *bind_value(value), True), _NO_ROW
            elif is_plain:
                statements[_PUT[scope].plain].append((key, value))
            else:
                statements[_PUT[scope].exact].append(bind_key(key) + bind_value(value))
        elif not (is_plain and scope.isascii()):
            cells = bind_key(scope) + bind_key(key) + bind_value(value)
            statements[_PUT_MEMORY.exact].append((*cells, updated_at, expires_at))
        elif expires_at is None:
            bound = value if isinstance(value, str) else bytearray(value)  # bytes bind slowly
            statements[_PUT_LASTING].append((scope, key, bound, updated_at))
        else:
            statements[_PUT_MEMORY.plain].append((scope, key, value, updated_at, expires_at))
    for sql, arguments in statements.items():
        try:
            if check is not None:
                db.executemany(sql, _checked(arguments, check))
            elif len(arguments) > _ADDED_AT_ONCE and sql is _PUT_HISTORY and not has_triggers:
                db.executemany(sql, _add_history(db, arguments))
            else:
                db.executemany(sql, arguments)
        except sqlite3.OperationalError as error:
            if not is_missing_table(error):
                raise
            schema.create(db, next(space for space in Space if f" {table_of(space)} " in sql))
            db.executemany(sql, arguments)
    for key, data in streamed.items():
        _stream(db, key, data)


def _add_history(db: sqlite3.Connection, rows: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    """New rows of the journal, many to a statement. Gives those that may still have to be put.

    Not for a table with triggers, and not as an upsert: if a statement can fail halfway, SQLite
    first copies each page that it changes to a temporary file.
    """
    left = []
    for start in range(0, len(rows), _ADDED_AT_ONCE):
        some = rows[start : start + _ADDED_AT_ONCE]
        cells = list(chain.from_iterable(some))
        if len(some) < _ADDED_AT_ONCE or db.execute(_ADD_HISTORY, cells).rowcount < len(some):
            left += some
    return left


def _can_stream(scope: Scope, data: bytes) -> bool:
    """An encrypted file would refuse the blank that reserves the room."""
    return scope is Space.JOURNAL and len(data) > MAX_VALUE_BYTES and not is_sealed(data)


def _stream(db: sqlite3.Connection, key: str, data: bytes) -> None:
    """Into the room that was reserved. SQLite would make two copies of a value that is bound."""
    table = table_of(Space.JOURNAL)
    [(rowid,)] = db.execute(f"SELECT rowid FROM {table} WHERE key = {CELL}", bind_key(key))
    with db.blobopen(table, "value", rowid) as blob:
        blob.write(data)


def _checked(rows: list[tuple[Any, ...]], check: Callable[[], None]) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(rows), _ROWS_BETWEEN_CHECKS):
        check()
        yield from rows[start : start + _ROWS_BETWEEN_CHECKS]
