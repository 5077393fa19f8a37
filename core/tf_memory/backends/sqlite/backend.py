"""The SQLite backend: each call of `Backend`, on the file of its tenant."""

from __future__ import annotations  # or each call evaluates its inner functions' annotations

import asyncio
import contextlib
import copy
import os
import sqlite3
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from tf_memory.backends.forks import this_thread
from tf_memory.backends.hosted import HostedBackend
from tf_memory.backends.protocol import Commit, Options
from tf_memory.backends.sqlite import (
    compaction,
    dropping,
    encryption,
    other_tables,
    queries,
    schema,
    standby,
    sweep,
)
from tf_memory.backends.sqlite.connection import EXACT_TEXT
from tf_memory.backends.sqlite.faults import FAULTS, explained
from tf_memory.backends.sqlite.file import TenantFile
from tf_memory.backends.sqlite.folder_records import folder_encryption
from tf_memory.backends.sqlite.layout import DEFAULT_TENANT, Layout
from tf_memory.backends.sqlite.pool import FilePool
from tf_memory.backends.sqlite.stamps import Stamps
from tf_memory.backends.sqlite.standby_files import StandbyFiles
from tf_memory.backends.sqlite.store_files import StoreFiles
from tf_memory.backends.sqlite.wal import stat_or_none
from tf_memory.backends.sqlite.worker import Worker
from tf_memory.backends.sweeps import Delta, missing_tenant
from tf_memory.disk import birth_time
from tf_memory.hosts import HOSTS, SEARCH_INDEXES
from tf_memory.hosts.host import RunningHost
from tf_memory.hosts.triggerfish_search import AS_THEY_ARE, Memories, SearchIndex, Unindexed
from tf_memory.model.catalog import Catalog, Run
from tf_memory.model.columns import ColumnPage, Columns, column_pages
from tf_memory.model.query import Count, Item, Page, Query, pages
from tf_memory.model.rows import EVERY_SPACE, Ref, Row, Space
from tf_memory.model.sealed import Encryption, given_key
from tf_memory.model.standby import Standby, require_writer, unless_promoted
from tf_memory.model.whole_words import Match, Word

T = TypeVar("T")

_SLICE_SECONDS = 0.002
"""Point reads run on the event loop for this long before they let other tasks run."""
_ROWS_IN_PLACE = 16


