"""A standby in SQLite: triggers in each tenant's file refuse every writer but the follower.

So a plain store checks nothing, and a program that has the file open, whatever its release, is
refused from its next statement on. A single file has the record in `tfm_meta`. A folder has it in
a small database of its own, which also stands for the tenants that have no file yet.
"""

import os
import sqlite3
from pathlib import Path
from typing import Final

from tf_memory.backends.protocol import Commit
from tf_memory.backends.sqlite import schema, writes
from tf_memory.backends.sqlite.cells import table_of
from tf_memory.backends.sqlite.folder_records import folder_record
from tf_memory.hosts.triggerfish_search import Unindexed
from tf_memory.model.rows import Space
from tf_memory.model.standby import Standby, displaced, require_writer

FOLDER_RECORD: Final = ".tf-memory-standby"

_TRIGGERS = {
    f"{schema.STANDBY_TRIGGER}{table}_{verb.lower()}": f"BEFORE {verb} ON {table}"
    for table in map(table_of, Space)
    for verb in ("INSERT", "UPDATE", "DELETE")
}


def read(db: sqlite3.Connection) -> Standby | None:
    text = schema.notes(db, schema.table_names(db)).get("standby")
    return None if text is None else Standby.read(text)


def swap(seen: Standby | None, new: Standby, db: sqlite3.Connection) -> bool:
    """Under the write lock."""
    if read(db) != seen:
        return False
    _save(db, new)
    return True


def read_folder(folder: Path) -> Standby | None:
    if not os.path.exists(folder / FOLDER_RECORD):
        return None
    with folder_record(folder / FOLDER_RECORD, "mode=rw") as db:  # it may have to roll back
        return read(db)


def swap_in_folder(folder: Path, seen: Standby | None, new: Standby) -> bool:
    if seen is None:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    with folder_record(folder / FOLDER_RECORD, "mode=rwc" if seen is None else "mode=rw") as db, db:
        db.execute("BEGIN IMMEDIATE")
        return swap(seen, new, db)


def enforce(folder: Path | None, standby: Standby, db: sqlite3.Connection) -> None:
    """Under a tenant's write lock, so after any commit that an earlier follower had begun."""
    record = _record(folder, db)
    if record is None or record.follower != standby.follower:
        raise displaced()
    if standby.follower:
        _guard(db, standby)
    elif schema.is_standby(db):
        for name in _TRIGGERS:
            db.execute(f"DROP TRIGGER IF EXISTS {name}")
        if folder is not None:
            db.execute("DELETE FROM tfm_meta WHERE key = 'standby'")


def follow(
    folder: Path | None, commit: Commit, unindexed: Unindexed, db: sqlite3.Connection
) -> bool:
    """A follower's commit, under the write lock. No one else ever sees the row that lets it in."""
    require_writer(record := _record(folder, db), commit.follower)
    assert record is not None
    _guard(db, record)  # the file may be new
    db.execute("INSERT INTO tfm_meta VALUES ('following', '')")
    writes.decide_and_write(db, commit, unindexed)
    db.execute("DELETE FROM tfm_meta WHERE key = 'following'")
    return True


def _record(folder: Path | None, db: sqlite3.Connection) -> Standby | None:
    return read(db) if folder is None else read_folder(folder)


def _guard(db: sqlite3.Connection, standby: Standby) -> None:
    if schema.is_standby(db):
        return
    for space in Space:
        schema.create(db, space)
    _save(db, standby)  # in a folder too, so that a file which is taken out can be promoted
    [(message,)] = db.execute("SELECT quote(?)", (str(standby.refusal()),))
    for name, event in _TRIGGERS.items():
        db.execute(
            f"""CREATE TRIGGER {name} {event}
            WHEN NOT EXISTS (SELECT 1 FROM tfm_meta WHERE key = 'following')
            BEGIN SELECT RAISE(ABORT, {message}); END"""
        )


def _save(db: sqlite3.Connection, standby: Standby) -> None:
    schema.create_notes(db)
    db.execute("INSERT OR REPLACE INTO tfm_meta VALUES ('standby', ?)", (standby.text(),))
