"""A backup as a backend, so that whatever reads a store reads a backup too.

A tenant is verified and loaded when it is first used, into a temporary database that SQLite keeps
private and unlinked, and that the SQLite backend's queries then serve.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import compress
from operator import methodcaller
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from tf_memory.backends import forks
from tf_memory.backends.protocol import Options
from tf_memory.backends.sqlite import matching, writes
from tf_memory.backends.sqlite.frozen import FrozenBackend
from tf_memory.disk import replace_file
from tf_memory.hosts.medea import TRYOUTS
from tf_memory.model.catalog import Catalog
from tf_memory.model.errors import ReadOnlyError, StorageError
from tf_memory.model.rows import Ref
from tf_memory.model.sealed import Encryption, no_key
from tf_memory.transfer.files import explained
from tf_memory.transfer.lines import Title
from tf_memory.transfer.manifest import NAME, Manifest, Saved, Unread, encode
from tf_memory.transfer.restoring import NO_KEY_OF_BACKUP, history_refs, read_manifest, read_tenant

T = TypeVar("T")

_TENANTS_HELD = 32
"""Each takes up to 2 MB of cache, and a file descriptor if it is larger."""


class _Loaded:
    def __init__(self) -> None:
        self.unindexed: set[Ref] = set()
        self.titles: dict[str, Title] = {}
        self._lock = forks.Lock()
        with self._lock:
            self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
            self._db.text_factory = methodcaller("decode", "utf-8", "surrogateescape")
            self._db.execute("PRAGMA journal_mode = OFF")
            matching.install(self._db)

    def run(self, job: Callable[[sqlite3.Connection], T]) -> T:
        try:
            with self._lock:
                return job(self._db)
        except sqlite3.Error as error:
            raise StorageError(
                f"Cannot hold the backup in a temporary file: {error}",
                "Point TMPDIR at a folder with room for it.",
            ) from error

    def __del__(self) -> None:  # not before: a query may still use a tenant that was let go
        with self._lock:
            self._db.close()


class BackupBackend(FrozenBackend):
    frozen = "It is a backup. To change its keys, restore it into a store."

    def __init__(self, location: str, options: Options) -> None:
        self.location, self._options = location, options
        self.rotates_when_frozen = not options.read_only
        self._folder = Path(location).expanduser().absolute()
        self._listed: dict[str, Saved | Unread] | None = None
        self._loads: dict[Saved, asyncio.Task[_Loaded]] = {}
        self._empty = _Loaded()

    def for_another_loop(self) -> Self:
        return type(self)(str(self._folder), self._options)

    async def exists(self) -> bool:
        await self._tenants()
        return True

    async def tenants(self) -> list[str]:
        return list(await self._tenants())

    async def version(self, tenant: str) -> Hashable:
        return ()

    async def identity(self, tenant: str) -> Hashable:
        return self._folder, tenant

    async def catalog(self, tenant: str, runs: bool) -> Catalog:
        """The workflows that had keys. Only the lines of a Medea file say what they are called."""
        titles = (await self._loaded(tenant)).titles
        names = {id: title.name for id, title in titles.items() if title.name is not None}
        owners = {id: title.owner for id, title in titles.items() if title.owner is not None}
        return Catalog(
            names=names if titles else None, owners=owners, writable=False, tryouts=TRYOUTS
        )

    async def unindexed(self, tenant: str, refs: Sequence[Ref], or_no_index: bool) -> set[Ref]:
        return (await self._loaded(tenant)).unindexed.intersection(refs)

    async def encryption(self, tenant: str) -> Encryption | None:
        return (await self._manifest()).encryption

    async def swap_encryption(
        self, tenant: str, seen: Encryption | None, new: Encryption | None
    ) -> bool:
        """Only its master key can change."""
        if seen is None or new is None or new.state != seen.state:
            raise ReadOnlyError("A backup's values are never changed", "Make another backup.")
        if swapped := (listed := await self._manifest()).encryption == seen:
            data = encode(msgspec.structs.replace(listed, encryption=new))
            with explained(self._folder):
                await asyncio.to_thread(replace_file, self._folder / NAME, data)
        return swapped

    async def close(self) -> None:
        loads, self._loads = self._loads.values(), {}
        for load in loads:
            load.cancel()
        await asyncio.gather(*loads, return_exceptions=True)

    async def _manifest(self) -> Manifest:
        manifest = await asyncio.to_thread(read_manifest, self._folder)
        if manifest.encryption is not None and not self._options.has_key:
            raise no_key(NO_KEY_OF_BACKUP)
        return manifest

    async def _tenants(self) -> dict[str, Saved | Unread]:
        if self._listed is None:
            manifest = await self._manifest()
            self._listed = {each.tenant: each for each in manifest.tenants + manifest.unread}
        return self._listed

    async def _query(self, tenant: str, job: Callable[[sqlite3.Connection], T]) -> T:
        return await asyncio.to_thread((await self._loaded(tenant)).run, job)

    async def _loaded(self, tenant: str) -> _Loaded:
        saved = (await self._tenants()).get(tenant)
        if saved is None:
            return self._empty
        if isinstance(saved, Unread):
            raise saved.error()
        if saved not in self._loads:
            done = [each for each, load in self._loads.items() if load.done()]
            if len(done) >= _TENANTS_HELD:  # the one that is quickest to load again
                del self._loads[min(done, key=lambda each: each.keys.bytes + each.journal.bytes)]
            self._loads[saved] = asyncio.create_task(self._load(saved))
        return await asyncio.shield(self._loads[saved])  # the next reader carries on with it

    async def _load(self, saved: Saved) -> _Loaded:
        loaded = _Loaded()
        loaded.run(methodcaller("execute", "BEGIN"))
        async for is_history, (_, columns, _, titles) in read_tenant(self._folder, saved):
            refs = history_refs(columns) if is_history else list(columns.refs())
            loaded.unindexed.update(compress(refs, columns.unindexed))
            loaded.titles |= titles
            rows = dict(zip(refs, columns.rows(), strict=True))
            await asyncio.to_thread(loaded.run, partial(writes.write, writes=rows))
        loaded.run(methodcaller("commit"))
        return loaded
