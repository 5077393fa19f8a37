"""The one way to find what has changed in a tenant, whoever changed it.

A backend's sweep names the rows that may differ. They are compared with a shadow, which has a
fingerprint of each row. This finds the latest state, not every state.
"""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterable, Iterator, Sequence
from typing import Any, NamedTuple

from tf_memory.backends.sweeps import Delta, by_scanning, missing_tenant
from tf_memory.engine.batches import BATCH_ROWS, chunks
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.scratch import Scratch, place_of, ref_at
from tf_memory.model.globs import Glob
from tf_memory.model.query import NEVER, Item, Page, Query, whole_item
from tf_memory.model.rows import KEY_SPACES, Ref, Row, Space
from tf_memory.sealing.temporary import blinded, pack, unpack

KEPT_BYTES = 4096
"""A value up to this size is remembered, to say what the next one has replaced."""

_ROWS_PER_STEP = 1000
_COMMIT_MS = 1000
"""A row takes its time up to this long before its commit can be seen."""

# `found` and `row` are the fingerprint and the row as they are; `told`, `told_row` and `told_end`
# are as the caller has accepted them. `told_end` is when a live key expires, else null.
# A row with no mark is one that the backend's memo does not vouch for.
_SCHEMA = (
    "PRAGMA secure_delete = ON",
    """CREATE TABLE shadow (list, space, workflow, key, mark, found, told, told_end,
        told_row, row, UNIQUE (list, space, workflow, key))""",
    "CREATE INDEX marks ON shadow (list, mark)",
    "CREATE INDEX news ON shadow (list, space, workflow, key) WHERE found IS NOT told",
    f"CREATE INDEX ends ON shadow (told_end) WHERE told_end < {NEVER}",
)
_AT = "list = ? AND space = ? AND workflow = ? AND key = ?"
_NEWS = "shadow INDEXED BY news WHERE list = ? AND found IS NOT told"
_FOUND = """
    INSERT INTO shadow (list, space, workflow, key, mark, found, row) VALUES (?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (list, space, workflow, key) DO UPDATE SET mark = excluded.mark,
        found = excluded.found, row = CASE WHEN excluded.found IS NOT told THEN excluded.row END"""
_ASSUMED = "INSERT OR REPLACE INTO shadow VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, ?7, ?8, NULL)"


class Difference(NamedTuple):
    """A row that is not as it was when the caller last accepted it."""

    ref: Ref
    row: Row | None
    """None if it was removed. It may have expired."""
    before: Row | None
    """Only if the finder `keeps_values`, and the value was small."""
    live_until: int | None
    """The expiry of the earlier row, or NEVER. None if there was none, or it had expired."""


class Shadow:
    """What is known of the rows of many tenants, in one private temporary file."""

    def __init__(self) -> None:
        self.scratch = Scratch()
        for statement in _SCHEMA:
            list(self.scratch.select(statement, ()))

    def with_expired(self, now: int) -> set[int]:
        """The numbers of the finders that have a key to `expire`."""
        sql = f"SELECT DISTINCT list FROM shadow INDEXED BY ends WHERE told_end < {NEVER}"
        return {number for (number,) in self.scratch.select(f"{sql} AND told_end <= ?", (now,))}


