"""Keeps a bounded number of tenants open, so that thousands fit in the limit on open files."""

import asyncio
import os
import sys
import weakref
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from tf_memory.backends.protocol import Options
from tf_memory.backends.sqlite.faults import FAULTS, explain, replaced
from tf_memory.backends.sqlite.file import READERS, TenantFile
from tf_memory.backends.sqlite.folder_records import folder_encryption
from tf_memory.backends.sqlite.layout import Layout
from tf_memory.model.errors import closed_error
from tf_memory.model.sealed import given_key

if sys.platform != "win32":
    import resource

_MOST_OPEN = 128
_FILES_PER_TENANT = 2 * (READERS + 3) + 2  # a database and a WAL per connection, -shm and a mark


class FilePool:
    def __init__(self, layout: Layout, options: Options, beside: "FilePool | None" = None) -> None:
        self._layout = layout
        self._options = options
        self._capacity = _capacity()
        self.open: dict[str, TenantFile] = {}
        """Least recently leased first."""
        # With no more leases than places, a full pool always has an idle file to close.
        self._leases = asyncio.Semaphore(self._capacity)
        self._changing = asyncio.Lock()
        self._closed = False
        self._by_pid: dict[int, weakref.WeakSet[FilePool]] = beside._by_pid if beside else {}  # noqa: SLF001
        self._siblings = self._by_pid.setdefault(os.getpid(), weakref.WeakSet())
        """The pools of the store's event loops, which share the capacity."""
        self._siblings.add(self)

    def leave_loop(self) -> bool:
        """Its files stay open for the next loop, unless a call was cut off while it had one."""
        if self._changing.locked() or any(file.users for file in self.open.values()):
            return False
        self._leases, self._changing = asyncio.Semaphore(self._capacity), asyncio.Lock()
        for file in self.open.values():
            file.leave_loop()
        return True

    async def lease(self, tenant: str, *, create: bool = False) -> TenantFile | None:
        """The tenant's file, to be given to `release`; None if it has none."""
        file = self.open.get(tenant)
        if file is not None and file.users and not self._leases.locked() and file.is_current():
            file.users += 1  # a file has one place, however many calls use it
            return file
        await self._leases.acquire()
        taken = False
        try:
            while (file := self.open.get(tenant)) is None or not file.is_current():
                # Shielded: a cancelled caller must not leave a file half opened or half closed.
                if not await asyncio.shield(_unheeded(self._open(tenant, create))):
                    return None
            taken = not file.users
        finally:
            if not taken:
                self._leases.release()
        file.users += 1
        self.open[tenant] = self.open.pop(tenant)
        return file

    def release(self, file: TenantFile) -> None:
        file.users -= 1
        if not file.users:
            self._leases.release()

    async def while_closed(self, tenant: str, work: Callable[[], bool]) -> bool:
        """Do something on a thread while this pool does not have the tenant's file open."""
        async with self._changing:
            if tenant in self.open:
                await self._close(tenant)
            return await asyncio.to_thread(work)

    async def close(self) -> None:
        self._closed = True
        self._siblings.discard(self)
        async with self._changing:
            for tenant in list(self.open):
                await self._close(tenant)

    async def _open(self, tenant: str, create: bool) -> bool:
        async with self._changing:
            if self._closed:
                raise closed_error()
            if tenant in self.open:
                if self.open[tenant].is_current():
                    return True
                await self._close(tenant)
            file = await asyncio.to_thread(self._connect, tenant, create)
            if file is None:
                return False
            while len(self.open) >= max(2, self._capacity // max(1, len(self._siblings))):
                idle = next((name for name, other in self.open.items() if not other.users), None)
                if idle is None:
                    break
                await self._close(idle)
            self.open[tenant] = file
            return True

    def _connect(self, tenant: str, create: bool) -> TenantFile | None:
        path = self._layout.create(tenant) if create else self._layout.locate(tenant)
        # After the creation: either `enable` has seen the new file, or we see its record.
        if not self._options.has_key:
            given_key(folder_encryption(self._layout), has_key=False)  # refuses if there is one
        if path is None:
            return None
        before = _identity(path)
        try:
            return TenantFile(path, self._options)
        except FAULTS as error:
            if before is None or before != _identity(path):
                raise replaced(path) from error
            raise explain(error, path) from error

    async def _close(self, tenant: str) -> None:
        file = self.open.pop(tenant)
        while file.users:  # noqa: ASYNC110 - only when the store closes or the file is replaced
            await asyncio.sleep(0.005)
        await file.close()


def _identity(path: Path) -> object:
    """None if nothing is there. The number of an inode alone may be its successor's too."""
    try:
        found = path.lstat()
    except OSError as error:
        return None if isinstance(error, FileNotFoundError) else error.errno
    return found.st_ino, found.st_ctime_ns


def _unheeded(work: Coroutine[Any, Any, bool]) -> asyncio.Task[bool]:
    """A task whose error is not logged when its caller has been cancelled."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


def _capacity() -> int:
    if sys.platform == "win32":
        return _MOST_OPEN
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return _MOST_OPEN
    return min(_MOST_OPEN, max(2, limit // 2 // _FILES_PER_TENANT))
