"""A connection that a forked child gets rid of, so that its own connections take real locks.

SQLite keeps one record of its locks on a file for the whole process. A child inherits that record
but no lock. While one inherited connection is open, the child's new ones take no lock either, and
another process will delete the WAL that they write to.

So the child closes them all. SQLite warns against that, because closing rolls back and checkpoints.
Here it can do neither: a fork waits for every write, and the child first puts a read-only
descriptor in place of the database's, on which the lock for a checkpoint cannot be taken. The
parent's connections, locks and snapshots stay as they are.

Every use of a connection must be under `forks.this_thread.no_fork`.
"""

import contextlib
import gc
import os
import sqlite3
import weakref
from collections.abc import Iterator
from operator import methodcaller
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote_to_bytes, urlsplit

from tf_memory.backends import forks
from tf_memory.model.errors import UnsupportedError

Inode: TypeAlias = tuple[int, int]

EXACT_TEXT = methodcaller("decode", "utf-8", "surrogateescape")

CREATING = forks.Lock()
"""Held to create or connect to a file: closing any descriptor drops all our locks on its file."""

_open: "weakref.WeakSet[Connection]" = weakref.WeakSet()
_still_inherited: dict[Inode, list[int]] = {}
"""The descriptors of each file on which SQLite believes that it has the parent's locks."""


class Connection(sqlite3.Connection):
    _is_open = False

    def __init__(self, address: str, /, *arguments: Any, **settings: Any) -> None:
        path = Path(os.fsdecode(unquote_to_bytes(urlsplit(address).path)))
        with CREATING:
            super().__init__(address, *arguments, **settings)
            self.inode = _inode_of(path)
            self._is_open = True
            _open.add(self)
        if self.inode in _still_inherited and _is_still_inherited(self.inode):
            self.close()
            raise UnsupportedError(
                f"This process inherited a connection to {path} by a fork, and so cannot lock it",
                "Close your own sqlite3 connections to it before the fork, or start the process"
                " with multiprocessing's 'spawn'.",
            )
        self.text_factory = EXACT_TEXT

    def executescript(self, job: Any, /) -> Any:
        """aiosqlite has no call for "run this on your thread", but passes this argument on."""
        with forks.this_thread.no_fork:
            return job(self)

    def rollback(self) -> None:
        with forks.this_thread.no_fork:
            super().rollback()

    def close(self) -> None:
        with forks.this_thread.no_fork:
            super().close()
            self._is_open = False
            _open.discard(self)

    def __del__(self) -> None:
        if self._is_open:  # else the garbage collector need not wait for a fork
            self.close()


def _inode_of(file: Path | int) -> Inode | None:
    try:
        found = os.stat(file)
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _is_still_inherited(inode: Inode) -> bool:
    gc.collect()  # a connection that was dropped unclosed lasts until then
    if any(_inode_of(number) != inode for number in _still_inherited.get(inode, ())):
        _still_inherited.pop(inode, None)
    return inode in _still_inherited


def _close_inherited(connections: list[Connection]) -> None:
    numbers: dict[Inode, list[int]] = {db.inode: [] for db in connections if db.inode}
    if not numbers:
        return
    _still_inherited.update(numbers)  # so that whatever fails below leads to a refusal
    for number in map(int, os.listdir("/dev/fd")):
        if (inode := _inode_of(number)) in numbers:
            numbers[inode].append(number)
    with open(os.devnull, "rb") as powerless:
        for inode, found in numbers.items():
            if found:
                with _replaced(found, powerless.fileno()) as left_open:
                    for db in connections:
                        if db.inode == inode:
                            db.close()
                # SQLite closes no descriptor of a file while any connection has a lock on it.
                if left_open != found:
                    del _still_inherited[inode]


@contextlib.contextmanager
def _replaced(numbers: list[int], stand_in: int) -> Iterator[list[int]]:
    """Gives a list that ends up with those that were not closed meanwhile, which are put back."""
    originals = {number: os.dup(number) for number in numbers}
    for number in numbers:
        os.dup2(stand_in, number, inheritable=False)
    left_open: list[int] = []
    yield left_open
    for number, original in originals.items():
        if _inode_of(number) == _inode_of(stand_in):
            os.dup2(original, number, inheritable=False)
            left_open.append(number)
        os.close(original)


forks.in_child(_open, _close_inherited)
