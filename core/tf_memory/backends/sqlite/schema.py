"""The tables of a tenant's file: the hosts' two, exactly, and our own `tfm_*`."""

import sqlite3
from typing import Final

from tf_memory import hosts
from tf_memory.backends.sqlite.cells import table_of
from tf_memory.backends.sqlite.faults import is_missing_table
from tf_memory.hosts.host import Host
from tf_memory.hosts.triggerfish_search import SearchIndex
from tf_memory.model import sealed
from tf_memory.model.errors import StorageError, UnsupportedError
from tf_memory.model.rows import Scope, Space

FORMAT: Final = 1
STANDBY_TRIGGER: Final = "tfm_standby_"
ENCRYPTED_FOLDER: Final = ".tf-memory-encryption"

_OLDEST_SQLITE = (3, 25)
_OWN_TABLE = "CREATE TABLE IF NOT EXISTS {} (key TEXT PRIMARY KEY, value TEXT NOT NULL)"


def require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise UnsupportedError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and tf-memory needs "
            f"{'.'.join(map(str, _OLDEST_SQLITE))} or later",
            "Upgrade the system's SQLite, or use a Python that brings its own, such as uv's.",
        )


def table_names(db: sqlite3.Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def quoted_name(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def check(db: sqlite3.Connection, *, has_key: bool) -> None:
    """Refuse a file that this release could misread."""
    sealed.require_readable({"format": str(FORMAT)} | notes(db, table_names(db)), has_key=has_key)
    (encoding,) = db.execute("PRAGMA encoding").fetchone()
    if encoding != "UTF-8":
        raise StorageError(
            f"The database keeps its text as {encoding}, which neither host writes",
            "Dump it and load it into a new database, which will be UTF-8.",
        )


def require_sealing(db: sqlite3.Connection, sealing: str) -> None:
    """Under the write lock. Triggers see to a writer with no key, so a plain store pays nothing."""
    try:
        found = db.execute("SELECT value FROM tfm_meta WHERE key = 'sealing'").fetchall()
    except sqlite3.OperationalError as error:
        if not is_missing_table(error):
            raise
        found = []
    sealed.require_sealing(found[0][0] if found else "", sealing)


def host_of(db: sqlite3.Connection) -> Host | None:
    """The program that this file belongs to; None for one of our own."""
    tables = table_names(db)
    host = hosts.host_of(tables, created_by_us="created_by" in notes(db, tables))
    return None if host is None or is_standby(db) else host  # a standby may have its search tables


def is_standby(db: sqlite3.Connection) -> bool:
    triggers = "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND name GLOB ?"
    return bool(db.execute(triggers, (f"{STANDBY_TRIGGER}*",)).fetchall())


def foreign_tables(db: sqlite3.Connection) -> set[str]:
    """Those that no file of our own has."""
    ours = {host.table for host in hosts.HOSTS.values()}
    starts = ("tfm_", "sqlite_", *(name for kind in hosts.SEARCH_INDEXES for name in kind.TABLES))
    return {name for name in table_names(db) - ours if not name.startswith(starts)}


def has_rows(db: sqlite3.Connection) -> bool:
    """Whether there is any key, record or row of the journal."""
    tables = table_names(db).intersection(map(table_of, Space))
    return any(db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall() for table in tables)


def may_have_index(db: sqlite3.Connection, kind: type[SearchIndex]) -> bool:
    """One host's tables are never added to another's file."""
    return (host := host_of(db)) is None or host.search_index is kind


def designer_of(scope: Scope) -> Host:
    """The host whose table holds this scope, in its own files and in ours."""
    return next(host for host in hosts.HOSTS.values() if host.table == table_of(scope))


def initialise(db: sqlite3.Connection) -> None:
    """Set up a file that has no tables. Any other keeps its journal mode and its schema."""
    if table_names(db):
        return
    db.execute("PRAGMA journal_mode = WAL")
    with db:
        db.execute("BEGIN IMMEDIATE")
        if not table_names(db):
            create(db, Space.WORKFLOWS)
            create(db, Space.RECORDS)
            create_notes(db)
            db.execute("INSERT INTO tfm_meta VALUES ('created_by', 'tf-memory')")


def create(db: sqlite3.Connection, scope: Scope) -> None:
    """Add the table of a scope, within the transaction of the first write that needs it."""
    if scope is Space.JOURNAL:
        create_notes(db)
        db.execute(_OWN_TABLE.format("tfm_journal"))
    else:
        for statement in designer_of(scope).schema:
            db.execute(statement)


def encryption(db: sqlite3.Connection) -> str | None:
    """The text of the file's record of encryption."""
    return notes(db, table_names(db)).get("encryption")


def create_notes(db: sqlite3.Connection) -> None:
    db.execute(_OWN_TABLE.format("tfm_meta"))
    db.execute("INSERT OR IGNORE INTO tfm_meta VALUES ('format', ?)", (str(FORMAT),))


def notes(db: sqlite3.Connection, tables: set[str]) -> dict[str, str]:
    return dict(db.execute("SELECT key, value FROM tfm_meta")) if "tfm_meta" in tables else {}
