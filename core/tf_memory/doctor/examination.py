"""Going through a tenant's keys once, in bounded memory."""

import asyncio
import heapq
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby
from operator import attrgetter
from typing import Final, NamedTuple

from tf_memory.api.browsing import Entry, View
from tf_memory.api.fanout import across
from tf_memory.api.store import Store
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.doctor.acknowledging import Acknowledgements
from tf_memory.doctor.activity import Activity
from tf_memory.doctor.backwards import went_backwards
from tf_memory.doctor.checks import check, host_finding
from tf_memory.doctor.findings import Finding, Kind, Urgency
from tf_memory.doctor.flags import LONGEST_FLAG_BYTES, flag_in
from tf_memory.doctor.health import WorkflowHealth
from tf_memory.doctor.judging import Judge, explains, with_flags
from tf_memory.doctor.key_shapes import shapes_of
from tf_memory.doctor.screening import Screening
from tf_memory.doctor.siblings import Families, families_of, family_of
from tf_memory.doctor.stuck import OldFlag, old_flag, stuck_finding
from tf_memory.doctor.succession import orphan_finding
from tf_memory.engine.scratch import Fields, Spool
from tf_memory.model.arguments import checked
from tf_memory.model.catalog import Catalog, Run
from tf_memory.model.columns import Columns
from tf_memory.model.errors import StoreError
from tf_memory.model.query import Item, Order, Query
from tf_memory.model.rows import Space

MOST_FINDINGS: Final = 1000
"""How many findings of one kind are listed for a tenant. The rest are counted."""

_MOST_BYTES = 16_000_000
_LARGE_VALUE = 20_000
_VERY_LARGE_VALUE = 1_000_000
_NEIGHBOURS = 500
_ROWS_PER_PAGE = 1000
_PAGES_HELD = 4
_CHECKS_BETWEEN_YIELDS = 100
_by_rank = attrgetter("sort_key")


@dataclass(frozen=True, slots=True)
class Checkup:
    """All that the doctor saw of a tenant."""

    tenant: str
    workflows: Sequence[WorkflowHealth]
    """Worst first."""
    findings: Sequence[Finding]
    """Most urgent first, and the acknowledged ones last."""


@checked
async def checkup(tenant: Tenant, *, quick: bool = False, limit: int = MOST_FINDINGS) -> Checkup:
    """The health of the tenant's workflows, and its findings. Nothing is changed.

    A `quick` one reads no record and no long value. It has the same health, but of the findings
    only those that can stop work. Raises StoreError if the tenant cannot be read, or the whole
    store is missing.
    """
    await gateway_of(tenant).require_store()
    return await _Examination(tenant, await tenant.catalog(runs=True), limit, quick).run()


@checked
def checkup_all(
    store: Store, tenants: Iterable[str] | None = None, *, quick: bool = False
) -> AsyncGenerator[Checkup | StoreError, None]:
    """Each tenant's `checkup` as it is done, and the error of any that cannot be read."""

    async def one(tenant: Tenant) -> AsyncIterator[Checkup]:
        yield await checkup(tenant, quick=quick)

    return across(store, tenants, one)


@checked
async def examine(
    tenant: Tenant, *, limit: int = MOST_FINDINGS, acknowledged: bool = False
) -> list[Finding]:
    """The tenant's findings, most urgent first; the `acknowledged` ones too if asked.

    Past `limit` findings of a kind, or 16 MB of their values, the last says how many `more` exist.
    Raises as `checkup` does.
    """
    findings = (await checkup(tenant, limit=limit)).findings
    return [finding for finding in findings if acknowledged or not finding.acknowledged]


@checked
def examine_all(
    store: Store,
    tenants: Iterable[str] | None = None,
    *,
    limit: int = MOST_FINDINGS,
    acknowledged: bool = False,
) -> AsyncGenerator[Finding | StoreError, None]:
    """Findings as each tenant is done, and the error of any that cannot be read.

    Sort them by `sort_key` to have the most urgent of all tenants first.
    """

    async def findings(tenant: Tenant) -> AsyncIterator[Finding]:
        for finding in await examine(tenant, limit=limit, acknowledged=acknowledged):
            yield finding

    return across(store, tenants, findings)


