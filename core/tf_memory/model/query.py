"""What a backend is asked when rows are listed or counted, and what that means."""

import codecs
import enum
import heapq
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Final, NamedTuple, Self

from tf_memory.model.folding import needle
from tf_memory.model.rows import Cell, Ref, Row, Scope, Space, size_of, to_bytes

NEVER: Final = 2**63 - 1
"""The rank of a key with no expiry: after every other."""

PAGE_BYTES: Final = 2_000_000
"""A page ends with the row that takes its values past this size."""

PREFIX_ROWS: Final = 1000
"""How many rows of a prefix, the first in key order, a commit reads."""


class Order(enum.Enum):
    """What rows are sorted by. Ties go by the bytes of the workflow id, then of the key."""

    KEY = "key"
    UPDATED = "updated"
    EXPIRES = "expires"
    SIZE = "size"


class Item(NamedTuple):
    """A listed row. Its value may be cut short; `size` is that of the whole value."""

    ref: Ref
    row: Row
    size: int

    def rank(self, order: Order) -> int:
        """The number that this order sorts it by."""
        match order:
            case Order.KEY:
                return 0
            case Order.UPDATED:
                return self.row.updated_at or 0
            case Order.EXPIRES:
                return NEVER if self.row.expires_at is None else self.row.expires_at
            case Order.SIZE:
                return self.size

    def sort_key(self, order: Order) -> tuple[int, bytes, bytes]:
        """Its place in this order, with ties broken."""
        return self.rank(order), to_bytes(self.ref.workflow or ""), to_bytes(self.ref.key)


class Page(NamedTuple):
    """The answer to a `Query`."""

    items: list[Item]
    more: bool
    """Whether more may follow. If so, `items` is not empty."""


class Count(NamedTuple):
    """How many keys there are, and how many of those have expired. It is true if there are any."""

    total: int = 0
    expired: int = 0

    @property
    def live(self) -> int:
        """How many have not expired."""
        return self.total - self.expired

    def __bool__(self) -> bool:
        return self.total > 0


def sum_of(counts: Sequence[Count]) -> Count:
    return Count(sum(c.total for c in counts), sum(c.expired for c in counts))


@dataclass(frozen=True, slots=True)
class Query:
    """A page of one scope. All text is literal and is compared as UTF-8 bytes."""

    scope: Scope
    prefix: str = ""
    contains: str = ""
    """Only keys that contain this, ignoring ASCII case."""
    mentions: str = ""
    """Only rows whose key or value contains this, ignoring ASCII case."""
    expired_by: int | None = None
    """Only rows that have expired at this time."""
    order: Order = Order.KEY
    reverse: bool = False
    after: Item | None = None
    """Only rows that come after this one, in the direction of the query. It need not exist."""
    limit: int = 500
    preview: int | None = None
    """Cut each value to this many bytes."""
    folded: bool = False
    """Whether `contains` and `mentions` ignore Unicode's case, and `mentions` sees through JSON's
    escapes. Only a backend that says that it `folds` is asked such a query."""

    def following(self, page: Page) -> Self:
        """The query for the page after this one."""
        ref, row, size = page.items[-1]
        return replace(self, after=Item(ref, row._replace(value=""), size))  # it may be large

    def key_range(self) -> tuple[bytes, bytes | None]:
        """Bounds `low <= key < high` for an index. They cover `after` if `ranges_over_keys`."""
        low = to_bytes(self.prefix)
        stem = low.rstrip(b"\xff")
        high = stem[:-1] + bytes([stem[-1] + 1]) if stem else None
        if self.after is not None and self.ranges_over_keys:
            edge = to_bytes(self.after.ref.key)
            if self.reverse:
                high = edge if high is None else min(high, edge)
            else:
                low = max(low, edge + b"\0")
        return low, high

    @property
    def ranges_over_keys(self) -> bool:
        """Whether its order is that of the keys of one scope."""
        return self.order is Order.KEY and self.scope is not Space.WORKFLOWS

    def covers(self, ref: Ref) -> bool:
        """Whether a row at this address can match, whatever it holds."""
        in_scope = ref.scope == self.scope or (
            self.scope is Space.WORKFLOWS and isinstance(ref.scope, str)
        )
        key = to_bytes(ref.key)
        if not in_scope or not key.startswith(to_bytes(self.prefix)):
            return False
        return not self.contains or self._in_key(key, self.contains)

    def matches(self, item: Item) -> bool:
        """The reference for what every backend must select. It needs the whole value."""
        if not self.covers(item.ref):
            return False
        if (text := self.mentions) and not (
            self._in_key(item.ref.key, text) or self._in_value(item.row.value, text)
        ):
            return False
        if self.expired_by is not None and not item.row.expired(self.expired_by):
            return False
        if self.after is None:
            return True
        here, edge = item.sort_key(self.order), self.after.sort_key(self.order)
        return here < edge if self.reverse else here > edge

    def select(self, items: Iterable[Item]) -> Page:
        """Answer the query from whole rows, for a backend that cannot do it any better."""
        first = heapq.nlargest if self.reverse else heapq.nsmallest
        found = first(self.limit, filter(self.matches, items), lambda i: i.sort_key(self.order))
        return self.fill(map(self.shortened, found))

    def tally(self, items: Iterable[Item], now: int) -> Count:
        """As `select`, for a count."""
        expired = [item.row.expired(now) for item in items if self.matches(item)]
        return Count(len(expired), sum(expired))

    def shortened(self, item: Item) -> Item:
        """The item with its value cut to `preview`."""
        if self.preview is None or item.size <= self.preview:
            return item
        value = item.row.value
        start = to_bytes(value[: self.preview])[: self.preview]
        cut = decode_start(start, item.size, blob=isinstance(value, bytes))
        return Item(item.ref, item.row._replace(value=cut), item.size)

    def fill(self, items: Iterable[Item]) -> Page:
        """Take sorted, matching items until the page is full."""
        page, held, limit = [], 0, self.limit
        for item in items:
            page.append(item)
            held += len(item.row.value)
            if len(page) >= limit or held > PAGE_BYTES:
                return Page(page, True)
        return Page(page, False)

    def _in_key(self, key: Cell, text: str) -> bool:
        return needle(text).in_key(key) if self.folded else _holds(key, text)

    def _in_value(self, value: Cell, text: str) -> bool:
        return needle(text).in_value(value) if self.folded else _holds(value, text)


async def pages(
    scan: Callable[[Query], Awaitable[Page]], query: Query
) -> AsyncGenerator[list[Item], None]:
    """Every match of the query, page by page."""
    while (page := await scan(query)).items:
        yield page.items
        if not page.more:
            return
        query = query.following(page)


def whole_item(ref: Ref, row: Row) -> Item:
    """The item of a row whose value is not cut."""
    return Item(ref, row, size_of(row.value))


def decode_start(start: bytes, size: int, *, blob: bool) -> Cell:
    """The first bytes of a value of `size` bytes. A character cut in half is left out."""
    return start if blob else codecs.utf_8_decode(start, "surrogateescape", len(start) == size)[0]


def _holds(cell: Cell, text: str) -> bool:
    return to_bytes(text).lower() in to_bytes(cell).lower()
