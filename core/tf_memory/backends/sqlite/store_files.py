"""A store's files, for the records that concern all of it: a standby's, and its encryption's."""

import contextlib
import sqlite3
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tf_memory.backends.forks import this_thread
from tf_memory.backends.sqlite.layout import Layout
from tf_memory.backends.sqlite.worker import connect

_RECORD_WAIT_MS = 2000


class StoreFiles(NamedTuple):
    layout: Layout
    use: Callable[..., Awaitable[Any]]
    """Does some work on a tenant's file, and again while that is locked."""
    on_disk: Callable[[Callable[[], Any]], Awaitable[Any]]

    async def folder(self) -> Path | None:
        return self.layout.root if await self.on_disk(self.layout.is_folder) else None


@contextlib.contextmanager
def folder_record(path: Path, access: str) -> Iterator[sqlite3.Connection]:
    """A small database that holds a record of a whole folder."""
    with this_thread.no_fork, contextlib.closing(connect(path, access)) as db:
        db.execute(f"PRAGMA busy_timeout = {_RECORD_WAIT_MS}")
        db.execute("PRAGMA secure_delete = ON")
        yield db
