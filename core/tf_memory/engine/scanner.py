"""Looking for changes in many tenants, again and again, within a share of one core."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from tf_memory.engine.changes import Finder, Shadow
from tf_memory.engine.gateway import Gateway
from tf_memory.model.errors import ClosedError, StoreError
from tf_memory.model.globs import Glob
from tf_memory.model.rows import Ref, Space, to_bytes

BUSY_SHARE = 0.13
_IDLE_SHARE = 0.01
_LISTING_SHARE = 0.004
_LONGEST_IDLE_REST = 1.5
_FREE_WAIT_SECONDS = 0.1
"""So much of the wait for a server is taken for the network's delay, and the rest for its work."""
_SECONDS_PER_METERED_REQUEST = 2.0
_TENANTS_KEPT_OPEN, _OPEN_SECONDS = 48, 3.0
_RETRY_SECONDS = 1.0
_LAST_LOOK_SECONDS = 30.0
"""A commit that waits for the disk shows in a file's times well before it can be read."""


@dataclass(slots=True)
class Scanned:
    """One tenant under a scanner. Times are the store's, in epoch milliseconds."""

    finder: Finder
    after: int | None = None
    """What the last look found happened after this. None if no earlier look tells."""
    seen: int = 0
    """And by this."""
    failure: StoreError | None = None
    """Why the last look failed."""
    is_first: bool = True
    """Whether the last look was the first that succeeded, or none has yet."""
    checked: int | None = None
    """The finder has every change up to this time."""
    token: Hashable = None
    look_at: float = -math.inf
    """The monotonic time of its next look, if its token stays the same."""

    @property
    def name(self) -> str:
        return self.finder.gateway.tenant

    def look_again(self) -> None:
        """In the next round, whatever the tenant's token says."""
        self.look_at = -math.inf


