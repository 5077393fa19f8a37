"""The list of keys: a window that follows the cursor and the store."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from textual.message import Message

from tf_memory import Address, Count, Entry, Order, StoreError
from tf_memory.find import Results
from tf_memory.model.times import SECOND
from tf_memory_console.text import Line
from tf_memory_console.tui import values, wording
from tf_memory_console.tui.changed_values import ChangedValues
from tf_memory_console.tui.jobs import IDLE_SHARE, Job
from tf_memory_console.tui.marks import Marks
from tf_memory_console.tui.paging import Pager, Window
from tf_memory_console.tui.place import Place, PlaceKind
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets import key_totals
from tf_memory_console.tui.widgets.key_columns import key_cells, key_columns
from tf_memory_console.tui.widgets.table import Table

if TYPE_CHECKING:
    from tf_memory.retention import Status

REACH, _METERED_REACH = 200, 60
_TYPING_PAUSE_SECONDS = _REDRAW_SECONDS = 0.1
_RECOUNT_MS = 5 * SECOND


class KeyList(Table[Entry]):
    @dataclass
    class Loaded(Message):
        """The list was read, or reading it failed."""

    @dataclass
    class Missed(Message):
        """The key at which the list was to open is not in it."""

        address: Address

    @dataclass
    class Outdated(Message):
        """The tenant's counts are no longer what they were."""

        tenant: str

    def __init__(
        self, session: Session, flagged: Callable[[Entry], bool] = lambda _: False
    ) -> None:
        super().__init__(
            (), self._cells_of, lambda e: e.address, marked=lambda e: e.address in self.marks
        )
        self.place = Place()
        self.filter = ""
        self.order = Order.KEY
        self.marks = Marks()
        self.revealed: Address | None = None
        self.error: StoreError | None = None
        self.pager: Pager | None = None
        self._session = session
        self._flagged = flagged
        self._changed_values = ChangedValues()
        self._keys_wait = False
        self._start_at: Address | None = None
        self._unfiltered_at: Address | None = None
        """Where the cursor returns when a filter that matches nothing is cleared."""
        self._progress: tuple[int, int] | None = None
        """While the rows are only those of the tenants asked so far: how many, of how many."""
        self._drawn_at = 0.0
        self._count: Count | None = None
        self._counted_at: int | None = None
        self._expired_in_window = 0
        self._statuses: dict[Entry, Status] = {}
        self._reading = Job(self, self._failed)
        self._counting = Job(self, self._failed)
        self._status_job = Job(self, self._failed)

    @property
    def loading_rows(self) -> bool:
        """Whether a typed key should wait, as the rows that it would act on are being read."""
        return self._reading.running and (self._keys_wait or self._near_edge(self.page_size))

    @property
    def just_opened(self) -> bool:
        return not self.rows and self._reading.just_started

    @property
    def holds_records(self) -> bool:
        return self.place.kind is PlaceKind.RECORDS

    @property
    def everywhere(self) -> bool:
        return self.place.kind is PlaceKind.EVERYWHERE

    @property
    def unfinished(self) -> bool:
        """Whether rows are still arriving, and have been for so long that one may act on them."""
        return bool(self._progress) and self._reading.running and not self._reading.just_started

    @property
    def failures(self) -> list[StoreError]:
        """Of the tenants that a list of several leaves out."""
        return [] if self.pager is None else list(self.pager.listing.failures.values())

    def excerpt(self, entry: Entry) -> str | None:
        """The masked part of its value in which the text was found."""
        listing = self.pager and self.pager.listing
        return listing.excerpt(entry) if isinstance(listing, Results) else None

    def open(self, place: Place, *, at: Address | None = None) -> None:
        self.place, self.filter, self.marks = place, "", Marks()
        if self.holds_records and self.order in (Order.UPDATED, Order.EXPIRES):
            self.order = Order.KEY
        self._restart(at)

    def close(self) -> None:
        for job in (self._reading, self._counting, self._status_job):
            job.cancel()
        self.place, self.pager, self.error, self.marks = Place(), None, None, Marks()
        self.more_above = self.more_below = False
        self._progress, self.total = None, 0
        self.show(())

    def narrow(self, typed: str) -> None:
        if typed != self.filter:
            here = None if self.current is None else self.current.address
            self._unfiltered_at = self._unfiltered_at if self.filter else here
            self.filter = typed
            self._restart(None if typed else here or self._unfiltered_at)

    def sort_next(self) -> None:
        orders = [Order.KEY, Order.SIZE] if self.holds_records else list(key_totals.ORDERS)
        self.order = orders[(orders.index(self.order) + 1) % len(orders)]
        self._restart(self.current.address if self.touched and self.current else None)

    def cancel_sort(self) -> bool:
        """Give up a slow sort. False if there is none."""
        if not (self._reading.running and self._keys_wait and self.order is not Order.KEY):
            return False
        self.order = Order.KEY
        self._restart(None)
        return True

    def stop(self) -> bool:
        """Make do with the rows that have arrived. False if no more are on their way."""
        if not self.unfinished:
            return False
        self._reading.cancel()
        self.describe()
        return True

    def reload(self, at: Address | None = None, tenants: Sequence[str] | None = None) -> None:
        """With `tenants`, only those are known to have changed."""
        if self.pager is not None:
            self.pager.listing.forget(tenants)
            self._counted_at = None
            self._read(partial(self._read_at, at) if at else self._read_around, keys_wait=True)

    def poll(self) -> None:
        on_request = self._progress or (self.everywhere and self._session.metered)
        if self.pager is not None and self._reading.is_due() and not on_request:
            self._read(self._read_if_changed)

    def tick(self) -> None:
        super().tick()
        now = self._session.store.now()
        expired = sum(entry.expired(now) for entry in self.rows)
        if expired != self._expired_in_window:
            self._expired_in_window = expired
            self.post_message(self.Outdated(self.place.tenant))
        stale = self._counted_at is None or (
            now - self._counted_at >= _RECOUNT_MS and not self._session.metered
        )
        idle = self._counted_at is not None
        if stale and (self._counting.is_due(IDLE_SHARE) if idle else self._counting.is_due()):
            self._recount()
        if any(s.state == "kept" and (s.due_ms or now) < now for s in self._statuses.values()):
            self._statuses = {}
            self._read_statuses()
        self.describe()

    def describe(self) -> None:
        """Put the totals of the whole list on the border."""
        count = self._known_count()
        if count is not None:
            self.total = count.total
        least = self.above + len(self.rows) if self.everywhere and self.rows else 0
        title = key_totals.title(self.place, count, least)
        if self._progress is not None:
            title += key_totals.tenants_asked(*self._progress, running=self._reading.running)
        if self.marks:
            title += [(" · ", "muted"), (f"● {len(self.marks):,} marked", "key")]
        below = key_totals.position(
            self.order, self.above + self.cursor, count if self.rows else None
        )
        if self.error is not None and self.rows:
            below = [("✗ not current: reconnecting", "danger")]
        self.label(title, below)

    def on_table_moved(self) -> None:
        if self._near_edge(self._reach // 2) and not self._reading.running:
            self._read(self._read_around)
        self._read_statuses()
        self.describe()

    def on_table_end_wanted(self, event: Table.EndWanted) -> None:
        self._read(partial(self._read_end, event.last), keys_wait=True)

    @property
    def _reach(self) -> int:
        return max(_METERED_REACH if self._session.metered else REACH, 3 * self.page_size)

    def _near_edge(self, rows: int) -> bool:
        above, below = self.cursor, len(self.rows) - 1 - self.cursor
        return (self.more_above and above <= rows) or (self.more_below and below <= rows)

    def _known_count(self) -> Count | None:
        if self._progress or (self._reading.running and not self.rows):
            return None
        if self.more_above or self.more_below:
            return self._count
        now = self._session.store.now()
        return Count(len(self.rows), sum(entry.expired(now) for entry in self.rows))

    def _restart(self, at: Address | None) -> None:
        self._counting.cancel()
        self._count = self._counted_at = self.error = self._progress = None
        self.more_above = self.more_below = False
        self.above = self.total = 0
        self.touched, self._start_at = at is not None, at
        self.show(())
        self.say(wording.READING)
        try:
            self._new_pager()
        except StoreError as error:  # a file whose name cannot be a tenant's
            self.close()
            self._failed(error)
            return
        self._read(partial(self._read_at, at), keys_wait=True)
        self.describe()

    def _new_pager(self) -> None:
        listing = self.place.listing(self._session.store, self.filter, self.order)
        self.pager = Pager(self._session, listing, self._reach)
        self.columns = key_columns(self.place, self.order)

    def _read(self, read: Callable[[], Awaitable[None]], *, keys_wait: bool = False) -> None:
        self._keys_wait = keys_wait
        self._reading.start(read)

    def _failed(self, error: StoreError) -> None:
        self.error, self._progress = error, None
        if self.pager is not None:
            self.pager.listing.forget()
        what = "The store" if self.everywhere else "This tenant"
        self.say([(f"✗ {what} cannot be read", "danger")], [("Trying again…", "muted")])
        self.describe()
        self.post_message(self.Loaded())

    async def _prepared_pager(self) -> Pager:
        if not self.everywhere:
            await self._session.catalogs.load(self.place.tenant)
        if self.place.kind is PlaceKind.TENANT:  # its workflows' keys or, failing that, its records
            tenant = self._session.store.tenant(self.place.tenant)
            some = await tenant.page(self.place.view(), limit=1, preview=0)
            records = replace(self.place, kind=PlaceKind.RECORDS)
            if not some and await tenant.page(records.view(), limit=1, preview=0):
                self.place = records
                self.order = self.order if self.order is Order.SIZE else Order.KEY
                self._new_pager()
        assert self.pager is not None
        return self.pager

    async def _read_at(self, at: Address | None) -> None:
        pager = await self._prepared_pager()
        so_far = self._show_so_far if self.everywhere and not self.rows else None
        if so_far is not None:
            await asyncio.sleep(_TYPING_PAUSE_SECONDS)
        anchor = None if at is None else await pager.peek(at)
        if anchor is None and self.order is Order.EXPIRES:
            anchor = await pager.next_to_expire(so_far)
        window = await (pager.end(so_far=so_far) if anchor is None else pager.around(anchor))
        places = [entry.address for entry in window.rows]
        found = anchor is not None and anchor.address in places
        if self.rows and (self.touched if self._progress else not found):
            await self._read_around()
            return
        if at is not None and at == self._start_at and not found:
            self.post_message(self.Missed(at))
        self._counted_at = self._start_at = None
        cursor = places.index(anchor.address) if anchor and found else 0
        if at is None:  # what has expired gets little of the screen
            self.top = max(0, cursor - 2)
        self._display(window, cursor)

    def _show_so_far(self, rows: list[Entry], done: int, total: int) -> None:
        """The best row stays under the cursor until the user moves it."""
        self._progress = done, total
        if time.monotonic() - self._drawn_at >= _REDRAW_SECONDS or done == total:
            self._drawn_at = time.monotonic()
            self.show(rows, cursor=None if self.touched else 0)
            self.describe()

    async def _read_end(self, last: bool) -> None:
        window = await (await self._prepared_pager()).end(last=last)
        self.above = max(0, self.total - len(window.rows)) if last else 0
        self._display(window, len(window.rows) if last else 0)

    async def _read_if_changed(self) -> None:
        assert self.pager is not None
        in_view = [entry.tenant for entry in self.visible_rows]
        if await self.pager.listing.has_changed(in_view) or self._near_edge(self._reach // 2):
            self._counted_at, before = None, self.rows
            await self._read_around()
            self._changed_values.note(before, self.rows, self._session.store.now())

    async def _read_around(self) -> None:
        if self._start_at is not None:  # the first attempt failed
            await self._read_at(self._start_at)
            return
        pager = await self._prepared_pager()
        while True:
            anchor = self.current
            window = await (pager.end() if anchor is None else pager.around(anchor))
            here = self.current  # the user may have moved on meanwhile
            if here is None or here == anchor or here.address in (e.address for e in window.rows):
                break
        position = self.above + self.cursor
        self._display(window, None)
        self.above = max(0, position - self.cursor) if window.more_above else 0

    def _display(self, window: Window, cursor: int | None) -> None:
        self.more_above, self.more_below, self.error = window.more_above, window.more_below, None
        self.above *= window.more_above
        self._progress = None
        self.show(window.rows, cursor=cursor)
        self._statuses = {e: self._statuses[e] for e in window.rows if e in self._statuses}
        none = "Nothing found" if self.everywhere and self.place.name else "No keys here"
        self.say(wording.NO_MATCH if self.filter else [(none, "muted")])
        self._read_statuses(again=True)
        if self._counted_at is None and (self._keys_wait or self._counting.is_due()):
            self._recount()
        self._keys_wait = False
        self.post_message(self.Loaded())

    def on_key_list_loaded(self) -> None:
        if self.error is None and self._near_edge(self.page_size) and not self._reading.running:
            self._read(self._read_around)
        self.describe()

    def _recount(self) -> None:
        async def count(pager: Pager, first: Entry) -> None:
            self._count = await pager.listing.count()
            self.describe()
            if self.more_above and not self.more_below:
                self.above = self._count.total - len(self.rows)
            elif self.more_above:
                above = (await pager.listing.count(first)).total
                self.above = (
                    above if self.rows and self.rows[0].address == first.address else self.above
                )
            self.describe()
            self.refresh()

        costly = self.everywhere and self._session.metered
        if self.pager and self.rows and (self.more_above or self.more_below) and not costly:
            self._counted_at = self._session.store.now()
            self._counting.start(partial(count, self.pager, self.rows[0]))

    def _read_statuses(self, *, again: bool = False) -> None:
        """Find what the rows in view lack: their workflows' names, or their retention."""

        async def read() -> None:
            if self.everywhere:
                for entry in rows:
                    await session.catalogs.load(entry.tenant, or_use_ids=True)
            else:
                from tf_memory.retention import statuses

                tenant = session.store.tenant(self.place.tenant)
                found = await statuses(tenant, rows, session.config.policy)
                self._statuses.update(zip(rows, found, strict=True))
            self.refresh()

        session, span = self._session, max(self.page_size, 40)
        if self.holds_records or self.everywhere:
            near = self.rows[max(0, self.cursor - span) : self.cursor + span]
            if rows := [entry for entry in near if again or entry not in self._statuses]:
                self._status_job.start(read)

    def _cells_of(self, entry: Entry) -> Sequence[Line]:
        reveal = entry.address == self.revealed
        excerpt = None if reveal else self.excerpt(entry)
        value = values.excerpt(excerpt, self.place.name or "") if excerpt else None
        if not excerpt:
            value = self._changed_values.value(entry, reveal, self._session.store.now())
        status, flagged = self._statuses.get(entry), self._flagged(entry)
        return key_cells(self._session, self.place, entry, reveal, value, status, flagged)
