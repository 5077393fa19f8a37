"""The small databases that say of a whole folder that it is a standby, or is encrypted."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from tf_memory.backends.forks import this_thread
from tf_memory.backends.sqlite import schema
from tf_memory.backends.sqlite.layout import Layout
from tf_memory.backends.sqlite.worker import connect

_WAIT_MS = 2000


@contextlib.contextmanager
def folder_record(path: Path, access: str) -> Iterator[sqlite3.Connection]:
    with this_thread.no_fork, contextlib.closing(connect(path, access)) as db:
        db.execute(f"PRAGMA busy_timeout = {_WAIT_MS}")
        db.execute("PRAGMA secure_delete = ON")
        yield db


def folder_encryption(layout: Layout) -> str | None:
    """The record of the store's folder, or of the folder that its single file is in."""
    if not os.path.exists(path := layout.encryption_record()):
        return None
    try:
        with folder_record(path, "mode=rw") as db:  # a reader too must roll back after a crash
            return schema.encryption(db)
    except sqlite3.OperationalError:
        if os.path.exists(path):
            raise
        return None  # `disable` has just removed it
