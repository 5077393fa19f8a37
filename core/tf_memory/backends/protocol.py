"""The seam under the rules: the little that a backend must offer."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

from tf_memory.backends.sweeps import Delta, by_scanning
from tf_memory.model.columns import ColumnPage, Columns
from tf_memory.model.errors import UnsupportedError
from tf_memory.model.query import PREFIX_ROWS, Count, Item, Page, Query, pages
from tf_memory.model.rows import EVERY_SPACE, Ref, Row, Rows, Space
from tf_memory.model.sealed import Encryption
from tf_memory.model.standby import Standby
from tf_memory.model.times import system_clock

if TYPE_CHECKING:
    from tf_memory.sealing.cipher import DataKey
    from tf_memory.sealing.master_key import MasterKey

Decide: TypeAlias = Callable[[dict[Ref, Row | None]], Rows]


@dataclass(frozen=True, slots=True)
class Options:
    """What the caller of `open` asked for."""

    read_only: bool = False
    durable: bool = True
    timeout: float = 5.0
    """Seconds to wait for a lock or a server."""
    has_key: bool = False
    """Whether encryption wraps the backend. If not, it must refuse an encrypted store."""


class Commit(NamedTuple):
    """Read these rows, and write what `decide` makes of them, as one atomic step."""

    refs: Sequence[Ref]
    decide: Decide
    """Takes a new dict, which it may change, with every ref (None if absent) and the rows under
    the prefixes. Gives the rows to write (None deletes): rows of `refs`, and journal rows that
    need no check. It is quick, does no I/O and may be called again; only the writes of the last
    call may be applied."""
    prefixes: Sequence[Ref] = ()
    wait: bool = True
    """False for optional work: raise BusyError rather than wait for a lock."""
    follower: str = ""
    """The id of a standby's follower, if this is its commit. See `Backend.enforce_standby`."""
    sealing: str = ""
    """The `sealing_of` the record by which its values are sealed. See `Backend.swap_encryption`."""