@checked
async def explain(tenant: Tenant, entry: Entry) -> list[Finding]:
    """The findings for one key, quickly: only its nearest thousand siblings are compared.

    They include its workflow's deletion, and those that are acknowledged. Gives none for a key that
    is expired or gone. Raises StoreError if the tenant cannot be read.
    """
    now = await gateway_of(tenant).synced_now()
    whole = await tenant.entry(entry.workflow, entry.key) if entry.cut else entry
    if whole is None or whole.expired(now):
        return []
    workflow = whole.workflow
    catalog = Catalog() if workflow is None else await tenant.catalog()
    in_use, is_gone = workflow is None or _is_in_use(workflow, catalog), catalog.is_gone(workflow)
    findings = await _findings_of(whole, in_use)
    if workflow is not None and (is_gone or (in_use and flag_in(whole.key, whole.text, now))):
        catalog = await tenant.catalog(runs=True)
        runs = catalog.runs.get(workflow, ())
        if is_gone:
            keys = (await tenant.count(View(workflow))).live
            last = await (await _latest_activity(tenant, workflow, now)).last_written()
            findings.append(await orphan_finding(tenant, catalog, last, keys, now))
        elif old := old_flag(whole, runs, now):
            activity = await _latest_activity(tenant, workflow, now)
            findings.append(await stuck_finding(tenant, old, runs, activity, now))
    is_stuck = any(finding.kind is Kind.STUCK_FLAG for finding in findings)
    if workflow is not None and whole.row.expires_at is None and in_use and not is_stuck:
        findings += await _missing_ttl(tenant, workflow, whole)
    findings += await went_backwards(tenant, whole.ref)
    acknowledgements = Acknowledgements(tenant)
    return sorted([await acknowledgements.applied_to(each) for each in findings], key=_by_rank)


async def _latest_activity(tenant: Tenant, workflow: str, now: int) -> Activity:
    activity = Activity(tenant, workflow, now)
    query = Query(workflow, order=Order.UPDATED, reverse=True, limit=_NEIGHBOURS, preview=256)
    activity.note(Columns.of_items((await gateway_of(tenant).scan(query)).items[::-1]))
    return activity


async def _missing_ttl(tenant: Tenant, workflow: str, entry: Entry) -> list[Finding]:
    if not (family := family_of(entry.key)):
        return []
    view, families, near = View(workflow, family.partition("*")[0]), Families(), [entry]
    for backwards in (True, False):
        near += await tenant.page(
            view, after=entry, backwards=backwards, limit=_NEIGHBOURS, preview=0
        )
    rows = Columns.of_items([Item(each.ref, each.row, each.size) for each in near])
    families.count(list(map(family_of, rows.keys)), rows)
    return list(filter(None, [families.finding(entry)]))


class _Listing:
    """The findings of one kind, as many as may be held, and a count of the rest."""

    def __init__(self, limit: int) -> None:
        self.findings: list[Finding] = []
        self.more = self._bytes = 0
        self._limit = limit

    @property
    def is_full(self) -> bool:
        return len(self.findings) >= self._limit or self._bytes >= _MOST_BYTES

    def add(self, finding: Finding) -> None:
        if self.is_full:
            self.more += 1
            if finding.kind is Kind.STUCK_FLAG:  # a guess must not crowd out a fact
                insort(self.findings, finding, key=_by_rank)
                self.findings.pop()
        else:
            insort(self.findings, finding, key=_by_rank)
            self._bytes += finding.entry.size

    def summarised(self) -> list[Finding]:
        findings = self.findings[:]
        if findings and (more := self.more):
            evidence = f"{findings[-1].evidence} Not listed: {more:,} more like it in this tenant."
            findings[-1] = replace(findings[-1], evidence=evidence, more=more)
        return findings


class _Workflow(NamedTuple):
    """The one whose keys are going by."""

    id: str
    runs: Sequence[Run]
    in_use: bool
    activity: Activity
    families: Families
    flags: list[OldFlag]
    lasting: list[Fields | int]
    """Its keys without a TTL, page by page. A number is that of a page in the spool."""


