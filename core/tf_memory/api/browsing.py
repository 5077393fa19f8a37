"""Looking at stored keys: by the page, expired ones included, and never changing anything."""

import enum
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from tf_memory.engine.gateway import Gateway
from tf_memory.engine.sorting import sorted_pages
from tf_memory.model.arguments import checked
from tf_memory.model.checks import check_key
from tf_memory.model.errors import InputError
from tf_memory.model.globs import Glob
from tf_memory.model.locks import LockInfo, info_of
from tf_memory.model.query import Count, Item, Order, Query, sum_of
from tf_memory.model.rows import (
    Cell,
    Ref,
    Row,
    Scope,
    is_unicode,
    scope_of,
    size_of,
    to_bytes,
    to_text,
)
from tf_memory.model.sealed import is_damaged
from tf_memory.model.times import optional_datetime


@checked
@dataclass(frozen=True, slots=True)
class Address:
    """Where a key is, or would be. `workflow` is None for a record."""

    tenant: str
    workflow: str | None
    key: str

    @property
    def ref(self) -> Ref:
        """Its place within the tenant."""
        return Ref(scope_of(self.workflow), self.key)


@dataclass(frozen=True, slots=True)
class Entry:
    """A key as it was read. Give it to an `Operator` to change it only if it is still so."""

    tenant: str
    ref: Ref
    row: Row
    size: int
    """Bytes in the whole value, even if this entry is `cut`."""

    @classmethod
    def of(cls, tenant: str, ref: Ref, row: Row) -> Self:
        """The entry of a whole row."""
        return cls(tenant, ref, row, size_of(row.value))

    @property
    def address(self) -> Address:
        """Where it is."""
        return Address(self.tenant, self.ref.workflow, self.ref.key)

    @property
    def workflow(self) -> str | None:
        """The id of its workflow; None for a record."""
        return self.ref.workflow

    @property
    def key(self) -> str:
        """Its key, exactly."""
        return self.ref.key

    @property
    def value(self) -> Cell:
        """Bytes for a BLOB. Broken UTF-8 is text with escaped surrogates."""
        return self.row.value

    @property
    def text(self) -> str:
        """The value as text; a BLOB's bytes that are not UTF-8 are escaped surrogates."""
        return to_text(self.row.value)

    @property
    def is_text(self) -> bool:
        """False for a BLOB and for broken UTF-8."""
        return is_unicode(self.row.value)

    @property
    def is_damaged(self) -> bool:
        """Whether it is encrypted and fails to open. `value` then ends with the stored bytes."""
        return is_damaged(self.row.value)

    @property
    def cut(self) -> bool:
        """Whether this holds only the start of the value. No change can be based on that."""
        return size_of(self.row.value) < self.size

    @property
    def updated_at(self) -> datetime | None:
        """When the value was written, in UTC; None for a record."""
        return optional_datetime(self.row.updated_at)

    @property
    def expires_at(self) -> datetime | None:
        """When it expires, in UTC; None if never."""
        return optional_datetime(self.row.expires_at)

    @property
    def lock(self) -> LockInfo | None:
        """Who has taken it, if it is the key of a `WorkflowMemory.lock`."""
        return info_of(self.ref, self.row)

    def expired(self, now: int) -> bool:
        """Whether it has expired at this time, in epoch milliseconds."""
        return self.row.expired(now)


class State(enum.Enum):
    """Which keys a view lists: all, those that have not expired, or those that have."""

    ANY = "any"
    LIVE = "live"
    EXPIRED = "expired"


@checked
@dataclass(frozen=True, slots=True)
class View:
    """Which of a tenant's keys to list, and in what order. The conditions add up."""

    scope: Scope
    """A workflow's id, `Space.WORKFLOWS` for all of them, or `Space.RECORDS`."""
    prefix: str = ""
    glob: Glob | None = None
    contains: str = ""
    """Text in the key, in any case."""
    mentions: str = ""
    """Text in the key or the value, in any case, also if JSON's escapes spell it."""
    state: State = State.ANY
    order: Order = Order.KEY
    reverse: bool = False

    def __post_init__(self) -> None:
        for text in (self.prefix, self.contains, self.mentions):
            check_key(text)
        if isinstance(self.scope, str):
            check_key(self.scope)


