"""Finding keys by a part of their name or value, in every tenant."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from tf_memory.admin.traces import Held, Trace, traces
from tf_memory.api.browsing import Entry, State, View
from tf_memory.api.fanout import across
from tf_memory.api.listing import Listing, Strand
from tf_memory.api.store import Store
from tf_memory.api.tenant import Tenant
from tf_memory.masking import mask, mask_key
from tf_memory.model.arguments import checked
from tf_memory.model.errors import InputError, StoreError, suggest
from tf_memory.model.folding import Needle, readable, unescape
from tf_memory.model.globs import Glob, as_glob
from tf_memory.model.query import Count, Item, Order, Query
from tf_memory.model.rows import Ref, Space, scopes_to_search

__all__ = ["Held", "Hit", "Results", "Trace", "find", "matching", "traces"]

T = TypeVar("T")

_PREVIEW = Query(Space.RECORDS, preview=4096)
_START = Query(Space.RECORDS, preview=Listing.PREVIEW_BYTES)
_EXCERPTS_KEPT = 50_000
_BEFORE, _AFTER = 24, 96
_KEYS_COMPARED = 500
_LARGE = 50_000


@dataclass(frozen=True, slots=True)
class Hit:
    """A key that `find` found."""

    entry: Entry
    """Its value is exact, so mask it before showing it. A long one is `cut`."""
    in_key: bool
    """Whether the key matched. If not, the value did."""
    excerpt: str
    """The masked value around the match; its start if the match is in the key or in a secret."""


@checked
def find(
    store: Store,
    text: str,
    *,
    tenants: Iterable[str] | None = None,
    workflow: str | None = None,
    state: State = State.LIVE,
) -> AsyncGenerator[Hit | StoreError, None]:
    """Keys and values that contain the text or match it as a glob, ignoring case.

    JSON's escapes count as their characters. Hits come as they are found. A tenant that cannot be
    read gives its error among them.
    """
    search = _Search(text)

    async def hits(tenant: Tenant) -> AsyncIterator[Hit]:
        for scope in scopes_to_search(workflow):
            async for entry in search.found(tenant, View(scope, state=state)):
                yield await _off_the_loop_if_large(search.hit, entry)

    return across(store, tenants, hits)


@checked
async def matching(
    tenant: Tenant,
    glob: Glob | str | None,
    *,
    workflow: str | None = None,
    state: State = State.LIVE,
) -> AsyncGenerator[Entry, None]:
    """Whole entries whose key matches: one workflow's, else all workflows' and then the records."""
    pattern = as_glob(glob)
    for scope in scopes_to_search(workflow):
        async for entry in tenant.entries(View(scope, glob=pattern, state=state)):
            yield entry


@checked
async def suggest_key(tenant: Tenant, missing: Ref) -> str:
    """A hint that names the live keys that are spelled nearly so, masked; empty if there are none.

    Raises StoreError if the tenant cannot be read.
    """
    neighbours = View(missing.scope, missing.key[:2], state=State.LIVE)
    found = await tenant.page(neighbours, limit=_KEYS_COMPARED, preview=0)
    return suggest(missing.key, (mask_key(entry.key) for entry in found))


class Results(Listing):
    """What `find` finds, as a `Listing`. In key order, matching keys go before matching values.

    The view filters and sorts them. Raises InputError if there is no text.
    """

    def __init__(self, store: Store, text: str, view: View) -> None:
        super().__init__(store, replace(view, state=State.LIVE), records=True)
        self._search = _Search(text)
        self._excerpts: dict[Entry, str] = {}

    def excerpt(self, entry: Entry) -> str | None:
        """As `Hit.excerpt`, for an entry of a recent page; None if its key matched."""
        return self._excerpts.get(entry)

    def _strands(self) -> Sequence[Strand]:
        if self.view.order is not Order.KEY:
            return super()._strands()
        in_keys = [replace(v, contains=v.contains or self._search.needle) for v in self._views]
        return [*(Strand(view, 0) for view in in_keys), *(Strand(view, 1) for view in self._views)]

    def _rank(self, entry: Entry) -> int:
        if self.view.order is Order.KEY:
            return int(not self._search.is_in(entry.key))
        return super()._rank(entry)

    async def _read(
        self, tenant: Tenant, strand: Strand, after: Entry | None, limit: int
    ) -> list[Entry]:
        found: list[Entry] = []
        async for entry in self._of_strand(tenant, strand, after):
            start = Entry(tenant.name, *_START.shortened(Item(entry.ref, entry.row, entry.size)))
            found.append(start)
            if not self._search.is_in(entry.key):
                hit = await _off_the_loop_if_large(self._search.hit, entry)
                self._excerpts[start] = hit.excerpt
            if len(self._excerpts) > _EXCERPTS_KEPT:
                self._excerpts = dict(list(self._excerpts.items())[_EXCERPTS_KEPT // 2 :])
            if len(found) == limit:
                break
        return found

    async def _count(self, tenant: Tenant, strand: Strand, before: Entry | None) -> Count:
        if before is not None:
            strand = strand._replace(view=replace(strand.view, reverse=not strand.view.reverse))
        total = 0
        async for _ in self._of_strand(tenant, strand, before):
            total += 1
        return Count(total)

    def _matches(self, tenant: Tenant, view: View) -> AsyncIterator[Entry]:
        return self._search.found(tenant, view)

    async def _of_strand(
        self, tenant: Tenant, strand: Strand, after: Entry | None
    ) -> AsyncIterator[Entry]:
        async for entry in self._search.found(tenant, strand.view, after):
            if strand.rank in (None, self._rank(entry)):
                yield entry


async def _off_the_loop_if_large(work: Callable[[Entry], T], entry: Entry) -> T:
    return await asyncio.to_thread(work, entry) if entry.size > _LARGE else work(entry)


class _Search:
    def __init__(self, text: str) -> None:
        if not text:
            raise InputError("There is nothing to find", "Give a part of a key or value.")
        self._glob = Glob(text, ignore_case=True)
        self._literal = Needle(text)  # taken literally too, as a URL with a `?` must be
        self.needle = max(re.split(r"[*?\\]", text), key=len)
        """What both readings of the text have, for the backend to look for."""
        self._shown = [self._literal, Needle(self._glob.needle), Needle(self.needle)]

    def is_in(self, text: str) -> bool:
        return self._literal.in_key(text) or self._glob.matches(text)

    def matches(self, entry: Entry) -> bool:
        if self.is_in(entry.key) or self.is_in(entry.text):
            return True
        return self._literal.in_value(entry.text) or self._glob.matches(unescape(entry.text))

    async def found(
        self, tenant: Tenant, view: View, after: Entry | None = None
    ) -> AsyncIterator[Entry]:
        async for entry in tenant.entries(replace(view, mentions=self.needle), after=after):
            if await _off_the_loop_if_large(self.matches, entry):
                yield entry

    def hit(self, entry: Entry) -> Hit:
        in_key = self.is_in(entry.key)
        as_stored = in_key or self.is_in(entry.text)
        shown = readable(mask(entry.key, entry.text).text, only_json=as_stored)
        starts = () if in_key else (needle.start_in(shown) for needle in self._shown)
        start = max(next((at for at in starts if at is not None), 0) - _BEFORE, 0)
        end = start + _BEFORE + _AFTER
        excerpt = "…" * (start > 0) + shown[start:end] + "…" * (end < len(shown))
        short = _PREVIEW.shortened(Item(entry.ref, entry.row, entry.size))
        return Hit(Entry(entry.tenant, *short), in_key, excerpt)
