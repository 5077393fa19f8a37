"""Which files hold a standby's record and its guard: a single one, or all of a folder."""

import sqlite3
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tf_memory.backends.protocol import Commit
from tf_memory.backends.sqlite import faults, schema, standby
from tf_memory.backends.sqlite.file import TenantFile
from tf_memory.backends.sqlite.layout import DEFAULT_TENANT
from tf_memory.backends.sqlite.store_files import StoreFiles
from tf_memory.hosts.triggerfish_search import Unindexed
from tf_memory.model.errors import CorruptError, InputError, StoreError
from tf_memory.model.standby import Standby, displaced, require_writer, unless_promoted

T = TypeVar("T")


class StandbyFiles(StoreFiles):
    async def of_folder(self) -> Standby | None:
        """The record of the store's folder, or of the folder that its single file is in."""
        root, is_folder = self.layout.root, self.layout.is_folder
        return await self.on_disk(lambda: standby.read_folder(root if is_folder() else root.parent))

    async def swap(self, seen: Standby | None, new: Standby) -> bool:
        if folder := await self.folder():
            return await self.on_disk(partial(standby.swap_in_folder, folder, seen, new))
        if unless_promoted(await self.of_folder()):
            root = self.layout.root
            raise InputError(f"{root} is one tenant of a standby", f"Give {root.parent}.")
        job, anew = partial(standby.swap, seen, new), unless_promoted(seen) is None
        work = partial(_transact, job, refuse_host=anew)
        return await self.use(DEFAULT_TENANT, work, False, create=seen is None)

    async def enforce(self, record: Standby) -> None:
        job, failure = partial(standby.enforce, folder := await self.folder(), record), None
        for tenant in await self.on_disk(self.layout.tenants) if folder else [DEFAULT_TENANT]:
            try:
                await self.use(tenant, partial(_transact, job), None)
            except (CorruptError, InputError):
                pass  # a damaged file or a host's, which no follower writes
            except StoreError as error:
                failure = failure or error.at(tenant)
        if failure is not None:
            raise failure

    async def follow(self, tenant: str, commit: Commit, unindexed: Unindexed) -> None:
        folder = await self.folder()
        work = partial(_transact, partial(standby.follow, folder, commit, unindexed))
        if not await self.use(tenant, work, False):
            if folder is None:  # a standby that has gone missing is not made anew
                raise displaced()
            require_writer(await self.of_folder(), commit.follower)
            await self.use(tenant, work, False, create=True)


async def _transact(
    job: Callable[[sqlite3.Connection], T], file: TenantFile, *, refuse_host: bool = True
) -> T:
    """No host's lock is ever taken for it."""
    if refuse_host and (host := await file.query(schema.host_of)):
        raise host.refusal_as_standby(str(file.path))
    if not file.writable:
        raise faults.read_only(file.path)
    return await file.writer.transact(job)
