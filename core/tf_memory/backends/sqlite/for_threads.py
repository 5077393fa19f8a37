"""Connections on which the callers of the blocking API read and commit by themselves.

They do only what is plain, and leave the rest to the event loop: opening, waiting for a lock,
checkpoints, a host that cannot wait, and explaining a fault.

On a caller's thread a signal's handler can raise between any two statements. So every lock here
is let go by `holding`, a transaction by a `with` that is written in C, and only SQLite's errors are
caught.
"""

import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from tf_memory.backends.forks import holding, this_thread
from tf_memory.backends.protocol import Commit
from tf_memory.backends.sqlite import queries, writes
from tf_memory.backends.sqlite.faults import FAULTS
from tf_memory.backends.sqlite.worker import LARGER_CACHE, connect
from tf_memory.backends.sqlite.writer import Writer
from tf_memory.model.rows import Ref, Row

_TRUSTED_SECONDS = 0.002
"""For how long reads take the file to be the current one."""
_STEP_ASIDE_SECONDS = 0.0005
_CLOSING_SECONDS = 1.0


class ForThreads:
    def __init__(
        self, path: Path, access: str, is_current: Callable[[], bool], writer: Writer
    ) -> None:
        self._path = path
        self._access = access
        self._is_current = is_current
        self._writer = writer
        self._cursor: sqlite3.Cursor | None = None
        self._db: sqlite3.Connection | None = None
        self._reading, self._writing = threading.RLock(), threading.RLock()
        self._is_reading = self._is_abandoned = False
        self._trusted_until = 0.0

    def open(self) -> None:
        """On the event loop. What cannot be opened yet is tried again the next time."""
        with this_thread.no_fork, contextlib.suppress(*FAULTS):
            if self._cursor is None:
                self._cursor = self._connect(self._access, _only_read).cursor()
            if self._db is None and self._writer.admits_threads():
                self._db = self._connect("mode=rw", self._writer.prepare_for_threads)

    def read(self, ref: Ref) -> Row | Literal[False] | None:
        if threading.get_ident() != threading.main_thread().ident:
            self._step_aside()
        return holding(this_thread.no_fork, holding, self._reading, self._read, ref)

    def commit(self, commit: Commit) -> bool:
        return bool(holding(this_thread.no_fork, holding, self._writing, self._commit, commit))

    def close(self) -> None:
        """It does not wait for ever: the thread that has a connection may be the one that asked."""
        if self._reading.acquire(timeout=_CLOSING_SECONDS):
            cursor, self._cursor = self._cursor, None
            self._reading.release()
            if cursor is not None:
                cursor.connection.close()
        if self._writing.acquire(timeout=_CLOSING_SECONDS):
            db, self._db = self._db, None
            self._writing.release()
            if db is not None:
                db.close()

    def _read(self, ref: Ref) -> Row | Literal[False] | None:
        # `_is_reading` is set if a signal's handler has interrupted a read on this thread.
        if (cursor := self._cursor) is None or self._is_reading:
            return False
        if time.monotonic() >= self._trusted_until:
            if not _holds(self._is_current):
                return False
            self._trusted_until = time.monotonic() + _TRUSTED_SECONDS
        try:
            self._is_reading = True
            return queries.read(cursor, ref)
        except BaseException as error:
            self._cursor = cursor.connection.cursor()
            cursor.close()  # its statement would keep a snapshot open
            if isinstance(error, sqlite3.Error):
                return False
            raise
        finally:
            self._is_reading = False

    def _commit(self, commit: Commit) -> bool:
        if (db := self._db) is None or this_thread.abandon_commit is not None:
            return False
        try:
            this_thread.abandon_commit = self._abandon
            if self._is_abandoned:
                self._is_abandoned = False
                db.execute("PRAGMA query_only = OFF")
            if not (_holds(self._is_current) and _holds(self._writer.admits_threads, db)):
                return False
            if (turns := self._writer.turns).rest():
                return False
            with db:
                turns.hold(writes.apply, db, commit)
        except sqlite3.Error:
            return False
        finally:
            this_thread.abandon_commit = None
        return True

    def _step_aside(self) -> None:
        """Threads that queue at once would hand the lock and the GIL over at every read.

        Not for the main thread, where an interrupt could leave the lock taken.
        """
        if self._reading.acquire(blocking=False):
            self._reading.release()
        else:
            time.sleep(_STEP_ASIDE_SECONDS)

    def _abandon(self) -> None:
        """The next statement of the interrupted commit then fails, unless it has had its last."""
        if self._db is not None:
            self._is_abandoned = True
            self._db.rollback()
            self._db.execute("PRAGMA query_only = ON")

    def _connect(
        self, access: str, prepare: Callable[[sqlite3.Connection], None]
    ) -> sqlite3.Connection:
        with contextlib.ExitStack() as opened:
            opened.callback((db := connect(self._path, access)).close)
            prepare(db)
            if not self._is_current():
                raise FileNotFoundError(self._path)
            opened.pop_all()
        return db


def _only_read(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA query_only = ON")
    db.execute(LARGER_CACHE)
    db.text_factory = str  # quicker; it fails on broken UTF-8, which the loop then reads


def _holds(look: Callable[..., bool], *arguments: object) -> bool:
    try:
        return look(*arguments)
    except OSError as error:
        # With no errno it is not the disk's: a signal's handler may raise TimeoutError.
        if error.errno is None:
            raise
        return False
