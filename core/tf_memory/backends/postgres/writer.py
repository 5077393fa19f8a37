"""One commit: decide on the rows last seen and have the server check them, or else lock first."""

import asyncio
import random
import time
import zlib
from collections.abc import Awaitable
from typing import Any, TypeVar

from tf_memory.backends.postgres import faults, reads, schema
from tf_memory.backends.postgres.cells import HEAD_BYTES, address, row_of, stamp
from tf_memory.backends.postgres.guesses import Guesses
from tf_memory.backends.postgres.link import Link, milliseconds
from tf_memory.backends.postgres.statements import IN_INDEX_ORDER
from tf_memory.backends.protocol import Commit, Options
from tf_memory.rows import Ref, Row, Rows, to_bytes

T = TypeVar("T")

_MOST_KEY_LOCKS = 64
"""The default of `max_locks_per_transaction`. A larger commit locks its tenant instead."""
_TRIES_WITHOUT_LOCKS = 2
_RETRY_SECONDS = (0.005, 0.05)
_BYTES_PER_SECOND = 500_000
"""A large commit gets more time to be confirmed, as on a slow line."""
_UNDER_LOCK = (
    # If this process freezes or is cut off, the server frees its locks.
    f"SET LOCAL idle_in_transaction_session_timeout = '10s'; {IN_INDEX_ORDER}"
)
_COMMIT = "SELECT * FROM tfm_commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)"
_jitter = random.Random()


class Writer:
    """`apply` may be called again after a lost connection: it raises that only before a commit."""

    def __init__(
        self, location: str, options: Options, guesses: Guesses, tenant: str, commit: Commit
    ) -> None:
        self._location = location
        self._options = options
        self._guesses = guesses
        self._tenant = tenant
        self._commit = commit
        self._deadline = time.monotonic() + (options.timeout if commit.wait else 0)
        self._tenant_lock = _lock_number(tenant)
        self._key_locks: list[int] = []
        if not commit.prefixes and len(commit.refs) <= _MOST_KEY_LOCKS:
            self._key_locks = sorted(
                [_lock_number(f"{ref.workflow or ''}:{ref.key}") for ref in commit.refs]
            )

    async def apply(self, link: Link) -> None:
        if not link.has_schema and not await schema.find(link, self._wait()):
            if not self._commit.decide(dict.fromkeys(self._commit.refs)):
                return
            await schema.create(link, link.patience if self._commit.wait else 0)
        try:
            if not self._commit.prefixes and await self._without_locks(link):
                return
        except faults.CONTENTION:
            await link.recover()
        while not await self._under_locks(link):
            if not self._wait():
                raise faults.busy(self._location)
            await asyncio.sleep(_jitter.uniform(*_RETRY_SECONDS))

    async def _without_locks(self, link: Link) -> bool:
        refs, decide = self._commit.refs, self._commit.decide
        # Reading first proves a cold connection: a commit lost on it would have an unknown outcome.
        current = not link.warm
        rows = await self._read(link) if current else self._guesses.of(self._tenant, refs)
        writes = decide(dict(rows))
        if not writes and not current:
            rows = await self._read(link)
            writes = decide(dict(rows))
        for _ in range(_TRIES_WITHOUT_LOCKS):
            if writes:
                changed = await self._confirmed(self._send(link, rows, writes))
                if changed is None:
                    return False
                if changed:
                    rows.update(changed)
                    writes = decide(dict(rows))
                    continue
            self._note(rows, writes)
            return True
        return False

    async def _under_locks(self, link: Link) -> bool:
        commit, wait = self._commit, self._wait()
        try:
            await link.begin(wait, "READ COMMITTED READ WRITE", _UNDER_LOCK)
            locks = self._tenant_lock, self._key_locks, milliseconds(wait)
            await link.fetch("SELECT tfm_lock($1, $2, $3)", *locks)
            rows = await reads.for_update(link, self._tenant, commit.refs, commit.prefixes)
            writes = commit.decide(dict(rows))
            seen = {ref: rows[ref] for ref in (*commit.refs, *writes) if ref in rows}
            applied = not writes or await self._send(link, seen, writes) == {}
        except faults.CONTENTION:
            applied = False
        if applied and writes:
            await self._confirmed(link.execute("COMMIT"))
            self._note(seen, writes)
        else:
            await link.rollback()
        return applied

    def _read(self, link: Link) -> Awaitable[dict[Ref, Row | None]]:
        link.careful |= not self._commit.wait  # a quick read would queue behind a table lock
        return reads.several(link, self._tenant, self._commit.refs, self._wait())

    async def _send(self, link: Link, seen: Rows, writes: Rows) -> Rows | None:
        """Gives the rows that are not as seen, so none if it wrote; None if a lock is taken."""
        refs = [*writes, *(ref for ref in seen if ref not in writes)]
        stamps = [stamp(seen[ref]) if ref in seen else None for ref in refs]
        cells = [_cells(ref, row) for ref, row in writes.items()]
        size = sum([len(row.value) for row in writes.values() if row is not None])
        found = await link.db.fetch(
            _COMMIT,
            self._tenant_lock,
            self._key_locks,
            self._options.durable,
            to_bytes(self._tenant),
            *zip(*map(address, refs), strict=True),
            stamps,
            *zip(*cells, strict=True),
            timeout=link.patience + size / _BYTES_PER_SECOND + len(refs) / 1000,
        )
        if found and not found[0][0]:
            return None
        return {refs[number - 1]: row_of(*row) for number, *row in found}

    async def _confirmed(self, committing: Awaitable[T]) -> T:
        try:
            return await committing
        except faults.FAULTS as error:
            if faults.is_lost(error):
                raise faults.unknown_outcome(error, self._location) from error
            raise

    def _note(self, seen: Rows, writes: Rows) -> None:
        for ref, row in seen.items():
            self._guesses.note(self._tenant, ref, writes.get(ref, row))

    def _wait(self) -> float:
        return max(0, self._deadline - time.monotonic())


def _cells(ref: Ref, row: Row | None) -> tuple[Any, ...]:
    if row is None:
        return (None,) * 5
    value, updated_at, expires_at = row
    tail = to_bytes(ref.key)[HEAD_BYTES:]
    return tail, to_bytes(value), isinstance(value, bytes), updated_at, expires_at


def _lock_number(name: str) -> int:
    """Part of the format: every writer must use the same. A collision only makes one wait."""
    return zlib.crc32(to_bytes(name)) >> 1
