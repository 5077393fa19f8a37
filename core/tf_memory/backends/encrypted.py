"""Encryption at rest: a backend that seals values on their way into another.

Whatever depends on a value (a preview, a search, a size) is answered here.
"""

from __future__ import annotations  # else each call evaluates those of its inner function

import contextlib
import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Final, Literal, Self

from tf_memory.backends import sifting
from tf_memory.backends.hosted import HostedBackend
from tf_memory.backends.protocol import Backend, Commit
from tf_memory.backends.sweeps import Delta
from tf_memory.model.errors import MasterKeyError
from tf_memory.model.query import Count, Item, Order, Page, Query, pages, whole_item
from tf_memory.model.rows import Ref, Row, Rows, new_tuple, to_bytes
from tf_memory.model.sealed import (
    DAMAGED,
    Encryption,
    SealingChangedError,
    is_damaged,
    is_sealed,
    sealing_of,
    takes_only_sealed,
)
from tf_memory.model.standby import Standby
from tf_memory.sealing.cipher import EMPTY_OF, HEADER, OVERHEAD, Cipher, DataKey
from tf_memory.sealing.master_key import MasterKey

FORWARDED: Final = """
    catalog close compact doubts dropped_tenants encryption enforce_standby has_tenant identity
    incarnation is_alone is_at_risk leave_loop leftovers let_go origin other_tables
    prepare_for_threads remove_tenant require_droppable running_host runs server_time sole_tenant
    standby store_origin sync_time unindexed version versions writable write_lock_keeper"""
"""The calls that carry no stored value."""
_COPIED = """
    as_of atomic compacts_all_tenants encrypts_by_tenant frozen location metered remote
    rotates_when_frozen rows_per_commit"""

_TRIES = 5
_RECENT_VALUES, _LONGEST_RECENT = 16_384, 400


class _Outdated(Exception):
    """A value did not open by a record that may no longer be the tenant's."""


class _Seal:
    """How a tenant's values were stored when its record was last read. With none they are plain."""

    def __init__(self, tenant: str, record: Encryption | None, key: DataKey | None) -> None:
        self.sealing = sealing_of(record)
        self.seals = takes_only_sealed(record)
        self.is_complete = record is not None and record.state == "encrypted"
        self.record, self._key, self._tenant = record, key, tenant

    @functools.cached_property
    def cipher(self) -> Cipher | None:
        return self._key.cipher(self.record, self._tenant) if self._key and self.record else None

    def open(self, ref: Ref, row: Row) -> Row:
        """Raises _Outdated unless it is a sealed value that opens."""
        if (cipher := self.cipher) is None:
            if is_sealed(row[0]):
                raise _Outdated
            return row
        if (value := cipher.open(ref, row[0])) is None:
            raise _Outdated
        return new_tuple(Row, (value, row[1], row[2]))

    def judge(self, ref: Ref, row: Row, earlier: _Seal) -> Row:
        """A row that was read after the earlier record, and before this one."""
        for seal in (self, earlier):
            with contextlib.suppress(_Outdated):
                return seal.open(ref, row)
        if not (is_sealed(row.value) or (self.is_complete and earlier.is_complete)):
            return row
        return row._replace(value=DAMAGED + to_bytes(row.value))


class _Keys:
    """What the objects of all event loops share."""

    def __init__(self, master: MasterKey, may_be_plain: Callable[[str], Awaitable[bool]]) -> None:
        self.master = master
        self.may_be_plain = may_be_plain
        self.seals: dict[str, _Seal] = {}
        """By tenant; the store's own is under the empty name."""
        self.open_recent = functools.lru_cache(_RECENT_VALUES)(Cipher.open)
        """Flags and cursors are read far more often than they change. The row is still read each
        time, and only the very same bytes in the same place are spared the cipher."""
        self.data_key: DataKey | None = None
        """Set once it has been seen encrypted."""


