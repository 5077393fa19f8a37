"""One tenant's way to its backend. Every read and write above the engine goes through it."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Hashable,
    Iterable,
    Iterator,
    Sequence,
)
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

from tf_memory import log
from tf_memory.backends import sifting
from tf_memory.backends.protocol import Backend, HostedBackend
from tf_memory.backends.sweeps import Delta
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
from tf_memory.engine.committer import Committer, Terms
from tf_memory.engine.key_locks import KeyLock
from tf_memory.engine.loops import Loops
from tf_memory.engine.operations import Operation
from tf_memory.hosts.host import RunningHost
from tf_memory.model.catalog import Catalog, Run
from tf_memory.model.errors import NotFoundError, StoreError, UnsupportedError
from tf_memory.model.query import Count, Item, Page, Query, pages
from tf_memory.model.rows import CLAIMS, Ref, Row, Space
from tf_memory.model.sealed import Encryption, is_sealed
from tf_memory.model.standby import Standby
from tf_memory.model.whole_words import Match, Word

if TYPE_CHECKING:
    from tf_memory.sealing.cipher import DataKey

T = TypeVar("T")
U = TypeVar("U")

CHECK_LOCATION = "Check the location, and that its volume is mounted."

_LONGEST_BACKLOG = 1000
_RECORDS = Space.RECORDS
_ROW_OF_ITEM = itemgetter(1)


class Gateway:
    follower = ""
    """With the id of a standby's follower, its batches are let in there."""

    def __init__(self, loops: Loops, tenant: str, *, beside_host: bool = False) -> None:
        self.tenant = tenant
        self.beside_host = beside_host
        """Consent to write while a host that does not wait for locks is running."""
        self.read_only = loops.read_only
        self.atomic = loops.first_backend.atomic
        self.remote = loops.first_backend.remote
        self.metered = loops.first_backend.metered
        self.compacts_all_tenants = loops.first_backend.compacts_all_tenants
        self.encrypts_by_tenant = loops.first_backend.encrypts_by_tenant
        self.master_key = loops.first_backend.master_key
        self.hosted = isinstance(loops.first_backend, HostedBackend)
        """Whether the tenant can be a host's file."""
        self.as_of = loops.first_backend.as_of
        self.recording = loops.recording
        self._loops = loops
        self._terms = Terms(beside_host=beside_host)

    @property
    def _committer(self) -> Committer:
        """That of the running loop."""
        try:
            return self._loops.committer()
        except StoreError as error:
            raise error.at(self.tenant) from None

    @property
    def _backend(self) -> Backend:
        return self._committer.backend

    @property
    def loops(self) -> Loops:
        """Its store's, for a `Scanner`."""
        return self._loops

    @property
    def closed(self) -> bool:
        return self._loops.closed

    def of_tenant(self, name: str) -> "Gateway":
        """A plain one of the same store."""
        return Gateway(self._loops, name)

    def store_origin(self) -> str:
        return self._loops.first_backend.store_origin()

    def data_key(self) -> "DataKey | None":
        """As `Backend.data_key`. Raises MasterKeyError if that cannot be told yet."""
        return self._loops.first_backend.data_key()

    async def tenants(self) -> list[str]:
        return await self._backend.tenants()

    async def sole_tenant(self) -> str | None:
        return await self._backend.sole_tenant()

    def plain(self, live: bool = False) -> "Gateway":
        """One that does nothing besides what it is asked. `live` adds consent."""
        return Gateway(self._loops, self.tenant, beside_host=live or self.beside_host)

    def as_stored(self) -> "Gateway":
        """One that lists values as they are stored. Its commits still open and seal them."""
        return _StoredGateway(self._loops, self.tenant)

    def now(self) -> int:
        """The time, for after a read. Before the first, a server's clock may not be known."""
        return self._loops.now()

    async def synced_now(self) -> int:
        """The time, for work that needs it before it has read anything."""
        if self._committer.uses_server_time:
            with self.error_context():
                await self._backend.sync_time()
        return self.now()

    @contextlib.contextmanager
    def error_context(self, ref: Ref | None = None) -> Iterator[None]:
        """Refuse a closed store, and make errors say on which tenant and key they happened."""
        try:
            self._loops.require_open()
            yield
        except StoreError as error:
            raise error.at(self.tenant, ref) from error.__cause__

    async def read(self, ref: Ref) -> Row | None:
        """The stored row, expired or not."""
        started = self.remote and time.monotonic()  # a local read is too quick to be timed
        try:  # as `error_context`, which would double the cost of a read
            row = await self._loops.committer().backend.read(self.tenant, ref)
            if row is not None and type(row[0]) is bytes:
                await self._require_key([row])
            return row
        except StoreError as error:
            raise error.at(self.tenant, ref) from error.__cause__
        finally:
            if started:
                log.if_slow("read", started, self.tenant, ref.scope)

    async def read_for(self, operation: Operation[Any]) -> dict[Ref, Row | None]:
        """The rows that a commit of this operation would read, under no lock."""
        rows = await self._ask(self._backend.read_prefixes, operation.prefixes)
        return rows | dict(
            zip(operation.refs, await self.each(self.read, operation.refs), strict=True)
        )

    async def read_together(self, refs: Sequence[Ref]) -> dict[Ref, Row | None]:
        """The rows under no write lock; if the backend is `atomic`, as they were at one moment."""
        if not (self.atomic and refs):
            return dict(zip(refs, await self.each(self.read, refs), strict=True))
        rows = await self._ask(self._backend.read_together, refs)
        await self._require_key(filter(None, rows.values()))
        return rows

    async def read_claims(self, most_age: float) -> Row | None:
        """The row of claims as it was at most this many seconds ago."""
        committer, now = self._committer, time.monotonic()
        if now - committer.claims_seen_since >= most_age:
            committer.claims_seen, committer.claims_seen_since = {}, now
        if self.tenant not in (seen := committer.claims_seen):
            seen[self.tenant] = await self.read(CLAIMS)
        return seen[self.tenant]

    async def commit_claims(self, operation: Operation[None]) -> None:
        """Never journaled."""
        await self._committer.submit(self.tenant, operation, self._terms)
        self._committer.claims_seen_since = 0

    async def each(self, look: Callable[[T], Awaitable[U]], items: Iterable[T]) -> list[U]:
        """`look` at every item: several at a time where each look may wait for a server."""
        if not self.remote:
            return [await look(item) for item in items]
        return [
            r for some in chunks(items, REQUESTS_AT_ONCE) for r in await all_of(map(look, some))
        ]

    async def scan(self, query: Query) -> Page:
        if query.folded and not self._backend.folds(query):
            return await sifting.scan(self.scan, query)
        page = await self._ask(self._backend.scan, query)
        await self._require_key(map(_ROW_OF_ITEM, page.items))
        return page

    def pages(self, query: Query) -> AsyncIterator[list[Item]]:
        """Every match, page by page. Nothing is held open in between."""
        return pages(self.scan, query)

    async def dump(self) -> AsyncGenerator[tuple[list[Item], set[Ref]], None]:
        """Every row, from one snapshot if there are any, each page with its `unindexed` records."""
        with self.error_context():
            async with contextlib.aclosing(self._backend.dump(self.tenant)) as dumped:
                async for page in dumped:
                    await self._require_key(map(_ROW_OF_ITEM, page))
                    if items := [item for item in page if item.ref != CLAIMS]:
                        yield items, await self.unindexed([item.ref for item in items])

    async def count(self, query: Query) -> Count:
        if query.folded and not self._backend.folds(query):
            return await sifting.count(self.scan, query, await self.synced_now())
        return await self._ask(self._backend.count, query, await self.synced_now())

    async def count_by_workflow(self) -> dict[str, Count]:
        return await self._ask(self._backend.census, await self.synced_now())

    async def workflows(self) -> list[str]:
        return await self._ask(self._backend.workflows)

    async def version(self) -> Hashable | None:
        return await self._ask(self._backend.version)

    async def sweep(self, prefixes: Sequence[Ref], memo: Any) -> AsyncGenerator[Delta, None]:
        with self.error_context():
            async with contextlib.aclosing(self._backend.sweep(self.tenant, prefixes, memo)) as all:
                async for delta in all:
                    await self._require_key(map(itemgetter(2), delta.new))
                    yield delta

    async def incarnation(self) -> str | None:
        return await self._ask(self._backend.incarnation)

    async def identity(self) -> Hashable:
        return await self._ask(self._backend.identity)

    async def catalog(self, *, runs: bool = False) -> Catalog:
        if isinstance(self._backend, HostedBackend):
            return await self._ask(self._backend.catalog, runs)
        return Catalog(writable=await self._ask(self._backend.writable))

    async def runs(self, workflow: str, before: int | None, limit: int) -> list[Run]:
        if isinstance(self._backend, HostedBackend):
            return await self._ask(self._backend.runs, workflow, before, limit)
        return []

    async def other_tables(self, word: Word) -> dict[str, Counter[Match] | None]:
        if isinstance(self._backend, HostedBackend):
            return await self._ask(self._backend.other_tables, word)
        return {}

    async def write_lock_keeper(self) -> RunningHost | None:
        if isinstance(self._backend, HostedBackend):
            return await self._ask(self._backend.write_lock_keeper)
        return None

    async def running_host(self) -> RunningHost | None:
        if isinstance(self._backend, HostedBackend):
            return await self._ask(self._backend.running_host)
        return None

    async def unindexed(self, refs: Sequence[Ref], *, or_no_index: bool = False) -> set[Ref]:
        """As `HostedBackend.unindexed`; none on another backend."""
        records = [ref for ref in refs if ref.scope is _RECORDS]
        if records and isinstance(self._backend, HostedBackend):
            return await self._ask(self._backend.unindexed, records, or_no_index)
        return set()

    async def require_store(self) -> None:
        """For a tool whose "nothing found" would mislead if the whole store were missing."""
        with self.error_context():
            if not await self._backend.exists():
                raise NotFoundError(
                    f"There is no store at {self._backend.location}", CHECK_LOCATION
                )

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

    async def leftovers(self) -> AsyncIterator[list[tuple[Ref, Row]]]:
        with self.error_context():
            async for page in self._backend.leftovers(self.tenant):
                yield page

    async def standby(self) -> Standby | None:
        """As `Backend.standby`. This and the next two concern the store as a whole."""
        return await self._backend.standby()

    async def swap_standby(self, seen: Standby | None, new: Standby) -> bool:
        self.require_writable()
        return await self._backend.swap_standby(seen, new)

    async def enforce_standby(self, standby: Standby) -> None:
        await self._backend.enforce_standby(standby)

    async def encryption(self) -> Encryption | None:
        """As `Backend.encryption`."""
        return await self._ask(self._backend.encryption)

    async def swap_encryption(self, seen: Encryption | None, new: Encryption | None) -> bool:
        if not self._backend.rotates_when_frozen:
            self.require_writable()
        with self.error_context():
            return await self._committer.backend.swap_encryption(self.tenant, seen, new)

    async def origin(self) -> str:
        return await self._ask(self._backend.origin)

    def require_writable(self) -> None:
        """As every commit does, for work that should be refused before it starts."""
        self._committer.require_writable(self.tenant)

    def require_atomic(self, keys: int) -> None:
        if keys > 1 and not self.atomic:
            raise UnsupportedError(
                f"{self._loops.first_backend.location} cannot run a transaction over several keys",
                "Keep what changes together under one key, or use SQLite or PostgreSQL.",
            ).at(self.tenant)

    def key_lock(self, ref: Ref, purpose: str) -> KeyLock:
        """It lasts as long as a task of this store holds or awaits it."""
        return self._committer.key_locks.setdefault((self.tenant, ref, purpose), KeyLock())

    def has_key_lock(self, ref: Ref, purpose: str) -> bool:
        return (self.tenant, ref, purpose) in self._committer.key_locks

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

    async def _sweep(self, expired: Sequence[Item]) -> None:
        """Remove these rows if they are still expired. What cannot go now goes another time."""
        with contextlib.suppress(StoreError):
            async with self.batches(wait=False) as batches:
                for item in expired:
                    await batches.add(operations.delete_if_expired(item.ref), item.size)

    async def _require_key(self, rows: Iterable[Row]) -> None:
        """The store may have been encrypted since it was opened. Its record then refuses us."""
        values = list(map(itemgetter(0), rows))
        if self.master_key is None and bytes in map(type, values) and any(map(is_sealed, values)):
            await self.encryption()

    async def _ask(self, call: Callable[..., Awaitable[T]], *arguments: object) -> T:
        started = time.monotonic()
        try:
            with self.error_context():
                return await call(self.tenant, *arguments)
        finally:
            log.if_slow(getattr(call, "__name__", "call"), started, self.tenant)


class _StoredGateway(Gateway):
    @property
    def _backend(self) -> Backend:
        return self._committer.backend.as_stored
