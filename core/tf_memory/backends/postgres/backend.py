"""The PostgreSQL backend: many tenants in one table, for many writers on many machines."""

import asyncio
import copy
import functools
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Hashable, Iterable, Sequence
from typing import Any, Self, TypeVar

from tf_memory.backends.postgres import (
    compaction,
    encryption,
    errors,
    reads,
    schema,
    settings,
    standby,
    statements,
    sweep,
    url,
)
from tf_memory.backends.postgres.connection import Connection, Records
from tf_memory.backends.postgres.matching import can_fold
from tf_memory.backends.postgres.pool import Pool
from tf_memory.backends.postgres.row_cache import RowCache
from tf_memory.backends.postgres.writer import Writer, remove_tenant
from tf_memory.backends.protocol import Backend, Commit, Options
from tf_memory.backends.server_clock import ServerClock
from tf_memory.backends.sweeps import Delta, missing_tenant
from tf_memory.model.errors import ReadOnlyError, closed_error
from tf_memory.model.query import Count, Item, Page, Query, pages
from tf_memory.model.rows import EVERY_SPACE, Ref, Row, to_bytes, to_text
from tf_memory.model.sealed import Encryption
from tf_memory.model.standby import Standby

T = TypeVar("T")

_TENANTS_PER_PAGE = 5000
_MANY_TENANTS = 20

# Equal snapshots see the same rows, in every tenant. A standby leaves running transactions out
# of its snapshot, and Citus writes on other servers, so there a change could go unseen.
# After a crash transaction ids can be given out again, but a crash also resets the statistics.
_VERSION = """
    SELECT pg_current_snapshot()::text, pg_postmaster_start_time(), stats_reset
    FROM pg_stat_bgwriter WHERE NOT pg_is_in_recovery()
        AND NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')"""

# Not the URL: several can name one store, and the environment changes what one means.
_IDENTITY = """
    SELECT pg_postmaster_start_time(), current_database(), coalesce(
        (SELECT relnamespace FROM pg_class WHERE oid = to_regclass('tfm_rows')),
        (SELECT oid FROM pg_namespace WHERE nspname = current_schema()))"""

_SUM_BY_TENANT = f"SELECT tenant, sum({sweep.MARK}) FROM tfm_rows GROUP BY tenant"
_INCARNATION = """
    SELECT format('table %s row %s', tableoid, xmin) FROM tfm_tenants WHERE tenant = $1"""
_MAY_DROP = "SELECT has_table_privilege('tfm_tenants', 'DELETE')"
_IS_STANDBY = "SELECT pg_is_in_recovery()"


