"""A connection with a thread of its own, which runs a whole job in one hop."""

from __future__ import annotations  # or each call evaluates its inner functions' annotations

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import aiosqlite

from tf_memory.backends.sqlite.connection import Connection

T = TypeVar("T")

LARGER_CACHE = "PRAGMA cache_size = -4000"
"""Twice the default, for the two connections that go to single keys all over a file."""

# No busy timeout: the backend retries instead, which can be cancelled and holds no thread.
_SETTINGS: dict[str, Any] = {
    "uri": True,
    "timeout": 0,
    "isolation_level": None,
    "check_same_thread": False,
}


def connect(path: Path, access: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?{access}", factory=Connection, **_SETTINGS)


class Worker:
    def __init__(self, thread: aiosqlite.Connection) -> None:
        self._thread = thread
        self.db: sqlite3.Connection
        """For the event loop, only while the worker is `idle`."""
        self._given = self._done = 0
        self._pid = os.getpid()  # a forked child has no such thread, and must not wait for it

    @classmethod
    async def start(cls, path: Path, access: str, prepare: Callable[[Any], object]) -> Self:
        made: list[aiosqlite.Connection] = []
        uri = f"{path.as_uri()}?{access}"
        # A thread made by a daemon is one too, so a program that forgets close() still exits.
        maker = threading.Thread(
            target=lambda: made.append(aiosqlite.connect(uri, factory=Connection, **_SETTINGS)),
            daemon=True,
        )
        maker.start()
        maker.join()
        worker = cls(await made[0])
        try:
            worker.db = await worker.run(lambda db: db)
            await worker.run(prepare)
        except BaseException:
            await worker.close()
            raise
        return worker

    @property
    def idle(self) -> bool:
        return self._given == self._done

    async def run(self, job: Callable[[sqlite3.Connection], T], *, stoppable: bool = False) -> T:
        """Cancelling waits for a job that has started; one that is `stoppable` is interrupted."""
        results: list[T] = []
        abandoned = False

        def perform(db: sqlite3.Connection) -> None:
            try:
                if not abandoned:
                    results.append(job(db))
            finally:
                self._done += 1

        self._given += 1
        try:
            await self._thread.executescript(perform)
        except asyncio.CancelledError:
            abandoned = True
            if self._pid != os.getpid():
                raise
            if stoppable:
                self.db.interrupt()
            # So that no snapshot stays open, and the thread does not report to a closed loop.
            await self._thread.rollback()
            raise
        return results.pop()  # the thread keeps its last job, and with it this list

    async def close(self) -> None:
        if self._pid == os.getpid():
            await self._thread.close()
