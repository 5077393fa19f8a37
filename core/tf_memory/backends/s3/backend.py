"""The `Backend` for S3."""

import os
import time
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Hashable, Iterable, Sequence
from typing import Any

from tf_memory.backends.protocol import Backend, Commit, Options
from tf_memory.backends.s3 import names
from tf_memory.backends.s3.bucket import LIST_PAGE, Bucket
from tf_memory.backends.s3.listing import Listing
from tf_memory.backends.s3.location import parse_url
from tf_memory.backends.s3.marker import Marker, SingleFlight
from tf_memory.backends.s3.reader import RESERVED_SECONDS, ObjectState, Reader, gather
from tf_memory.backends.s3.remover import Remover
from tf_memory.backends.s3.retry import Retry
from tf_memory.backends.s3.scans import Scan
from tf_memory.backends.s3.settings import Settings
from tf_memory.backends.s3.writer import Writer
from tf_memory.backends.sweeps import Delta, MarkSet
from tf_memory.model.errors import BusyError, UnsupportedError
from tf_memory.model.query import Count, Page, Query
from tf_memory.model.rows import Ref, Row, Space, to_bytes
from tf_memory.model.sealed import Encryption
from tf_memory.model.standby import Standby, rows_being_written

_RACE_TIMEOUTS = 6  # losing a race shows that the server works, so wait longer than for an answer