class Finder:
    """Follows the rows under some prefixes of one tenant.

    Call `look`, then `accept` each batch of `differences` that has been dealt with. What is not
    accepted is offered again, merged with what later looks find.
    """

    def __init__(
        self,
        shadow: Shadow,
        gateway: Gateway,
        prefixes: Sequence[Ref],
        glob: Glob | None = None,
        *,
        keeps_values: bool = False,
    ) -> None:
        self.gateway = gateway
        self.number = next(shadow.scratch.numbers)
        self.incarnation: str | None = None
        """As `Backend.incarnation`, when the tenant was last seen."""
        self.pages = 0
        """How many answers the last look took."""
        self._scratch = shadow.scratch
        self._prefixes = prefixes
        self._glob = glob
        self._keeps_values = keeps_values
        self._memo: Any = None
        self._vouched = True

    async def assume(self, pages: AsyncIterable[Sequence[Item]]) -> None:
        """Start afresh from these rows, such as a copy's, so that a look finds what differs."""
        self.forget()
        async for items in pages:
            await self._note([(None, ref, row) for ref, row, _ in items], accepted=True)

    def forget(self) -> None:
        self._memo = None
        self._scratch.change("DELETE FROM shadow WHERE list = ?", [(self.number,)])

    async def look(self, *, accepted: bool = False) -> None:
        """One pass. With `accepted`, the rows that it finds are no differences.

        Raises NotFoundError if the tenant has gone: that is never taken for deleting its rows.
        """
        if not self._vouched:  # a sweep was cut short, so the shadow has marks that no memo has
            sql = "UPDATE shadow SET mark = NULL WHERE list = ? AND mark NOT NULL"
            self._scratch.change(sql, [(self.number,)])
            self._memo, self._vouched = None, True
        self.pages, memo = 0, None
        async with contextlib.aclosing(self._sweep()) as sweep:
            async for delta in sweep:
                self.pages += 1
                memo = delta.memo
                await self._apply(delta, accepted)
        self._memo, self._vouched = memo, True
        if self._doubted(0):
            await self._require_tenant()
            await self._read_doubted()
        elif self.incarnation is None or not self.gateway.remote:
            self.incarnation = await self.gateway.incarnation() or self.incarnation

    def differences(self, start: Space = Space.WORKFLOWS) -> Iterator[list[Difference]]:
        """In batches of bounded size, in the order of `dump`, from this space on."""
        after = (place_of(Ref(start, ""))[0], "", "")  # any text sorts ahead of any name
        sql = (
            f"SELECT space, workflow, key, row, told_row, told_end FROM {_NEWS}"
            " AND (space, workflow, key) > (?, ?, ?) ORDER BY space, workflow, key"
        )
        while True:
            with contextlib.closing(self._scratch.select(sql, (self.number, *after))) as rows:
                found = next(chunks(rows, _ROWS_PER_STEP, lambda row: len(row[3] or "")), None)
            if found is None:
                return
            yield [Difference(ref_at(*f[:3]), _row(f[3]), _row(f[4]), f[5]) for f in found]
            after = found[-1][:3]

    def accept(self, differences: Sequence[Difference], now: int) -> None:
        """`now` decides which of them count as expired already."""
        gone = [(self.number, *place_of(d.ref)) for d in differences if d.row is None]
        self._scratch.change(f"DELETE FROM shadow WHERE {_AT}", gone)
        self._scratch.change(
            f"UPDATE shadow SET told = found, row = NULL, told_end = ?, told_row = ? WHERE {_AT}",
            (
                (*self._told(row, now), self.number, *place_of(ref))
                for ref, row, _, _ in differences
                if row is not None
            ),
        )

    def expire(self, now: int) -> list[Difference]:
        """The next of the accepted rows that have expired by now. Each is given once."""
        sql = f"""
            SELECT rowid, space, workflow, key, told_row, told_end FROM shadow INDEXED BY ends
            WHERE told_end < {NEVER} AND told_end <= ? AND list = ? AND found IS told
            ORDER BY told_end LIMIT {_ROWS_PER_STEP}"""
        found = list(self._scratch.select(sql, (now, self.number)))
        done = "UPDATE shadow SET told_end = NULL WHERE rowid = ?"
        self._scratch.change(done, (f[:1] for f in found))
        return [Difference(ref_at(*f[1:4]), None, _row(f[4]), f[5]) for f in found]

    def _sweep(self) -> AsyncGenerator[Delta, None]:
        """One key is read by itself, as any number of others may start with its name."""
        gateway, prefixes = self.gateway, self._prefixes
        if self._glob is None or self._glob.has_wildcards or Space.WORKFLOWS in dict(prefixes):
            return gateway.sweep(prefixes, self._memo)

        async def read(query: Query) -> Page:
            row = await gateway.read(ref := Ref(query.scope, query.prefix))
            return Page([] if row is None else [whole_item(ref, row)], False)

        return by_scanning(read, prefixes, self._memo)

    async def _apply(self, delta: Delta, accepted: bool) -> None:
        self._vouched = self._vouched and not (delta.new or delta.gone)
        for marks in chunks(delta.gone, _ROWS_PER_STEP):
            sql = "UPDATE shadow SET mark = NULL WHERE list = ? AND mark = ?"
            self._scratch.change(sql, ((self.number, mark) for mark in marks))
            await asyncio.sleep(0)
        glob = self._glob
        new = delta.new if glob is None else [f for f in delta.new if glob.matches(f[1].key)]
        await self._note(new, accepted=accepted)

    async def _note(self, rows: Sequence[tuple[int | None, Ref, Row]], *, accepted: bool) -> None:
        now = self.gateway.now()
        for some in chunks(rows, _ROWS_PER_STEP):
            self._scratch.change(
                _ASSUMED if accepted else _FOUND,
                (
                    (self.number, *place_of(ref), mark, blinded(row.fingerprint()))
                    + (self._told(row, now) if accepted else (pack(tuple(row)),))
                    for mark, ref, row in some
                ),
            )
            await asyncio.sleep(0)

    def _told(self, row: Row, now: int) -> tuple[int | None, bytes | None]:
        end = NEVER if row.expires_at is None else row.expires_at
        kept = self._keeps_values and len(row.value) <= KEPT_BYTES
        return end if end > now else None, pack(tuple(row)) if kept else None

    def _doubted(self, after: int) -> list[Any]:
        sql = f"""
            SELECT rowid, space, workflow, key FROM shadow INDEXED BY marks
            WHERE list = ? AND mark IS NULL AND rowid > ? AND found NOT NULL
            ORDER BY rowid LIMIT {BATCH_ROWS}"""
        return list(self._scratch.select(sql, (self.number, after)))

    async def _read_doubted(self) -> None:
        """Ask for each row that the sweep missed, as one may have moved meanwhile."""
        gateway, after = self.gateway, 0
        while found := self._doubted(after):
            refs, after = [ref_at(*f[1:]) for f in found], found[-1][0]
            rows = await gateway.each(gateway.read, refs)
            await self._require_tenant()  # again, as one that has just gone reads as empty
            there = [(None, ref, row) for ref, row in zip(refs, rows, strict=True) if row]
            await self._note(there, accepted=False)
            gone = [f[:1] for f, row in zip(found, rows, strict=True) if row is None]
            self._scratch.change("DELETE FROM shadow WHERE rowid = ? AND told IS NULL", gone)
            self._scratch.change("UPDATE shadow SET found = NULL, row = NULL WHERE rowid = ?", gone)

    async def _require_tenant(self) -> None:
        gateway = self.gateway
        if (found := await gateway.incarnation()) is None:
            raise missing_tenant()
        if self.incarnation not in (None, found):
            pages = [await gateway.scan(Query(space, limit=1, preview=0)) for space in KEY_SPACES]
            if not any(page.items for page in pages):
                raise missing_tenant("An empty file has taken the place of the tenant's")
        self.incarnation = found


def own_time(row: Row | None, before: Row | None, after: int | None, seen: int) -> int:
    """When a change was made that was seen in this interval: by the row's own time, if that fits.

    It does not if the writer's clock is wrong, or the write kept an old time, as an undo does.
    """
    own = None if row is None else row.updated_at
    if own is None or own > seen or (before is not None and own == before.updated_at):
        return seen
    if after is None or own >= after:
        return own
    return min(after + 1, seen) if own >= after - _COMMIT_MS else seen


def _row(packed: bytes | None) -> Row | None:
    return None if packed is None else Row(*unpack(packed))