class PostgresBackend(Backend):
    remote = True
    compacts_all_tenants = True

    def __init__(self, location: str, options: Options) -> None:
        self.location, in_url = url.parse(location)
        self._settings = functools.cache(lambda: settings.resolve(in_url))
        self._options = options
        self._cache = RowCache()
        self._clock = ServerClock()
        self._current_pool: Pool | None = None
        self._closed = False
        self._sums: tuple[Hashable, dict[bytes, Hashable]] = None, {}
        """A `version`, and what the rows of each tenant added up to after it."""

    @property
    def _pool(self) -> Pool:
        """Made at its first use in a loop."""
        if self._closed:
            raise closed_error()
        pool = self._current_pool
        if pool is None:
            pool = Pool(self.location, self._settings(), self._options, self._clock)
            self._current_pool = pool
        return pool

    def for_another_loop(self) -> Self:
        """It reaches the same server, even if the environment has changed since."""
        other = copy.copy(self)
        other._cache, other._current_pool, other._closed = RowCache(), None, False  # noqa: SLF001
        return other

    def leave_loop(self) -> bool:
        if self._current_pool is not None:
            self._current_pool.hang_up()
            self._current_pool = None
        return True

    def server_time(self) -> int:
        return self._clock.now()

    async def sync_time(self) -> None:
        if self._clock.stale:  # the pool reads it before any job
            await self._pool.run(lambda _: asyncio.sleep(0))

    async def exists(self) -> bool:
        return await self._pool.run(lambda conn: schema.find(conn, self._options.timeout))

    async def tenants(self) -> list[str]:
        names: list[str] = []
        after = b""
        while True:
            found = await self._fetch(statements.tenants(after, _TENANTS_PER_PAGE))
            names += [to_text(name) for (name,) in found]
            if len(found) < _TENANTS_PER_PAGE:
                return names
            after = found[-1][0]

    async def read(self, tenant: str, ref: Ref) -> Row | None:
        async def read(conn: Connection) -> Row | None:
            if conn.has_schema or await schema.find(conn, self._options.timeout):
                return await reads.one(conn, tenant, ref, self._options.timeout)
            return None

        row = await self._pool.run(read)
        if not self._options.read_only:  # a key that is read is often written next
            self._cache.put(tenant, ref, row)
        return row

    async def read_together(self, tenant: str, refs: Sequence[Ref]) -> dict[Ref, Row | None]:
        async def read(conn: Connection) -> dict[Ref, Row | None]:
            if conn.has_schema or await schema.find(conn, self._options.timeout):
                return await reads.several(conn, tenant, refs, self._options.timeout)
            return dict.fromkeys(refs)

        return await self._pool.run(read)

    async def scan(self, tenant: str, query: Query) -> Page:
        return reads.page_of(query, await self._fetch(statements.page(tenant, query)))

    def folds(self, query: Query) -> bool:
        return can_fold(query.contains + query.mentions)

    async def count(self, tenant: str, query: Query, now: int) -> Count:
        found = await self._fetch(statements.count(tenant, query, now))
        return Count(*found[0]) if found else Count()

    async def census(self, tenant: str, now: int) -> dict[str, Count]:
        found = await self._fetch(statements.census(tenant, now))
        return {to_text(workflow): Count(total, expired) for workflow, total, expired in found}

    async def workflows(self, tenant: str) -> list[str]:
        return [to_text(id) for (id,) in await self._fetch(statements.workflows(tenant))]

    async def commit(self, tenant: str, commit: Commit) -> None:
        writer = Writer(self.location, self._options, self._cache, tenant, commit)
        await self._pool.run(writer.apply, wait=commit.wait, writing=True)

    def dump(self, tenant: str) -> AsyncGenerator[list[Item], None]:
        async def read(conn: Connection | None) -> AsyncIterator[list[Item]]:
            async def scan(query: Query) -> Page:
                sql, arguments, _ = statements.page(tenant, query)
                return reads.page_of(query, await conn.fetch(sql, *arguments) if conn else [])

            for space in EVERY_SPACE:
                async for items in pages(scan, Query(space, limit=2000)):
                    yield items

        return self._in_snapshot(statements.IN_INDEX_ORDER, read)

    def sweep(self, tenant: str, prefixes: Sequence[Ref], memo: Any) -> AsyncGenerator[Delta, None]:
        async def read(conn: Connection | None) -> AsyncIterator[Delta]:
            if conn is not None:
                async for delta in sweep.sweep(conn, tenant, prefixes, memo):
                    yield delta
            elif memo:
                raise missing_tenant()

        return self._in_snapshot(sweep.SETTINGS, read)

    async def versions(self, tenants: Sequence[str], whole: bool) -> list[Hashable | None]:
        """A version changes with any tenant. One pass over all is quicker than a sweep of each."""
        version = await self.version("")
        if not whole or len(tenants) < _MANY_TENANTS:
            return [version] * len(tenants)
        if version is None or version != self._sums[0]:
            found = await self._fetch(statements.Statement(_SUM_BY_TENANT, [], sweep.SETTINGS))
            self._sums = version, {row[0]: row[1] for row in found}
        return [self._sums[1].get(to_bytes(tenant), "no rows") for tenant in tenants]

    async def incarnation(self, tenant: str) -> str | None:
        found = await self._fetch(statements.Statement(_INCARNATION, [to_bytes(tenant)]))
        return found[0][0] if found else None

    async def _in_snapshot(
        self, settings: str, read: Callable[[Connection | None], AsyncIterator[T]]
    ) -> AsyncGenerator[T, None]:
        """`read` gets a connection that sees one state, or None if there is no store yet.

        No context manager: a loop that ends would close its generator and the caller's at once.
        """

        async def begin(conn: Connection) -> bool:
            if found := await schema.find(conn, self._options.timeout):
                # A slow consumer must not trip the server's limit on idle transactions.
                local = "SET LOCAL idle_in_transaction_session_timeout = 0; "
                local += settings
                await conn.begin(self._options.timeout, "REPEATABLE READ READ ONLY", local)
            return found

        pool = self._pool
        conn, found = await pool.acquire(begin)
        try:
            async for each in read(conn if found else None):
                yield each
        except errors.DB_ERRORS as error:
            if errors.is_lost_while_idle(error) and not self._closed:
                conn.raw.terminate()
                pool.release(conn)
                if (await pool.run(lambda other: other.fetch_quickly(_IS_STANDBY)))[0][0]:
                    reason = "most likely a conflict with recovery"
                    raise errors.recovery_conflict(self.location, reason) from error
            raise pool.explain(error) from error
        finally:
            try:
                await conn.recover()
            finally:
                pool.release(conn)

    async def compact(self, tenant: str, refs: Iterable[Ref] | None = None) -> list[str]:
        if refs is not None:  # a rewrite stops every tenant, so it waits to be asked for
            return [compaction.AFTER_AN_ERASE]
        job = functools.partial(compaction.compact, wait=self._options.timeout)
        return await self._pool.run(job, writing=True)

    async def require_droppable(self, tenant: str) -> None:
        if not all(may for (may,) in await self._fetch(statements.Statement(_MAY_DROP, []))):
            raise ReadOnlyError(
                "This role may not drop a tenant", "Grant it DELETE on tfm_tenants."
            )

    async def remove_tenant(self, tenant: str) -> None:
        if await self.incarnation(tenant):
            job = functools.partial(remove_tenant, tenant=tenant, wait=self._options.timeout)
            await self._pool.run(job, writing=True)

    async def version(self, tenant: str) -> Hashable | None:
        found = await self._pool.run(lambda conn: conn.fetch_quickly(_VERSION))
        return tuple(found[0]) if found else None

    async def standby(self) -> Standby | None:
        return await self._pool.run(lambda conn: standby.read(conn, self._options.timeout))

    async def swap_standby(self, seen: Standby | None, new: Standby) -> bool:
        job = functools.partial(standby.swap, wait=self._options.timeout, seen=seen, new=new)
        return await self._pool.run(job, writing=True)

    async def enforce_standby(self, record: Standby) -> None:
        await self._pool.run(lambda conn: standby.enforce(conn, record), writing=True)

    async def encryption(self, tenant: str) -> Encryption | None:
        return await self._pool.run(lambda conn: encryption.read(conn, self._options.timeout))

    async def swap_encryption(
        self, tenant: str, seen: Encryption | None, new: Encryption | None
    ) -> bool:
        job = functools.partial(encryption.swap, wait=self._options.timeout, seen=seen, new=new)
        return await self._pool.run(job, writing=True)

    def store_origin(self) -> str:
        """Not the user or the TLS settings, as a recorder may well connect otherwise."""
        resolved = self._settings()
        hosts = ",".join(
            sorted(f"{host.name or host.address}:{host.port}" for host in resolved.hosts)
        )
        paths = re.findall(r"search_path=\S+", resolved.text.get("options", ""))
        return f"postgresql://{hosts}/{'?'.join([resolved.text['dbname'], *paths[-1:]])}"

    async def writable(self, tenant: str) -> bool:
        return await self._pool.run(schema.may_write)

    async def identity(self, tenant: str) -> Hashable:
        found = await self._pool.run(lambda conn: conn.fetch_quickly(_IDENTITY))
        return *found[0], tenant

    async def close(self) -> None:
        self._closed = True
        if self._current_pool is not None:
            await self._current_pool.close()

    async def _fetch(self, statement: statements.Statement) -> Records:
        """No rows, if there is no store yet."""

        async def fetch(conn: Connection) -> Records:
            if conn.has_schema or await schema.find(conn, self._options.timeout):
                return await reads.run_statement(conn, statement, self._options.timeout)
            return []

        return await self._pool.run(fetch)
