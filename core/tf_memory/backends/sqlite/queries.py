"""The SQL that reads rows. A table that is not there is an empty one."""

import contextlib
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from tf_memory.backends.sqlite.cells import (
    CELL,
    Statement,
    bind_key,
    read_key,
    table_of,
    time_column,
)
from tf_memory.backends.sqlite.faults import is_missing_table
from tf_memory.backends.sqlite.matching import holds
from tf_memory.hosts.medea import EXPIRY_INDEX
from tf_memory.model.columns import ColumnPage, Columns, unzipped
from tf_memory.model.query import NEVER, PAGE_BYTES, Count, Item, Order, Page, Query, decode_start
from tf_memory.model.rows import Ref, Row, Scope, Space, new_tuple, size_of, to_text

T = TypeVar("T")

_UPDATED, _EXPIRES = time_column("updated_at"), time_column("expires_at")
_SIZE = "length(CAST(value AS BLOB))"
_READ_MEMORY = Statement(  # sqlite3 makes a string of each column's name, each time
    f"SELECT value v, {_UPDATED} u, {_EXPIRES} e FROM workflow_memory"
    f" WHERE workflow_id = {CELL} AND key = {CELL}"
)
_READ_PLAIN = {
    space: f"SELECT value, NULL, NULL FROM {table_of(space)} WHERE key = {CELL}"
    for space in (Space.RECORDS, Space.JOURNAL)
}
# Up to here it is quicker to look at every row than at every expired row of the whole file.
_FEW_ROWS = 5000
_KEYS_PER_STATEMENT = 256
_USUAL_CACHE_KIB, _LONG_READ_CACHE_KIB = 2000, 8000


def read(db: sqlite3.Connection | sqlite3.Cursor, ref: Ref) -> Row | None:
    scope, key = ref
    try:
        if not isinstance(scope, str):
            found = db.execute(_READ_PLAIN[scope], bind_key(key)).fetchall()
        elif scope.isascii() and key.isascii():
            found = db.execute(_READ_MEMORY.plain, (scope, key)).fetchall()  # a Ref binds slower
        else:
            found = db.execute(_READ_MEMORY.exact, bind_key(scope) + bind_key(key)).fetchall()
    except sqlite3.OperationalError as error:
        if is_missing_table(error):
            return None
        raise
    return new_tuple(Row, found[0]) if found else None


def read_all(db: sqlite3.Connection, refs: Sequence[Ref]) -> dict[Ref, Row | None]:
    """Neighbours of one scope share a statement, which shortens the time under the lock."""
    if len(refs) == 1:
        return {refs[0]: read(db, refs[0])}
    return _as_utf8(db, partial(_read_many, db, refs))


def _read_many(db: sqlite3.Connection, refs: Sequence[Ref]) -> dict[Ref, Row | None]:
    rows: dict[Ref, Row | None] = dict.fromkeys(refs)
    keys_of: dict[Scope, list[str]] = defaultdict(list)
    for ref in refs:
        scope, key = ref
        if key.isascii() and (not isinstance(scope, str) or scope.isascii()):
            keys_of[scope].append(key)
        else:
            rows[ref] = read(db, ref)
    for scope, keys in keys_of.items():
        with _table_optional():
            for start in range(0, len(keys), _KEYS_PER_STATEMENT):
                for found in _read_keys(db, scope, keys[start : start + _KEYS_PER_STATEMENT]):
                    rows[new_tuple(Ref, (scope, found[0]))] = new_tuple(Row, found[1:])
    return rows


def read_together(db: sqlite3.Connection, refs: Sequence[Ref]) -> dict[Ref, Row | None]:
    with one_snapshot(db):
        return read_all(db, refs)


def _read_keys(db: sqlite3.Connection, scope: Scope, keys: list[str]) -> list[tuple[Any, ...]]:
    width = 1 << (len(keys) - 1).bit_length()  # few widths, so that each stays compiled
    among, keys = f"key IN (?{', ?' * (width - 1)})", keys + keys[: width - len(keys)]
    if not isinstance(scope, str):
        sql = f"SELECT key, value, NULL, NULL FROM {table_of(scope)} WHERE {among}"
        return db.execute(sql, keys).fetchall()
    sql = f"SELECT key, value, {_UPDATED}, {_EXPIRES} FROM workflow_memory"
    return db.execute(f"{sql} WHERE workflow_id = ? AND {among}", [scope, *keys]).fetchall()


