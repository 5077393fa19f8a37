"""What an import, a restore or a copy would do to a store, and doing it."""

import dataclasses
import enum
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import astuple, dataclass

from tf_memory.admin.bulk import Bulk, Meter, Progress, Report
from tf_memory.admin.entrance import Intent, Origin
from tf_memory.admin.operator import Operator, require_operator_of
from tf_memory.api.browsing import Entry
from tf_memory.api.store import Store
from tf_memory.api.tenant import gateway_of
from tf_memory.cautions import cautions
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.scratch import HoldsScratch
from tf_memory.journal.format import Detail
from tf_memory.model.arguments import checked
from tf_memory.model.errors import CorruptError, InputError, StoreError, quoted
from tf_memory.transfer.comparison import WRITES, Comparison, Effect, Tally
from tf_memory.transfer.refiling import NoMatchError, refile
from tf_memory.transfer.staging import Staging
from tf_memory.transfer.writing import TenantWriter

_RESTORE_OVER_DAMAGE = (
    "A restore does not write over damage: move it away (a file with its -wal and -shm), "
    "let its host start afresh if it has one, then restore again."
)


class ConsentError(InputError):
    """A plan would replace or remove keys, and that was not allowed. Nothing was written."""


class Job(enum.Enum):
    IMPORT = "import"
    RESTORE = "restore"
    COPY = "copy"


@dataclass(frozen=True, slots=True)
class Step:
    """What a plan would do to one key."""

    effect: Effect
    entry: Entry
    """The key as it would be written; for a removal, as it is now."""


