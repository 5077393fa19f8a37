"""Taking a journaled change back, as a new change that overwrites no newer write."""

from dataclasses import replace

from tf_memory.admin.bulk import Bulk, Outcomes, Progress, Report
from tf_memory.admin.changeset import Changeset, Part, other_half
from tf_memory.admin.entrance import Intent
from tf_memory.admin.since import what_happened_since
from tf_memory.admin.unmoving import unmove
from tf_memory.api.store import Store
from tf_memory.api.tenant import Tenant
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import NOTHING, Decision, Operation
from tf_memory.journal import acks, format
from tf_memory.journal.format import Change, Detail, JournalEntry
from tf_memory.journal.links import Route
from tf_memory.model.errors import ConflictError, InputError, StoreError
from tf_memory.model.rows import Ref, Row, Rows, unless_expired


async def undo(
    store: Store, changeset: Changeset, intent: Intent, live: bool, progress: Progress | None
) -> Report:
    """`intent` lacks what is particular to an entry. Raises if there were only failures."""
    failures = list(changeset.failures)
    jobs: dict[str, list[list[Part]]] = {}
    taken: set[tuple[str, str]] = set()
    for part in changeset.parts:
        if (part.tenant, part.entry.id) not in taken:
            try:  # half a move is never undone: that would lose its keys, or double them
                halves = [part, *filter(None, [await other_half(store, part)])]
            except StoreError as error:
                failures.append(error)
                continue
            taken.update((tenant, entry.id) for tenant, entry in halves)
            jobs.setdefault(_ends(part)[0], []).append(halves)
    sizes = {name: sum(halves[0].entry.count for halves in job) or 1 for name, job in jobs.items()}
    ends = {name: {end for halves in job for end in _ends(halves[0])} for name, job in jobs.items()}
    bulk = Bulk(store, sizes, live, progress, writes_in=ends)
    undoing, report = _Undoing(store, bulk, intent), bulk.report

    async def work(gateway: Gateway) -> None:
        for halves in jobs[gateway.tenant]:
            await undoing.take_back(halves)

    await bulk.run(work)
    for halves, why in undoing.fruitless:
        if not (report.applied or report.unchanged):
            raise why
        try:  # as for a skipped key in one tenant: the next undo goes further back
            await undoing.mark(halves, {})
        except StoreError as error:
            failures.append(error)
    report.failures += failures
    if report.failures and not (report.applied or report.unchanged):
        raise report.failures[0]
    return report


def _ends(part: Part) -> tuple[str, str]:
    return (part.entry.route or Route()).ends(part.tenant)


class _Undoing:
    def __init__(self, store: Store, bulk: Bulk, intent: Intent) -> None:
        self.fruitless: list[tuple[list[Part], Exception]] = []
        """Entries of which every key was skipped, and why."""
        self._store = store
        self._bulk = bulk
        self._intent = intent

    async def take_back(self, halves: list[Part]) -> None:
        """One entry, or the two of a move between tenants."""
        bulk, report = self._bulk, self._bulk.report
        for name, entry in halves:
            gateway = bulk.gateway(name)
            tenant = self._store.tenant(name)
            await _require_undoable(tenant, entry, await gateway.synced_now())
            report.notes += await what_happened_since(tenant, entry)
        name, entry = halves[0]
        intent = replace(self._intent, summary=f"undo of {entry.action}", undoes=entry.id)
        done, skipped, erased = report.applied + report.unchanged, report.skipped, 0
        if entry.route is not None:
            new_ids = await unmove(self._store, bulk, halves, intent)
        else:
            async with bulk.change(gateway, intent) as restoring:
                remarks = []
                async with restoring.many_a_step(_restore, entry.count) as batches:
                    async for change in self._store.tenant(name).journal.changes(entry):
                        if change.is_remark:
                            remarks.append(acks.opposite(change))
                        elif change.has_values:
                            await batches.add(change, _size(change))
                        else:
                            erased += 1
                            restoring.skip([change.ref])
                await restoring.remark(remarks)
            new_ids = report.entries
        if report.skipped > skipped and report.applied + report.unchanged == done:
            gateway = bulk.gateway(report.skipped_keys[0].tenant)
            self.fruitless.append((halves, await _nothing_restored(gateway, entry, report, erased)))
        else:  # after the rows: an undo that is interrupted can then be run again
            await self.mark(halves, new_ids)

    async def mark(self, halves: list[Part], new_ids: dict[str, str]) -> None:
        for name, entry in halves:
            gateway = self._bulk.gateway(name)
            await gateway.commit(_mark(entry.id, new_ids.get(name, entry.id)))
            if entry.undoes:
                await gateway.commit(_mark(entry.undoes, None))


async def _require_undoable(tenant: Tenant, entry: JournalEntry, now: int) -> None:
    if entry.undone_by:
        raise InputError(f"The change {entry.id} was undone already", "See the history.")
    if entry.detail is not Detail.VALUES:
        hint = "Restore from a backup."
        earlier = await anext(tenant.journal.standing(entry.actor, entry.id), None)
        if earlier is not None and earlier.has_values(now):
            hint = f"To undo the {earlier.action} before it, give its id: {earlier.id}."
        raise InputError(
            f"The change {entry.id} ({entry.action}) kept no values and cannot be undone", hint
        )
    if not entry.has_values(now) and entry.action != format.ACKNOWLEDGE:
        raise InputError(
            f"The change {entry.id} is more than 7 days old, and its values are no longer kept",
            "Restore from a backup.",
        )


async def _nothing_restored(
    gateway: Gateway, entry: JournalEntry, report: Report, erased: int
) -> Exception:
    ref = report.skipped_keys[0].ref
    if erased == report.skipped:
        problem = f"The values of the change {entry.id} were erased, so it cannot be undone"
        return InputError(problem, "Restore from a backup.").at(gateway.tenant, ref)
    which = "The key was" if report.skipped == 1 else f"All {report.skipped:,} keys were"
    return ConflictError(
        f"{which} written after the change {entry.id}, so nothing was undone",
        "The history has the old value, to set by hand if it is still wanted.",
        current=await gateway.read(ref),
    ).at(gateway.tenant, ref)


def _restore(changes: list[Change]) -> Operation[Outcomes]:
    def decide(rows: Rows, now: int) -> Decision[Outcomes]:
        writes: dict[Ref, Row | None] = {}
        outcomes: Outcomes = {}
        for change in changes:
            ref, row = change.ref, rows[change.ref]
            if row == change.before:
                outcomes[ref] = False
            elif unless_expired(row, now) == unless_expired(change.after, now):
                writes[ref], outcomes[ref] = change.before, True
            else:
                outcomes[ref] = None
        return writes, outcomes

    unindexed = {change.ref: True for change in changes if change.unindexed}
    return Operation([change.ref for change in changes], decide, unindexed=unindexed)


def _mark(id: str, undone_by: str | None) -> Operation[None]:
    ref = format.entry_ref(id)

    def decide(rows: Rows, now: int) -> Decision[None]:
        if (row := rows[ref]) is None:
            return NOTHING, None
        return {ref: format.entry_row(replace(format.read_entry(row), undone_by=undone_by))}, None

    return Operation((ref,), decide)


def _size(change: Change) -> int:
    return len(change.ref.key) + sum(len(row.value) for row in (change.before, change.after) if row)
