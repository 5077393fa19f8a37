"""The half of a `Gateway` that only looks: at one tenant, and at its store."""

import contextlib
import time
from collections import Counter
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Hashable,
    Iterable,
    Iterator,
    Sequence,
)
from typing import TYPE_CHECKING, Any, TypeVar

from tf_memory import log
from tf_memory.backends import sifting
from tf_memory.backends.hosted import HostedBackend
from tf_memory.backends.protocol import Backend
from tf_memory.backends.sweeps import Delta
from tf_memory.engine.batches import REQUESTS_AT_ONCE, all_of, chunks
from tf_memory.engine.committer import Committer
from tf_memory.engine.loops import Loops
from tf_memory.engine.operations import Operation
from tf_memory.hosts.host import RunningHost
from tf_memory.model.catalog import Catalog, Run
from tf_memory.model.columns import ColumnPage, Columns, column_pages
from tf_memory.model.errors import NotFoundError, StoreError
from tf_memory.model.query import Count, Item, Page, Query, pages
from tf_memory.model.rows import CLAIMS, Cell, Ref, Row, Space
from tf_memory.model.sealed import Encryption, any_sealed
from tf_memory.model.standby import Standby
from tf_memory.model.whole_words import Match, Word

if TYPE_CHECKING:
    from tf_memory.sealing.cipher import DataKey

T = TypeVar("T")
U = TypeVar("U")

CHECK_LOCATION = "Check the location, and that its volume is mounted."

_RECORDS = Space.RECORDS


class Reader:
    def __init__(self, store: "Loops | Reader", tenant: str) -> None:
        """`store` can be any other reader or gateway of the store."""
        loops = store if isinstance(store, Loops) else store._loops  # noqa: SLF001
        self.tenant = tenant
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
        self._loops: Loops = loops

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
    def closed(self) -> bool:
        return self._loops.closed

    def store_origin(self) -> str:
        return self._loops.first_backend.store_origin()

    def data_key(self) -> "DataKey | None":
        """As `Backend.data_key`. Raises MasterKeyError if that cannot be told yet."""
        return self._loops.first_backend.data_key()

    async def tenants(self) -> list[str]:
        return await self._backend.tenants()

    async def dropped_tenants(self) -> list[str]:
        return await self._backend.dropped_tenants()

    async def sole_tenant(self) -> str | None:
        return await self._backend.sole_tenant()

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
                await self._require_key([row.value])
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
        await self._require_key([row[0] for row in rows.values() if row])
        return rows

    async def read_claims(self, most_age: float) -> Row | None:
        """The row of claims as it was at most this many seconds ago."""
        committer, now = self._committer, time.monotonic()
        if now - committer.claims_seen_since >= most_age:
            committer.claims_seen, committer.claims_seen_since = {}, now
        if self.tenant not in (seen := committer.claims_seen):
            seen[self.tenant] = await self.read(CLAIMS)
        return seen[self.tenant]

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
        await self._require_key([item[1][0] for item in page.items], searched=query.mentions)
        return page

    def pages(self, query: Query) -> AsyncIterator[list[Item]]:
        """Every match, page by page. Nothing is held open in between."""
        return pages(self.scan, query)

    async def dump(self) -> AsyncGenerator[list[Item], None]:
        """Every row, from one snapshot if there are any."""
        with self.error_context():
            async with contextlib.aclosing(self._backend.dump(self.tenant)) as dumped:
                async for page in dumped:
                    await self._require_key([item.row.value for item in page])
                    if items := [item for item in page if item.ref != CLAIMS]:
                        yield items

    def column_pages(self, query: Query) -> AsyncIterator[Columns]:
        """As `pages`, for whole values in key order."""
        return column_pages(self._scan_columns, query)

    async def _scan_columns(self, query: Query) -> ColumnPage:
        if query.folded:
            items, more = await self.scan(query)
            return ColumnPage(Columns.of_items(items), more)
        page = await self._ask(self._backend.scan_columns, query)
        await self._require_key(page.columns.values, searched=query.mentions)
        return page

    async def dump_columns(self) -> AsyncGenerator[tuple[Space, Columns], None]:
        """As `dump`, each page of one space, and with its `unindexed` records marked."""
        with self.error_context():
            async with contextlib.aclosing(self._backend.dump_columns(self.tenant)) as dumped:
                async for space, page in dumped:
                    await self._require_key(page.values)
                    if space is CLAIMS.scope and CLAIMS.key in page.keys:
                        yield space, page.where([key != CLAIMS.key for key in page.keys])
                    elif space is _RECORDS and (found := await self.unindexed(list(page.refs()))):
                        yield space, page._replace(unindexed=[ref in found for ref in page.refs()])
                    else:
                        yield space, page

    async def count(self, query: Query) -> Count:
        if query.folded and not self._backend.folds(query):
            return await sifting.count(self.scan, query, await self.synced_now())
        count = await self._ask(self._backend.count, query, await self.synced_now())
        await self._require_key((), searched=query.mentions)
        return count

    async def count_by_workflow(self) -> dict[str, Count]:
        return await self._ask(self._backend.census, await self.synced_now())

    async def workflows(self) -> list[str]:
        return await self._ask(self._backend.workflows)

    async def version(self) -> Hashable | None:
        return await self._ask(self._backend.version)

    async def versions(self, tenants: Sequence[str], whole: bool) -> list[Hashable | None]:
        """As `Backend.versions`, of any tenants of the store."""
        return await self._backend.versions(tenants, whole)

    async def let_go(self) -> None:
        await self._backend.let_go(self.tenant)

    async def sweep(self, prefixes: Sequence[Ref], memo: Any) -> AsyncGenerator[Delta, None]:
        with self.error_context():
            async with contextlib.aclosing(self._backend.sweep(self.tenant, prefixes, memo)) as all:
                async for delta in all:
                    await self._require_key([found[2][0] for found in delta.new])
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

    async def leftovers(self) -> AsyncIterator[list[tuple[Ref, Row]]]:
        with self.error_context():
            async for page in self._backend.leftovers(self.tenant):
                yield page

    async def standby(self) -> Standby | None:
        """As `Backend.standby`. It concerns the store as a whole."""
        return await self._backend.standby()

    async def encryption(self) -> Encryption | None:
        """As `Backend.encryption`."""
        return await self._ask(self._backend.encryption)

    async def origin(self) -> str:
        return await self._ask(self._backend.origin)

    async def _require_key(self, values: Sequence[Cell], searched: str = "") -> None:
        """The store may have been encrypted since it was opened. Its record then refuses us.

        A text that was `searched` for is in no sealed value, so finding none proves nothing.
        """
        if self.master_key is None and (searched or any_sealed(values)):
            await self.encryption()

    async def _ask(self, call: Callable[..., Awaitable[T]], *arguments: object) -> T:
        started = time.monotonic()
        try:
            with self.error_context():
                return await call(self.tenant, *arguments)
        finally:
            log.if_slow(getattr(call, "__name__", "call"), started, self.tenant)
