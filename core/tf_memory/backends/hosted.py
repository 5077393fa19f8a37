"""What a backend offers besides, if its tenants can be the live files of a host."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence

from tf_memory.backends.protocol import Backend, Commit
from tf_memory.hosts.host import RunningHost
from tf_memory.hosts.triggerfish_search import AS_THEY_ARE, Unindexed
from tf_memory.model.catalog import Catalog, Run
from tf_memory.model.rows import Ref
from tf_memory.model.whole_words import Match, Word


class HostedBackend(Backend):
    """SQLite's backend is the only one."""

    @abstractmethod
    async def commit(
        self,
        tenant: str,
        commit: Commit,
        beside_host: bool = False,
        unindexed: Unindexed = AS_THEY_ARE,
    ) -> None:
        """As `Backend.commit`. The host's search rows follow, or are as `unindexed` says.

        Unless `beside_host`, each try for the lock is refused if there is a `running_host`.
        """

    @abstractmethod
    async def catalog(self, tenant: str, runs: bool) -> Catalog:
        """What the tenant's host knows of its workflows and, if asked, of their runs."""

    async def runs(self, tenant: str, workflow: str, before: int | None, limit: int) -> list[Run]:
        """The last of the workflow's ended runs that started by that time, latest first."""
        return []

    async def other_tables(self, tenant: str, word: Word) -> dict[str, Counter[Match] | None]:
        """The tables of the file that are not ours to change, and how many rows have each match.

        None for a table that we never read.
        """
        return {}

    async def write_lock_keeper(self, tenant: str) -> RunningHost | None:
        """The program that keeps the write lock of a host which should never keep it."""
        return None

    @abstractmethod
    async def running_host(self, tenant: str) -> RunningHost | None:
        """The running program whose own writes would fail on our lock, if there is one."""

    @abstractmethod
    def is_at_risk(self, tenant: str) -> bool:
        """A glance, with no waiting: whether the open file has a `running_host`."""

    def is_alone(self, tenant: str) -> bool:
        """A glance: whether no other process has the file open, nor would fail if it did."""
        return False

    @abstractmethod
    async def unindexed(self, tenant: str, refs: Sequence[Ref], or_no_index: bool) -> set[Ref]:
        """Those of these records that the host keeps out of its search index.

        A file that has no index yet keeps none out, unless `or_no_index`.
        """
