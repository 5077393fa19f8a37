"""The store: what `tf_memory.open` gives."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, Callable, Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tf_memory.api.clearing import delete_all
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.api.watching import Event, Trouble, watch
from tf_memory.backends.protocol import Backend
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.loops import Loops
from tf_memory.engine.reader import CHECK_LOCATION
from tf_memory.journal.ageing import Upkeep
from tf_memory.journal.journaled_gateway import ApplicationGateway, JournaledGateway
from tf_memory.journal.kept_drafts import KeptDrafts
from tf_memory.journal.recorder import Note
from tf_memory.model.arguments import checked
from tf_memory.model.checks import check_name
from tf_memory.model.choice import StoreChoice
from tf_memory.model.errors import InputError, NotFoundError, quoted, some_of, suggest
from tf_memory.model.globs import Glob
from tf_memory.model.rows import EVERY_SPACE, KEY_SPACES, Scope, to_bytes
from tf_memory.model.standby import Standby, unless_promoted
from tf_memory.model.times import (
    MINUTE,
    Clock,
    check_milliseconds,
    checked_clock,
    system_clock,
    to_iso,
    to_ms,
)

if TYPE_CHECKING:
    from tf_memory.sealing.master_key import MasterKey

_CLOCKS_DIFFER = MINUTE


class Store:
    """Holds tenants. `tf_memory.open` gives one; close it, or use `async with`, to let go of it.

    It and its tenants can be used from any thread and event loop, and after a fork.
    """

    def __init__(
        self,
        backend: Backend,
        *,
        read_only: bool = False,
        clock: Clock = system_clock,
        live: bool = False,
        choice: StoreChoice | None = None,
    ) -> None:
        self.choice = choice or StoreChoice(backend.location)
        """How it came to be this store."""
        self._absolute_location = _absolute(backend.location)
        self._loops = Loops(
            backend, checked_clock(clock), read_only=read_only, recording=self.choice.recording
        )
        self.present: Store = self
        """The live store, of which this may be the past."""
        self._closes_present = False
        self._beside_host = live
        self._upkeep = Upkeep(clock)

    @property
    def _backend(self) -> Backend:
        """That of the running loop."""
        return self._loops.committer().backend

    @property
    def location(self) -> str:
        """Where the store is, with no password in it."""
        return self._loops.first_backend.location

    @property
    def absolute_location(self) -> str:
        """As `location`, but the same from any working folder."""
        return self._absolute_location

    @property
    def read_only(self) -> bool:
        """Whether it refuses every write: it was opened so, or is `frozen`."""
        return self._loops.read_only

    @property
    def frozen(self) -> str:
        """Why it cannot be written although nobody asked for that, as a backup; else empty."""
        return self._loops.first_backend.frozen

    @property
    def metered(self) -> bool:
        """Whether each request costs money, as on S3."""
        return self._loops.first_backend.metered

    @property
    def master_key(self) -> "MasterKey | None":
        """The one that it was opened with. Give it to `open` for another store with this key."""
        return self._loops.first_backend.master_key

    @property
    def as_of(self) -> int | None:
        """The time in epoch milliseconds, if this is the store as it was; else None."""
        return self._loops.first_backend.as_of

    @checked
    def at(self, time: datetime) -> "Store":
        """The store as its recording has it for that time: read-only, and with that time as now.

        Close it by itself, before this one. Its first use raises NotFoundError if there is no
        recording or the time is before its start, and another StoreError if it is damaged, newer
        or of another store. In a gap it answers with an InexactWarning; see `doubts`.
        """
        from tf_memory.recording.backend import PastBackend

        present, ms = self.present, to_ms(time)
        if ms > present.now() + _CLOCKS_DIFFER:
            raise InputError(f"{to_iso(ms)} is in the future", "Give a time that has passed.")
        try:
            check_milliseconds(ms, "The time")  # it becomes the past's clock
        except InputError:
            problem = f"{to_iso(ms)} is before the start of any recording"
            raise NotFoundError(problem, "Check the year.") from None
        backend = PastBackend(gateway_to_all(present), self.location, ms)
        past = Store(backend, clock=lambda: ms, choice=self.choice)
        past.present = present
        return past

    @checked
    async def doubts(self, tenant: str | None = None) -> list[str]:
        """Sentences on why the past of the store, or of a tenant, may not be exact; else none."""
        return await self._backend.doubts(tenant)

    def now(self) -> int:
        """The store's clock, in epoch milliseconds. PostgreSQL's, once a call has reached it."""
        return self._loops.now()

    def tenant(self, name: str, *, actor: str | None = None, reason: str | None = None) -> Tenant:
        """The tenant of this name, with no I/O: its first write creates it.

        If an `actor` is named, its writes go into the journal. Raises InputError for what can be no
        name.
        """
        check_name(name, "tenant name")
        parts, live = (self._loops, name, self._upkeep), self._beside_host
        if actor is None:
            return Tenant(ApplicationGateway(*parts, beside_host=live))
        return Tenant(JournaledGateway(*parts, Note(actor, "write", reason), beside_host=live))

    async def tenants(self) -> list[str]:
        """The names of the tenants, in the order of their bytes."""
        return sorted(await self._backend.tenants(), key=to_bytes)

    async def sole_tenant(self) -> str | None:
        """The name of the one tenant that a single file can hold; None for any other store."""
        return await self._backend.sole_tenant()

    async def standby(self) -> Standby | None:
        """If it is a standby: of what, and how far behind. Its writes raise StandbyError then."""
        return unless_promoted(await self._backend.standby())

    async def exists(self) -> bool:
        """False until the first write. So it is for an empty folder, as after a failed mount."""
        return await self._backend.exists()

    async def require_exists(self) -> None:
        """Raise NotFoundError, with the near matches, if there is no store at the location."""
        if not await self.exists():
            near = await asyncio.to_thread(_similar_paths, self.location)
            raise NotFoundError(f"There is no store at {self.location}", near or CHECK_LOCATION)

    @checked
    async def find_tenant(self, typed: str | None = None) -> Tenant:
        """The existing tenant of this name; with no name, the only one.

        Raises NotFoundError, with the near matches, if there is none, and InputError if no name was
        given and one is needed.
        """
        if typed is not None and await self._backend.has_tenant(typed):
            return self.tenant(typed)
        names = await self.tenants()
        if typed is not None:
            require_tenant(typed, names, self.location)
        elif len(names) != 1:
            raise InputError(f"Name a tenant of {self.location}", _listed(names))
        return self.tenant(typed or names[0])

    @checked
    async def require_droppable(self, name: str) -> None:
        """Raise UnsupportedError if the tenant is a host's file, as `drop_tenant` would."""
        await gateway_of(self.tenant(name)).require_droppable()

    @checked
    async def drop_tenant(
        self, name: str, *, progress: Callable[[int], object] | None = None
    ) -> int:
        """Remove a tenant with its history, for good. Gives how many live keys and records went.

        It works in batches, and tells `progress` the count so far. If it is cut short, call it
        again. What others write meanwhile may stay. Raises UnsupportedError for a host's file.
        """
        from tf_memory.recording.erasure import forget_tenant

        self.choice.require_certain()
        gateway = gateway_of(self.tenant(name))
        gateway.require_writable()
        await gateway.require_droppable()
        await self._upkeep.finish()  # else it could write to the journal again
        count = await delete_all(gateway, EVERY_SPACE, progress=progress)
        await gateway.remove_tenant()
        await forget_tenant(gateway)
        KeptDrafts(gateway).remove(lambda ref: True)
        return count

    @checked
    async def watch(
        self,
        pattern: Glob | str | None = None,
        *,
        tenants: Sequence[str] | None = None,
        scopes: Sequence[Scope] = KEY_SPACES,
        initial: bool = True,
    ) -> AsyncGenerator[Event | Trouble, None]:
        """As `WorkflowMemory.watch`, for these tenants, or for all and new ones as they come.

        Without `initial` it gives only changes. A failure never ends it: it gives a `Trouble` when
        one begins, and another when it is over.
        """
        for name in tenants or ():
            check_name(name, "tenant name")
        scopes = list(dict.fromkeys(scopes))
        watched = watch(gateway_to_all(self), tenants, scopes, pattern, initial=initial)
        async with contextlib.aclosing(watched):
            async for item in watched:
                if item is not None:
                    yield item

    async def close(self) -> None:
        """Finish the writes under way and let go, in every thread. A second call does no harm."""
        try:
            await self._upkeep.finish()
        finally:
            await self._loops.close()
            if self._closes_present:
                await self.present.close()

    async def __aenter__(self) -> Self:
        if self.read_only:  # no write will create it, so every read would be a misleading miss
            try:
                await self.require_exists()
            except BaseException:
                await self.close()
                raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<Store {self.location!r}>"


