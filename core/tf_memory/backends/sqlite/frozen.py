"""What a backup and the past share: they never change, and SQLite's queries serve them."""

import abc
import sqlite3
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tf_memory.backends.hosted import HostedBackend
from tf_memory.backends.protocol import Commit
from tf_memory.backends.sqlite import queries
from tf_memory.hosts.host import RunningHost
from tf_memory.model.errors import ReadOnlyError
from tf_memory.model.query import Count, Page, Query
from tf_memory.model.rows import Ref, Row

T = TypeVar("T")


class FrozenBackend(HostedBackend):
    @abc.abstractmethod
    async def _query(self, tenant: str, job: Callable[[sqlite3.Connection], T]) -> T:
        """Run the job where the tenant's rows are in the hosts' two tables."""

    async def read(self, tenant: str, ref: Ref) -> Row | None:
        return await self._query(tenant, partial(queries.read, ref=ref))

    async def scan(self, tenant: str, query: Query) -> Page:
        return await self._query(tenant, partial(queries.scan, query=query))

    def folds(self, query: Query) -> bool:
        return True

    async def count(self, tenant: str, query: Query, now: int) -> Count:
        return await self._query(tenant, partial(queries.count, query=query, now=now))

    async def census(self, tenant: str, now: int) -> dict[str, Count]:
        return await self._query(tenant, partial(queries.census, now=now))

    async def workflows(self, tenant: str) -> list[str]:
        return await self._query(tenant, queries.workflows)

    async def commit(self, tenant: str, commit: Commit, *_: object, **__: object) -> None:
        raise ReadOnlyError("The store is open read-only", self.frozen)

    async def running_host(self, tenant: str) -> RunningHost | None:
        return None

    def is_at_risk(self, tenant: str) -> bool:
        return False
