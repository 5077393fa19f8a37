"""Applying a plan: in short batches, and in an order that an interruption cannot spoil."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice

from tf_memory.admin.bulk import Bulk, BulkChange, Progress, Report
from tf_memory.admin.entrance import Intent
from tf_memory.admin.operator import Operator
from tf_memory.api.tenant import gateway_of
from tf_memory.engine.batches import BATCH_ROWS, Batcher, chunks
from tf_memory.engine.gateway import Gateway
from tf_memory.journal import ageing
from tf_memory.journal.erasure import Erasure
from tf_memory.journal.format import Detail
from tf_memory.model.arguments import checked
from tf_memory.model.errors import HostRunningError, InputError, StoreError
from tf_memory.model.times import to_iso, to_ms
from tf_memory.retention.facts import StoredFacts
from tf_memory.retention.planning import Planned, PurgePlan, groups_of
from tf_memory.retention.removal import Group, removal
from tf_memory.retention.safety_net import SafetyNet
from tf_memory.retention.status import RetentionState

_NAMESPACES_IN_SUMMARY = 12


@checked
async def purge(
    operator: Operator, plan: PurgePlan, reason: str | None = None, progress: Progress | None = None
) -> Report:
    """Remove what the plan lists and is still due. No copy is kept, and there is no undo.

    Raises InputError for a plan of a future time, and ReadOnlyError or HostRunningError. A failure
    on the way is in `Report.failures`, and a new plan finishes the work.
    """
    now = await gateway_of(operator.store.tenant(plan.tenant)).synced_now()
    if (as_of := to_ms(plan.as_of)) > now:
        raise InputError(
            f"The plan is for {to_iso(as_of)}, which is in the future",
            "A future time is for previews only. Purge as of now.",
        ).at(plan.tenant)
    intent = Intent(
        operator.actor, "purge", reason, _summary(plan), Detail.COUNT, erases=Erasure.VALUES
    )

    async def work(gateway: Gateway) -> None:
        async with bulk.change(gateway, intent) as change:
            await _Purge(gateway, plan, change).run()
        with contextlib.suppress(HostRunningError):  # nothing was due, or it has just started
            await ageing.trim(gateway)

    bulk = Bulk(operator.store, {plan.tenant: len(plan)}, operator.live, progress)
    return await bulk.run(work)


class _Purge:
    def __init__(self, gateway: Gateway, plan: PurgePlan, change: BulkChange) -> None:
        self._gateway = gateway
        self._plan = plan
        self._as_of = to_ms(plan.as_of)
        self._change = change
        self._batches = Batcher(self._remove, partial(gateway.batch_rows, len(plan)))
        self._net = SafetyNet(gateway, plan.policy, self._as_of)

    async def run(self) -> None:
        if self._gateway.atomic:
            await self._remove_all()
            return
        await self._net.recover()
        try:
            await self._remove_all()
        except BaseException:
            with contextlib.suppress(StoreError):  # then the next purge does it
                await self._net.settle(self._change, everything=True)
            raise

    async def _remove_all(self) -> None:
        async with self._batches:
            for heads, others in groups_of(self._plan):
                parts = chunks(others, BATCH_ROWS, lambda planned: planned.size)
                first = list(islice(parts, 2))
                if len(first) <= 1:
                    await self._add(heads, [*chain(*first), *heads])
                elif await self._remove_ahead(heads, chain(first, parts)):
                    await self._add(heads, heads)
        await self._net.settle(self._change, everything=True)

    async def _add(self, heads: list[Planned], members: list[Planned]) -> None:
        if members:
            rows = sum(1 + member.links.load for member in members)
            await self._batches.add(Group(heads, members), sum(m.size for m in members), rows)

    async def _remove_ahead(self, heads: list[Planned], parts: Iterator[list[Planned]]) -> bool:
        """A group too large for one commit: all but its heads. False if it is no longer due."""
        if not await self._still_due(heads):
            self._change.skip(member.ref for member in chain(chain.from_iterable(parts), heads))
            return False
        for part in parts:
            await self._add(heads, part)
        await self._batches.flush()
        return True

    async def _remove(self, groups: list[Group]) -> None:
        if self._gateway.atomic:
            await self._change.commit([removal(groups, self._plan.policy, self._as_of)])
            return
        # One key to a commit, so rank by rank.
        heads = [[member for member in group.members if member.links.rank] for group in groups]
        going: list[Group] = []
        for group, due in zip(
            groups, await self._gateway.each(self._still_due, heads), strict=True
        ):
            if due:
                going.append(group)
            else:
                self._change.skip(member.ref for member in group.members)
        await self._net.hold(going)
        ranks: dict[int, list[Group]] = {}
        for group in going:
            for member in group.members:
                ranks.setdefault(member.links.rank, []).append(Group(group.heads, [member]))
        for rank in sorted(ranks):
            steps = [removal([group], self._plan.policy, self._as_of) for group in ranks[rank]]
            await self._change.commit(steps)
        await self._net.settle(self._change)

    async def _still_due(self, heads: Sequence[Planned]) -> bool:
        """Whether the heads are still due, for rows that go in an earlier commit than they do."""
        facts = StoredFacts(self._gateway, self._plan.policy, self._as_of)
        for head in heads:
            if head.links.scans and (row := await facts.read(head.ref.key)) is not None:
                status = await facts.judge(head.ref.key, row.value)
                if status.state is not RetentionState.DUE:
                    return False
        return True


def _summary(plan: PurgePlan) -> str:
    due = sorted((t for t in plan.survey.namespaces if t.due), key=lambda tally: -tally.due)
    parts = [f"{tally.due:,} {tally.namespace}" for tally in due[:_NAMESPACES_IN_SUMMARY]]
    if rest := sum(tally.due for tally in due[_NAMESPACES_IN_SUMMARY:]):
        parts.append(f"{rest:,} other")
    if plan.expired:
        parts.append(f"{plan.expired:,} expired")
    return f"due at {to_iso(to_ms(plan.as_of))}: {', '.join(parts)}"