class EncryptedBackend(Backend):
    close: Any = None  # each object has its inner one's, as it has all that are FORWARDED

    def __init__(self, inner: Backend, keys: _Keys) -> None:
        self._inner, self._keys, self._seals = inner, keys, keys.seals
        self._open_recent = keys.open_recent
        self.master_key = keys.master
        for name in (_COPIED + FORWARDED).split():
            if hasattr(inner, name):
                setattr(self, name, getattr(inner, name))

    @property
    def as_stored(self) -> Backend:
        return self._inner

    def data_key(self) -> DataKey | None:
        if self._keys.data_key is None and not self._seals:
            raise MasterKeyError("The store's key is not known until the store has been read")
        return self._keys.data_key

    def for_another_loop(self) -> Self:
        return type(self)(self._inner.for_another_loop(), self._keys)

    async def exists(self) -> bool:
        await self._seal("")
        return await self._inner.exists()

    async def tenants(self) -> list[str]:
        await self._seal("")
        return await self._inner.tenants()

    async def workflows(self, tenant: str) -> list[str]:
        await self._seal("")
        return await self._inner.workflows(tenant)

    async def census(self, tenant: str, now: int) -> dict[str, Count]:
        await self._seal("")
        return await self._inner.census(tenant, now)

    async def read(self, tenant: str, ref: Ref) -> Row | None:
        seal = self._seals.get(tenant) or await self._seal(tenant)
        if (row := await self._inner.read(tenant, ref)) is None:
            return None
        stored, updated_at, expires_at = row
        is_short = seal.cipher and len(stored) <= _LONGEST_RECENT
        if is_short and (value := self._open_recent(seal.cipher, ref, stored)) is not None:
            return new_tuple(Row, (value, updated_at, expires_at))
        return (await self._opened(tenant, seal, [(ref, row)]))[0]

    def read_from_thread(self, tenant: str, ref: Ref) -> Row | Literal[False] | None:
        if (seal := self._seals.get(tenant)) is None:
            return False
        row = self._inner.read_from_thread(tenant, ref)
        try:
            return row and seal.open(ref, row)
        except _Outdated:
            return False

    async def read_together(self, tenant: str, refs: Sequence[Ref]) -> dict[Ref, Row | None]:
        seal = await self._seal(tenant)
        rows = await self._inner.read_together(tenant, refs)
        there = [(ref, row) for ref, row in rows.items() if row]
        return rows | dict(zip(dict(there), await self._opened(tenant, seal, there), strict=True))

    def folds(self, query: Query) -> bool:
        return self._inner.folds(replace(query, mentions=""))

    async def scan(self, tenant: str, query: Query) -> Page:
        scan = functools.partial(self.scan, tenant)
        if query.mentions:
            return await sifting.scan(scan, query)
        seal = await self._seal(tenant)
        if seal.record and not seal.is_complete:
            seal = await self._load(tenant)
        if not seal.is_complete and seal.record and query.order is Order.SIZE:
            return await _select(scan, query)  # stored sizes are in no order meanwhile
        stored = query
        if (edge := query.after) is not None and seal.record:
            more = -len(DAMAGED) if is_damaged(edge.row.value) else OVERHEAD
            stored = replace(query, after=edge._replace(size=edge.size + more))
        if query.preview == 0 and seal.record:  # no value needs to be opened, or even read
            page = await self._inner.scan(tenant, replace(stored, preview=HEADER))
            with contextlib.suppress(KeyError):
                return Page(list(map(_without_value, page.items)), page.more)
        found: list[Item] = []
        async for items in pages(
            functools.partial(self._inner.scan, tenant), replace(stored, preview=None)
        ):
            found += map(query.shortened, await self._items(tenant, seal, items))
            if (page := query.fill(found)).more:
                return page
        return Page(found, False)

    async def count(self, tenant: str, query: Query, now: int) -> Count:
        if query.mentions or (query.after and query.order is Order.SIZE):
            return await sifting.count(functools.partial(self.scan, tenant), query, now)
        await self._seal("")
        return await self._inner.count(tenant, query, now)

    async def dump(self, tenant: str) -> AsyncGenerator[list[Item], None]:
        seal = await self._load(tenant)
        async with contextlib.aclosing(self._inner.dump(tenant)) as dumped:
            async for items in dumped:
                yield await self._items(tenant, seal, items)

    async def sweep(
        self, tenant: str, prefixes: Sequence[Ref], memo: Any
    ) -> AsyncGenerator[Delta, None]:
        seal = await self._seal(tenant)
        async with contextlib.aclosing(self._inner.sweep(tenant, prefixes, memo)) as swept:
            async for delta in swept:
                rows = await self._opened(tenant, seal, [found[1:] for found in delta.new])
                new = [(*found[:2], row) for found, row in zip(delta.new, rows, strict=True)]
                yield delta._replace(new=new)

    async def commit(self, tenant: str, commit: Commit, *of_host: Any) -> None:
        seal, is_fresh = self._seals.get(tenant) or await self._seal(tenant), False
        if seal.record is None and tenant not in self._seals:
            if not commit.decide(dict.fromkeys(commit.refs)):
                return None
            await self._create()
            seal = await self._load(tenant)
        for _ in range(_TRIES):
            try:
                return await self._inner.commit(tenant, _sealed(commit, seal, is_fresh), *of_host)
            except _Outdated:
                seal, is_fresh = await self._load(tenant), True
            except SealingChangedError:
                seal = await self._load(tenant, to_write=True)
        raise SealingChangedError

    def commit_in_place(self, tenant: str, commit: Commit) -> bool:
        return self._at_once(self._inner.commit_in_place, tenant, commit)

    def commit_from_thread(self, tenant: str, commit: Commit) -> bool:
        return self._at_once(self._inner.commit_from_thread, tenant, commit)

    async def swap_standby(self, seen: Standby | None, new: Standby) -> bool:
        await self._seal("")
        if "" not in self._seals:
            await self._create()
        return await self._inner.swap_standby(seen, new)

    async def swap_encryption(
        self, tenant: str, seen: Encryption | None, new: Encryption | None
    ) -> bool:
        try:
            return await self._inner.swap_encryption(tenant, seen, new)
        finally:
            self._seals.clear()

    def _at_once(self, apply: Callable[[str, Commit], bool], tenant: str, commit: Commit) -> bool:
        try:
            seal = self._seals.get(tenant)
            return seal is not None and apply(tenant, _sealed(commit, seal, False))
        except (_Outdated, SealingChangedError):
            return False

    async def _items(self, tenant: str, seal: _Seal, items: list[Item]) -> list[Item]:
        rows = await self._opened(tenant, seal, [item[:2] for item in items])
        return [whole_item(item.ref, row) for item, row in zip(items, rows, strict=True)]

    async def _opened(self, tenant: str, seal: _Seal, rows: Sequence[tuple[Ref, Row]]) -> list[Row]:
        try:
            return [seal.open(ref, row) for ref, row in rows]
        except _Outdated:
            later = await self._load(tenant)
        return [later.judge(ref, row, seal) for ref, row in rows]

    async def _seal(self, tenant: str) -> _Seal:
        if (seal := self._seals.get(tenant)) is not None:
            return seal
        if tenant:
            of_store = await self._seal("")
            if of_store.record and not self._inner.encrypts_by_tenant:
                return await self._keep(tenant, of_store.record)
        return await self._load(tenant)

    async def _load(self, tenant: str, *, to_write: bool = False) -> _Seal:
        """By the record as it is now. That of a store which is not there yet is not kept."""
        inner, keys = self._inner, self._keys
        record = await inner.encryption(tenant)
        if record is None and tenant and inner.encrypts_by_tenant:
            record = await inner.encryption("")
            if record is not None and to_write:
                return await self._adopt(tenant, record)
        if record is not None:
            return await self._keep(tenant, record)
        self._seals.pop(tenant, None)
        await keys.master.secret()
        if keys.data_key is None:
            if not (await inner.exists() and await inner.tenants()):
                return _Seal(tenant, None, None)
            if await inner.encryption(tenant) or await inner.encryption(""):  # it is that new
                return await self._load(tenant, to_write=to_write)
            if await keys.may_be_plain(inner.store_origin()):
                return self._seals.setdefault(tenant, _Seal(tenant, None, None))
        raise MasterKeyError(
            f"A master key was given, but {inner.location} is "
            f"{'no longer' if keys.data_key else 'not'} encrypted",
            "Leave out master_key= and TF_MEMORY_MASTER_KEY, or run tf-memory encryption enable.",
            argument="master_key=",
        )

    async def _keep(self, tenant: str, record: Encryption) -> _Seal:
        if (seal := self._seals.get(tenant)) is None or seal.record != record:
            key = await self._keys.master.unlock(record)
            if not (tenant and self._inner.encrypts_by_tenant and self._keys.data_key):
                self._keys.data_key = key  # a tenant's file may be from another store
            seal = self._seals[tenant] = _Seal(tenant, record, key)
        return seal

    async def _adopt(self, tenant: str, of_store: Encryption) -> _Seal:
        """Give a new file its record. One that is being decrypted could be left with it."""
        key = await self._keys.master.unlock(of_store)
        if not takes_only_sealed(of_store):
            seal = _Seal(tenant, of_store, key)
            seal.sealing = ""
            return seal
        await self._inner.swap_encryption(tenant, None, key.for_a_file(of_store))
        return await self._load(tenant)

    async def _create(self) -> None:
        self._keys.master.require_outside(self._inner.store_origin())
        record = await self._keys.master.new_record("encrypted")
        await self._inner.swap_encryption("", None, record)  # another process may be first


