"""The window on a long list of keys that is held in memory."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from tf_memory import (
    Address,
    Entry,
    Listing,
    Order,
    Ref,
    Row,
    StoreError,
    Tenant,
    View,
)
from tf_memory.model.locks import is_same_turn
from tf_memory_console.tui.session import Session

_NAMED_AT_ONCE = 60

SoFar: TypeAlias = Callable[[list[Entry], int, int], None]


@dataclass(frozen=True, slots=True)
class Window:
    rows: list[Entry]
    more_above: bool
    more_below: bool


@dataclass(frozen=True, slots=True)
class Pager:
    session: Session
    listing: Listing
    reach: int
    """How many rows are held on each side of the cursor."""

    async def end(self, *, last: bool = False, so_far: SoFar | None = None) -> Window:
        rows = await self._page(None, last, so_far)
        full = len(rows) == self.reach
        return Window(rows, full and last, full and not last)

    async def around(self, anchor: Entry) -> Window:
        """The rows on both sides of where `anchor` is, or was."""
        if self.listing.view.order is not Order.KEY:  # a write may have moved it
            with contextlib.suppress(StoreError):  # the pages report it
                anchor = await self.peek(anchor.address) or anchor
        above = await self._page(anchor, True)
        below = await self._page(above[-1] if above else None, False)
        again = {entry.address for entry in below}  # one that moved between the two reads
        rows = [*(entry for entry in above if entry.address not in again), *below]
        return Window(rows, len(above) == self.reach, len(below) == self.reach)

    async def next_to_expire(self, so_far: SoFar | None) -> Entry | None:
        now = Entry("", Ref("", ""), Row("", None, self.session.store.now() + 1), 0)
        rows = await self.listing.page(now, limit=self.reach if so_far else 1, so_far=so_far)
        return rows[0] if rows else None

    async def peek(self, address: Address) -> Entry | None:
        return await peek(self.session.store.tenant(address.tenant), address)

    async def _page(
        self, after: Entry | None, backwards: bool, so_far: SoFar | None = None
    ) -> list[Entry]:
        rows = await self.listing.page(after, backwards=backwards, limit=self.reach, so_far=so_far)
        for entry in rows[-_NAMED_AT_ONCE:] if backwards else rows[:_NAMED_AT_ONCE]:
            await self.session.catalogs.load(entry.tenant, or_use_ids=True)
        return rows


async def peek(tenant: Tenant, address: Address, size: int = Listing.PREVIEW_BYTES) -> Entry | None:
    """One key with only the start of its value, however large that is."""
    found = await tenant.page(View(address.ref.scope, address.key), limit=1, preview=size)
    return found[0] if found and found[0].key == address.key else None


def same_row(seen: Entry, whole: Entry) -> bool:
    """Whether a row is as it was listed, as far as its preview tells."""
    if not seen.cut:
        return seen == whole or is_same_turn(seen.ref, seen.row, whole.row)
    same_size_and_times = (seen.size, seen.row[1:]) == (whole.size, whole.row[1:])
    return same_size_and_times and whole.text.startswith(seen.text)
