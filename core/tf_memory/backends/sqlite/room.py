"""How much cache and WAL a writer may use: more while a long job sends it large commits.

The journal's index is in the order of a hash, so each key of such a commit changes another page.
With the usual room, nearly each of those is read from the file again, and copied back again.
"""

import asyncio
import contextlib
import sqlite3

from tf_memory.backends.forks import this_thread
from tf_memory.backends.sqlite.worker import LARGER_CACHE, Worker

_WAL_BYTES = 16 * 2**20
"""Four times SQLite's default: a page that changes often is then copied back less often."""
_LONG_JOB_WAL_BYTES = 64 * 2**20
_LONG_JOB_CACHE = "PRAGMA cache_size = -16000"
LARGE_COMMIT_ROWS = 500
_PAUSE_SECONDS = 0.25
"""After this long with no large commit the job is over, and its memory is free for the next."""


class Room:
    def __init__(self) -> None:
        self.wal_bytes = _WAL_BYTES
        """Past this, a checkpoint is due."""
        self._timer: asyncio.TimerHandle | None = None

    def fit(self, worker: Worker, rows: int) -> None:
        """Ahead of a commit of so many rows."""
        if rows >= LARGE_COMMIT_ROWS and worker.idle:
            if self.wal_bytes != _LONG_JOB_WAL_BYTES:
                self._resize(worker, _LONG_JOB_CACHE, _LONG_JOB_WAL_BYTES)
            self._shrink_later(worker)

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _shrink_later(self, worker: Worker) -> None:
        self.close()
        self._timer = asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._shrink, worker)

    def _shrink(self, worker: Worker) -> None:
        if worker.idle:
            self._resize(worker, LARGER_CACHE, _WAL_BYTES)
        else:
            self._shrink_later(worker)

    def _resize(self, worker: Worker, cache: str, wal_bytes: int) -> None:
        with this_thread.no_fork, contextlib.suppress(sqlite3.Error):  # a commit will explain it
            _allow(worker.db, cache, wal_bytes)
            self.wal_bytes = wal_bytes


def allow_usual(db: sqlite3.Connection) -> None:
    _allow(db, LARGER_CACHE, _WAL_BYTES)


def _allow(db: sqlite3.Connection, cache: str, wal_bytes: int) -> None:
    db.execute(cache)
    # The WAL is cut to this when it starts anew, so its size tells when a checkpoint is due.
    db.execute(f"PRAGMA journal_size_limit = {wal_bytes}")