class _EncryptedHostedBackend(EncryptedBackend, HostedBackend):
    catalog: Any = None
    is_at_risk: Any = None
    running_host: Any = None
    unindexed: Any = None


def encrypted(
    inner: Backend, master: MasterKey, may_be_plain: Callable[[str], Awaitable[bool]]
) -> Backend:
    """`inner` must have been told that there is a key. If the store is plain, that is an error
    unless `may_be_plain` says that the key is for something else of the store at this origin."""
    kind = _EncryptedHostedBackend if isinstance(inner, HostedBackend) else EncryptedBackend
    return kind(inner, _Keys(master, may_be_plain))


def _sealed(commit: Commit, seal: _Seal, is_fresh: bool) -> Commit:
    def decide(rows: dict[Ref, Row | None]) -> Rows:
        for ref, row in rows.items():
            if row is not None:
                rows[ref] = seal.judge(ref, row, seal) if is_fresh else seal.open(ref, row)
        writes, cipher = commit.decide(rows), seal.cipher
        if cipher is None or not seal.seals:
            return writes
        sealed: dict[Ref, Row | None] = {}
        for ref, row in writes.items():
            sealed[ref] = row and new_tuple(Row, (cipher.seal(ref, row[0]), row[1], row[2]))
        return sealed

    return Commit(commit.refs, decide, commit.prefixes, commit.wait, commit.follower, seal.sealing)


def _without_value(item: Item) -> Item:
    """Raises KeyError for one that is not sealed."""
    ref, row, size = item
    return new_tuple(
        Item, (ref, new_tuple(Row, (EMPTY_OF[row[0]], *row[1:])), max(0, size - OVERHEAD))
    )


async def _select(scan: Callable[[Query], Awaitable[Page]], query: Query) -> Page:
    best: Iterable[Item] = []
    unsorted = replace(query, order=Order.KEY, reverse=False, after=None, limit=2000)
    async for items in pages(scan, unsorted):
        best = sorted(
            [*best, *filter(query.matches, items)],
            key=lambda item: item.sort_key(query.order),
            reverse=query.reverse,
        )[: query.limit]
    return query.fill(best)