class SqliteBackend(HostedBackend):
    encrypts_by_tenant = True

    def __init__(self, location: str, options: Options) -> None:
        schema.require_recent_sqlite()
        self.location = location
        self._options = options
        self._layout = Layout(location)
        self._stamps = Stamps(self._layout)
        self._attach(FilePool(self._layout, options))
        self._standby_seen: tuple[Hashable, Standby | None] = None, None
        if not options.durable:
            # With no sync to share, small commits win: one runs while the last one's callers do.
            self.rows_per_commit = 32

    def for_another_loop(self) -> Self:
        other = copy.copy(self)  # the same layout, even if the working directory has changed
        other._attach(FilePool(self._layout, self._options, self._pool))  # noqa: SLF001
        return other

    def leave_loop(self) -> bool:
        return self._pool.leave_loop()

    async def exists(self) -> bool:
        if text := await self._files.on_disk(partial(folder_encryption, self._layout)):
            return bool(given_key(text, has_key=self._options.has_key))
        holds_data = await self._files.on_disk(self._layout.holds_data)
        return holds_data or bool(await self._standby.of_folder())

    async def tenants(self) -> list[str]:
        return await self._files.on_disk(self._layout.tenants)

    async def dropped_tenants(self) -> list[str]:
        return await self._files.on_disk(self._layout.dropped_tenants)

    async def has_tenant(self, tenant: str) -> bool:
        return await self._files.on_disk(partial(self._layout.has_tenant, tenant))

    async def read(self, tenant: str, ref: Ref) -> Row | None:
        file = self._pool.open.get(tenant)
        if file is not None and time.monotonic() >= file.trusted_until:
            # Renewed only once the loop has turned, so that other readers yield as well.
            if not file.renewing:
                file.renewing = True
                asyncio.get_running_loop().call_soon(_renew, file)
            await asyncio.sleep(0)
            file = self._pool.open.get(tenant)
        if file is not None and file.trusted_until:
            try:
                file.point.text_factory = str  # quicker
                with this_thread.no_fork:
                    return queries.read(file.cursor, ref)
            except sqlite3.Error:  # the way below waits for a lock, reads broken UTF-8, or explains
                with this_thread.no_fork, contextlib.suppress(sqlite3.Error):
                    file.cursor.execute("")  # or its last statement would keep a snapshot open
            finally:
                file.point.text_factory = EXACT_TEXT
        return await self._files.use(tenant, partial(_read_in_place, ref=ref), None)

    async def read_together(self, tenant: str, refs: Sequence[Ref]) -> dict[Ref, Row | None]:
        async def read(file: TenantFile) -> dict[Ref, Row | None]:
            if len(refs) > _ROWS_IN_PLACE:
                return await file.query(partial(queries.read_together, refs=refs))
            with this_thread.no_fork:
                return queries.read_together(file.point, refs)

        return await self._files.use(tenant, read, dict.fromkeys(refs))

    async def scan(self, tenant: str, query: Query) -> Page:
        return await self._files.query(tenant, partial(queries.scan, query=query), Page([], False))

    async def scan_columns(self, tenant: str, query: Query) -> ColumnPage:
        scan = partial(queries.scan_columns, query=query)
        return await self._files.query(tenant, scan, ColumnPage(Columns(), False))

    def folds(self, query: Query) -> bool:
        return True

    async def count(self, tenant: str, query: Query, now: int) -> Count:
        return await self._files.query(
            tenant, partial(queries.count, query=query, now=now), Count()
        )

    async def census(self, tenant: str, now: int) -> dict[str, Count]:
        return await self._files.query(tenant, partial(queries.census, now=now), {})

    async def workflows(self, tenant: str) -> list[str]:
        return await self._files.query(tenant, queries.workflows, [])

    async def commit(
        self,
        tenant: str,
        commit: Commit,
        beside_host: bool = False,
        unindexed: Unindexed = AS_THEY_ARE,
    ) -> None:
        if commit.follower:
            await self._standby.follow(tenant, commit, unindexed)
            return

        async def write(file: TenantFile) -> bool:
            if not file.checked_folder:
                require_writer(await self._standby.of_folder(), "")
                file.checked_folder = True
            await file.commit(commit, beside_host, unindexed)
            return True

        if await self._files.use(tenant, write, False, wait=commit.wait):
            return
        if commit.decide(dict.fromkeys(commit.refs)):  # only a real write creates a tenant
            require_writer(await self._standby.of_folder(), "")
            await self._files.use(tenant, write, False, wait=commit.wait, create=True)

    def commit_in_place(self, tenant: str, commit: Commit) -> bool:
        file = None if self._options.durable else self._pool.open.get(tenant)
        try:
            return file is not None and file.commit_in_place(commit)
        except FAULTS:
            return False  # it was rolled back; `commit` waits for the lock, or explains the fault

    def prepare_for_threads(self, tenant: str) -> None:
        if (file := self._pool.open.get(tenant)) is not None and file.is_settled:
            file.for_threads.open()

    def read_from_thread(self, tenant: str, ref: Ref) -> Row | Literal[False] | None:
        file = self._pool.open.get(tenant)
        return False if file is None else file.for_threads.read(ref)

    def commit_from_thread(self, tenant: str, commit: Commit) -> bool:
        file = self._pool.open.get(tenant)
        return file is not None and file.for_threads.commit(commit)

    async def dump(self, tenant: str) -> AsyncGenerator[list[Item], None]:
        async with contextlib.aclosing(self._dump(tenant, pages, queries.scan)) as dumped:
            async for _, items in dumped:
                yield items

    def dump_columns(self, tenant: str) -> AsyncGenerator[tuple[Space, Columns], None]:
        return self._dump(tenant, column_pages, queries.scan_columns)

    async def _dump(
        self, tenant: str, paged: Callable[..., AsyncIterator[T]], scan: Callable[..., object]
    ) -> AsyncGenerator[tuple[Space, T], None]:
        async def begin(file: TenantFile) -> tuple[TenantFile, Worker]:
            return file, await file.start_reader(in_one_snapshot=True)

        if (begun := await self._files.use(tenant, begin, None)) is None:
            return
        file, reader = begun
        try:
            for space in EVERY_SPACE:
                with explained(file.path), file.whole_reads():
                    async for page in paged(
                        lambda q: reader.run(partial(scan, query=q)), Query(space, limit=1000)
                    ):
                        yield space, page
        finally:
            await reader.close()

    async def compact(self, tenant: str, refs: Iterable[Ref] | None = None) -> list[str]:
        return await compaction.compact(lambda work: self._files.use(tenant, work, []), refs)

    async def require_droppable(self, tenant: str) -> None:
        await self._files.use(
            tenant, lambda f: f.query(partial(dropping.require_ours, f.path)), None
        )

    async def remove_tenant(self, tenant: str) -> None:
        await self.require_droppable(tenant)  # a host may have started on it meanwhile
        remove = partial(dropping.remove, self._layout, tenant)
        with explained(self._layout.root):
            removed = await asyncio.shield(self._pool.while_closed(tenant, remove))
        if not removed:
            await self.compact(tenant, ())

    async def standby(self) -> Standby | None:
        of_folder = await self._standby.of_folder()
        if unless_promoted(of_folder) or await self._standby.folder():
            return of_folder
        version = await self.version(DEFAULT_TENANT)  # it may be a host's file, and asked often
        if version is None or version != self._standby_seen[0]:
            self._standby_seen = (
                version,
                await self._files.query(DEFAULT_TENANT, standby.read, None),
            )
        return self._standby_seen[1]

    async def swap_standby(self, seen: Standby | None, new: Standby) -> bool:
        return await self._standby.swap(seen, new)

    async def enforce_standby(self, record: Standby) -> None:
        await self._standby.enforce(record)

    async def encryption(self, tenant: str) -> Encryption | None:
        return await encryption.read(self._files, tenant, has_key=self._options.has_key)

    async def swap_encryption(
        self, tenant: str, seen: Encryption | None, new: Encryption | None
    ) -> bool:
        return await encryption.swap(self._files, tenant, seen, new)

    def store_origin(self) -> str:
        return os.path.realpath(self._layout.root)

    async def leftovers(self, tenant: str) -> AsyncGenerator[list[tuple[Ref, Row]], None]:
        async for page in other_tables.search_rows(partial(self._files.query, tenant)):
            yield page

    async def other_tables(self, tenant: str, word: Word) -> dict[str, Counter[Match] | None]:
        return await other_tables.matches(partial(self._files.query, tenant), word)

    async def origin(self, tenant: str) -> str:
        return await self._files.on_disk(
            lambda: os.path.realpath(self._layout.locate(tenant) or "")
        )

    async def version(self, tenant: str) -> Hashable | None:
        return await self._files.on_disk(partial(self._stamps.settled, tenant))

    async def versions(self, tenants: Sequence[str], whole: bool) -> list[Hashable | None]:
        return await self._files.on_disk(partial(self._stamps.of_many, tenants))

    async def sweep(
        self, tenant: str, prefixes: Sequence[Ref], memo: Any
    ) -> AsyncGenerator[Delta, None]:
        def begin(db: sqlite3.Connection) -> tuple[sweep.Sweep, Delta | None] | None:
            begun = sweep.Sweep(prefixes, memo)
            possible = isinstance(memo, dict | None) and sweep.is_possible(db)
            return begun, begun.advance(db) if possible else None

        if (first := await self._files.query(tenant, begin, None)) is None:
            if memo:
                raise missing_tenant()
            return
        begun, delta = first
        if delta is None:
            marks = sweep.marks_in(memo) if isinstance(memo, dict) else memo
            async for delta in super().sweep(tenant, prefixes, marks):
                yield delta
            return
        while delta.memo is None:
            yield delta
            # No waiting for a lock: that retries, and a step of a sweep cannot be repeated.
            delta = await self._files.use(
                tenant, lambda file: file.query(begun.advance), None, wait=False
            )
            if delta is None:
                raise missing_tenant()
        yield delta

    async def let_go(self, tenant: str) -> None:
        if (file := self._pool.open.get(tenant)) is not None and not file.users:
            with explained(file.path):
                await asyncio.shield(self._pool.while_closed(tenant, bool))

    async def incarnation(self, tenant: str) -> str | None:
        """A host that starts without its file makes a new one, at first with neither table."""
        tables = await self._files.query(tenant, schema.table_names, set[str]())
        if tables.isdisjoint(host.table for host in HOSTS.values()):
            return None
        file = self._pool.open.get(tenant)
        return await self._files.on_disk(partial(_incarnation, file.path)) if file else None

    async def catalog(self, tenant: str, runs: bool) -> Catalog:
        async def describe(file: TenantFile) -> Catalog:
            def read(db: sqlite3.Connection) -> Catalog:
                host, engine = schema.host_of(db), schema.designer_of(Space.WORKFLOWS)
                found = engine.read_catalog(db, runs)
                return replace(found, host=host.name if host else None, writable=file.writable)

            return await file.query(read)

        return await self._files.use(tenant, describe, Catalog())

    async def runs(self, tenant: str, workflow: str, before: int | None, limit: int) -> list[Run]:
        read = schema.designer_of(Space.WORKFLOWS).read_runs
        return await self._files.query(tenant, lambda db: read(db, workflow, before, limit), [])

    async def sole_tenant(self) -> str | None:
        return None if await self._files.on_disk(self._layout.is_folder) else DEFAULT_TENANT

    async def identity(self, tenant: str) -> Hashable:
        path = await self._files.on_disk(partial(self._layout.locate, tenant))
        file = await self._files.on_disk(partial(stat_or_none, path)) if path else None
        return (file.st_dev, file.st_ino) if file else (self._layout.root, tenant)

    async def running_host(self, tenant: str) -> RunningHost | None:
        return await self._files.use(tenant, lambda file: file.watch.running(), None)

    async def write_lock_keeper(self, tenant: str) -> RunningHost | None:
        return await self._files.use(tenant, lambda file: file.watch.write_lock_keeper(), None)

    def is_at_risk(self, tenant: str) -> bool:
        file = self._pool.open.get(tenant)
        return file is not None and file.watch.is_at_risk()

    def is_alone(self, tenant: str) -> bool:
        file = self._pool.open.get(tenant)
        return file is not None and file.is_alone()

    async def unindexed(self, tenant: str, refs: Sequence[Ref], or_no_index: bool) -> set[Ref]:
        found: set[Ref] = set()
        for kind in SEARCH_INDEXES:
            if mirrored := kind.among(refs):
                look = partial(_unindexed, kind, mirrored, or_no_index)
                found |= await self._files.query(tenant, look, found)
        return found

    async def close(self) -> None:
        await self._pool.close()

    def _attach(self, pool: FilePool) -> None:
        self._pool = pool
        self._files = StoreFiles(self._layout, pool, self._options.timeout)
        self._standby = StandbyFiles(self._layout, pool, self._options.timeout)


def _incarnation(path: Path) -> str | None:
    """With its birth, as a new file often gets the inode of the one that was just removed."""
    found = stat_or_none(path)
    return None if found is None else f"inode {found.st_ino} born {birth_time(path)}"


def _renew(file: TenantFile) -> None:
    file.renewing, file.trusted_until = False, 0
    with contextlib.suppress(OSError):
        if file.is_settled and file.is_current():
            file.trusted_until = time.monotonic() + _SLICE_SECONDS


async def _read_in_place(file: TenantFile, ref: Ref) -> Row | None:
    with this_thread.no_fork:
        return queries.read(file.point, ref)


def _unindexed(
    kind: type[SearchIndex], mirrored: Memories, or_no_index: bool, db: sqlite3.Connection
) -> set[Ref]:
    index = kind(db, queries.read_all(db, list(mirrored)), mirrored)
    wanted = index.exists or (or_no_index and schema.may_have_index(db, kind))
    return index.unindexed if wanted else set()
