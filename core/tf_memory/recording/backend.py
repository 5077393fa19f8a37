"""The past as a backend, so that whatever reads a store reads the past too."""

import asyncio
import contextlib
import sqlite3
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Self, TypeVar

from tf_memory.backends import sifting
from tf_memory.backends.sqlite import matching, queries
from tf_memory.backends.sqlite.cells import read_key
from tf_memory.backends.sqlite.frozen import FrozenBackend
from tf_memory.engine.gateway import Gateway
from tf_memory.hosts import SEARCH_INDEXES
from tf_memory.journal import format
from tf_memory.model.catalog import Catalog, Run
from tf_memory.model.errors import InexactWarning, MasterKeyError, NotFoundError, StoreError
from tf_memory.model.query import Count, Item, Order, Page, Query, whole_item
from tf_memory.model.rows import Ref, Row, Space, size_of
from tf_memory.model.sealed import Encryption, is_damaged
from tf_memory.model.times import to_iso
from tf_memory.recording import access, catalogs, coverage, erasure, keys
from tf_memory.recording.file import Recording, get
from tf_memory.recording.seal import seal_of, values_of

T = TypeVar("T")

_NO_TENANT = 0


class PastBackend(FrozenBackend):
    """Keys, names and runs are the recording's. The journal is the live store's, up to the time."""

    def __init__(self, present: Gateway, location: str, at: int) -> None:
        self.location = location
        self.frozen = f"It is the store as it was at {to_iso(at)}. Rewind to put keys back."
        self.as_of = self._at = at
        self._present = present
        self.master_key = present.master_key
        self._recording: Recording | None = None
        self._position = self._tenant = _NO_TENANT
        self._entered: set[str | None] = set()
        self._told: set[str | None] = set()
        """The tenants whose doubts the caller has been told."""
        self._warned: set[str] = set()
        self._turn = asyncio.Lock()

    def for_another_loop(self) -> Self:
        return type(self)(self._present, self.location, self._at)

    def store_origin(self) -> str:
        return self._present.store_origin()

    async def exists(self) -> bool:
        await self._opened()
        return True

    async def tenants(self) -> list[str]:
        return await self._query(None, lambda db: coverage.tenants_at(db, self._position))

    async def sole_tenant(self) -> str | None:
        return await self._present.sole_tenant()

    async def read(self, tenant: str, ref: Ref) -> Row | None:
        if ref.scope is not Space.JOURNAL:
            return await self._query(tenant, partial(self._read, ref))
        with self._without_live(tenant):
            row = await self._present.of_tenant(tenant).read(ref)
            for item in self._then([whole_item(ref, row)] if row else []):
                return item.row
        return None

    async def scan(self, tenant: str, query: Query) -> Page:
        if query.scope is not Space.JOURNAL:
            page = await self._query(tenant, partial(self._scan, query))
            return page or await sifting.scan(partial(self.scan, tenant), query)
        with self._without_live(tenant):
            while (page := await self._present.of_tenant(tenant).scan(query)).items:
                if (items := self._then(page.items)) or not page.more:
                    return Page(items, page.more)
                query = replace(query.following(page), limit=max(query.limit, 100))
        return Page([], False)

    async def count(self, tenant: str, query: Query, now: int) -> Count:
        def count(db: sqlite3.Connection) -> Count | None:
            is_sifted = query.mentions and seal_of(db).record
            return None if is_sifted else queries.count(db, self._as_stored(query, db), now)

        if (found := await self._query(tenant, count)) is not None:
            return found
        return await sifting.count(partial(self.scan, tenant), query, now)

    async def encryption(self, tenant: str) -> Encryption | None:
        """That of the recording."""
        return (await (await self._opened()).read(seal_of)).record

    async def census(self, tenant: str, now: int) -> dict[str, Count]:
        return await self._query(tenant, partial(_census, now=now))

    async def catalog(self, tenant: str, runs: bool) -> Catalog:
        return await self._query(
            tenant, lambda db: catalogs.at(db, self._tenant, self._position, runs=runs)
        )

    async def runs(self, tenant: str, workflow: str, before: int | None, limit: int) -> list[Run]:
        """Those from before the recording began are the host's, as an ended run never changes."""
        at = self._at
        edge = at if before is None else min(before, at)
        runs = await self._query(
            tenant, lambda db: catalogs.ended(db, self._tenant, workflow, edge, at, limit)
        )
        if len(runs) < limit:
            edge = (runs[-1].started_at or 0) - 1 if runs else edge
            with contextlib.suppress(StoreError):
                older = await self._present.of_tenant(tenant).runs(
                    workflow, edge, limit - len(runs)
                )
                runs += [run for run in older if run.last_seen <= at]
        return runs

    async def doubts(self, tenant: str | None) -> list[str]:
        self._told |= {tenant, None}  # whoever asks needs no warning
        await self._enter(tenant)
        return await self._query(None, lambda db: coverage.doubts(db, self._position, tenant))

    async def version(self, tenant: str) -> Hashable:
        """The past changes only by erasure and by ageing."""
        return await self._query(tenant, lambda db: (get(db, "start"), coverage.tenant(db, tenant)))

    async def identity(self, tenant: str) -> Hashable:
        return self.store_origin(), self.as_of, tenant

    async def origin(self, tenant: str) -> str:
        return await self._present.of_tenant(tenant).origin()

    async def unindexed(self, tenant: str, refs: Sequence[Ref], or_no_index: bool) -> set[Ref]:
        if not (mirrored := [ref for kind in SEARCH_INDEXES for ref in kind.among(refs)]):
            return set()
        return await self._query(
            tenant, lambda db: keys.unindexed_at(db, self._tenant, mirrored, self._position)
        )

    async def close(self) -> None:
        if self._recording is not None:
            await self._recording.close()

    async def _query(self, tenant: str | None, job: Callable[[sqlite3.Connection], T]) -> T:
        def in_tenant(db: sqlite3.Connection) -> T:
            coverage.require_kept(db, self._position, self._at)  # it may have aged out
            self._tenant = _NO_TENANT if tenant is None else self._number_of(db, tenant)
            return job(db)

        return await (await self._enter(tenant)).read(in_tenant)

    async def _opened(self) -> Recording:
        async with self._turn:
            if self._recording is None:
                recording = access.of_store(self._present)
                try:
                    await recording.read(self._prepare)
                    if self.master_key and (await recording.read(seal_of)).record is None:
                        await self._require_use_for_key()
                except BaseException:
                    await recording.close()
                    raise
                self._recording = recording
            return self._recording

    async def _enter(self, tenant: str | None) -> Recording:
        """A tenant's first use meets its newest erasures, and warns of what is in doubt."""
        recording = self._recording or await self._opened()
        if tenant is not None and tenant not in self._entered:
            with self._without_live(tenant):
                if entries := await erasure.in_journal(live := self._present.of_tenant(tenant)):
                    async with self._turn, access.of_store(live) as apart:  # for its transaction
                        await erasure.catch_up(live, apart, entries)
            self._entered.add(tenant)
        if tenant not in self._told:
            for sentence in await self.doubts(tenant):
                self._warn(sentence)
        return recording

    async def _require_use_for_key(self) -> None:
        try:
            await self._present.require_store()
        except StoreError as error:
            if isinstance(error, MasterKeyError):
                raise

    def _read(self, ref: Ref, db: sqlite3.Connection) -> Row | None:
        row = queries.read(db, ref)
        return row and row._replace(value=values_of(db, self._tenant).open(ref, row.value))

    def _scan(self, query: Query, db: sqlite3.Connection) -> Page | None:
        """None for a search in sealed values, which takes many short reads instead."""
        if seal_of(db).record is None:
            return queries.scan(db, query)
        return None if query.mentions else query.fill(self._opened_items(query, db))

    def _opened_items(self, query: Query, db: sqlite3.Connection) -> Iterator[Item]:
        values = values_of(db, self._tenant)
        stored = replace(self._as_stored(query, db), preview=None)
        while (page := queries.scan(db, stored)).items:
            for ref, (value, *times), _ in page.items:
                yield query.shortened(whole_item(ref, Row(values.open(ref, value), *times)))
            if not page.more:
                return
            stored = stored.following(page)

    def _as_stored(self, query: Query, db: sqlite3.Connection) -> Query:
        """With the size that its edge has when it is sealed."""
        if (edge := query.after) is None or query.order is not Order.SIZE or not seal_of(db).record:
            return query
        from tf_memory.sealing.cipher import OVERHEAD  # only a key needs the extra

        size = edge.size + OVERHEAD
        if (row := queries.read(db, edge.ref)) is not None:
            opened = values_of(db, self._tenant).open(edge.ref, row.value)
            size = size_of(row.value) if is_damaged(opened) else size
        return replace(query, after=edge._replace(size=size))

    def _prepare(self, db: sqlite3.Connection) -> None:
        self._position = coverage.locate(db, self._at)
        db.create_function("tenant", 0, lambda: self._tenant, deterministic=True)
        matching.install(db)
        for view in keys.views(self._position):
            db.execute(view)

    def _number_of(self, db: sqlite3.Connection, name: str) -> int:
        if (tenant := coverage.tenant(db, name)) is None:
            return _NO_TENANT
        if tenant.since is not None and tenant.since <= self._position:
            return tenant.id
        if gap := coverage.tenant_gap_at(db, tenant.id, self._position):
            raise NotFoundError(
                f"The recording has nothing of this tenant at {to_iso(self._at)}",
                f"{gap.problem}.",
            )
        return _NO_TENANT

    def _then(self, items: Sequence[Item]) -> list[Item]:
        """Those rows of the journal that were there at the time, as they were."""
        kept = []
        for ref, row, size in items:
            entry = format.entry_of(ref.key)
            if entry is not None and self._is_later(entry.key.removeprefix(format.ENTRIES)):
                continue
            found = format.read_entry(row) if entry == ref and size_of(row.value) == size else None
            if found is not None and self._is_later(found.undone_by):
                row = format.entry_row(replace(found, undone_by=None))
            kept.append(Item(ref, row, size))
        return kept

    def _is_later(self, id: str | None) -> bool:
        return id is not None and format.id_time(id) > self._at

    @contextlib.contextmanager
    def _without_live(self, tenant: str) -> Iterator[None]:
        """The past can be read when the store itself no longer can."""
        try:
            yield
        except StoreError as error:
            self._warn(
                f"The journal of {tenant!r} is left out, with its erasures. {error.problem}."
            )

    def _warn(self, sentence: str) -> None:
        if sentence not in self._warned:
            self._warned.add(sentence)
            warnings.warn(sentence, InexactWarning, stacklevel=1)


def _census(db: sqlite3.Connection, now: int) -> dict[str, Count]:
    """In one pass, as no index has the expiry times."""
    sql = "SELECT workflow_id, count(*), total(expires_at <= ?) FROM workflow_memory GROUP BY 1"
    found = db.execute(sql, (now,)).fetchall()
    return {read_key(name): Count(total, int(expired)) for name, total, expired in found}
