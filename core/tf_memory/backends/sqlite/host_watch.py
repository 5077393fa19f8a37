"""Whose file this is, and whether that host is running."""

import asyncio
import sqlite3
import time
from pathlib import Path

from tf_memory.backends.forks import this_thread
from tf_memory.backends.sqlite import schema
from tf_memory.backends.sqlite.other_processes import Presence, WriteLock
from tf_memory.backends.sqlite.wal import Wal
from tf_memory.hosts import HOSTS
from tf_memory.hosts.host import Host, RunningHost
from tf_memory.model.errors import BusyError

_HOST_KNOWN_SECONDS = 0.01  # far less than a host takes to start
_PROC_SECONDS = 1.0
_QUIET_NS = 15_000_000
"""A host writes in bursts, such as a record and then its indexes. After this long, one is over."""
_QUIET_WAITS, _QUIET_WAIT_SECONDS = 10, 0.004
_BEFORE_A_BATCH_SECONDS = 0.002
"""So that a burst which begins amid bulk work can get a write in, and be noticed."""
_KEPT_LOOKS, _KEPT_LOOK_SECONDS = 20, 0.1
"""Such a host has no transactions: a write that is under way is over in a few milliseconds."""


class HostWatch:
    def __init__(self, path: Path, db: sqlite3.Connection, presence: Presence, wal: Wal) -> None:
        self.host: Host | None = None
        """By the file's tables."""
        named = (host for host in HOSTS.values() if path.name in host.file_names)
        self.impatient = next((host for host in named if not host.waits_for_locks), None)
        """The host that would fail on our lock; by the file's name until it has made its tables."""
        self._path = path
        self._db = db
        self._presence = presence
        self._wal = wal
        self._known_until = self._searched_until = 0.0
        self._our_last_write = 0
        self.learn()

    def learn(self, db: sqlite3.Connection | None = None) -> None:
        """A file becomes a host's when that first starts on it, which may be while it is open."""
        if self.host is None and time.monotonic() >= self._known_until:
            with this_thread.no_fork:
                host = schema.host_of(db or self._db)
            if host is not None:  # in this order, as other threads may look at any moment
                self.impatient = self.impatient if host.waits_for_locks else host
                self.host = host
            self._known_until = time.monotonic() + _HOST_KNOWN_SECONDS

    def has_company(self) -> bool:
        """Whether this is a host's file that another program is using."""
        return bool(self.host or self.impatient) and self._presence.is_shared()

    def is_at_risk(self) -> bool:
        """Whether a host that cannot wait for our lock is using the file."""
        return self.impatient is not None and self._presence.is_shared()

    async def running(self, *, quickly: bool = False) -> RunningHost | None:
        """`quickly` is for a commit: it looks at the locks, but at /proc only now and then."""
        if not quickly:
            self._known_until = self._searched_until = 0
        self.learn()
        if self.impatient is None or not (self.host or self._presence.is_shared()):
            return None
        program = self._presence.locker()
        if program is None and time.monotonic() >= self._searched_until:
            program = await asyncio.to_thread(self._presence.idle_holder)
            if program is None:
                self._searched_until = time.monotonic() + _PROC_SECONDS
        return None if program is None else RunningHost(self.impatient.name, program)

    async def write_lock_keeper(self) -> RunningHost | None:
        """The program that holds the write lock for two seconds on end, and commits nothing."""
        self.learn()
        if self.impatient is None:
            return None
        try:
            lock = WriteLock(self._path)
            first = lock.holder()
            for _ in range(_KEPT_LOOKS if first else 0):
                await asyncio.sleep(_KEPT_LOOK_SECONDS)
                if lock.holder() != first:
                    return None
        except OSError:  # no -shm file, so nobody is writing
            return None
        return first and RunningHost(self.impatient.name, first[0])

    def give_way(self) -> None:
        """For the midst of a commit that nobody consented to: a host may just have started."""
        if self._presence.is_shared():
            raise self._busy()

    async def wait_for_quiet(self, *, wait: bool, is_batch: bool) -> None:
        """Until the host has not written for a moment; but a host that never rests must do."""
        if is_batch:
            await asyncio.sleep(_BEFORE_A_BATCH_SECONDS)
        for _ in range(_QUIET_WAITS):
            written = self._wal.written_at()
            if written == self._our_last_write or not 0 <= time.time_ns() - written < _QUIET_NS:
                return
            if not wait:
                raise self._busy()
            await asyncio.sleep(_QUIET_WAIT_SECONDS)

    def note_own_write(self) -> None:
        self._our_last_write = self._wal.written_at()

    def _busy(self) -> BusyError:
        return BusyError(f"Another program is using {self._path}", "Try again.")
