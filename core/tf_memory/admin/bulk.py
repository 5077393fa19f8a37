"""The driver of all bulk work: tenant by tenant, batch by batch, with progress and a report."""

import contextlib
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TypeAlias, TypeVar

from tf_memory.admin.entrance import Entrance, Intent
from tf_memory.api.browsing import Address
from tf_memory.api.store import Store
from tf_memory.api.tenant import gateway_of
from tf_memory.engine.batches import Batcher
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import Operation
from tf_memory.journal.format import Change
from tf_memory.journal.links import new_operation
from tf_memory.model.errors import StandbyError, StoreError
from tf_memory.model.rows import Ref, Rows

T = TypeVar("T")

Progress: TypeAlias = Callable[[int, int], None]
"""Called with how much is done, and of how much; that is 0 while it is unknown."""

Outcomes: TypeAlias = dict[Ref, bool | None]
"""For each key: True if it was written, False if it needed no write, None if it was skipped."""

BulkStep: TypeAlias = Operation[bool | None] | Operation[Outcomes]
"""It gives the outcome of its one key, or of each of several."""

_SKIPPED_KEYS_NAMED = 1000


@dataclass(slots=True)
class Report:
    """What bulk work did. It is true if it changed a key and no tenant failed."""

    applied: int = 0
    """Keys that were written or removed."""
    unchanged: int = 0
    """Keys that were as wanted already."""
    skipped: int = 0
    """Keys left alone because they changed since they were seen."""
    skipped_keys: list[Address] = field(default_factory=list)
    """The first thousand of those."""
    entries: dict[str, str] = field(default_factory=dict)
    """The id of the journal entry, by tenant."""
    failures: list[StoreError] = field(default_factory=list)
    """Why work on a tenant stopped early. The other tenants were still served."""
    notes: list[str] = field(default_factory=list)
    """Sentences that whoever ran it should read, such as what happened since an undone change."""
    remains: list[str] = field(default_factory=list)
    """After an erase or `Operator.compact`, sentences on where old bytes may still be."""

    @property
    def seen(self) -> int:
        """How many keys were dealt with in all."""
        return self.applied + self.unchanged + self.skipped

    def __bool__(self) -> bool:
        return self.applied > 0 and not self.failures

    def add(self, other: "Report") -> None:
        """Count in the report of another tenant's work."""
        for name in ("applied", "unchanged", "skipped", "skipped_keys", "failures", "notes"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.entries |= other.entries
        self.remains = list(dict.fromkeys([*self.remains, *other.remains]))


class Meter:
    """Adds work up for a `Progress`."""

    def __init__(self, progress: Progress | None, total: int = 0) -> None:
        self._progress = progress
        self._total = total
        self._done = 0

    def advance(self, rows: int) -> None:
        self._done += rows
        if rows and self._progress is not None:
            self._progress(self._done, self._total and max(self._done, self._total))


class Bulk:
    """One job of an operator's. `sizes` says how many rows it means to write for each tenant.

    They are written in that tenant, or in those that `writes_in` gives for it. The entries of a job
    that writes in several tenants are linked, so that one undo finds them all.
    """

    def __init__(
        self,
        store: Store,
        sizes: Mapping[str, int],
        live: bool,
        progress: Progress | None,
        *,
        writes_in: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        self.report = Report()
        self.meter = Meter(progress, sum(sizes.values()))
        self.gateway = cache(lambda tenant: gateway_of(store.tenant(tenant), live))
        self._writes_in = {
            name: (writes_in[name] if writes_in else [name]) if size else []
            for name, size in sizes.items()
        }
        written = {tenant for tenants in self._writes_in.values() for tenant in tenants}
        self._operation = new_operation(store.now(), len(written)) if len(written) > 1 else None

    async def run(self, work: Callable[[Gateway], Awaitable[object]]) -> Report:
        """A tenant that fails is in the report, and the rest go ahead.

        It raises only what refuses the whole job before it starts: read-only mode, a standby, or a
        running host in every tenant.
        """
        refused: dict[str, StoreError] = {}
        for name, tenants in self._writes_in.items():
            self.gateway(name).require_writable()
            for tenant in tenants:
                if refusal := await self._refusal(self.gateway(tenant)):
                    refused[name] = refusal
        if refused and all(name in refused for name, some in self._writes_in.items() if some):
            raise next(iter(refused.values()))
        for name in self._writes_in:
            try:
                if name in refused:
                    raise refused[name]
                await work(self.gateway(name))
            except StandbyError:
                raise  # every other tenant would say the same
            except StoreError as error:
                self.report.failures.append(error.at(name))
        return self.report

    def entrance(self, gateway: Gateway, intent: Intent) -> Entrance:
        """For work that keeps the report's `applied` and `entries` itself."""
        return Entrance(gateway, replace(intent, operation=self._operation))

    def tally(self, tenant: str, outcomes: Outcomes) -> None:
        """Count the keys that were not written, and advance the progress by all."""
        for ref, outcome in outcomes.items():
            if outcome is None:
                self.skip(tenant, ref)
            self.report.unchanged += outcome is False
        self.meter.advance(len(outcomes))

    async def _refusal(self, gateway: Gateway) -> StoreError | None:
        with contextlib.suppress(StoreError):  # the work will meet it again, and report it
            if (running := await gateway.running_host()) and not gateway.beside_host:
                return running.refusal().at(gateway.tenant)
        return None

    def change(self, gateway: Gateway, intent: Intent) -> "BulkChange":
        """For `async with`: the steps that are added become one entry of the tenant's journal."""
        return BulkChange(self, gateway, intent)

    def note_remains(self, sentences: Iterable[str]) -> None:
        self.report.add(Report(remains=list(sentences)))

    def skip(self, tenant: str, ref: Ref) -> None:
        self.report.skipped += 1
        if len(self.report.skipped_keys) < _SKIPPED_KEYS_NAMED:
            self.report.skipped_keys.append(Address(tenant, ref.workflow, ref.key))


def per_step(gateway: Gateway, batch: list[T]) -> list[list[T]]:
    """One step takes a whole batch, where one commit can."""
    return [batch] if gateway.atomic else [[each] for each in batch]


class BulkChange(Batcher[BulkStep]):
    def __init__(self, bulk: Bulk, gateway: Gateway, intent: Intent) -> None:
        super().__init__(self.commit, gateway.batch_rows)
        self._bulk = bulk
        self._gateway = gateway
        self._tenant = gateway.tenant
        self._entrance = bulk.entrance(gateway, intent)
        self._reported = 0

    async def commit(self, steps: Sequence[BulkStep]) -> None:
        """One batch, at once."""
        try:
            results = await self._entrance.commit(steps)  # type: ignore[misc]
        finally:  # by the journal's count: key by key, a batch that failed may be partly done
            if (entry := self._entrance.entry) is not None:
                self._bulk.report.entries[self._tenant] = entry.id
                self._bulk.report.applied += entry.count - self._reported
                self._reported = entry.count
        outcomes: Outcomes = {}
        for step, result in zip(steps, results, strict=True):
            outcomes |= result if isinstance(result, dict) else {step.refs[0]: result}
        self._bulk.tally(self._tenant, outcomes)

    def many_a_step(self, step: Callable[[list[T]], BulkStep], of: int) -> Batcher[T]:
        """In place of `add`, for `async with`. `of` is as for `Gateway.batch_rows`."""

        async def commit(batch: list[T]) -> None:
            await self.commit(list(map(step, per_step(self._gateway, batch))))

        return Batcher(commit, partial(self._gateway.batch_rows, of))

    async def remark(self, changes: Sequence[Change]) -> None:
        """As `Entrance.remark`."""
        if changes:
            self._bulk.report.entries[self._tenant] = (await self._entrance.remark(changes)).id
            self._bulk.report.applied += len(changes)
            self._bulk.meter.advance(len(changes))

    async def put_back(self, rows: Rows) -> None:
        """As `Entrance.put_back`. Those keys then count as skipped."""
        for ref in await self._entrance.put_back(rows):
            self._reported -= 1
            self._bulk.report.applied -= 1
            self._bulk.skip(self._tenant, ref)
        if self._entrance.entry is None:
            self._bulk.report.entries.pop(self._tenant, None)

    def skip(self, refs: Iterable[Ref]) -> None:
        self._bulk.tally(self._tenant, dict.fromkeys(refs))

    async def __aexit__(self, error_type: object, *_: object) -> None:
        if error_type is None:
            await self.flush()
            self._bulk.note_remains(await self._entrance.finish())
            if (entry := self._entrance.entry) is not None:
                self._bulk.report.entries[self._tenant] = entry.id
