"""Every tenant's counts and findings, read in the background, those in view first."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from textual.dom import DOMNode

from tf_memory import Ref, StoreError, Summary, doctor
from tf_memory.model.times import SECOND
from tf_memory_console.text import Span
from tf_memory_console.tui import wording
from tf_memory_console.tui.jobs import IDLE_SHARE, Job, Pace
from tf_memory_console.tui.session import Session

_HEAD_START_SECONDS = 0.08
_LANES = 4
"""A locked tenant takes its whole timeout to fail, and must not hold up the others."""
_STALE_MS = 30 * SECOND
_COUNTING_SHARE, _EXAMINING_SHARE = 0.1, 0.03
_FLAGS_KEPT = 2000
_LISTED_PER_POLL = 50
"""The more tenants there are, the more rarely new ones are looked for."""


@dataclass(slots=True)
class ReadState:
    """When one kind of facts about a tenant was last read."""

    pace: Pace = field(default_factory=Pace)
    at: int | None = None
    outdated: bool = False
    running: bool = False

    def due(self, now: int, share: float, among: int) -> bool:
        """Whether to read again. When idle, the `among` tenants in view share one time budget."""
        if self.running or self.at is None:
            return not self.running
        if self.outdated:
            return self.pace.allows(share)
        return now - self.at >= _STALE_MS and self.pace.allows(IDLE_SHARE / max(among, 1))


@dataclass(slots=True)
class TenantFacts:
    summary: Summary | None = None
    namespaces: dict[str, int] = field(default_factory=dict)
    due: dict[str | None, int] | None = None
    """Records that are due, by namespace."""
    findings: Counter[str | None] | None = None
    """By workflow."""
    most_urgent: Sequence[tuple[Span, str, str]] = ()
    """The kind, key and evidence of the first findings."""
    flagged: frozenset[Ref] = frozenset()
    error: StoreError | None = None
    version: Hashable | None = None
    counted: ReadState = field(default_factory=ReadState)
    examined: ReadState = field(default_factory=ReadState)


class TenantStats:
    def __init__(
        self,
        owner: DOMNode,
        session: Session,
        in_view: Callable[[], Sequence[str]],
        changed: Callable[[str | None], None],
    ) -> None:
        """`changed` is told which tenant has new facts; None means the list of tenants."""
        self.tenants: dict[str, TenantFacts] = {}
        self.listed = False
        self.held = False
        """While it is, only the tenants in view are read."""
        self.error: StoreError | None = None
        self._session = session
        self._in_view = in_view
        self._changed = changed
        self._everything = not session.metered
        self._unseen: Iterator[str] = iter(())
        self._unexamined: deque[str] = deque()
        self._polls = 0
        self._under_way = False
        self._listing = Job(owner, self._failed)
        self._watching = Job(owner, self._failed)
        self._counting = [Job(owner, self._failed) for _ in range(_LANES)]
        self._examining = Job(owner, self._failed)

    @property
    def findings(self) -> int:
        return sum(facts.findings.total() for facts in self.tenants.values() if facts.findings)

    def of(self, tenant: str) -> TenantFacts:
        return self.tenants.get(tenant) or TenantFacts()

    def counting(self, tenant: str) -> bool:
        """Whether the tenant's first counts are still to come."""
        return tenant in self.tenants and self.tenants[tenant].counted.at is None

    def start(self, *, everything: bool = False) -> None:
        """Read all anew. `everything` includes what a metered store leaves out."""
        self._everything |= everything
        for tenant in self.tenants:
            self._reset(tenant)
        self._listing.start(self._list)

    def poll(self) -> None:
        if self._session.metered and self.error is None:
            return
        self._polls += 1
        turn = self._polls % (1 + len(self.tenants) // _LISTED_PER_POLL) == 0
        if self._listing.is_due() and (turn or self.error):
            self._listing.start(self._list)
        if self._watching.is_due():
            self._watching.start(self._watch)

    def outdate(self, tenant: str, *, at_once: bool = False) -> None:
        """The tenant has changed. A metered store is read again only after our own change."""
        if (facts := self.tenants.get(tenant)) and (at_once or not self._session.metered):
            facts.counted.outdated = facts.examined.outdated = True
            if at_once:
                self._reset(tenant)
            self.start_due()

    def start_due(self) -> None:
        """Start the reads that are due, such as tenants that have come into view."""
        for lane in self._counting:
            if not lane.running:
                lane.start(self._count_all)

    def _reset(self, tenant: str) -> None:
        for state in (self.tenants[tenant].counted, self.tenants[tenant].examined):
            state.outdated, state.pace = True, Pace()

    def _failed(self, error: StoreError) -> None:
        self.error, self.listed = error, True
        self._changed(None)

    async def _list(self) -> None:
        store = self._session.store
        if not (names := await store.tenants()) and self.tenants:
            await store.require_exists()  # its volume may have gone
        news = not self.listed or self.error is not None or names != list(self.tenants)
        self.tenants = {name: self.tenants.get(name) or TenantFacts() for name in names}
        self.listed, self.error = True, None
        behind = [n for n, f in self.tenants.items() if f.counted.at is None or f.counted.outdated]
        if self._everything:
            self._unseen = iter(behind)
        if news:
            self._changed(None)
        if behind:
            self.start_due()

    async def _watch(self) -> None:
        in_view = self._in_view()
        among = len(in_view)
        for name in in_view:
            facts = self.of(name)
            if await self._session.version(name) != facts.version or facts.error:
                facts.counted.outdated = facts.examined.outdated = True
            if self._count_is_due(facts, among) or self._examination_is_due(facts, among):
                self.start_due()

    def _next(self, rest: Iterable[str], due: Callable[[TenantFacts, int], bool]) -> str | None:
        in_view = self._in_view()
        for names in (in_view, rest):
            for name in names:
                if name in self.tenants and due(self.tenants[name], len(in_view)):
                    return name
        return None

    async def _count_all(self) -> None:
        if not self._under_way:  # the first paint goes first
            await asyncio.sleep(_HEAD_START_SECONDS)
            self._under_way = True

        while (
            name := self._next(() if self.held else self._unseen, self._count_is_due)
        ) is not None:
            await self._update(name, self.tenants[name].counted, self._count)
            if self._everything:
                self._unexamined.append(name)
            self._examine_soon()
        self._examine_soon()

    def _examine_soon(self) -> None:
        if self._everything and not self._examining.running:
            self._examining.start(self._examine_all)

    async def _examine_all(self) -> None:
        while (name := self._next(_taken(self._unexamined), self._examination_is_due)) is not None:
            await self._update(name, self.tenants[name].examined, self._examine)

    def _count_is_due(self, facts: TenantFacts, among: int) -> bool:
        return facts.counted.due(self._now(facts.counted), _COUNTING_SHARE, among)

    def _examination_is_due(self, facts: TenantFacts, among: int) -> bool:
        counted = facts.summary is not None and facts.error is None
        return counted and facts.examined.due(self._now(facts.examined), _EXAMINING_SHARE, among)

    def _now(self, state: ReadState) -> int:
        """On a metered store the clock stands still, so that age alone causes no read."""
        return (state.at or 0) if self._session.metered else self._session.store.now()

    async def _update(
        self, name: str, state: ReadState, read: Callable[[str, TenantFacts], Awaitable[None]]
    ) -> None:
        facts, pace, started = self.tenants[name], state.pace, time.monotonic()
        state.running, state.outdated = True, False
        try:
            await read(name, facts)
        except StoreError as error:
            facts.error = error
        finally:
            state.running = False
        state.at = self._session.store.now()
        pace.record(started, failed=facts.error is not None)  # a reset meanwhile stays in force
        self._changed(name)

    async def _count(self, name: str, facts: TenantFacts) -> None:
        tenant = self._session.store.tenant(name)
        facts.version = await tenant.version()
        await self._session.catalogs.load(name, again=True)
        summary = await tenant.summary()
        facts.namespaces = await tenant.namespaces() if summary.records else {}
        facts.summary, facts.error = summary, None

    async def _examine(self, name: str, facts: TenantFacts) -> None:
        tenant = self._session.store.tenant(name)
        findings = await doctor.examine(tenant)
        facts.findings = Counter(finding.entry.workflow for finding in findings)
        for finding in findings:
            facts.findings[finding.entry.workflow] += finding.more
        facts.most_urgent = [(wording.kind_of(f), f.entry.key, f.evidence) for f in findings[:3]]
        facts.flagged = frozenset(
            each.entry.ref for each in findings[:_FLAGS_KEPT] if each.kind.about_one_key
        )
        if facts.summary is None or not facts.summary.records:
            facts.due = {}
        else:
            from tf_memory.retention import survey

            found = await survey(tenant, self._session.config.policy)
            facts.due = {part.namespace: part.due for part in found.namespaces}


def _taken(queue: deque[str]) -> Iterator[str]:
    while queue:
        yield queue.popleft()