class Scanner:
    """Keeps a `Finder` for each tenant. Call `round` and `rest` in turn, then `close`.

    With no `tenants` it takes all, and new ones as they come. `prepare` is awaited ahead of each
    look, and `every` is the shortest rest in seconds. If `quiet`, the rows of the first round are
    no differences.
    """

    def __init__(
        self,
        store: Gateway,
        tenants: Sequence[str] | None,
        prefixes: Sequence[Ref],
        glob: Glob | None = None,
        *,
        every: float,
        quiet: bool = False,
        keeps_values: bool = False,
        prepare: Callable[[Scanned], Awaitable[None]] | None = None,
    ) -> None:
        self.tenants: dict[str, Scanned] = {}
        self.shadow = Shadow()
        self.started = 0
        """The store's time at the start of the last round."""
        self.listed: int | None = None
        """And when the tenants were last listed."""
        self.pause = every
        """Seconds of the last rest."""
        self.outage: StoreError | None = None
        """The last error of the store as a whole. Any other from `round` ends the scanner."""
        self._store = store.of_tenant("")
        self._open: dict[str, float] = {}
        """When tenants were last read, by the monotonic clock, the latest at the end."""
        self._fixed = tenants is not None
        self._new_finder: Callable[[str], Finder] = lambda name: Finder(
            self.shadow, store.of_tenant(name), prefixes, glob, keeps_values=keeps_values
        )
        self._whole = Ref(Space.WORKFLOWS, "") in prefixes
        self._every, self._quiet, self._prepare = every, quiet, prepare
        self._list_at = self._ended = -math.inf
        self._cost, self._requests, self._looked, self._rounds = 0.0, 0, False, 0
        for name in tenants or ():
            self.add(name)

    def add(self, name: str, after: int | None = None) -> Scanned:
        """Scan this tenant too, even if the store does not list it."""
        if name not in self.tenants:
            self.tenants[name] = Scanned(self._new_finder(name), checked=after)
        return self.tenants[name]

    def drop(self, name: str) -> None:
        self.tenants.pop(name).finder.forget()

    async def round(self) -> AsyncGenerator[Scanned, None]:
        """Look at each tenant that may have changed, and give it. Its `failure` says how it went.

        Raises the `outage` if the store as a whole cannot be reached.
        """
        self._cost, self._requests, self._looked = 0.0, 0, False
        try:
            try:
                due = await self._due()
            except StoreError as error:
                self.outage = None if isinstance(error, ClosedError) else error
                raise
            for tenant, token in due:
                with self.working():
                    await self._look(tenant, token)
                yield tenant
                self.note_use(tenant.name)
                with self.working():
                    await self._let_go()
            await self._let_go()
            self._rounds += 1
        finally:
            self._ended = time.monotonic()

    async def rest(self) -> None:
        """For so long that the work stays within its share. The first round's is not counted."""
        cost = self._cost if self._rounds > 1 else 0.0
        self.pause = max(self._every, cost / BUSY_SHARE - cost)
        if not self._looked:
            self.pause = max(self.pause, min(cost / _IDLE_SHARE, _LONGEST_IDLE_REST))
        if self._store.metered:
            self.pause = max(self._every, max(self._requests, 1) * _SECONDS_PER_METERED_REQUEST)
        await asyncio.sleep(self._ended + self.pause - time.monotonic())

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Count this in the cost of the round."""
        wall, cpu = time.monotonic(), time.process_time()
        try:
            yield
        finally:
            wall, cpu = time.monotonic() - wall, time.process_time() - cpu
            remote = self._store.remote
            self._cost += max(min(wall, cpu), wall - _FREE_WAIT_SECONDS if remote else 0)

    def note_use(self, name: str) -> None:
        """The tenant's file was just read, and is to be let go of in a while."""
        self._open.pop(name, None)
        self._open[name] = time.monotonic()

    def list_again(self) -> None:
        """In the next round, however costly that is."""
        self._list_at = -math.inf

    def close(self) -> None:
        self.shadow.scratch.close()

    async def _let_go(self) -> None:
        """Of all but a few files. One that stays open keeps a host that stops from tidying up."""
        idle_since = time.monotonic() - _OPEN_SECONDS if self._store.read_only else -math.inf
        for name, looked_at in list(self._open.items()):
            if len(self._open) <= _TENANTS_KEPT_OPEN and looked_at > idle_since:
                return
            del self._open[name]
            with contextlib.suppress(StoreError):
                await self._store.of_tenant(name).let_go()

    async def _due(self) -> list[tuple[Scanned, Hashable]]:
        self.started = await self._store.synced_now()
        if not self._fixed and time.monotonic() >= self._list_at:
            await self._list(self.started)
        with self.working():
            tokens = await self._store.versions(list(self.tenants), self._whole)
            self._requests += len(tokens)
            pairs = zip(self.tenants.values(), tokens, strict=True)
            return [pair for pair in pairs if self._is_due(*pair, self.started)]

    async def _list(self, now: int) -> None:
        cpu = time.process_time()
        for name in sorted(await self._store.tenants(), key=to_bytes):
            self.add(name, self.listed)
        self.listed = now
        self._requests += 1
        self._list_at = time.monotonic() + min(time.process_time() - cpu, 0.25) / _LISTING_SHARE

    def _is_due(self, tenant: Scanned, token: Hashable, now: int) -> bool:
        if token != tenant.token or time.monotonic() >= tenant.look_at:
            return True
        if token is not None and tenant.failure is None:
            tenant.checked = now
        return token is None and tenant.failure is None

    async def _look(self, tenant: Scanned, token: Hashable) -> None:
        finder, started, began = tenant.finder, self._store.now(), time.monotonic()
        changed, tenant.token, self._looked = token != tenant.token, token, True
        tenant.is_first = not tenant.seen
        try:
            if self._prepare is not None:
                await self._prepare(tenant)
            await finder.look(accepted=self._quiet and tenant.is_first and not tenant.checked)
        except StoreError as error:
            if isinstance(error, ClosedError) or self.shadow.scratch.failed:
                raise
            tenant.failure = error.at(tenant.name)
            spent = time.monotonic() - began
            tenant.look_at = time.monotonic() + max(_RETRY_SECONDS, spent / BUSY_SHARE)
            return
        except BaseException:
            tenant.look_again()
            raise
        finally:
            self._requests += max(finder.pages - 1, 0)
        unsure = changed and not tenant.is_first and not finder.gateway.remote
        tenant.look_at = time.monotonic() + _LAST_LOOK_SECONDS if unsure else math.inf
        tenant.after, tenant.checked, tenant.seen = tenant.checked, started, self._store.now()
        tenant.failure = None
