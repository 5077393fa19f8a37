"""Writing one tenant's part of a plan in short conditional batches, and reading it back."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

from tf_memory.admin.bulk import Bulk, Outcomes, per_step
from tf_memory.admin.entrance import Intent, compact_erased
from tf_memory.api.browsing import Address
from tf_memory.engine.batches import BATCH_ROWS, Batcher, chunks
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import Decision, Operation, leave
from tf_memory.engine.scratch import KeyList
from tf_memory.journal.erasure import Erasure
from tf_memory.model.errors import ConflictError
from tf_memory.model.rows import Ref, Row, Rows, Space, unless_expired
from tf_memory.transfer.comparison import WRITES, Comparison, Difference, Effect, Pair
from tf_memory.transfer.merging import adopt, adopt_wording
from tf_memory.transfer.staging import JournalRow
from tf_memory.transfer.target import Seen, dated, is_as_wanted


class TenantWriter:
    def __init__(self, comparison: Comparison, bulk: Bulk, gateway: Gateway) -> None:
        self._comparison = comparison
        self._bulk = bulk
        self._gateway = gateway
        self._skipped_earlier = bulk.report.skipped

    async def erase(self, intent: Intent) -> None:
        """Before the journal is adopted: once it is, the source's erasures are no longer news."""
        comparison, erased = self._comparison, self._comparison.merge.erased
        async with self._gateway.batches() as batches:
            for ref, theirs in comparison.merge.reworded.items():
                await batches.add(adopt_wording(ref, theirs))
        if comparison.merge.reworded:
            self._bulk.note_remains(await compact_erased(self._gateway, ()))
        for erasure in Erasure if erased else ():
            chosen = (erasure.value,)
            async with self._bulk.change(self._gateway, intent.erasing(erasure)) as change:
                for ref in (ref for ref, how in erased.items() if how == chosen):
                    await change.add(leave(ref))  # its copies go even if the key is to stay
                async for pairs in comparison.planned(WRITES):
                    for pair in pairs:
                        if erased.get(pair.ref) == chosen:
                            await change.add(_step([pair], comparison), pair.size)

    async def adopt_journal(self, *, verify: bool) -> None:
        """Before the keys, so that the entry for those is the newest.

        The head comes first, so that no new entry takes an id that is on its way, and the entries
        last, so that one which is there is whole.
        """
        staged, gateway = self._comparison.staged, self._gateway

        async def commit(rows: list[JournalRow]) -> None:
            await gateway.commit_each([adopt(some) for some in per_step(gateway, rows)])
            self._bulk.meter.advance(len(rows))

        for part in (_journal_rows(staged.head), staged.details, _journal_rows(staged.entries)):
            async with Batcher(commit, partial(gateway.batch_rows, staged.journal_rows)) as batches:
                for row in part:
                    await batches.add(row, len(row[1]))
        if verify:  # not the head, as the target's may be later
            rows = chain(staged.details, _journal_rows(staged.entries))
            for some in chunks(rows, BATCH_ROWS, lambda row: len(row[1])):
                wanted = {Ref(Space.JOURNAL, key): Row(value) for key, value in some}
                if await gateway.read_together(list(wanted)) != wanted:
                    raise _not_as_written("The journal does")

    async def write(self, effects: Iterable[Effect], intent: Intent) -> None:
        """The keys with these effects, as one entry of the journal."""
        comparison, erased = self._comparison, self._comparison.merge.erased
        step = partial(_step, comparison=comparison)
        async with (
            self._bulk.change(self._gateway, intent) as change,
            change.many_a_step(step, comparison.tally.writes) as batches,
        ):
            async for pairs in comparison.planned(effects):
                for pair in [p for p in pairs if erased.get(p.ref) is None] if erased else pairs:
                    await batches.add(pair, pair.size)

    async def read_back(self, *, verify: bool) -> None:
        """Report the keys that needed no write but have changed since; `verify` the others too."""
        comparison, tenant, report = self._comparison, self._gateway.tenant, self._bulk.report
        report.unchanged += comparison.tally.unchanged
        if not (verify or comparison.mirror or comparison.tally.unchanged):
            return
        wrong = self._skipped_earlier - report.skipped  # a skipped key was not written
        example: Ref | None = None

        def note(difference: Difference) -> None:
            nonlocal wrong, example
            ref, wanted, is_there, planned = difference
            if planned:
                wrong += 1
                address = Address(tenant, ref.workflow, ref.key)
                if example is None and address not in report.skipped_keys:
                    example = ref
            elif is_there or unless_expired(wanted, self._gateway.now()):
                report.unchanged -= wanted is not None
                self._bulk.skip(tenant, ref)

        await comparison.look_again(note)
        if verify and wrong > 0:
            which = "1 key does" if wrong == 1 else f"{wrong:,} keys do"
            raise _not_as_written(which).at(tenant, example)


def _journal_rows(part: KeyList) -> Iterator[JournalRow]:
    return ((ref.key, value) for ref, (value,) in part.items())


def _step(pairs: list[Pair], comparison: Comparison) -> Operation[Outcomes]:
    def decide(rows: Rows, now: int) -> Decision[Outcomes]:
        writes: dict[Ref, Row | None] = {}
        outcomes: Outcomes = dict.fromkeys(refs, True)
        for _, seen, ref, row, _, _ in pairs:
            current = rows[ref]
            if row is not None and row.updated_at is None and ref.workflow is not None:
                row = current if is_as_wanted(current, row) else dated(row, now)
            if current == row and ref not in comparison.unsearchable:
                outcomes[ref] = False
            elif _is_as_seen(current, seen, now) or current == row:
                writes[ref] = row  # also an equal row, if that gives it its search rows
            else:
                outcomes[ref] = None
        return writes, outcomes

    refs = [pair.ref for pair in pairs]
    records = (pair for pair in pairs if pair.ref.scope is Space.RECORDS)
    unindexed = {p.ref: p.unindexed for p in records if p.unindexed or comparison.knows_index}
    return Operation(refs, decide, unindexed=unindexed)


def _is_as_seen(row: Row | None, seen: Seen | None, now: int) -> bool:
    """An expired row may be cleaned up at any time, and that is no change."""
    if seen is None:
        return row is None
    return seen.expired(now) if row is None else row.fingerprint() == seen.fingerprint


def _not_as_written(subject: str) -> ConflictError:
    return ConflictError(
        f"{subject} not read back as written",
        "Stop whatever else writes to the target, then copy again.",
    )