class Backend(ABC):
    """Stores rows for many tenants. It knows nothing of TTLs, limits or the journal.

    A tenant that does not exist reads as empty, and only a commit that writes creates it.
    Keys and values are exact, whatever bytes they hold. Every failure is a `StoreError`.
    The constructor does no I/O, and any call but `close` connects if it must.
    An object is used by one event loop at a time, and never across a fork.
    """

    atomic: ClassVar[bool] = True
    """Whether one commit can write several rows. If not, it writes `refs[0]` alone."""
    remote: ClassVar[bool] = False
    """Whether calls wait for a server, which locks single keys rather than a whole tenant."""
    metered: ClassVar[bool] = False
    """Whether each request costs money, so that none should be made in passing."""

    compacts_all_tenants: ClassVar[bool] = False
    """Whether to `compact` one tenant is to compact them all, as they share their files."""
    encrypts_by_tenant: ClassVar[bool] = False
    """Whether each tenant has a record of encryption of its own, besides the store's."""

    as_of: int | None = None
    """The time, if this is a store as it once was."""
    master_key: "MasterKey | None" = None
    """Set if it is the backend that encrypts."""
    frozen = ""
    """A sentence on why nothing can be written, whatever `read_only` was. It makes the store so."""
    rotates_when_frozen = False
    """Whether its master key can be changed all the same."""

    rows_per_commit = 256
    """Calls that wait together share a commit up to this size."""

    location: str
    """Where the store is, fit to print: it holds no password."""

    __construct: "Callable[[], Backend]"

    def __new__(cls, *arguments: Any, **named: Any) -> Self:
        backend = super().__new__(cls)
        backend.__construct = partial(cls, *arguments, **named)
        return backend

    @abstractmethod
    async def exists(self) -> bool:
        """Whether the store is there. Raises if it cannot be reached or is no store."""

    @abstractmethod
    async def tenants(self) -> list[str]:
        """The names, in any order."""

    @abstractmethod
    async def read(self, tenant: str, ref: Ref) -> Row | None:
        """The row as last committed, expired or not."""

    @abstractmethod
    async def scan(self, tenant: str, query: Query) -> Page:
        """One page, as `Query.select` defines it."""

    @abstractmethod
    async def count(self, tenant: str, query: Query, now: int) -> Count:
        """All rows that match, whatever the query's limit, as `Query.tally` defines it."""

    @abstractmethod
    async def commit(self, tenant: str, commit: Commit) -> None:
        """Apply the writes only if the rows that decided them are still current.

        Either lock the rows before `decide` is called, or write under the precondition that
        they are unchanged and decide again if they are not. Absent rows count too.
        """

    @abstractmethod
    async def close(self) -> None:
        """Let go of everything. No commit is under way."""

    def server_time(self) -> int:
        """The time in epoch milliseconds, with no I/O, for a store that was given no clock.

        A backend that many machines share gives its server's, which must be right in
        `Commit.decide` and after any call: see `ServerClock`.
        """
        return system_clock()

    async def sync_time(self) -> None:
        """Make `server_time` right, with no I/O if it is already."""
        return

    def for_another_loop(self) -> "Backend":
        """An object for the same rows, for another event loop or a forked child. No I/O.

        It may be called on any thread, also after `close`. Unless the rows are on a server they
        may be in this very object, so a new one is made only if it is `remote`.
        """
        if not self.remote:
            raise UnsupportedError(
                f"The backend of {self.location} works only in the event loop that first used it",
                "Open a store in each loop and process, or give the backend a for_another_loop().",
            )
        return self.__construct()

    def leave_loop(self) -> bool:
        """Its event loop is ending, or has ended. If another can take this object over, drop what
        is tied to the old loop and say True; else the object will be closed."""
        return False

    def commit_in_place(self, tenant: str, commit: Commit) -> bool:
        """As `commit`, if that takes no waiting of any kind. Else change nothing and say False."""
        return False

    def prepare_for_threads(self, tenant: str) -> None:
        """On the loop: open what the next two need, which only make the blocking API quicker."""
        return

    def read_from_thread(self, tenant: str, ref: Ref) -> Row | Literal[False] | None:
        """As `read`, on any thread while the loop runs on its own. False leaves it to `read`."""
        return False

    def commit_from_thread(self, tenant: str, commit: Commit) -> bool:
        """As `commit_in_place`, but on any thread, and it may wait for the disk."""
        return False

    def folds(self, query: Query) -> bool:
        """Whether `scan` and `count` can answer this `folded` query. If not, we sift its rows."""
        return False

    async def has_tenant(self, tenant: str) -> bool:
        """Whether `tenants` would give this name, which may be any text."""
        return tenant in await self.tenants()

    async def read_together(self, tenant: str, refs: Sequence[Ref]) -> dict[Ref, Row | None]:
        """The rows; from one snapshot if the backend has them."""
        return {ref: await self.read(tenant, ref) for ref in refs}

    async def read_prefixes(self, tenant: str, prefixes: Sequence[Ref]) -> dict[Ref, Row | None]:
        """The rows that a commit reads for its prefixes, by `scan` and so under no lock."""
        rows: dict[Ref, Row | None] = {}
        for scope, prefix in dict.fromkeys(prefixes):
            room = PREFIX_ROWS
            async for items in pages(partial(self.scan, tenant), Query(scope, prefix, limit=room)):
                rows.update((item.ref, item.row) for item in items[:room])
                if (room := room - len(items)) <= 0:
                    break
        return rows

    async def census(self, tenant: str, now: int) -> dict[str, Count]:
        """The counts of every workflow that has a row."""
        return {
            workflow: await self.count(tenant, Query(workflow), now)
            for workflow in await self.workflows(tenant)
        }

    async def workflows(self, tenant: str) -> list[str]:
        """The ids of the workflows that have a row, in byte order."""
        found: list[str] = []
        query = Query(Space.WORKFLOWS, reverse=True, limit=1, preview=0)
        while (page := await self.scan(tenant, query)).items:
            workflow = str(page.items[0].ref.scope)
            found.append(workflow)
            query = query.following(Page([Item(Ref(workflow, ""), Row(""), 0)], True))
        return found[::-1]

    async def dump(self, tenant: str) -> AsyncGenerator[list[Item], None]:
        """Every row of `EVERY_SPACE` in key order; from one snapshot if the backend has them."""
        for space in EVERY_SPACE:
            async for items in pages(partial(self.scan, tenant), Query(space)):
                yield items

    async def scan_columns(self, tenant: str, query: Query) -> ColumnPage:
        """As `scan`, for whole values in key order. Bulk work needs no object for each row."""
        page = await self.scan(tenant, query)
        return ColumnPage(Columns.of_items(page.items), page.more)

    async def dump_columns(self, tenant: str) -> AsyncGenerator[tuple[Space, Columns], None]:
        """As `dump`, each page of one space."""
        async with contextlib.aclosing(self.dump(tenant)) as dumped:
            async for items in dumped:
                for space, some in groupby(items, lambda item: item.ref.space):
                    yield space, Columns.of_items(list(some))

    async def versions(self, tenants: Sequence[str], whole: bool) -> list[Hashable | None]:
        """A token as of `version` for each, cheap enough for thousands to be asked about often.

        `whole` says that the caller will sweep all rows of a tenant whose token has changed.
        """
        return [await self.version(tenant) for tenant in tenants]

    def sweep(self, tenant: str, prefixes: Sequence[Ref], memo: Any) -> AsyncGenerator[Delta, None]:
        """The rows under these prefixes that differ from those of the sweep that gave `memo`.

        With no memo that is all of them. See `sweeps.py`.
        """
        return by_scanning(partial(self.scan, tenant), prefixes, memo)

    async def let_go(self, tenant: str) -> None:
        """Free what is held for a tenant that will not be used for a while."""
        return

    async def incarnation(self, tenant: str) -> str | None:
        """None if there is no such tenant. The text differs once another has taken its place."""
        return "tenant" if await self.has_tenant(tenant) else None

    async def compact(self, tenant: str, refs: Iterable[Ref] | None = None) -> list[str]:
        """Remove the traces of deleted and overwritten rows. It is safe beside writers.

        `refs` were just erased: do what is safe unasked. With none, an operator asks for all.
        Gives a sentence for each kind of trace that may remain; none if nothing does. It is an
        `UntilCompacted` if another call can remove that.
        """
        return []

    async def require_droppable(self, tenant: str) -> None:
        """Raise if the tenant must not be dropped, or cannot be. No row of it has gone yet."""
        return

    async def remove_tenant(self, tenant: str) -> None:
        """Its rows were just deleted. Stop listing it, unless another writer has added a row."""
        return

    async def dropped_tenants(self) -> list[str]:
        """Those that are no longer listed, but still have their own record of encryption."""
        return []

    async def standby(self) -> Standby | None:
        """The store's record of being a standby, or of having been one."""
        return None

    async def swap_standby(self, seen: Standby | None, new: Standby) -> bool:
        """Replace that record, if it is still as `seen`. It creates a store that is not there."""
        raise UnsupportedError(
            f"The backend of {self.location} cannot be a standby", "Use SQLite, PostgreSQL or S3."
        )

    async def enforce_standby(self, record: Standby) -> None:
        """Its follower was just swapped in. Once this returns, no write of an earlier one lands.

        Every commit that writes must then meet `require_writer`, whoever has the store open. With
        no follower a promotion has begun, and other writers may be let in.
        """
        return

    async def encryption(self, tenant: str) -> Encryption | None:
        """The record of the tenant's encryption as it is now; with no name, the store's."""
        return None

    async def swap_encryption(
        self, tenant: str, seen: Encryption | None, new: Encryption | None
    ) -> bool:
        """Replace that record, if it is still as `seen`. It creates a store that is not there.

        Once this returns, every commit that writes must meet `require_sealing`. That holds also
        if `new` is as `seen`, as the call that wrote it may have been cut short.
        """
        raise UnsupportedError(
            f"The backend of {self.location} cannot be encrypted", "Use SQLite, PostgreSQL or S3."
        )

    @property
    def as_stored(self) -> "Backend":
        """The backend that gives the values as they are stored, sealed or not."""
        return self

    def data_key(self) -> "DataKey | None":
        """For copies of values that are kept outside the store. None if it is plain."""
        return None

    def store_origin(self) -> str:
        """Names the store for its recording, alike from any folder. It asks no server."""
        return self.location.rstrip("/")

    async def doubts(self, tenant: str | None) -> list[str]:
        """Sentences on why its rows may not be what the tenant, or the store, held `as_of` then."""
        return []

    async def leftovers(self, tenant: str) -> AsyncGenerator[list[tuple[Ref, Row]], None]:
        """What it keeps of keys besides their rows: a deleted one's name, or a second copy.

        To write or delete such a key, and then `compact` it, must remove that.
        """
        yield []

    async def origin(self, tenant: str) -> str:
        """Names the tenant for its copies: unlike `identity`, the same on another day."""
        return f"{self.location.rstrip('/')} {tenant}"

    async def version(self, tenant: str) -> Hashable | None:
        """A cheap token that differs once the tenant has changed, or None if there is none."""
        return None

    async def writable(self, tenant: str) -> bool:
        """False if this user is known to lack the right to write the tenant."""
        return True

    async def sole_tenant(self) -> str | None:
        """The name of the tenant, if this store can hold only one."""
        return None

    async def identity(self, tenant: str) -> Hashable:
        """Equal for two stores if this tenant's rows are the very same rows in both."""
        return type(self), self.location.partition("://")[2].rstrip("/"), tenant
