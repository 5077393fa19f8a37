"""One tenant's way to its backend. Every read and write above the engine goes through it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Coroutine, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from tf_memory.backends.hosted import HostedBackend
from tf_memory.backends.protocol import Backend
from tf_memory.engine import operations
from tf_memory.engine.batches import (
    BATCH_ROWS,
    BATCH_ROWS_ALONE,
    BATCH_ROWS_BESIDE_HOST,
    LONG_JOB,
    REQUESTS_AT_ONCE,
    Batcher,
    all_of,
    chunks,
)
from tf_memory.engine.committer import Terms
from tf_memory.engine.key_locks import KeyLock
from tf_memory.engine.loops import Loops
from tf_memory.engine.operations import Operation
from tf_memory.engine.reader import Reader
from tf_memory.model.errors import StoreError, UnsupportedError
from tf_memory.model.query import Item
from tf_memory.model.rows import Ref
from tf_memory.model.sealed import Encryption
from tf_memory.model.standby import Standby

T = TypeVar("T")

_LONGEST_BACKLOG = 1000


class Gateway(Reader):
    """A `Reader`, and all that changes a store."""

    follower = ""
    """With the id of a standby's follower, its batches are let in there."""

    def __init__(self, store: Loops | Reader, tenant: str, *, beside_host: bool = False) -> None:
        super().__init__(store, tenant)
        self.beside_host = beside_host
        """Consent to write while a host that does not wait for locks is running."""
        self._terms = Terms(beside_host=beside_host)

    def of_tenant(self, name: str) -> "Gateway":
        """A plain one of the same store."""
        return Gateway(self._loops, name)

    def plain(self, live: bool = False) -> "Gateway":
        """One that does nothing besides what it is asked. `live` adds consent."""
        return Gateway(self._loops, self.tenant, beside_host=live or self.beside_host)

    def as_stored(self) -> "Gateway":
        """One that lists values as they are stored. Its commits still open and seal them."""
        return _StoredGateway(self._loops, self.tenant)

    def require_writable(self) -> None:
        """As every commit does, for work that should be refused before it starts."""
        self._committer.require_writable(self.tenant)

    def require_atomic(self, keys: int) -> None:
        if keys > 1 and not self.atomic:
            raise UnsupportedError(
                f"{self._loops.first_backend.location} cannot run a transaction over several keys",
                "Keep what changes together under one key, or use SQLite or PostgreSQL.",
            ).at(self.tenant)

    def commit(self, operation: Operation[T]) -> Awaitable[T]:
        try:
            return self._loops.committer().submit(self.tenant, operation, self._terms)
        except StoreError as error:
            raise error.at(self.tenant, operation.refs[0]) from None

    def only_commits(self) -> bool:
        """Whether `commit` would now do nothing but submit the operation as it is."""
        return True

    def prepare_for_threads(self) -> None:
        self._backend.prepare_for_threads(self.tenant)

    async def commit_each(self, steps: Sequence[Operation[T]], *, wait: bool = True) -> list[T]:
        """One batch: in one commit where the backend can, else key by key."""
        terms = Terms(wait, self.beside_host, self.follower)
        submit = partial(self._committer.submit, self.tenant, terms=terms)
        if self.atomic:
            return await submit(operations.together(steps)) if steps else []
        return [
            r for some in chunks(steps, REQUESTS_AT_ONCE) for r in await all_of(map(submit, some))
        ]

    def batches(self, *, wait: bool = True) -> Batcher[Operation[Any]]:
        """For `async with`: commits any number of steps."""
        return Batcher(partial(self.commit_each, wait=wait), self.batch_rows)

    def batch_rows(self, of: int = 0) -> int:
        """How many keys the next commit of bulk work may take, `of` so many single keys in all."""
        if isinstance(backend := self._backend, HostedBackend):
            if backend.is_at_risk(self.tenant):
                return BATCH_ROWS_BESIDE_HOST
            if of >= LONG_JOB and backend.is_alone(self.tenant):
                return BATCH_ROWS_ALONE
        return BATCH_ROWS

    async def commit_claims(self, operation: Operation[None]) -> None:
        """Never journaled."""
        await self._committer.submit(self.tenant, operation, self._terms)
        self._committer.claims_seen_since = 0

    def key_lock(self, ref: Ref, purpose: str) -> KeyLock:
        """It lasts as long as a task of this store holds or awaits it."""
        return self._committer.key_locks.setdefault((self.tenant, ref, purpose), KeyLock())

    def has_key_lock(self, ref: Ref, purpose: str) -> bool:
        return (self.tenant, ref, purpose) in self._committer.key_locks

    async def clean_up(self, expired: Sequence[Item], *, at_once: bool = False) -> None:
        """Remove expired rows that a read met, without making the read wait for a lock or fail.

        The read stays for the first batch on a local store, or with `at_once` for all on any.
        """
        if self.read_only or self.closed:
            return
        if len((committer := self._committer).chores) > _LONGEST_BACKLOG:
            return
        if not committer.is_committing(self.tenant):
            now = len(expired) if at_once else 0 if self.remote else self.batch_rows()
            await self._sweep(expired[:now])
            expired = expired[now:]
        if expired:
            self.start_chore(self._sweep(expired))
            await asyncio.sleep(0)  # so that it is queued before the caller's next write

    def start_chore(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Optional work in the background, which closing the store cancels."""
        chores = self._committer.chores
        chores.add(chore := asyncio.create_task(work))
        chore.add_done_callback(chores.discard)
        return chore

    async def compact(self, refs: Iterable[Ref] | None = None) -> list[str]:
        """As `Backend.compact`."""
        self.require_writable()
        return await self._ask(self._backend.compact, refs)

    async def require_droppable(self) -> None:
        await self._ask(self._backend.require_droppable)

    async def remove_tenant(self) -> None:
        """As `Backend.remove_tenant`."""
        self.require_writable()
        await self._ask(self._backend.remove_tenant)

    async def swap_standby(self, seen: Standby | None, new: Standby) -> bool:
        self.require_writable()
        return await self._backend.swap_standby(seen, new)

    async def enforce_standby(self, standby: Standby) -> None:
        await self._backend.enforce_standby(standby)

    async def swap_encryption(self, seen: Encryption | None, new: Encryption | None) -> bool:
        if not self._backend.rotates_when_frozen:
            self.require_writable()
        with self.error_context():
            return await self._committer.backend.swap_encryption(self.tenant, seen, new)

    async def _sweep(self, expired: Sequence[Item]) -> None:
        """Remove these rows if they are still expired. What cannot go now goes another time."""
        with contextlib.suppress(StoreError):
            async with self.batches(wait=False) as batches:
                for item in expired:
                    await batches.add(operations.delete_if_expired(item.ref), item.size)


class _StoredGateway(Gateway):
    @property
    def _backend(self) -> Backend:
        return self._committer.backend.as_stored