def by_rowid(
    db: sqlite3.Connection, scope: Scope, rowids: Sequence[int]
) -> list[tuple[int, Ref, Row]]:
    if not rowids:
        return []
    rest = "NULL, NULL, NULL" if scope in _READ_PLAIN else f"workflow_id, {_UPDATED}, {_EXPIRES}"
    found = db.execute(
        f"SELECT rowid, key, ifnull(value, ''), {rest} FROM {table_of(scope)}"
        f" WHERE rowid IN ({', '.join(map(str, rowids))}) AND +key >= ''"
    )
    return [
        (
            rowid,
            new_tuple(Ref, (scope if workflow is None else read_key(workflow), read_key(key))),
            new_tuple(Row, (value, updated_at, expires_at)),
        )
        for rowid, key, value, workflow, updated_at, expires_at in found.fetchall()
    ]


def scan(db: sqlite3.Connection, query: Query) -> Page:
    items = _whole_items if query.preview is None else _cut_items
    return _select(
        db, query, lambda cursor: query.fill(items(query.scope, cursor)), Page([], False)
    )


def scan_columns(db: sqlite3.Connection, query: Query) -> ColumnPage:
    page = _select(db, query, partial(_columns, query.limit), ColumnPage(Columns(), False))
    # In key order, a page of the file is read once for each workflow that has a row in it.
    db.execute(f"PRAGMA cache_size = -{_LONG_READ_CACHE_KIB if page.more else _USUAL_CACHE_KIB}")
    return page


def _select(
    db: sqlite3.Connection, query: Query, take: Callable[[sqlite3.Cursor], T], if_no_table: T
) -> T:
    value = "value"
    if query.preview is not None:
        value = f"substr(CAST(value AS BLOB), 1, {query.preview:d})"
    rest = f"workflow_id, {_UPDATED}, {_EXPIRES}" if _has_times(query) else "NULL, NULL, NULL"
    if query.preview is not None:
        rest += f", {_SIZE}, typeof(value) = 'blob'"
    where, arguments = conditions(query)
    direction = " DESC" if query.reverse else ""
    sql = (
        f"SELECT key, {value}, {rest} FROM {table_of(query.scope)} WHERE {where}"
        f" ORDER BY {', '.join(term + direction for term in _sort_terms(query))}"
        f" LIMIT {query.limit:d}"
    )

    def read_page() -> T:
        # An open cursor would pin its snapshot, and the host's WAL could not be reset.
        with contextlib.closing(db.execute(sql, arguments)) as cursor:
            return take(cursor)

    with _table_optional():
        return _as_utf8(db, read_page)
    return if_no_table


def _columns(limit: int, cursor: sqlite3.Cursor) -> ColumnPage:
    cells: list[Any] = []
    held = 0
    for row in cursor:
        cells += row
        if (held := held + len(row[1] or "")) > PAGE_BYTES:
            break
    if not cells:
        return ColumnPage(Columns(), False)
    keys, values, workflows, *times = unzipped(cells, len(cursor.description))
    if bytes in {*map(type, keys), *map(type, workflows)}:
        keys = list(map(read_key, keys))
        workflows = [None if id is None else read_key(id) for id in workflows]
    if None in values:
        values = ["" if value is None else value for value in values]
    more = len(keys) >= limit or held > PAGE_BYTES
    return ColumnPage(Columns.of_stored(workflows, keys, values, *times), more)


def _whole_items(scope: Scope, cursor: sqlite3.Cursor) -> Iterator[Item]:
    """Every listed row passes here, so the usual one calls no function of ours."""
    for key, value, workflow, updated_at, expires_at in cursor:
        if type(workflow) is not str:
            workflow = scope if workflow is None else read_key(workflow)
        if value is None:
            value = ""
        ref = new_tuple(Ref, (workflow, key if type(key) is str else read_key(key)))
        size = len(value) if value.isascii() else size_of(value)
        yield new_tuple(Item, (ref, new_tuple(Row, (value, updated_at, expires_at)), size))


def _cut_items(scope: Scope, cursor: sqlite3.Cursor) -> Iterator[Item]:
    for key, start, workflow, updated_at, expires_at, size, blob in cursor:
        value = "" if size is None else decode_start(start or b"", size, blob=blob)
        ref = Ref(scope if workflow is None else read_key(workflow), read_key(key))
        yield Item(ref, Row(value, updated_at, expires_at), size or 0)


def _as_utf8(db: sqlite3.Connection, read: Callable[[], T]) -> T:
    """sqlite3's own decoding is quicker. It fails on broken UTF-8, which is then read again."""
    exact, db.text_factory = db.text_factory, str
    try:
        return read()
    except sqlite3.OperationalError as error:
        if hasattr(error, "sqlite_errorcode"):  # it is SQLite's, and not the decoder's
            raise
    finally:
        db.text_factory = exact
    return read()


