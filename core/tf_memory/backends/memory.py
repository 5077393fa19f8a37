"""`memory://`: a store that lives as long as its `Store`, for tests."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Self

from tf_memory.backends import forks
from tf_memory.backends.protocol import Backend, Commit, Options
from tf_memory.model.query import PREFIX_ROWS, Count, Item, Page, Query, whole_item
from tf_memory.model.rows import EVERY_SPACE, Ref, Row
from tf_memory.model.sealed import Encryption, require_sealing, sealing_of
from tf_memory.model.standby import Standby, require_writer


class MemoryBackend(Backend):
    def __init__(self, location: str, options: Options) -> None:
        self.location = location
        self._tenants: dict[str, dict[Ref, Row]] = {}
        self._commits = 0
        self._standby: Standby | None = None
        self._encryption: Encryption | None = None
        self._name = uuid.uuid4()
        self._lock = forks.Lock()

    def for_another_loop(self) -> Self:
        return self  # nothing in it is tied to a loop, and the lock makes it safe for threads

    def leave_loop(self) -> bool:
        return True

    async def exists(self) -> bool:
        return True

    async def tenants(self) -> list[str]:
        return list(self._tenants)

    async def read(self, tenant: str, ref: Ref) -> Row | None:
        await asyncio.sleep(0)  # as a real backend does, so that polling starves no other task
        with self._lock:
            return self._tenants.get(tenant, {}).get(ref)

    async def read_together(self, tenant: str, refs: Sequence[Ref]) -> dict[Ref, Row | None]:
        with self._lock:
            return {ref: self._tenants.get(tenant, {}).get(ref) for ref in refs}

    async def scan(self, tenant: str, query: Query) -> Page:
        await asyncio.sleep(0)
        return query.select(self._items(tenant, query))

    def folds(self, query: Query) -> bool:
        return True

    async def count(self, tenant: str, query: Query, now: int) -> Count:
        return query.tally(self._items(tenant, query), now)

    async def commit(self, tenant: str, commit: Commit) -> None:
        with self._lock:
            self._apply(tenant, commit)

    def _apply(self, tenant: str, commit: Commit) -> None:
        stored = self._tenants.get(tenant, {})
        rows = {ref: stored.get(ref) for ref in commit.refs}
        for prefix in commit.prefixes:
            query = Query(prefix.scope, prefix.key)
            found = sorted(self._items(tenant, query), key=lambda i: i.sort_key(query.order))
            rows.update((item.ref, item.row) for item in found[:PREFIX_ROWS])
        if writes := commit.decide(rows):
            require_writer(self._standby, commit.follower)
            require_sealing(sealing_of(self._encryption), commit.sealing)
        for ref, row in writes.items():
            if row is None:
                stored.pop(ref, None)
            else:
                stored[ref] = row
            self._tenants[tenant] = stored
            self._commits += 1

    async def dump(self, tenant: str) -> AsyncGenerator[list[Item], None]:
        queries = [Query(space) for space in EVERY_SPACE]
        with self._lock:
            snapshot = [
                sorted(self._items(tenant, query), key=lambda i: i.sort_key(query.order))
                for query in queries
            ]
        for items in filter(None, snapshot):
            yield items

    async def remove_tenant(self, tenant: str) -> None:
        with self._lock:
            if self._tenants.get(tenant) == {}:
                del self._tenants[tenant]

    async def standby(self) -> Standby | None:
        return self._standby

    async def swap_standby(self, seen: Standby | None, new: Standby) -> bool:
        with self._lock:
            if swapped := self._standby == seen:
                self._standby = new
        return swapped

    async def encryption(self, tenant: str) -> Encryption | None:
        return self._encryption

    async def swap_encryption(
        self, tenant: str, seen: Encryption | None, new: Encryption | None
    ) -> bool:
        with self._lock:
            if swapped := self._encryption == seen:
                self._encryption = new
        return swapped

    async def version(self, tenant: str) -> int:
        return self._commits

    async def identity(self, tenant: str) -> tuple[int, str]:
        return id(self), tenant

    def store_origin(self) -> str:
        return f"memory://{self._name}"

    async def origin(self, tenant: str) -> str:
        return f"memory://{self._name} {tenant}"

    async def close(self) -> None:
        """Other loops may go on using it. The rows go when the store is dropped."""

    def _items(self, tenant: str, query: Query) -> Iterator[Item]:
        with self._lock:
            rows = self._tenants.get(tenant, {}).copy().items()
        return (whole_item(ref, row) for ref, row in rows if query.covers(ref))
