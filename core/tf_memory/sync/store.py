"""The store, its tenants and their journals, with blocking calls."""

import contextlib
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Self

import tf_memory
from tf_memory.model.errors import ClosedError
from tf_memory.sealing.master_key import MasterKey
from tf_memory.sync.bridge import Bridge
from tf_memory.sync.memory import Records, WorkflowMemory
from tf_memory.sync.methods import iterating, on_loop, plain


class Journal:
    """A tenant's record of who changed what, when and why: `tenant.journal`."""

    def __init__(self, bridge: Bridge, journal: tf_memory.Journal) -> None:
        self._bridge = bridge
        self._async = journal

    entries = iterating(tf_memory.Journal.entries)
    changes = iterating(tf_memory.Journal.changes)
    of_key = iterating(tf_memory.Journal.of_key)
    standing = iterating(tf_memory.Journal.standing)
    entry = on_loop(tf_memory.Journal.entry)
    later_write = on_loop(tf_memory.Journal.later_write)
    mentions_workflow = on_loop(tf_memory.Journal.mentions_workflow)
    latest = on_loop(tf_memory.Journal.latest)


class Tenant:
    """One customer's or one program's state, as `tf_memory.Tenant`. Its own methods only look."""

    def __init__(self, bridge: Bridge, tenant: tf_memory.Tenant) -> None:
        self._bridge = bridge
        self._async = tenant
        self.name = tenant.name
        self.storage = Records(bridge, tenant.storage)
        """Its records."""
        self.journal = Journal(bridge, tenant.journal)
        """Its history of changes on record."""

    def workflow(self, id: str) -> WorkflowMemory:
        """The memory of the workflow with this id, with no I/O. InputError if it can be no id."""
        return WorkflowMemory(self._bridge, self._async.workflow(id))

    entries = iterating(tf_memory.Tenant.entries)
    entry = on_loop(tf_memory.Tenant.entry)
    page = on_loop(tf_memory.Tenant.page)
    count = on_loop(tf_memory.Tenant.count)
    catalog = on_loop(tf_memory.Tenant.catalog)
    runs = on_loop(tf_memory.Tenant.runs)
    running_host = on_loop(tf_memory.Tenant.running_host)
    summary = on_loop(tf_memory.Tenant.summary)
    namespaces = on_loop(tf_memory.Tenant.namespaces)
    find_workflow = on_loop(tf_memory.Tenant.find_workflow)
    version = on_loop(tf_memory.Tenant.version)

    def __repr__(self) -> str:
        return repr(self._async)


class Store:
    """Holds tenants. `tf_memory.sync.open` gives one, for any thread and any forked child.

    Close it, use `with`, or leave it open until the program ends.
    """

    def __init__(self, store: tf_memory.Store, bridge: Bridge | None = None) -> None:
        self._bridge = bridge or Bridge(store)
        self._async = store
        self.choice = store.choice
        """How it came to be this store."""
        self.location = store.location
        """Where the store is, with no password in it."""
        self.absolute_location = store.absolute_location
        """As `location`, but the same from any working folder."""
        self.metered = store.metered
        """Whether each request costs money, as on S3."""
        self.as_of = store.as_of
        """The time in epoch milliseconds, if this is the store as it was; else None."""

    @property
    def read_only(self) -> bool:
        """Whether it refuses every write: it was opened so, or is `frozen`."""
        return self._async.read_only

    @property
    def master_key(self) -> MasterKey | None:
        """The one that it was opened with. Give it to `open` for another store with this key."""
        return self._async.master_key

    @property
    def frozen(self) -> str:
        """Why it cannot be written although nobody asked for that, as a backup; else empty."""
        return self._async.frozen

    @property
    def present(self) -> "Store":
        """The live store, of which this may be the past."""
        return self if self.as_of is None else Store(self._async.present, self._bridge)

    now = plain(tf_memory.Store.now)
    tenants = on_loop(tf_memory.Store.tenants)
    sole_tenant = on_loop(tf_memory.Store.sole_tenant)
    standby = on_loop(tf_memory.Store.standby)
    exists = on_loop(tf_memory.Store.exists)
    require_exists = on_loop(tf_memory.Store.require_exists)
    require_droppable = on_loop(tf_memory.Store.require_droppable)
    doubts = on_loop(tf_memory.Store.doubts)
    watch = iterating(tf_memory.Store.watch, endless=True)

    def tenant(self, name: str, *, actor: str | None = None, reason: str | None = None) -> Tenant:
        """The tenant of this name, with no I/O. With an `actor`, its writes go into the journal.

        Raises InputError for what can be no name.
        """
        return Tenant(self._bridge, self._async.tenant(name, actor=actor, reason=reason))

    def find_tenant(self, typed: str | None = None) -> Tenant:
        """The existing tenant of this name; with no name, the only one. Else NotFoundError."""
        return Tenant(self._bridge, self._bridge.call(self._async.find_tenant, typed))

    def drop_tenant(self, name: str, *, progress: Callable[[int], object] | None = None) -> int:
        """Remove a tenant with its journal, for good. Gives how many live keys and records went.

        `progress` is told the count so far. Raises UnsupportedError for a host's file.
        """
        return self._bridge.call_back(
            lambda call: self._async.drop_tenant(
                name, progress=partial(call.tell, progress) if callable(progress) else progress
            )
        )

    def at(self, time: datetime) -> "Store":
        """The store as its recording has it for that time; see `tf_memory.Store.at`."""
        return Store(self._async.at(time), self._bridge)

    def close(self) -> None:
        """Finish the writes under way and let go, in every thread. A second call does no harm."""
        try:
            with contextlib.suppress(ClosedError):
                self._bridge.call(self._async.close)
        finally:
            if self._async is self._bridge.store:
                self._bridge.stop()

    def __enter__(self) -> Self:
        try:
            self._bridge.call(self._async.__aenter__)
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self._async)