class Plan(HoldsScratch):
    """What an import, a restore or a copy would do. Making one changes nothing.

    Use it in `with`, to free its temporary file.
    """

    def __init__(
        self, store: Store, job: Job, staging: Staging, comparisons: Mapping[str, Comparison]
    ) -> None:
        self.store = store
        """The target."""
        self.source = staging.source
        """Where the keys come from, fit to print."""
        self.notes = staging.notes
        """Sentences for whoever confirms the plan."""
        self.failures = staging.failures
        """Tenants that could not be read, in the source or the target, and are left out."""
        self._job = job
        self._scratch = staging.scratch
        self._comparisons = comparisons

    @property
    def tenants(self) -> dict[str, Tally]:
        """What it would do in each tenant, by that tenant's name in the target."""
        return {name: comparison.tally for name, comparison in self._comparisons.items()}

    @property
    def total(self) -> Tally:
        """The sum over all tenants."""
        return Tally(*map(sum, zip(*map(astuple, self.tenants.values()), strict=True)))

    @property
    def needs_consent(self) -> bool:
        """Whether it would replace, remove or erase a key."""
        return any(t.replace or t.remove or t.erase for t in self.tenants.values())

    @property
    def losses(self) -> str:
        """What needs that consent, such as `replace 1 key and remove 2 keys`."""
        total = self.total
        counts = {"replace": total.replace, "remove": total.remove, "erase": total.erase}
        return " and ".join(f"{verb} {_keys(count)}" for verb, count in counts.items() if count)

    def __bool__(self) -> bool:
        """Whether it would write anything."""
        return any(self.tenants.values())

    @checked
    async def steps(self, effects: Iterable[Effect] = WRITES) -> AsyncIterator[Step]:
        """The keys with these effects, for a preview."""
        chosen = tuple(effects)
        for name, comparison in self._comparisons.items():
            async for pairs in comparison.planned(chosen):
                for pair in pairs:
                    if row := pair.wanted or await comparison.gateway.read(pair.ref):
                        yield Step(pair.effect, Entry.of(name, pair.ref, row))

    @checked
    async def apply(
        self,
        operator: Operator,
        *,
        replace: bool = False,
        reason: str | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """Write, skipping and reporting the keys that changed since the plan was made.

        `replace` consents to replacing and removing keys. If the plan needs that and does not have
        it, ConsentError is raised and nothing at all is written. So are ReadOnlyError and
        HostRunningError; a failure on the way is in the report's `failures`.
        """
        require_operator_of(self.store, operator)
        origin = Origin.FILE if self._job is Job.IMPORT else Origin.STORE
        intent = Intent(
            operator.actor,
            self._job.value,
            reason,
            f"from {self.source}",
            origin=origin,
            whole_tenant=origin is Origin.STORE,
        )
        entries: list[tuple[Iterable[Effect], Intent]] = [(WRITES, intent)]
        verify = self._job is Job.COPY
        if self._job is Job.COPY:  # recording each new key would multiply the cost of a move
            counted = dataclasses.replace(intent, detail=Detail.COUNT)
            entries = [((Effect.CREATE,), counted), ((Effect.REPLACE, Effect.REMOVE), intent)]
        if self.needs_consent and not replace and not self.store.read_only:
            raise self._refusal()

        async def write(gateway: Gateway) -> None:
            comparison = self._comparisons[gateway.tenant]
            writer, provenance = TenantWriter(comparison, bulk, gateway), comparison.provenance
            if provenance is not None:
                await provenance.save()
            await writer.erase(intent)
            await writer.adopt_journal(verify=verify)
            for effects, each in entries:
                await writer.write(effects, each)
            await writer.read_back(verify=verify)
            if provenance is not None:
                await provenance.prune()

        sizes = {name: tally.writes + tally.journal_rows for name, tally in self.tenants.items()}
        bulk = Bulk(self.store, sizes, operator.live, progress)
        bulk.report.failures += self.failures
        return await bulk.run(write)

    def _refusal(self) -> ConsentError:
        return ConsentError(
            f"The {self._job.value} would {self.losses} in {self.store.location}, "
            "so nothing was written",
            "Allow it with replace=True.",
            argument="replace=True",
        )


async def make_plan(
    store: Store, job: Job, staging: Staging, routes: Mapping[str, str], progress: Progress | None
) -> Plan:
    """Compare what is staged with the store. `routes` leads from staged tenants to the store's."""
    meter = Meter(progress, sum(len(staging.tenants[name].keys) for name in routes))
    comparisons, notes = {}, staging.notes
    # No host is running on the keys that a copy creates.
    edits = [Effect.REPLACE] if job is Job.COPY else [Effect.CREATE, Effect.REPLACE]
    for name, target in routes.items():
        tenant = store.tenant(target)
        try:
            found = await refile(
                staging.tenants[name], name, store, target, whole=job is not Job.IMPORT
            )
            comparison = Comparison(
                staging.tenants[name],
                gateway_of(tenant),
                mirror=job is Job.RESTORE,
                knows_index=job is not Job.IMPORT,
            )
            await comparison.make(meter.advance)
            found += await cautions(tenant, comparison.records(edits), deleting=False)
            found += await cautions(tenant, comparison.records([Effect.REMOVE]), deleting=True)
        except NoMatchError:
            raise
        except StoreError as error:
            staging.failures.append(failure := error.at(target))
            if job is Job.RESTORE and isinstance(error, CorruptError):
                failure.hint = _RESTORE_OVER_DAMAGE
            continue
        comparisons[target] = comparison
        notes += [f"In {quoted(target)}, {text}" if len(routes) > 1 else text for text in found]
        if count := len(comparison.unsearchable):
            notes.append(f"Triggerfish's search misses {_keys(count)} that this makes searchable.")
        if name != target:
            notes.append(f"The keys of {quoted(name)} go to the tenant {quoted(target)}.")
    if erased := sum(comparison.tally.erase for comparison in comparisons.values()):
        notes.append(
            f"The source has had an erase since the last copy, so the target keeps no copy of "
            f"the earlier values of {_keys(erased)}. That cannot be undone."
        )
    if damaged := sum(comparison.tally.damaged for comparison in comparisons.values()):
        notes.append(
            f"In the source, {_keys(damaged)} cannot be decrypted. Where the target has such a "
            "key, it keeps its own value."
        )
    if lost := sum(len(each.staged.damaged_history) for each in comparisons.values()):
        notes.append(
            f"Rows of the source's journal cannot be decrypted and are left out: {lost:,}."
        )
    expired = sum(comparison.expired for comparison in comparisons.values())
    if expired and job is not Job.COPY:
        notes.append(
            f"Expiry times are kept, and {_keys(expired)} to write "
            f"{'has' if expired == 1 else 'have'} expired already."
        )
    return Plan(store, job, staging, comparisons)


def _keys(count: int) -> str:
    return "1 key" if count == 1 else f"{count:,} keys"
