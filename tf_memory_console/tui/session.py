"""What every screen shares: the store, the operator, and the writes under way."""

import asyncio
from collections.abc import Coroutine, Hashable
from contextvars import ContextVar, copy_context
from datetime import datetime
from typing import Any, TypeVar

from rich.cells import cell_len, set_cell_size

from tf_memory import Address, Operator, Standby, Store, StoreError
from tf_memory.config import Config
from tf_memory.model.sealed import State
from tf_memory.model.times import to_iso
from tf_memory_console.text import Line, labels, stores
from tf_memory_console.text.labels import Catalogs
from tf_memory_console.tui.seen_changes import SeenChanges

T = TypeVar("T")

_CONSENTED: ContextVar[bool] = ContextVar("consented", default=False)


class Session:
    def __init__(
        self,
        store: Store,
        *,
        config: Config | None = None,
        live: bool = False,
        title: str | None = None,
    ) -> None:
        self.store = store
        self._operator = Operator(store, live=live)
        self.config = config or Config()
        self.title = title or store.location
        self.standby: Standby | None = None
        """As it was last read, if the store is one."""
        self.encryption: State | None = None
        """As it was last read, if the store is encrypted."""
        self.options: list[str] = []
        """What a command needs, besides the store, to open it as it is open here."""
        self.appearance: tuple[bool, bool] | None = None
        """Whether the console that switched to this store was dark, and showed local times."""
        self.changed_tenants: list[str] = []
        """Where this console has written, latest first."""
        self.drafts: dict[Address, str] = {}
        """The text of editors that were closed without saving."""
        self.catalogs = Catalogs(store)
        self._writes: set[asyncio.Task[Any]] = set()
        self.present = self
        """The live store's session, if this one is of its past."""
        self.seen = SeenChanges(store, self.poll_seconds)

    @property
    def is_past(self) -> bool:
        return self.present is not self

    async def at(self, time: datetime) -> "Session":
        """A session on the store as it was. Raises StoreError if the recording cannot tell."""
        present = self.present
        past = Session(present.store.at(time), config=self.config, title=self.title)
        past.present = present
        past.options = [*present.options, "--at", to_iso(past.store.now())]
        try:
            await past.store.doubts()
        except BaseException:
            await past.close()
            raise
        return past

    async def read_encryption(self) -> None:
        if self.store.master_key is not None:
            from tf_memory.encryption import state_of

            self.encryption = await state_of(self.store)

    def store_title(self, width: int) -> Line:
        """Which store this is, in so many cells: its name if it has one, else its path's end."""
        return stores.badge(self.store.choice, width - 3)[:1] or self.location(width)

    def location(self, width: int) -> Line:
        title = labels.name(self.title, whole=True)
        if cell_len(title) > width:
            title = "…" + set_cell_size(title[::-1], max(width - 1, 0))[::-1]
        return [(title, "muted")]

    @property
    def operator(self) -> Operator:
        """Only within a `write` that was consented to does it go ahead beside a running host."""
        usual = self._operator
        return Operator(self.store, usual.actor, live=True) if _CONSENTED.get() else usual

    @property
    def metered(self) -> bool:
        """Whether requests cost money, so that nothing may be read that was not asked for."""
        return self.store.metered

    @property
    def poll_seconds(self) -> float:
        return 15.0 if self.metered else 1.0

    def writable(self, tenant: str | None) -> bool:
        return not (self.store.read_only or self.standby or tenant in self.catalogs.read_only)

    async def version(self, tenant: str) -> Hashable:
        """A token that equals an earlier one only if the tenant is known not to have changed."""
        try:
            version = await self.store.tenant(tenant).version()
        except StoreError:  # the read that follows reports it
            version = None
        return object() if version is None else version

    def write(self, work: Coroutine[Any, Any, T], *, consented: bool = False) -> asyncio.Future[T]:
        """Run a change to its end, whatever becomes of the screen that waits for it."""
        context = copy_context()
        context.run(_CONSENTED.set, consented)
        task = asyncio.create_task(work, context=context)
        self._writes.add(task)
        task.add_done_callback(self._writes.discard)
        return asyncio.shield(task)

    async def close(self) -> None:
        if self._writes:
            await asyncio.wait(self._writes)
        await self.seen.close()
        await self.store.close()
