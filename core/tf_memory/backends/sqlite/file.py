"""One tenant's file while it is open."""

import asyncio
import contextlib
import os
import sqlite3
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from tf_memory.backends.forks import this_thread
from tf_memory.backends.protocol import Commit, Options
from tf_memory.backends.sqlite import faults, matching, schema, wal
from tf_memory.backends.sqlite.for_threads import ForThreads
from tf_memory.backends.sqlite.host_watch import HostWatch
from tf_memory.backends.sqlite.other_processes import Presence
from tf_memory.backends.sqlite.turns import Turns
from tf_memory.backends.sqlite.wal import FIRST_READ, Wal, stat_or_none
from tf_memory.backends.sqlite.worker import LARGER_CACHE, Worker, connect
from tf_memory.backends.sqlite.writer import Writer
from tf_memory.hosts.triggerfish_search import Unindexed
from tf_memory.model.errors import BusyError, CorruptError

T = TypeVar("T")

READERS = 3
"""A slow sort or count must leave room for the page that the user is waiting for."""

_SNAPSHOT = "immutable=1"


class TenantFile:
    """Construct it in a thread: it opens the file and checks its format."""

    def __init__(self, path: Path, options: Options) -> None:
        self._name = str(path)  # unresolved, so that a link that is pointed elsewhere is noticed
        if not stat.S_ISREG(path.stat().st_mode):
            raise CorruptError(f"{path} is not a regular file", "Check the path.")
        self.path = path = path.resolve()
        self.users = 0
        self.trusted_until = 0.0
        """Up to this monotonic time, point reads take the file to be current."""
        self.renewing = False
        self.checked_folder = False
        """Whether a writer has seen that its folder is no standby. From then on, triggers tell."""
        self._wal = Wal(path)
        self._wal_at_first = self._wal.stat()
        self._our_wal: os.stat_result | None = None
        self._opened = os.stat(self._name)
        self.writable = os.access(path, os.W_OK)

        with this_thread.no_fork, contextlib.ExitStack() as opened:
            self._presence = Presence(path)
            opened.callback(self._presence.leave)
            self._spare = connect(path, "mode=rw" if self.writable else _SNAPSHOT)
            """For checkpoints. Until then it reads nothing, and so takes no lock."""
            opened.callback(self._spare.close)
            self._access = self._choose_access()
            self.point = connect(path, self._access)
            """For single rows, on the event loop: such a read is quicker than a hop to a thread."""
            opened.callback(self.point.close)
            self.cursor = self.point.cursor()
            """Making one for each point read would add a twentieth to it."""
            with self.whole_reads():
                self._presence.arrive()
                self._read_first()
                schema.check(self.point, has_key=options.has_key)
                _only_read(self.point)
                self.point.execute(LARGER_CACHE)
                self.watch = HostWatch(path, self.point, self._presence, self._wal)
            opened.pop_all()
        turns = Turns(self._may_have_host, self.is_open_elsewhere)
        self.writer = Writer(
            path,
            self.is_current,
            self._wal,
            self.watch,
            turns,
            self._spare,
            durable=options.durable,
        )
        self.for_threads = ForThreads(path, self._access, self.is_current, self.writer)
        self._readers: list[Worker] = []
        self._idle_readers: list[Worker] = []
        self._reader_turns = asyncio.Semaphore(READERS)

    @property
    def is_snapshot(self) -> bool:
        return self._access == _SNAPSHOT

    @property
    def is_settled(self) -> bool:
        """Whether reads need neither `whole_reads` around them nor `settle` after them."""
        return self._presence.settled

    def is_open_elsewhere(self) -> bool:
        return self._presence.is_open_elsewhere()

    def is_alone(self) -> bool:
        return not (self.watch.impatient or self._may_have_host() or self.is_open_elsewhere())

    def is_current(self) -> bool:
        """False once the file was removed or replaced, or has moved on from our snapshot."""
        return self._is_at(self._name) and not (self._access == _SNAPSHOT and self._wal.size())

    @contextlib.contextmanager
    def whole_reads(self) -> Iterator[None]:
        """Raise BusyError for whatever came of reading a snapshot that was written meanwhile."""
        try:
            yield
        except Exception:  # pages of two versions can be any nonsense
            self._require_whole()
            raise
        self._require_whole()

    def settle(self) -> None:
        """A file that was empty when we opened it may be in WAL mode by now."""
        with this_thread.no_fork, contextlib.suppress(*faults.FAULTS):
            if not self.is_snapshot and self._wal.stat() and self.is_current():
                self._read_first()

    def leave_loop(self) -> None:
        self.renewing = False
        self._reader_turns = asyncio.Semaphore(READERS)

    async def start_reader(self, *, in_one_snapshot: bool = False) -> Worker:
        """A connection of the caller's own, which the caller closes."""
        prepare = _hold_snapshot if in_one_snapshot else _only_read
        return await Worker.start(self.path, self._access, prepare)

    async def query(self, job: Callable[[sqlite3.Connection], T]) -> T:
        async with self._reader_turns:
            if self._idle_readers:
                reader = self._idle_readers.pop()
            else:
                self._readers.append(reader := await self.start_reader())
            try:
                return await reader.run(job, stoppable=True)
            finally:
                self._idle_readers.append(reader)

    async def commit(self, commit: Commit, beside_host: bool, unindexed: Unindexed) -> None:
        if not self.writable:
            raise faults.read_only(self.path)
        self.watch.learn()
        if self.watch.impatient and not beside_host:
            await self._refuse_beside_host()
        try:
            await self.writer.commit(commit, beside_host, unindexed)
        except BusyError:  # it gave way to a host that has just started
            if not beside_host:
                await self._refuse_beside_host()
            raise

    def commit_in_place(self, commit: Commit) -> bool:
        watch = self.watch
        watch.learn()
        if watch.impatient and (watch.host or watch.is_at_risk()):
            return False
        with this_thread.no_fork:
            return self._is_at(self._name) and self.writer.commit_in_place(commit)

    async def close(self) -> None:
        for reader in self._readers:
            await reader.close()
        await self.writer.close()
        await asyncio.to_thread(self._let_go)

    async def _refuse_beside_host(self) -> None:
        if running := await self.watch.running(quickly=True):
            raise running.refusal()

    def _may_have_host(self) -> bool:
        """Outside WAL mode, a program that waits holds no lock by which it could be seen."""
        return self._presence.is_shared() or not self._presence.in_wal_mode()

    def _choose_access(self) -> str:
        """How readers connect. One that may write tries for the whole file when it closes."""
        in_wal = self._presence.in_wal_mode()
        if not (self.writable and os.access(self.path.parent, os.W_OK)):
            if in_wal:
                self._presence.keep_wal()
            self.writable &= self._wal.stat() is not None
        if self.writable:  # only a writer can roll back the journal that a crash has left
            return "mode=ro" if in_wal and not stat_or_none(f"{self.path}-journal") else "mode=rw"
        # A -wal or -shm of ours could lock the owner out.
        return _SNAPSHOT if in_wal and not self._wal.size() else "mode=ro"

    def _read_first(self) -> None:
        self.point.execute(FIRST_READ).fetchall()
        if not self.is_snapshot and (found := self._wal.stat()) and self._presence.in_wal_mode():
            self._presence.settle()
            self._our_wal = found

    def _let_go(self) -> None:
        """If the spare closes last of all connections, it folds the WAL in and takes it away."""
        self.for_threads.close()
        order = self._spare, self.point
        with this_thread.no_fork, contextlib.suppress(*faults.FAULTS):
            found = self._wal.stat()
            if self.writable and found and self._our_wal and os.path.samestat(found, self._our_wal):
                if not self._is_at(self.path):  # its successor would take this WAL for its own
                    wal.empty(self._spare, self.point)
                elif not self._presence.is_shared() and not self._was_left_by_another(found):
                    self._spare.execute(FIRST_READ).fetchall()
                    order = self.point, self._spare
                    if self.watch.impatient and found.st_size:
                        # Closing would do this under an exclusive lock, which fails a host.
                        wal.checkpoint(self._spare, self.point)
        for db in order:
            db.close()
        self._presence.leave()

    def _was_left_by_another(self, now: os.stat_result) -> bool:
        """Looking changes nothing, so the WAL of a host that crashed stays as it is."""
        then = self._wal_at_first
        return then is not None and then.st_size > 0 and then.st_mtime_ns == now.st_mtime_ns

    def _require_whole(self) -> None:
        if self.is_snapshot and not self._is_at(self._name):
            raise BusyError(
                f"{self.path} changed while it was read, and this user cannot lock it",
                "Try again, or run as the file's owner.",
            )

    def _is_at(self, name: str | Path) -> bool:
        found, opened = stat_or_none(name), self._opened
        if found is None or found.st_ino != opened.st_ino or found.st_dev != opened.st_dev:
            return False
        return self._access != _SNAPSHOT or (
            found.st_ctime_ns == opened.st_ctime_ns and found.st_size == opened.st_size
        )


def _only_read(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA query_only = ON")
    matching.install(db)


def _hold_snapshot(db: sqlite3.Connection) -> None:
    _only_read(db)
    db.execute("BEGIN")
    schema.table_names(db)  # the snapshot starts with the first read
