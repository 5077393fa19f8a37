"""One commit: decide on the rows last seen and have the server check them, or else lock first."""

import asyncio
import random
import re
import time
import zlib
from typing import Any

from tf_memory import log
from tf_memory.backends.postgres import errors, reads, schema
from tf_memory.backends.postgres.columns import address, fields, row_of, stamp
from tf_memory.backends.postgres.connection import Connection, milliseconds
from tf_memory.backends.postgres.row_cache import RowCache
from tf_memory.backends.postgres.statements import IN_INDEX_ORDER
from tf_memory.backends.protocol import Commit, Options
from tf_memory.model.errors import TooLargeError
from tf_memory.model.rows import Ref, Rows, size_of, to_bytes

_MAX_KEY_LOCKS = 64
"""The default of `max_locks_per_transaction`. A larger commit locks its tenant instead."""
_MAX_BYTES = 800_000_000
"""The server hangs up on a message of 1 GiB. This leaves room for the keys."""
_TRIES_WITHOUT_LOCKS = 2
_RETRY_SECONDS = (0.005, 0.05)
_BYTES_PER_SECOND, _ROWS_PER_SECOND = 500_000, 1000
"""A large commit gets more time to be confirmed, as on a slow line."""
_UNDER_LOCK = (
    # If this process freezes or is cut off, the server frees its locks.
    f"SET LOCAL idle_in_transaction_session_timeout = '10s'; {IN_INDEX_ORDER}"
)
_COMMIT = "SELECT * FROM tfm_commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)"
_COMMIT_ONE = _COMMIT.replace("tfm_commit", "tfm_commit_one")
_REMOVE_TENANT = """
    DELETE FROM tfm_tenants
    WHERE tenant = $1 AND NOT EXISTS (SELECT FROM tfm_rows WHERE tenant = $1)"""
_jitter = random.Random()