class S3Backend(Backend):
    atomic = False
    remote = True
    metered = True

    def __init__(self, location: str, options: Options, settings: Settings | None = None) -> None:
        settings = settings or Settings(os.environ)
        self._opened_with = location, options, settings
        parsed = parse_url(location)
        self.location = parsed.url()
        self._bucket = Bucket(parsed, settings, options.timeout)
        self._listing = Listing(self._bucket)
        self._reader = Reader(self._bucket)
        self._writer = Writer(self._bucket, self._reader)
        self._remover = Remover(self._bucket, self._reader, self._writer)
        self._marker = Marker(self._bucket, self._writer, has_key=options.has_key)
        self._writable = False
        self._prepare = SingleFlight(self._prepare_to_write)
        self._large_tenants: set[str] = set()

    def for_another_loop(self) -> "S3Backend":
        """It reaches the same server, even if the environment has changed since."""
        return type(self)(*self._opened_with)

    def leave_loop(self) -> bool:
        self._marker.leave_loop()
        self._prepare = SingleFlight(self._prepare_to_write)
        return True

    async def exists(self) -> bool:
        """A prefix that was never written to is no store, so that a typo is noticed."""
        await self._marker.load()
        return self._marker.found or bool(await self.tenants())

    def store_origin(self) -> str:
        endpoint = self._opened_with[2].endpoint(None)
        return self.location if endpoint is None else f"{self.location} at {endpoint.rstrip('/')}"

    def server_time(self) -> int:
        return self._bucket.clock.now()

    async def sync_time(self) -> None:
        if self._bucket.clock.stale:
            await self._marker.load()  # every answer has the server's date

    async def tenants(self) -> list[str]:
        await self._check_format()
        found = await gather(map(self._tenant_name, await self._bucket.folders(names.TENANTS)))
        return [name for name in found if name]

    async def read(self, tenant: str, ref: Ref) -> Row | None:
        await self._check_format()
        return (await self._reader.current(names.row_name(tenant, ref))).row

    async def scan(self, tenant: str, query: Query) -> Page:
        return await (await self._scan(tenant, query)).page()

    def folds(self, query: Query) -> bool:
        return True

    async def count(self, tenant: str, query: Query, now: int) -> Count:
        total = expired = 0
        async for batch in (await self._scan(tenant, query)).matches():
            total += len(batch)
            expired += sum(item.row.expired(now) for _, item in batch)
        return Count(total, expired)

    async def census(self, tenant: str, now: int) -> dict[str, Count]:
        total, expired = Counter[str](), Counter[str]()
        async for batch in (await self._scan(tenant, Query(Space.WORKFLOWS))).matches():
            for _, (ref, row, _) in batch:
                total[str(ref.scope)] += 1
                expired[str(ref.scope)] += row.expired(now)
        return {id: Count(total[id], expired[id]) for id in sorted(total, key=to_bytes)}

    async def workflows(self, tenant: str) -> list[str]:
        return list(await self.census(tenant, 0))

    async def version(self, tenant: str) -> Hashable | None:
        """A hash of the tenant's listing, or None if that takes more than one request."""
        if tenant not in self._large_tenants:
            listed = await self._bucket.objects(names.tenant_folder(tenant))
            if len(listed) < LIST_PAGE:
                return hash(tuple(listed))
            self._large_tenants.add(tenant)
        return None

    async def sweep(
        self, tenant: str, prefixes: Sequence[Ref], memo: Any
    ) -> AsyncGenerator[Delta, None]:
        """By the listing's ETags, so that only a changed object is fetched."""
        marks = MarkSet(memo)
        for prefix in prefixes:
            async for new in (await self._scan(tenant, Query(*prefix))).changed(marks):
                yield Delta(new)
        yield marks.last_delta()

    async def incarnation(self, tenant: str) -> str | None:
        there = await self._bucket.objects(names.tenant_folder(tenant))
        return await self._marker.age_mark() if there else None

    async def commit(self, tenant: str, commit: Commit) -> None:
        """Only `refs[0]` is guarded. The other rows are read afresh for each attempt."""
        await self._check_format()
        ref = commit.refs[0]
        retry = Retry(self._bucket.timeout * _RACE_TIMEOUTS, "conflict")
        while True:
            rows = await self._read_only_rows(tenant, commit)
            started = time.monotonic()
            base = await self._base(names.row_name(tenant, ref))
            round_trip = time.monotonic() - started
            writes = commit.decide(rows | {ref: base.row})
            if writes.keys() - {ref}:
                raise UnsupportedError(
                    f"{self.location} cannot run a transaction over several keys",
                    "Change one key at a time.",
                )
            if not writes or (writes[ref] is None and base.row is None):
                return
            if not (self._writable or commit.follower):
                await self._prepare()
            due = await self._marker.require_writer(commit)
            if await self._writer.replace(tenant, ref, base, writes[ref]):
                if base.row is None:
                    await self._marker.confirm(commit, due)
                return
            if commit.wait and await retry.pause(at_most=8 * min(round_trip, 0.1)):
                continue
            if base.reserved:
                raise BusyError(
                    "The key's object is being removed, so nothing was written",
                    f"Try again in {RESERVED_SECONDS} seconds.",
                )
            raise BusyError(
                "Other writers kept changing the key, so nothing was written", "Try again."
            )

    async def compact(self, tenant: str, refs: Iterable[Ref] | None = None) -> list[str]:
        """Remove the tombstones of these rows, or of all. Gives a sentence for what may remain."""
        await self._check_format()
        if refs is not None:
            return await self._remover.remove([names.row_name(tenant, ref) for ref in refs])
        folder, remains = names.tenant_folder(tenant), list[str]()
        async for page in self._listing.forwards(folder, folder, folder + "~"):
            # The length of an object with a truncated name does not tell if it is a tombstone.
            found = [row.listed.name for row in page if row.deleted or row.ref is None]
            remains += await self._remover.remove(found)
        return list(dict.fromkeys(remains))

    async def remove_tenant(self, tenant: str) -> None:
        await self.compact(tenant)  # a tenant is listed for as long as it has a tombstone

    async def leftovers(self, tenant: str) -> AsyncGenerator[list[tuple[Ref, Row]], None]:
        """The names of tombstones."""
        await self._check_format()
        folder = names.tenant_folder(tenant)
        async for page in self._listing.forwards(folder, folder, folder + "~"):
            refs = [row.ref for row in page if row.ref and row.deleted]
            truncated = [row.listed for row in page if row.ref is None]
            async for batch in self._reader.contents(truncated, 0):
                refs += [content.ref for _, content in batch if content.item() is None]
            yield [(ref, Row("")) for ref in refs if ref.scope is not Space.JOURNAL]

    async def standby(self) -> Standby | None:
        return (await self._marker.read())[1].standby

    async def swap_standby(self, seen: Standby | None, new: Standby) -> bool:
        return await self._swap("standby", seen, new)

    async def encryption(self, tenant: str) -> Encryption | None:
        return (await self._marker.read())[1].encryption

    async def swap_encryption(
        self, tenant: str, seen: Encryption | None, new: Encryption | None
    ) -> bool:
        return await self._swap("encryption", seen, new)

    async def enforce_standby(self, record: Standby) -> None:
        """A follower names its rows in the record, reads one, checks the record, and only then
        writes. So once each named object has a new ETag, no put of an earlier follower can land."""

        async def renew(tenant: str, ref: Ref) -> None:
            base = await self._reader.current(names.row_name(tenant, ref))
            await self._writer.replace(tenant, ref, base, base.row)

        await gather(renew(*row) for row in rows_being_written(record))

    async def close(self) -> None:
        self._bucket.close()

    async def _swap(self, record: str, seen: object, new: object) -> bool:
        if not self._writable:
            await self._writer.probe()
        swapped = await self._marker.swap(record, seen, new)
        self._writable = self._marker.found
        return swapped

    async def _scan(self, tenant: str, query: Query) -> Scan:
        await self._check_format()
        return Scan(self._listing, self._reader, tenant, query)

    async def _base(self, name: str) -> ObjectState:
        if not self._marker.is_ageing:
            return await self._reader.current(name)
        both: list[Awaitable[Any]] = [self._reader.current(name), self._marker.load()]
        base: ObjectState = (await gather(both))[0]
        return base

    async def _read_only_rows(self, tenant: str, commit: Commit) -> dict[Ref, Row | None]:
        """The rows that a commit only reads."""
        rows = await self.read_prefixes(tenant, commit.prefixes)
        found = await gather(self.read(tenant, ref) for ref in commit.refs[1:])
        return rows | dict(zip(commit.refs[1:], found, strict=True))

    async def _tenant_name(self, part: str) -> str | None:
        try:
            name = names.read_part(part)
        except names.ForeignNameError:
            return None
        if name is not None:
            return name
        folder = f"{names.TENANTS}{part}/"
        async for page in self._listing.forwards(folder, folder, folder + "~"):
            for found in page:
                if fetched := await self._reader.fetch(found.listed.name):
                    return fetched[1].tenant
        return None

    async def _check_format(self) -> None:
        if not self._marker.found:
            await self._marker.load()

    async def _prepare_to_write(self) -> None:
        await self._writer.probe()
        await self._marker.create()
        self._writable = True