def count(db: sqlite3.Connection, query: Query, now: int) -> Count:
    where, arguments = conditions(query)
    table = table_of(query.scope)
    with _table_optional(), one_snapshot(db):
        (total,) = db.execute(f"SELECT count(*) FROM {table} WHERE {where}", arguments).fetchone()
        if not total or not _has_times(query):
            return Count(total)
        source = table if total <= _FEW_ROWS else _by_expiry(db)
        sql = f"SELECT count(*) FROM {source} WHERE {where} AND expires_at <= ?"
        return Count(total, db.execute(sql, [*arguments, now]).fetchone()[0])
    return Count()


def census(db: sqlite3.Connection, now: int) -> dict[str, Count]:
    with _table_optional(), one_snapshot(db):
        tally = "SELECT workflow_id, count(*) FROM {} GROUP BY workflow_id"
        expired = dict(db.execute(tally.format(f"{_by_expiry(db)} WHERE expires_at <= ?"), (now,)))
        totals = db.execute(tally.format("workflow_memory")).fetchall()
        return {read_key(name): Count(total, expired.get(name, 0)) for name, total in totals}
    return {}


def workflows(db: sqlite3.Connection) -> list[str]:
    """One index seek per workflow, where DISTINCT would walk every row."""
    sql = """
        WITH RECURSIVE found(id) AS (
            SELECT min(workflow_id) FROM workflow_memory
            UNION ALL
            SELECT (SELECT min(workflow_id) FROM workflow_memory WHERE workflow_id > id)
            FROM found WHERE id IS NOT NULL
        ) SELECT id FROM found WHERE id IS NOT NULL"""
    with _table_optional():
        return [read_key(name) for (name,) in db.execute(sql)]
    return []


def _has_times(query: Query) -> bool:
    return query.scope not in _READ_PLAIN


def _sort_terms(query: Query) -> list[str]:
    ranks = {Order.SIZE: _SIZE}
    if _has_times(query):
        ranks |= {Order.UPDATED: _UPDATED, Order.EXPIRES: f"coalesce({_EXPIRES}, {NEVER})"}
    terms = ["workflow_id", "key"] if query.scope is Space.WORKFLOWS else ["key"]
    return [ranks[query.order], *terms] if query.order in ranks else terms


def conditions(query: Query) -> tuple[str, list[Any]]:
    """A prefix is a key range, because LIKE and GLOB have wildcards and stop at NUL."""
    terms: list[str] = []
    arguments: list[Any] = []

    def require(term: str, *values: Any) -> None:
        terms.append(term)
        arguments.extend(values)

    if isinstance(query.scope, str):
        require(f"workflow_id = {CELL}", *bind_key(query.scope))
    low, high = query.key_range()
    require(f"key >= {CELL}", *bind_key(to_text(low)))
    if high is not None:
        require(f"key < {CELL}", *bind_key(to_text(high)))
    for text, columns in ((query.contains, ["key"]), (query.mentions, ["key", "value"])):
        if text:
            either, values = zip(
                *(holds(c, text, folded=query.folded) for c in columns), strict=True
            )
            require(f"({' OR '.join(either)})", *chain(*values))
    if query.expired_by is not None:
        require("expires_at <= ?" if _has_times(query) else "? IS NULL", query.expired_by)
    if (edge := query.after) is not None and not query.ranges_over_keys:
        sorted_by = _sort_terms(query)
        names = [edge.ref.workflow or "", edge.ref.key][-1 - (query.scope is Space.WORKFLOWS) :]
        ranks = [edge.rank(query.order)] * (len(sorted_by) - len(names))
        marks = ", ".join(["?"] * len(ranks) + [CELL] * len(names))
        require(
            f"({', '.join(sorted_by)}) {'<' if query.reverse else '>'} ({marks})",
            *ranks,
            *(part for name in names for part in bind_key(name)),
        )
    return " AND ".join(terms), arguments


def _by_expiry(db: sqlite3.Connection) -> str:
    indexed = db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (EXPIRY_INDEX,)).fetchall()
    return f"workflow_memory INDEXED BY {EXPIRY_INDEX}" if indexed else "workflow_memory"


@contextlib.contextmanager
def _table_optional() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        if not is_missing_table(error):
            raise


@contextlib.contextmanager
def one_snapshot(db: sqlite3.Connection) -> Iterator[None]:
    if db.in_transaction:
        yield
        return
    db.execute("BEGIN")
    try:
        yield
    finally:
        db.rollback()