class Writer:
    """`apply` is safe to retry: it raises a disconnect only if no commit was sent."""

    def __init__(
        self, location: str, options: Options, cache: RowCache, tenant: str, commit: Commit
    ) -> None:
        self._location = location
        self._options = options
        self._cache = cache
        self._tenant = tenant
        self._commit = commit
        self._deadline = time.monotonic() + (options.timeout if commit.wait else 0)
        self._tenant_lock = _tenant_lock(tenant)
        self._key_locks: list[int] = []
        if not commit.prefixes and len(commit.refs) <= _MAX_KEY_LOCKS:
            self._key_locks = sorted(map(_key_lock, commit.refs))

    async def apply(self, conn: Connection) -> None:
        if not conn.has_schema and not await schema.find(conn, self._wait()):
            if not self._commit.decide(dict.fromkeys(self._commit.refs)):
                return
            await schema.create(conn, conn.reply_timeout if self._commit.wait else 0)
        try:
            if not self._commit.prefixes and await self._without_locks(conn):
                return
        except errors.CONTENTION:
            await conn.recover()
        while not await self._under_locks(conn):
            if not self._wait():
                raise errors.busy(self._location)
            log.retry("locked", self._tenant)
            await asyncio.sleep(_jitter.uniform(*_RETRY_SECONDS))

    async def _without_locks(self, conn: Connection) -> bool:
        decide = self._commit.decide
        rows = self._cache.get(self._tenant, self._commit.refs)
        # Read first on an idle connection: if it is dead, a commit would have an unknown outcome.
        # Also when the cached rows lead to no write, as no commit would then check them.
        if not conn.recently_used or not (writes := decide(dict(rows))):
            conn.slow_path |= not self._commit.wait  # a quick read would queue behind a table lock
            rows = await reads.several(conn, self._tenant, self._commit.refs, self._wait())
            writes = decide(dict(rows))
        tries = 0
        while writes:
            try:
                changed = await self._send(conn, rows, writes)
            except errors.DB_ERRORS as error:
                self._raise_if_unconfirmed(error)
                raise
            if changed == {}:
                break
            if changed is None or (tries := tries + 1) == _TRIES_WITHOUT_LOCKS:
                return False
            rows.update(changed)
            writes = decide(dict(rows))
        self._update_cache(rows, writes)
        return True

    async def _under_locks(self, conn: Connection) -> bool:
        commit, wait = self._commit, self._wait()
        try:
            await conn.begin(wait, settings=_UNDER_LOCK)
            locks = self._tenant_lock, self._key_locks, milliseconds(wait)
            await conn.fetch("SELECT tfm_lock($1, $2, $3)", *locks)
            rows = await reads.for_update(conn, self._tenant, commit.refs, commit.prefixes)
            writes = commit.decide(dict(rows))
            seen = {ref: rows[ref] for ref in (*commit.refs, *writes) if ref in rows}
            applied = not writes or await self._send(conn, seen, writes) == {}
        except errors.CONTENTION:
            applied = False
        if not (applied and writes):
            await conn.rollback()
            return applied
        try:
            await conn.execute("COMMIT")
        except errors.DB_ERRORS as error:
            self._raise_if_unconfirmed(error)
            raise
        self._update_cache(seen, writes)
        return True

    async def _send(self, conn: Connection, seen: Rows, writes: Rows) -> Rows | None:
        """Gives the rows that are not as seen, so none if it wrote; None if a lock is taken."""
        refs = list({**writes, **seen})  # the written ones first
        common = self._options.durable, to_bytes(self._tenant), self._tenant_lock
        arguments: tuple[Any, ...]
        if len(refs) == len(self._key_locks) == 1:
            ref, row = refs[0], writes[refs[0]]
            sql, size = _COMMIT_ONE, len(row.value) if row else 0
            where = *self._key_locks, *address(ref)
            arguments = *common, *where, stamp(seen[ref]), *fields(ref, row)
        else:
            sql, size = _COMMIT, sum(size_of(row.value) for row in writes.values() if row)
            if size > _MAX_BYTES:
                raise TooLargeError(
                    f"One commit to PostgreSQL can write {_MAX_BYTES:,} bytes", "Split it."
                )
            addresses = zip(*map(address, refs), strict=True)
            stamps = [stamp(seen[ref]) if ref in seen else None for ref in refs]
            columns = zip(*map(fields, writes, writes.values()), strict=True)
            arguments = *common, self._key_locks, *addresses, stamps, *columns
        checks = {"tfm_follow": self._commit.follower, "tfm_sealing": self._commit.sealing}
        for function, argument in checks.items():
            if argument:
                arguments = *arguments, argument
                sql = re.sub(r"\$1\b", f"{function}(${len(arguments)}, $1)", sql)
        extra = size / _BYTES_PER_SECOND + len(refs) / _ROWS_PER_SECOND
        found = await conn.fetch_commit(sql, arguments, extra)
        if not found:
            return {}
        return {refs[n - 1]: row_of(*row) for n, *row in found} if found[0]["number"] else None

    def _raise_if_unconfirmed(self, error: Exception) -> None:
        if errors.is_lost(error):
            raise errors.unknown_outcome(error, self._location) from error

    def _update_cache(self, seen: Rows, writes: Rows) -> None:
        for ref, row in seen.items():
            self._cache.put(self._tenant, ref, writes.get(ref, row))

    def _wait(self) -> float:
        return max(0, self._deadline - time.monotonic())


async def remove_tenant(conn: Connection, tenant: str, wait: float) -> None:
    """Under the whole tenant's lock, so that no writer is about to add a row."""
    await conn.begin(wait, settings=_UNDER_LOCK)
    await conn.fetch("SELECT tfm_lock($1, $2, $3)", _tenant_lock(tenant), [], milliseconds(wait))
    await conn.fetch(_REMOVE_TENANT, to_bytes(tenant))
    await conn.execute("COMMIT")


def _tenant_lock(tenant: str) -> int:
    return zlib.crc32(to_bytes(tenant)) >> 1


def _key_lock(ref: Ref) -> int:
    """Lock numbers are part of the format. A collision only makes a writer wait."""
    return zlib.crc32(to_bytes(f"{ref.workflow or ''}:{ref.key}")) >> 1
