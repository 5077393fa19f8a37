"""The one connection that writes to a tenant's file."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from tf_memory.backends.forks import this_thread
from tf_memory.backends.protocol import Commit
from tf_memory.backends.sqlite import room, schema, writes
from tf_memory.backends.sqlite.faults import FAULTS, replaced
from tf_memory.backends.sqlite.host_watch import HostWatch
from tf_memory.backends.sqlite.turns import Turns
from tf_memory.backends.sqlite.wal import Wal, checkpoint, empty
from tf_memory.backends.sqlite.worker import Worker
from tf_memory.hosts.triggerfish_search import Unindexed

T = TypeVar("T")

_WAL_KNOWN_SECONDS = 0.002
"""After each stat, Linux gives the next write a fresh mtime, which a sync must then store too."""
_RACES_OF_A_LARGE_COMMIT = 4
_STANDBY_WAL_BYTES = 2**18
"""A follower writes for months, if only to say that it is there."""
_OVERGROWN_BYTES = 256 * 2**20
"""Past this, a host is evidently making no checkpoints, and the disk must not fill."""


class Writer:
    """Commits on its thread, so that the event loop never waits for the disk.

    A commit of one workflow key that is not durable syncs nothing, and takes less time than the
    hop to a thread. It runs in place; now and then two go to the thread, to pay for the syncs of
    a checkpoint and of the restart of the WAL that follows it.
    """

    def __init__(
        self,
        path: Path,
        is_current: Callable[[], bool],
        wal: Wal,
        watch: HostWatch,
        turns: Turns,
        spare: sqlite3.Connection,
        *,
        durable: bool,
    ) -> None:
        self._path = path
        self._is_current = is_current
        self._wal = wal
        self._watch = watch
        self.turns = turns
        self._spare = spare
        self._durable = durable
        self._worker: Worker | None = None
        self._starting = asyncio.Lock()
        self._room = room.Room()
        self._in_wal = False
        self._syncs_under_lock: bool | None = None
        self._races_lost = 0
        self._wal_known_until = 0.0
        self._checkpoint_due = False
        self._hops_owed = 1

    async def commit(self, commit: Commit, beside_host: bool, unindexed: Unindexed) -> None:
        worker = await self._in_turn()
        self._room.fit(worker, len(commit.refs))
        apply = partial(self.turns.hold, self._apply, commit, beside_host, unindexed)
        if beside_host and self._in_wal and self._watch.is_at_risk():
            await self._watch.wait_for_quiet(wait=commit.wait, is_batch=len(commit.refs) > 2)
            # In place: on the thread, every statement could wait for the GIL with the lock held.
            with this_thread.no_fork:
                wrote = apply(worker.db)
            self._watch.note_own_write()
            await worker.run(partial(self._finish, wrote))
        else:
            await worker.run(lambda db: self._finish(apply(db), db))
        self._hops_owed = max(0, self._hops_owed - 1)

    def commit_in_place(self, commit: Commit) -> bool:
        worker = self._worker
        if self._durable or not self._in_wal or self._hops_owed or not (worker and worker.idle):
            return False
        if len(commit.refs) > 1 or commit.prefixes or not isinstance(commit.refs[0].scope, str):
            return False
        if self._needs_checkpoint() or self.turns.rest():
            return False
        self.turns.hold(writes.apply, worker.db, commit)
        return True

    def admits_threads(self, db: sqlite3.Connection | None = None) -> bool:
        """Whether a commit needs none of the care taken here. `db` is the asking thread's."""
        self._watch.learn(db)
        return self._in_wal and self._watch.impatient is None and not self._needs_checkpoint()

    def prepare_for_threads(self, db: sqlite3.Connection) -> None:
        _before_any_write(db)
        _once_in_wal(db)
        db.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'NORMAL'}")

    async def run(self, job: Callable[[sqlite3.Connection], None]) -> None:
        """Long work on its connection. This store's commits wait behind it, and do not time out."""
        await (self._worker or await self._start()).run(job)

    async def transact(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """A durable transaction in a file that is no host's."""

        def run(db: sqlite3.Connection) -> T:
            db.execute("PRAGMA synchronous = FULL")
            self._syncs_under_lock = True
            with db:
                db.execute("BEGIN IMMEDIATE")
                result = job(db)
            with contextlib.suppress(*FAULTS):
                if self._in_wal and self._wal.size() > _STANDBY_WAL_BYTES:
                    empty(self._spare, db)
            return result

        return await (await self._in_turn()).run(partial(self.turns.hold, run))

    async def empty_wal(self) -> bool:
        """False if the WAL is in use."""
        worker = self._worker or await self._start()
        return not self._in_wal or await worker.run(partial(empty, self._spare))

    async def close(self) -> None:
        self._room.close()
        if self._worker is not None:
            await self._worker.close()

    async def _in_turn(self) -> Worker:
        worker = self._worker or await self._start()
        while seconds := self.turns.rest():
            await asyncio.sleep(seconds)
            if not self._is_current():
                raise replaced(self._path)
        return worker

    async def _start(self) -> Worker:
        async with self._starting:
            self._worker = self._worker or await Worker.start(self._path, "mode=rw", self._prepare)
        return self._worker

    def _prepare(self, db: sqlite3.Connection) -> None:
        _before_any_write(db)
        schema.initialise(db)
        self._in_wal = db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        if not self._is_current():  # from here on, our lock keeps it from being dropped
            raise replaced(self._path)
        _once_in_wal(db)

    def _apply(
        self, commit: Commit, beside_host: bool, unindexed: Unindexed, db: sqlite3.Connection
    ) -> bool:
        """All that can be done without the lock is, the sync too, where its time matters.

        It does to a host that cannot wait, and to any that starts amid a large commit.
        """
        impatient = self._watch.impatient is not None
        careful = self._in_wal and (impatient or len(commit.refs) >= room.LARGE_COMMIT_ROWS)
        full = not self._in_wal or (self._durable and not careful)
        if full != self._syncs_under_lock:
            db.execute(f"PRAGMA synchronous = {'FULL' if full else 'NORMAL'}")
            self._syncs_under_lock = full
        if not careful:
            return writes.apply(db, commit, unindexed)
        check = self._watch.give_way if impatient and not beside_host else None
        # If other writes keep getting in between, the lock comes first, or a commit could starve.
        lost, self._races_lost = self._races_lost, 0
        lock_late = lost < (1 if impatient else _RACES_OF_A_LARGE_COMMIT)
        try:
            return writes.apply(db, commit, unindexed, lock_late, check)
        except sqlite3.OperationalError:
            self._races_lost = lost + 1
            raise

    def _finish(self, wrote: bool, db: sqlite3.Connection) -> None:
        if wrote and self._durable and not self._syncs_under_lock:
            self._wal.sync()
        try:
            if wrote and self._in_wal and self._needs_checkpoint():
                self._checkpoint_due, self._hops_owed = False, 2
                self._checkpoint(db, overgrown=self._wal.size() > _OVERGROWN_BYTES)
        except FAULTS:
            pass  # the commit stands, and a later one tries again

    def _needs_checkpoint(self) -> bool:
        if (now := time.monotonic()) >= self._wal_known_until:
            self._wal_known_until = now + _WAL_KNOWN_SECONDS
            self._checkpoint_due = self._wal.size() > self._room.wal_bytes
        return self._checkpoint_due

    def _checkpoint(self, db: sqlite3.Connection, *, overgrown: bool) -> None:
        """Without the lock, writers that take turns can keep the WAL from ever starting anew."""
        has_company = self._watch.has_company()
        if overgrown or not has_company:
            checkpoint(self._spare, db)
        if not has_company and (overgrown or self._watch.host is None):
            checkpoint(self._spare, db, lock=True)  # only what came meanwhile


def _before_any_write(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA fullfsync = ON")  # on macOS, a plain sync stops at the drive's cache
    db.execute("PRAGMA wal_autocheckpoint = 0")


def _once_in_wal(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA secure_delete = ON")  # what is erased must not linger in a free page
    room.allow_usual(db)
