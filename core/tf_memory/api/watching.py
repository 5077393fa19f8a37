"""Watching keys: each one that is live, then each change as it is seen."""

import asyncio
import contextlib
import enum
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tf_memory.api.browsing import Address, Entry
from tf_memory.engine.changes import Difference, own_time
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.scanner import Scanned, Scanner
from tf_memory.model.errors import StoreError
from tf_memory.model.globs import Glob, as_glob
from tf_memory.model.rows import Ref, Row, Scope, Space, unless_expired
from tf_memory.model.sealed import opened_text

_EVERY_SECONDS = 0.1
_PATIENCE_SECONDS = 60.0


class EventKind(enum.StrEnum):
    """What has become of a key."""

    SET = "set"
    DELETE = "delete"
    EXPIRE = "expire"


@dataclass(frozen=True, slots=True)
class Event:
    """A change of one key. Times are epoch milliseconds."""

    kind: EventKind
    address: Address
    entry: Entry | None
    """The key as it is now; None unless it was set."""
    before: Row | None
    """What it held; None for a new key, and for a value of more than 4,096 characters."""
    after: int | None
    """It happened after this time. None for a key that was there when the watch began."""
    seen: int
    """And by this one."""
    at: int
    """When it happened: by the row's own time where that is in the interval, else `seen`."""
    is_new: bool = False
    """Whether it was set where no live key was."""

    @property
    def key(self) -> str:
        """The key's name."""
        return self.address.key

    @property
    def value(self) -> str | None:
        """The key's text; None unless it was set."""
        return None if self.entry is None else opened_text(self.entry.value)


class Trouble(NamedTuple):
    """A watch has lost sight of a tenant, or has it again. Nothing is taken for deleted."""

    tenant: str | None
    """None for the whole store."""
    error: StoreError | None
    """None once it is over. The changes that were made meanwhile follow."""


class Troubles:
    """Those that are under way, so that each is told of once."""

    def __init__(self) -> None:
        self._problems: dict[str | None, str] = {}

    def note(self, tenant: str | None, error: StoreError | None) -> list[Trouble]:
        """Gives it if it is news."""
        told = self._problems.pop(tenant, None)
        if error is not None:
            self._problems[tenant] = error.problem
        return [] if told == self._problems.get(tenant) else [Trouble(tenant, error)]


def watch(
    store: Gateway,
    tenants: Sequence[str] | None,
    scopes: Sequence[Scope],
    pattern: Glob | str | None,
    *,
    initial: bool = True,
) -> AsyncGenerator[Event | Trouble | None, None]:
    """As `Store.watch`, with a None after each round."""
    glob = as_glob(pattern)
    prefixes = [Ref(scope, glob.prefix if glob else "") for scope in scopes]
    return watch_under(store, tenants, prefixes, glob, initial=initial, every=_EVERY_SECONDS)


async def watch_under(
    store: Gateway,
    tenants: Sequence[str] | None,
    prefixes: Sequence[Ref],
    glob: Glob | None,
    *,
    initial: bool,
    every: float,
) -> AsyncGenerator[Event | Trouble | None, None]:
    """As `watch`. Under a prefix of the journal it gives only what is set."""
    scanner = Scanner(
        store, tenants, prefixes, glob, every=every, quiet=not initial, keeps_values=True
    )
    news = Troubles().note
    with contextlib.closing(scanner):
        while True:
            failure = None
            try:
                async with contextlib.aclosing(scanner.round()) as looked_at:
                    async for tenant in looked_at:
                        for trouble in news(None, None) + news(tenant.name, tenant.failure):
                            yield trouble
                        for events in _changes(scanner, tenant):
                            for event in events:
                                yield event
                            await asyncio.sleep(0)
                for event in _expiries(scanner):
                    yield event
            except StoreError as error:
                if error is not scanner.outage:
                    raise
                failure = error
            for trouble in news(None, failure):
                yield trouble
            yield None
            await scanner.rest()


async def patiently(
    watched: AsyncGenerator[Event | Trouble | None, None],
) -> AsyncGenerator[Event, None]:
    """The events alone. Trouble is raised if it is there from the start, or lasts a minute."""
    troubles: dict[str | None, StoreError] = {}
    give_up, started = 0.0, False
    async with contextlib.aclosing(watched):
        async for item in watched:
            if isinstance(item, Event):
                yield item
            elif item is None:
                if troubles and (not started or time.monotonic() > give_up):
                    raise next(iter(troubles.values()))
                started = True
            elif item.error is None:
                del troubles[item.tenant]
            else:
                give_up = give_up if troubles else time.monotonic() + _PATIENCE_SECONDS
                troubles[item.tenant] = item.error


def _changes(scanner: Scanner, tenant: Scanned) -> Iterator[list[Event]]:
    if tenant.failure is not None:
        return
    for differences in tenant.finder.differences():
        with scanner.working():
            events = [event for found in differences for event in _events(tenant, found)]
            tenant.finder.accept(differences, tenant.seen)
        yield events


def _expiries(scanner: Scanner) -> Iterator[Event]:
    """By the time at which the round began, so that a renewal before then has been seen."""
    now = scanner.started
    numbers = scanner.shadow.with_expired(now)
    for tenant in list(scanner.tenants.values()) if numbers else ():
        if tenant.finder.number in numbers and tenant.failure is None:
            while expired := tenant.finder.expire(now):
                for ref, _, before, end in expired:
                    address = Address(tenant.name, ref.workflow, ref.key)
                    yield Event(EventKind.EXPIRE, address, None, before, end, now, end or now)


def _events(tenant: Scanned, difference: Difference) -> Iterator[Event]:
    ref, stored, before, end = difference
    if stored is None and ref.scope is Space.JOURNAL:
        return
    address, after, seen = Address(tenant.name, ref.workflow, ref.key), tenant.after, tenant.seen
    row, at = unless_expired(stored, seen), own_time(stored, before, after, seen)
    if end is None:
        before = None
    elif row is None and stored is not None:  # its TTL was cut short
        at = max(at if at < seen else after or seen, stored.expires_at or seen)
        yield Event(EventKind.EXPIRE, address, None, before, after, seen, at)
    elif end <= seen if row is None else end <= (row.updated_at or 0) <= seen:
        yield Event(EventKind.EXPIRE, address, None, before, after, seen, end)
        before = end = None
    elif row is None:
        yield Event(EventKind.DELETE, address, None, before, after, seen, seen)
    if row is not None:
        entry = Entry.of(tenant.name, ref, row)
        yield Event(EventKind.SET, address, entry, before, after, seen, at, end is None)
