"""What SQLite's and the system's errors mean to a user."""

import contextlib
import errno
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from tf_memory.model.errors import BusyError, CorruptError, ReadOnlyError, StorageError, StoreError
from tf_memory.model.sealed import NO_KEY, no_key
from tf_memory.model.standby import refusal_in

FAULTS = (sqlite3.Error, OSError)

# What a user who may only read gets while the owner sets up the WAL's index.
_OWNER_IS_OPENING = (sqlite3.SQLITE_READONLY_RECOVERY, sqlite3.SQLITE_READONLY_CANTINIT)
_FREE_SPACE = "Free some space, then try again."
_CHECK_ACCESS = "Check the path and its permissions, or run as the file's owner."


def is_missing_table(error: sqlite3.Error) -> bool:
    return str(error).startswith("no such table")


def explain(error: sqlite3.Error | OSError, path: Path) -> StoreError:
    if isinstance(error, OSError):
        problem = f"Cannot use {error.filename or path}: {error.strerror or error}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return StorageError(problem, _FREE_SPACE)
        return StorageError(problem, _CHECK_ACCESS)
    if refusal := refusal_in(str(error)):
        return refusal
    if str(error) == NO_KEY:
        return no_key()
    code = getattr(error, "sqlite_errorcode", 0)
    match sqlite3.SQLITE_BUSY if code in _OWNER_IS_OPENING else code & 0xFF:
        case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED | sqlite3.SQLITE_PROTOCOL:
            return BusyError(
                f"{path} is locked by another program, and nothing was written",
                "Try again when it has finished.",
            )
        case sqlite3.SQLITE_NOTADB:
            return CorruptError(
                f"{path} is not a SQLite database",
                "Check that it is the right file, or restore it from a backup.",
            )
        case sqlite3.SQLITE_CORRUPT:
            return CorruptError(
                f"{path} is corrupt: {error}",
                "Restore it from a backup, or salvage a copy with sqlite3's .recover.",
            )
        case sqlite3.SQLITE_FULL:
            return StorageError(f"The disk is full, so {path} was not changed", _FREE_SPACE)
        case sqlite3.SQLITE_READONLY:
            return read_only(path)
        case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
            return StorageError(f"Cannot open {path} or its -wal and -shm files", _CHECK_ACCESS)
        case sqlite3.SQLITE_IOERR:
            return StorageError(
                f"Reading or writing {path} failed ({error.sqlite_errorname})",
                "Check that the disk has space and is healthy.",
            )
    return StorageError(
        f"SQLite refused a statement on {path}: {error}",
        "Check that its kv and workflow_memory tables are those of Triggerfish and Medea.",
    )


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        raise explain(error, path) from error


def replaced(path: Path) -> BusyError:
    """For a file that was dropped just as we came to it. The next try finds what is there now."""
    return BusyError(f"{path} was removed or replaced, and nothing was written", "Try again.")


def read_only(path: Path) -> ReadOnlyError:
    return ReadOnlyError(f"{path} or its folder is read-only to this user", _CHECK_ACCESS)
