"""The health of every workflow, read in the background and kept up to date."""

import asyncio
import sys
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from textual.dom import DOMNode

from tf_memory import Space, StoreError, View, doctor
from tf_memory.doctor import Finding, Kind, WorkflowHealth
from tf_memory.model.times import MINUTE
from tf_memory_console.tui.jobs import Job, Pace
from tf_memory_console.tui.session import Session

_HEAD_START_SECONDS = 0.05
_LANES = 4
"""A locked tenant takes its whole timeout to fail, and must not hold up the others."""
_STALE_MS = MINUTE
_STALE_PER_ROUND = 0.05
_BUSY_SHARE, _IDLE_SHARE = 0.1, 0.01
_RUNS_KEPT = 30


@dataclass(frozen=True, slots=True)
class HealthRow:
    """A workflow; or a tenant that is not read yet, is in trouble itself, or has only records."""

    tenant: str
    workflow: WorkflowHealth | None = None
    statuses: Sequence[str] = ()
    """Of its last runs, oldest first."""
    host_finding: Finding | None = None
    error: StoreError | None = None
    has_records: bool | None = None
    """None unless the tenant was read, and has no workflow."""

    @property
    def finding(self) -> Finding | None:
        return self.workflow.finding if self.workflow else self.host_finding

    @property
    def needs_attention(self) -> bool:
        return self.workflow.needs_attention if self.workflow else bool(self.finding or self.error)


@dataclass(slots=True)
class _Seen:
    rows: Sequence[HealthRow]
    at: int | None = None
    version: Hashable | None = None
    pace: Pace = field(default_factory=Pace)
    turn: int = 0
    """Rises with each read, so that a slow one cannot overwrite a later one."""


class HealthWatch:
    """A metered store is read only on request."""

    def __init__(self, owner: DOMNode, session: Session, changed: Callable[[], None]) -> None:
        self._session, self._changed = session, changed
        self._tenants: dict[str, _Seen] = {}
        self._wanted: dict[str, None] = {}
        self._saw_change = False
        self._lanes = [Job(owner) for _ in range(_LANES)]
        self._watching_in_view, self._watching_all = Job(owner), Job(owner)
        self._began = time.monotonic()

    @property
    def rows(self) -> list[HealthRow]:
        return [row for seen in self._tenants.values() for row in seen.rows]

    @property
    def reading(self) -> bool:
        """Whether tenants that are new, or were asked for, are being read."""
        return any(lane.running for lane in self._lanes)

    @property
    def just_started(self) -> bool:
        return any(lane.just_started for lane in self._lanes)

    @property
    def unread(self) -> int:
        return sum(seen.at is None for seen in self._tenants.values())

    def follow(self, tenants: Iterable[str]) -> None:
        """These are the store's tenants now."""
        known = self._tenants
        self._tenants = {name: known.get(name) or _Seen([HealthRow(name)]) for name in tenants}
        if not self._session.metered:
            self.read([name for name in self._tenants if name not in known])

    def read(self, tenants: Iterable[str] | None = None) -> None:
        """These, or all, ahead of any that are waiting."""
        self._wanted = dict.fromkeys(self._tenants if tenants is None else tenants) | self._wanted
        for lane in self._lanes:
            if self._wanted and not lane.running:
                lane.start(self._read_wanted)

    def after_change(self, tenants: Iterable[str]) -> None:
        known = (name for name in tenants if name in self._tenants)
        self.read([n for n in known if self._tenants[n].at or not self._session.metered])

    def poll(self, in_view: Sequence[str]) -> None:
        if self._session.metered or self.reading:
            return
        if self._watching_in_view.is_due(_BUSY_SHARE):
            self._watching_in_view.start(lambda: self._look_at(in_view))
        if self._watching_all.is_due(_BUSY_SHARE if self._saw_change else _IDLE_SHARE):
            self._watching_all.start(self._look_at_all)

    async def _read_wanted(self) -> None:
        await asyncio.sleep(self._began + _HEAD_START_SECONDS - time.monotonic())  # to paint first
        while self._wanted:
            del self._wanted[name := next(iter(self._wanted))]
            await self._read(name)

    async def _look_at(self, tenants: Iterable[str]) -> None:
        for name in tenants:
            seen = self._tenants.get(name)
            is_due = seen is not None and seen.pace.allows(_BUSY_SHARE)
            if seen and is_due and await self._session.version(name) != seen.version:
                self._saw_change = True
                await self._read(name)

    async def _look_at_all(self) -> None:
        """A workflow stalls with no write at all, so a few of the oldest verdicts are renewed."""
        self._saw_change = False
        await self._look_at(list(self._tenants))
        now, ages = self._session.store.now(), {n: s.at or 0 for n, s in self._tenants.items()}
        stale = sorted(
            (name for name in ages if now - ages[name] >= _STALE_MS), key=ages.__getitem__
        )
        for name in stale[: 2 + int(len(ages) * _STALE_PER_ROUND)]:
            await self._read(name)

    async def _read(self, name: str) -> None:
        if (seen := self._tenants.get(name)) is None:
            return
        turn = seen.turn = seen.turn + 1
        started, version = time.monotonic(), await self._session.version(name)
        try:
            rows = await self._rows_of(name)
        except StoreError as error:
            rows, version = [HealthRow(name, error=error)], None
        if turn == seen.turn:
            seen.rows, seen.version, seen.at = rows, version, self._session.store.now()
            seen.pace.record(started, failed=version is None)
            self._changed()

    async def _rows_of(self, name: str) -> list[HealthRow]:
        tenant = self._session.store.tenant(name)
        seen = await doctor.checkup(tenant, quick=True)
        await self._session.catalogs.load(name, again=True)
        stuck = [finding for finding in seen.findings if finding.kind is Kind.HOST_STUCK]
        rows = [*(HealthRow(name, host_finding=each) for each in stuck), *map(_row, seen.workflows)]
        if rows:
            return rows
        records = await tenant.page(View(Space.RECORDS), limit=1, preview=0)
        return [HealthRow(name, has_records=bool(records))]


def _row(workflow: WorkflowHealth) -> HealthRow:
    """Without the runs, of which thousands of tenants would have too many to hold."""
    statuses = [sys.intern(run.status) for run in workflow.runs[:_RUNS_KEPT]][::-1]
    last = list(filter(None, [workflow.last_run]))
    return HealthRow(workflow.tenant, replace(workflow, runs=last), statuses)