def only_at(store: Store, time: datetime) -> Store:
    """As `Store.at`, for a store that nobody else holds, and that is closed with its past."""
    past = store.at(time)
    past._closes_present = True  # noqa: SLF001
    return past


async def let_go(store: Store) -> None:
    """As `close` for the running loop, but the store can still be used."""
    await store._upkeep.finish()  # noqa: SLF001
    await store._loops.let_go()  # noqa: SLF001


def gateway_to_all(store: Store) -> Gateway:
    """For tools that work on the store as a whole. It leads to each tenant."""
    return Gateway(store._loops, "")  # noqa: SLF001


def require_tenant(typed: str, names: Collection[str], place: str) -> None:
    if typed not in names:
        hint = suggest(typed, names) or _listed(names)
        raise NotFoundError(f"There is no tenant {quoted(typed)} in {place}", hint)


def _absolute(location: str) -> str:
    return location if "://" in location else str(Path(os.path.expanduser(location)).absolute())


def _listed(names: Collection[str]) -> str:
    return f"It has {some_of(names)}." if names else "It has none yet."


def _similar_paths(location: str) -> str:
    """A hint: near matches for the first part of the path that is not there."""
    if "://" in location:
        return ""
    if os.path.exists(os.path.expanduser(location)):
        return f"It holds no database. {CHECK_LOCATION}"
    missing, rest = os.path.expanduser(location).rstrip(os.sep), ""
    while (folder := os.path.dirname(missing)) not in ("", missing) and not os.path.isdir(folder):
        missing, rest = folder, os.sep + os.path.basename(missing) + rest
    try:
        names = os.listdir(folder or ".")
    except OSError:
        return ""
    return suggest(os.path.basename(missing), names, lambda name: os.path.join(folder, name) + rest)