@dataclass(frozen=True, slots=True)
class Workflow:
    """A workflow of a tenant, with the count of its keys."""

    id: str
    name: str | None
    """From the host's list of workflows, if it is in one."""
    count: Count
    gone: bool
    """The host has a list of workflows, and this one is no longer in it."""
    owner: str | None = None
    """Whose it is, if the tenant's file holds the workflows of several owners."""

    @property
    def label(self) -> str:
        """Its name, or its id if it has none."""
        return self.name or self.id


@dataclass(frozen=True, slots=True)
class Summary:
    """What a tenant holds."""

    workflows: tuple[Workflow, ...]
    """Those with keys and those that the host lists, by label."""
    records: int
    host: str | None
    writable: bool

    @property
    def memory(self) -> Count:
        """The keys of all workflows together."""
        return sum_of([workflow.count for workflow in self.workflows])


def namespace_of(key: str) -> str | None:
    """The part of a record's key before its first colon."""
    name, colon, _ = key.partition(":")
    return name if colon else None


def require_whole(entry: Entry) -> None:
    if entry.cut:
        raise InputError(
            "A change cannot be based on a preview of the value", "Read the whole entry first."
        ).at(entry.tenant, entry.ref)


def query_of(view: View, now: int, after: Entry | None = None, *, backwards: bool = False) -> Query:
    """What a backend can do of a view. `shows` does the rest."""
    prefix, contains = view.prefix, view.contains
    if view.glob is not None:
        prefix = view.glob.prefix if view.glob.prefix.startswith(prefix) else prefix
        contains = contains or view.glob.needle
    return Query(
        view.scope,
        prefix,
        contains,
        view.mentions,
        now if view.state is State.EXPIRED else None,
        view.order,
        view.reverse != backwards,
        None if after is None else Item(after.ref, after.row, after.size),
        folded=bool(view.contains or view.mentions or (view.glob and view.glob.folds)),
    )


def needs_every_key(view: View) -> bool:
    """Whether the backend's own count would include keys that the glob rejects."""
    glob = view.glob
    return glob is not None and not (
        glob.is_prefix
        and (glob.prefix.startswith(view.prefix) or view.prefix.startswith(glob.prefix))
    )


def shows(view: View, item: Item, now: int) -> bool:
    if view.state is State.LIVE and item.row.expired(now):
        return False
    return view.glob is None or view.glob.matches(item.ref.key)


async def pages_of(
    gateway: Gateway,
    view: View,
    after: Entry | None = None,
    *,
    backwards: bool = False,
    limit: int = 500,
    preview: int | None = None,
    asked: int = 1,
) -> AsyncIterator[list[Entry]]:
    """The entries of a view, from pages of `limit` rows. A page may show none.

    `asked` is as for `sorted_pages`.
    """
    now = await gateway.synced_now()
    query = replace(query_of(view, now, after, backwards=backwards), limit=limit, preview=preview)
    sifts = view.state is State.LIVE or view.glob is not None
    wanted = (lambda item: shows(view, item, now)) if sifts else None
    async with aclosing(sorted_pages(gateway, query, wanted, asked)) as pages:
        async for items in pages:
            yield [Entry(gateway.tenant, *item) for item in items]


async def side_by_side(
    left: AsyncIterator[Entry], right: AsyncIterator[Entry], *, by_workflow: bool = False
) -> AsyncIterator[tuple[Entry | None, Entry | None]]:
    """Both are in key order. Keys are paired by their names alone, unless `by_workflow`."""

    def place(entry: Entry) -> tuple[bytes, bytes]:
        return to_bytes(entry.workflow or "") if by_workflow else b"", to_bytes(entry.key)

    a, b = await anext(left, None), await anext(right, None)
    while a or b:
        if a and b and place(a) == place(b):
            yield a, b
            a, b = await anext(left, None), await anext(right, None)
        elif a and (b is None or place(a) < place(b)):
            yield a, None
            a = await anext(left, None)
        else:
            yield None, b
            b = await anext(right, None)
