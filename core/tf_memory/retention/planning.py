"""The preview of a purge: exactly what it may remove, in a private temporary file."""

from collections.abc import AsyncIterator, Iterable, Iterator
from datetime import datetime
from itertools import chain, groupby
from typing import NamedTuple

from tf_memory.admin.bulk import Progress
from tf_memory.api.browsing import Address, Entry
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.cautions import cautions
from tf_memory.engine.batches import BATCH_ROWS, chunks
from tf_memory.engine.scratch import Fields, KeyList, Scratch
from tf_memory.model.arguments import checked
from tf_memory.model.rows import Ref, Row, Space, new_tuple
from tf_memory.retention.policy import Policy
from tf_memory.retention.status import Links, RetentionState, Status
from tf_memory.retention.surveying import Instant, Survey, Surveyor, resolve_instant

_DUE = RetentionState.DUE


class Planned(NamedTuple):
    """A due row, as it was previewed."""

    ref: Ref
    fingerprint: bytes
    size: int
    status: Status
    links: Links

    def matches(self, row: Row) -> bool:
        return row.fingerprint() == self.fingerprint


class PurgePlan:
    """One tenant's due records and expired workflow keys. `len` counts both."""

    def __init__(self, tenant: Tenant, policy: Policy, survey: Survey, due: KeyList) -> None:
        self.tenant = tenant.name
        self.policy = policy
        self.survey = survey
        self._due = due
        self._tenant = tenant

    @property
    def as_of(self) -> datetime:
        """The time at which its keys are due."""
        return self.survey.as_of

    @property
    def records(self) -> int:
        """How many records are due."""
        return self.survey.due

    @property
    def expired(self) -> int:
        """How many workflow keys have expired."""
        return self.survey.expired

    @property
    def bytes(self) -> int:
        """The bytes of all these keys and their values."""
        return self.survey.due_bytes + self.survey.expired_bytes

    async def entries(self) -> AsyncIterator[tuple[Entry, Status]]:
        """Records in key order, then workflow keys. One that has changed since is left out."""
        gateway = gateway_of(self._tenant)
        due = _planned(chain(self._due.items(Space.RECORDS), self._due.items(Space.WORKFLOWS)))
        for batch in chunks(due, BATCH_ROWS, lambda planned: planned.size):
            rows = await gateway.each(gateway.read, [planned.ref for planned in batch])
            for planned, row in zip(batch, rows, strict=True):
                if row is not None and planned.matches(row):
                    yield Entry(self.tenant, planned.ref, row, planned.size), planned.status

    async def cautions(self) -> list[str]:
        """What a confirmation must say of these keys' host."""
        due = (Address(self.tenant, None, ref.key) for ref, _ in self._due.items(Space.RECORDS))
        return await cautions(self._tenant, due, deleting=True, purging=True)

    def __len__(self) -> int:
        return self.records + self.expired


@checked
async def plan_purge(
    tenant: Tenant, policy: Policy, as_of: Instant = None, progress: Progress | None = None
) -> PurgePlan:
    """What a purge would remove. Nothing is changed.

    A plan for a future time can be looked at, but not applied.
    """
    surveyor = Surveyor(tenant, policy, await resolve_instant(tenant, as_of))
    due = Scratch().new_list()
    async for page in surveyor.walk(progress):
        due.extend_groups(
            (ref, (row.fingerprint(), size, found[1:-1], links[:]), links.group or None, links.rank)
            for (ref, row, size), found in page
            if found.state is _DUE
            for links in [found.links]
        )
    return PurgePlan(tenant, policy, surveyor.survey(), due)


def groups_of(plan: PurgePlan) -> Iterator[tuple[list[Planned], Iterator[Planned]]]:
    """The heads of each group, and its other rows. Rows in no group make one without heads."""
    for _, rows in groupby(_planned(plan._due.by_group()), lambda row: row.links.group):  # noqa: SLF001
        yield _heads_apart(rows)


def _heads_apart(rows: Iterator[Planned]) -> tuple[list[Planned], Iterator[Planned]]:
    heads: list[Planned] = []
    for row in rows:
        if not row.links.rank:
            return heads, chain([row], rows)
        heads.append(row)
    return heads, iter(())


def _planned(rows: Iterable[tuple[Ref, Fields]]) -> Iterator[Planned]:
    for ref, (fingerprint, size, status, links) in rows:
        status, links = new_tuple(Status, (_DUE, *status)), new_tuple(Links, links)
        yield new_tuple(Planned, (ref, fingerprint, size, status, links))