class _Examination:
    def __init__(self, tenant: Tenant, catalog: Catalog, limit: int, quick: bool) -> None:
        self._tenant, self._catalog = tenant, catalog
        self._acknowledgements = Acknowledgements(tenant)
        self._limit, self._quick = max(limit, 1), quick
        self._now = gateway_of(tenant).now()
        self._listings: defaultdict[tuple[Kind, bool], _Listing] = defaultdict(
            lambda: _Listing(self._limit)
        )
        """By kind, and by whether they are acknowledged."""
        self._activities: dict[str, Activity] = {}
        self._flags: dict[str, list[Finding]] = {}
        self._spool = Spool()

    async def run(self) -> Checkup:
        if finding := await host_finding(self._tenant):
            await self._add(finding)
        for finding in await went_backwards(self._tenant):
            await self._add(finding)
        with self._spool:
            await self._read_workflows()
        if not self._quick:
            async for page in self._pages(Space.RECORDS):
                await self._check(page)
        workflows = sorted(await self._judge(), key=_by_rank)
        findings = [each for listing in self._listings.values() for each in listing.summarised()]
        return Checkup(self._tenant.name, workflows, sorted(findings, key=_by_rank))

    async def _pages(self, space: Space) -> AsyncIterator[Screening]:
        gateway, query = gateway_of(self._tenant), Query(space, limit=_ROWS_PER_PAGE)
        if self._quick:
            async for items in gateway.pages(replace(query, preview=LONGEST_FLAG_BYTES)):
                yield Screening(Columns.of_items(items), [item.size for item in items])
        else:
            async for rows in gateway.column_pages(query):
                yield Screening(rows)

    async def _read_workflows(self) -> None:
        current: _Workflow | None = None
        async for page in self._pages(Space.WORKFLOWS):
            flags, start = page.possible_flags(), 0
            families = [] if self._quick else families_of(page.rows.keys, page.shapes)
            for id, rows in groupby(page.rows.workflows):
                if current is None or id != current.id:
                    await self._conclude(current)
                    current = self._begin(str(id))
                end = start + len(list(rows))
                current.activity.note(its := page.rows.part(start, end))
                if current.in_use:
                    for number in flags[bisect_left(flags, start) : bisect_left(flags, end)]:
                        self._note_flag(current, page.item(number))
                    if families:
                        self._note_ttls(current, its, families[start:end])
                start = end
            if not self._quick:
                await self._check(page)
        await self._conclude(current)

    def _begin(self, id: str) -> _Workflow:
        runs, in_use = self._catalog.runs.get(id, ()), _is_in_use(id, self._catalog)
        return _Workflow(id, runs, in_use, self._activity(id), Families(), [], [])

    def _activity(self, workflow: str) -> Activity:
        return self._activities.setdefault(workflow, Activity(self._tenant, workflow, self._now))

    def _note_flag(self, workflow: _Workflow, item: Item) -> None:
        if not (flag := old_flag(Entry(self._tenant.name, *item), workflow.runs, self._now)):
            return
        if len(workflow.flags) < self._limit:
            heapq.heappush(workflow.flags, flag)
        else:  # the latest are kept
            heapq.heappushpop(workflow.flags, flag)
            self._listings[Kind.STUCK_FLAG, False].more += 1

    def _note_ttls(self, workflow: _Workflow, rows: Columns, names: list[str | None]) -> None:
        workflow.families.count(names, rows)
        if keys := tuple(compress(rows.keys, [at is None for at in rows.expires])):
            is_long = len(workflow.lasting) >= _PAGES_HELD
            workflow.lasting.append(self._spool.put(keys) if is_long else keys)

    async def _check(self, page: Screening) -> None:
        is_large = page.longest > _VERY_LARGE_VALUE
        numbers = await asyncio.to_thread(page.to_check) if is_large else page.to_check()
        for done, (number, for_secrets) in enumerate(numbers.items(), 1):
            entry = Entry(self._tenant.name, *page.item(number))
            if not entry.expired(self._now):
                in_use = entry.workflow is None or _is_in_use(entry.workflow, self._catalog)
                for finding in await _findings_of(entry, in_use, for_secrets):
                    await self._add(finding)
            if done % _CHECKS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)

    async def _conclude(self, workflow: _Workflow | None) -> None:
        """What is known only once all of a workflow's keys were seen."""
        if workflow is None:
            return
        id, runs, _, activity, families, flags, lasting = workflow
        stuck = [
            await self._add(await stuck_finding(self._tenant, flag, runs, activity, self._now))
            for flag in flags
        ]
        self._flags[id] = [each for each in stuck if each.urgency is not Urgency.NOTICE]
        if missing := families.missing_a_ttl():
            others = {finding.entry.key for finding in stuck}
            for page in lasting:
                keys = self._spool.get(page) if isinstance(page, int) else page
                for key, name in zip(keys, families_of(keys, shapes_of(keys)), strict=True):
                    if name in missing and key not in others:
                        await self._add_missing_ttl(workflow, key)
                await asyncio.sleep(0)

    async def _add_missing_ttl(self, workflow: _Workflow, key: str) -> None:
        if (listing := self._listings[Kind.MISSING_TTL, False]).is_full:
            listing.more += 1
        elif (entry := await self._tenant.entry(workflow.id, key)) and (
            finding := workflow.families.finding(entry)
        ):
            await self._add(finding)

    async def _judge(self) -> list[WorkflowHealth]:
        judge = Judge(self._tenant, self._catalog, self._now)
        ids = list(dict.fromkeys([*self._activities, *(self._catalog.names or ())]))
        judged = [await judge.health(id, self._activity(id)) for id in ids]
        final = []
        for seen in await judge.with_engine(judged, [self._activities[id] for id in ids]):
            flags = self._flags.get(seen.id, ())
            if seen.finding and not any(explains(flag, seen) for flag in flags):
                finding = await self._add(seen.finding)
                open_still = seen.needs_attention and not finding.acknowledged
                seen = replace(seen, finding=finding, needs_attention=open_still)
            final.append(with_flags(seen, flags))
        return final

    async def _add(self, finding: Finding) -> Finding:
        finding = await self._acknowledgements.applied_to(finding)
        self._listings[finding.kind, finding.acknowledged is not None].add(finding)
        return finding


def _is_in_use(workflow: str, catalog: Catalog) -> bool:
    """Whether a run may depend on its keys."""
    return workflow != catalog.tryouts and not catalog.is_gone(workflow)


async def _findings_of(entry: Entry, in_use: bool, for_secrets: bool = True) -> list[Finding]:
    findings = check(entry, in_use=in_use, for_secrets=for_secrets)
    return await asyncio.to_thread(list, findings) if entry.size > _LARGE_VALUE else list(findings)
