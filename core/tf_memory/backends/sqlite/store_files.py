"""The way to a store's files: it waits for a lock, and explains each fault."""

import asyncio
import random
import sqlite3
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from tf_memory import log
from tf_memory.backends.sqlite.faults import FAULTS, explain, explained, replaced
from tf_memory.backends.sqlite.file import TenantFile
from tf_memory.backends.sqlite.layout import Layout
from tf_memory.backends.sqlite.pool import FilePool
from tf_memory.model.errors import BusyError

T = TypeVar("T")

_RETRY_SECONDS = (0.0005, 0.006)
_jitter = random.SystemRandom()  # forked workers must not all pause alike


class StoreFiles:
    def __init__(self, layout: Layout, pool: FilePool, timeout: float) -> None:
        self.layout = layout
        self._pool = pool
        self._timeout = timeout

    async def folder(self) -> Path | None:
        return self.layout.root if await self.on_disk(self.layout.is_folder) else None

    async def query(self, tenant: str, job: Callable[[sqlite3.Connection], T], empty: T) -> T:
        return await self.use(tenant, lambda file: file.query(job), empty)

    async def use(
        self,
        tenant: str,
        work: Callable[[TenantFile], Awaitable[T]],
        if_missing: T,
        *,
        wait: bool = True,
        create: bool = False,
    ) -> T:
        """Do the work on the tenant's file. While that is locked, retry up to the timeout."""
        deadline = time.monotonic() + (self._timeout if wait else 0)
        while True:
            file = None
            try:
                try:
                    file = await self._pool.lease(tenant, create=create)
                    if file is None:
                        return if_missing
                    if file.is_settled:
                        return await work(file)
                    with file.whole_reads():
                        return await work(file)
                except FAULTS as error:
                    if file is not None and not (file.is_settled or file.is_current()):
                        raise replaced(file.path) from error
                    raise explain(error, file.path if file else self.layout.root) from error
                finally:
                    if file is not None:
                        if not file.is_settled:
                            file.settle()
                        self._pool.release(file)
            except BusyError:
                if time.monotonic() >= deadline:
                    raise
            log.retry("locked", tenant)
            await asyncio.sleep(_jitter.uniform(*_RETRY_SECONDS))

    async def on_disk(self, look: Callable[[], T]) -> T:
        with explained(self.layout.root):
            return await asyncio.to_thread(look)
