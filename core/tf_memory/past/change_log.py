"""The latest changes that this process has seen, in bounded memory. It keeps nothing for later."""

import asyncio
import contextlib
from collections import deque
from dataclasses import replace
from datetime import timedelta

from tf_memory.api.browsing import Address, Entry
from tf_memory.api.store import Store, gateway_to_all
from tf_memory.api.watching import Event, Trouble, watch_under
from tf_memory.engine.changes import KEPT_BYTES
from tf_memory.model.arguments import checked
from tf_memory.model.errors import StoreError
from tf_memory.model.rows import Space
from tf_memory.past.recorder import JOURNAL_ENTRIES, RECORDED
from tf_memory.recording import erasure

_MOST_EVENTS, _MOST_CHARACTERS = 5000, 4_000_000
_ROUNDS_UNTIL_IDLE, _IDLE_FACTOR = 10, 5
_FEW_TENANTS, _FEW_KEYS = 100, 20_000


@checked
class ChangeLog:
    """Follows a whole store, or one key, from `start` until `close`.

    It holds the last 5,000 changes, or fewer if they are large. Of a value over 4,096 characters
    it keeps the start. An erase or a purge, by anyone, takes that tenant's changes out of it.
    """

    def __init__(
        self, store: Store, only: Address | None = None, *, every: timedelta = timedelta(seconds=1)
    ) -> None:
        self.only = only
        self.events: deque[Event] = deque()
        """Oldest first."""
        self.since: int | None = None
        """It has what was seen from this time on. None until every key has been read once."""
        self.count = 0
        """How many changes it has ever seen."""
        self.erasures = 0
        """How often it has had to forget. Whoever has copied `events` must then forget too."""
        self.troubles: dict[str | None, StoreError] = {}
        """By tenant; None is the whole store."""
        self.attended = False
        """Unless someone is looking, a store that has been quiet is asked a fifth as often."""
        self._store, self._every = store, every.total_seconds()
        self._characters = 0
        self._task: asyncio.Task[None] | None = None

    @property
    def running(self) -> bool:
        """Whether it was started, and has neither failed nor been closed."""
        return self._task is not None and not self._task.done()

    def start(self) -> None:
        """Follow in the background, unless it does already. It first reads every key once."""
        if not self.running:
            self.since, self.troubles = None, {}
            self._task = asyncio.create_task(self._follow())

    async def close(self) -> None:
        """Stop, and forget everything, as an erase would no longer be noticed."""
        task, self._task, self.since = self._task, None, None
        if task is not None:
            task.cancel()
            await asyncio.wait([task])

    def of(self, address: Address) -> list[Event]:
        """One key's changes, newest first."""
        return [event for event in reversed(self.events) if event.address == address]

    async def _follow(self) -> None:
        only, store = self.only, gateway_to_all(self._store)
        tenants, prefixes = None, RECORDED
        if only is not None:
            tenants, prefixes = [only.tenant], (only.ref, JOURNAL_ENTRIES)
        watched = watch_under(store, tenants, prefixes, None, initial=False, every=self._every)
        quiet_rounds = 0
        try:
            async with contextlib.aclosing(watched):
                async for item in watched:
                    self._take(item)
                    quiet_rounds = quiet_rounds + 1 if item is None else 0
                    if quiet_rounds > _ROUNDS_UNTIL_IDLE and not self.attended:
                        await asyncio.sleep(self._every * _IDLE_FACTOR)
        except StoreError as error:
            self.troubles[None] = error
        finally:
            self._forget(None)

    def _take(self, item: Event | Trouble | None) -> None:
        if item is None:
            self.since = self._store.now() if self.since is None else self.since
        elif isinstance(item, Trouble):
            self.troubles.pop(item.tenant, None)
            if item.error is not None:
                self.troubles[item.tenant] = item.error
        elif item.entry is not None and item.entry.ref.scope is Space.JOURNAL:
            if erasure.among([item.entry.row]):
                self._forget(item.address.tenant)
        elif self.only in (None, item.address):
            self._add(replace(item, entry=item.entry and _start_of(item.entry)))

    def _add(self, event: Event) -> None:
        self.events.append(event)
        self.count += 1
        self._characters += _size(event)
        while len(self.events) > _MOST_EVENTS or self._characters > _MOST_CHARACTERS:
            oldest = self.events.popleft()
            self._characters -= _size(oldest)
            self.since = oldest.seen

    def _forget(self, tenant: str | None) -> None:
        self.events = deque(e for e in self.events if tenant not in (None, e.address.tenant))
        self._characters = sum(map(_size, self.events))
        self.erasures += 1


@checked
async def is_cheap_to_follow(store: Store) -> bool:
    """Whether a `ChangeLog` of the whole store costs so little that nobody need ask for it."""
    if store.metered or store.as_of is not None:
        return False
    if len(names := await store.tenants()) > _FEW_TENANTS:
        return False
    keys = 0
    for name in names:
        with contextlib.suppress(StoreError):  # the log has it among its troubles
            summary = await store.tenant(name).summary()
            keys += summary.records + sum(each.count.total for each in summary.workflows)
        if keys > _FEW_KEYS:
            return False
    return True


def _start_of(entry: Entry) -> Entry:
    return replace(entry, row=entry.row._replace(value=entry.value[:KEPT_BYTES]))


def _size(event: Event) -> int:
    rows = event.before, event.entry and event.entry.row
    return len(event.key) + sum(len(row.value) for row in rows if row)
