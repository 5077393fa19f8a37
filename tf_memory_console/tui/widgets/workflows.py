"""The first screen's table: the workflows of all tenants, worst first, and the evidence."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from textual.containers import Vertical
from textual.widget import Widget

from tf_memory.doctor import Health
from tf_memory_console.text import Line, figures, labels, triage
from tf_memory_console.tui import wording
from tf_memory_console.tui.health_watch import HealthRow, HealthWatch
from tf_memory_console.tui.jobs import BUSY_SHARE, Job
from tf_memory_console.tui.place import matcher
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.theme import content
from tf_memory_console.tui.widgets.fields import Note
from tf_memory_console.tui.widgets.table import Column, Table

_REDRAW_SECONDS = 0.05
_RUNS_SHOWN = 20
_RUN_SIGNS = {
    "success": ("▪", "good"),
    "error": ("✗", "danger"),
    "partial": ("▪", "warning"),
    "cancelled": ("▫", "muted"),
}


def _worst_first(row: HealthRow) -> Any:
    """A tenant that cannot be read goes with what has stopped, ahead of what someone turned off."""
    if row.workflow is not None:
        on_purpose = row.workflow.health in (Health.DISABLED, Health.GONE)
        return (4 if not row.needs_attention else 3 if on_purpose else 1), row.workflow.sort_key
    return (0 if row.host_finding else 2 if row.error else 5 + (row.has_records is None)), ()


def _by_name(row: HealthRow) -> Any:
    return row.workflow is None, row.workflow.label.casefold() if row.workflow else ""


def _by_last_run(row: HealthRow) -> Any:
    run = row.workflow and row.workflow.last_run
    return run is None, run.last_seen if run else 0


def _by_last_write(row: HealthRow) -> Any:
    at = row.workflow and row.workflow.last_write
    return at is None, at or 0


_ORDERS: dict[str, Callable[[HealthRow], Any]] = {  # rows come by tenant, and ties stay so
    "worst first": _worst_first,
    "by tenant": lambda row: 0,
    "by name": _by_name,
    "longest without a run first": _by_last_run,
    "longest without a write first": _by_last_write,
}


class WorkflowTable(Table[HealthRow]):
    KEY_BAR = ("open", "fix", "app.doctor", "tenants", "filter", "acknowledge", "sort", "undo")

    def __init__(self, session: Session) -> None:
        columns = [
            Column("Health", 10),
            Column("Tenant", share=7, keeps_end=True),
            Column("Workflow", share=5),
            Column("Last run", 14),
            Column("Last write", 10, needs=90),
            Column("Runs", _RUNS_SHOWN, right=True, needs=130),
            Column("Why", share=5),
        ]
        super().__init__(columns, self._cells_of, _identity)
        self.need = 0
        """How many rows need a person, whatever the filter."""
        self._session = session
        self._order = "worst first"

    def sort_next(self) -> None:
        orders = list(_ORDERS)
        self._order = orders[(orders.index(self._order) + 1) % len(orders)]
        self.touched = False

    def fill(self, rows: Sequence[HealthRow], typed: str, progress: str) -> None:
        """Until the cursor is moved, it stays on the first row."""
        self.need = sum(row.needs_attention for row in rows)
        if typed:
            matches = matcher(typed)
            rows = [row for row in rows if any(map(matches, self._words(row)))]
        rows, was = sorted(rows, key=_ORDERS[self._order]), self.current
        cursor = None if self.touched else 0
        if self.touched and was is not None and was.needs_attention:
            # One that was put right drops far down the list, and the next trouble is wanted.
            now = next((row for row in rows if _identity(row) == _identity(was)), None)
            cursor = self.cursor if now and not now.needs_attention else None
        self.show(rows, cursor=cursor)
        title = figures.counted(sum(row.workflow is not None for row in rows), "workflow")
        self.label([(title, "strong"), (progress, "muted")], [(self._order, "muted")])

    def _words(self, row: HealthRow) -> Iterator[str]:
        yield row.tenant
        if row.workflow is not None:
            yield from (row.workflow.label, row.workflow.health)

    def _cells_of(self, row: HealthRow) -> Sequence[Line]:
        tenant = [(labels.name(row.tenant), "strong" if row.needs_attention else "text")]
        if (workflow := row.workflow) is None:
            health, what, why = self._about_tenant(row)
            return health, tenant, what, [], [], [], why
        now = self._session.store.now()
        label = self._session.catalogs.label(row.tenant, workflow.id)
        return (
            [triage.health(workflow)],
            tenant,
            [*[("(deleted) ", "muted")] * (workflow.health is Health.GONE), (label, "text")],
            [triage.last_run(workflow, now)],
            [triage.age(workflow.last_write, now)],
            _signs(row.statuses[-_RUNS_SHOWN:]),
            [triage.why(workflow)],
        )

    def _about_tenant(self, row: HealthRow) -> tuple[Line, Line, Line]:
        if row.host_finding is not None:
            return [("host-stuck", "danger")], [], [("keeps the write lock", "text")]
        if row.error is not None:
            return [("unreadable", "danger")], [], [(labels.problem(row.error), "text")]
        if row.has_records is None:
            return [("·", "muted")], [], [("not read" if self._session.metered else "", "muted")]
        return [("-", "muted")], [("(records)" if row.has_records else "(empty)", "muted")], []


class Evidence(Vertical):
    """Under the table: why the row at the cursor has its health, and what to do."""

    def __init__(self, session: Session) -> None:
        super().__init__(classes="pane")
        self._session = session
        self._note = Note()

    def compose(self) -> Iterator[Widget]:
        yield self._note

    def show(self, row: HealthRow) -> None:
        workflow = row.workflow.id if row.workflow else None
        self.border_title = content(self._session.catalogs.scope(row.tenant, workflow))
        keys = row.workflow and figures.counted(row.workflow.count.live, "key")
        self.border_subtitle = content([(keys, "muted")]) if keys else None
        self._note.say(*self._lines(row))

    def _lines(self, row: HealthRow) -> Iterator[Line]:
        now, workflow = self._session.store.now(), row.workflow
        if row.error is not None:
            yield wording.failure(row.error)
        elif row.finding is not None:
            yield from wording.advice(row.finding, now)
        elif workflow is not None:
            yield [(labels.sentence(workflow.evidence), "text")]
        elif row.has_records is not None:
            yield [("It has no workflow. Enter opens it.", "muted")]
        elif self._session.metered:
            yield [("Requests to this store cost money. ctrl+r reads every tenant.", "muted")]
        if workflow is not None and row.statuses:
            wrote = triage.age(workflow.last_write, now)[0]
            last = [(f"  last write {wrote}", "muted")] if workflow.last_write else []
            yield [("Runs     ", "muted"), *_signs(row.statuses), *last]


class WorkflowsPane(Vertical):
    """`changed` is called whenever the rows were drawn anew."""

    def __init__(self, session: Session, changed: Callable[[], None]) -> None:
        super().__init__()
        self.table = WorkflowTable(session).add_class("pane")
        self.evidence = Evidence(session)
        self.health = HealthWatch(self, session, self._redraw_soon)
        self._session, self._changed = session, changed
        self._typed, self._cost = "", 0.0
        self._drawing = Job(self)

    @property
    def filling(self) -> bool:
        """Whether the rows will change in a moment, so that a typed key should wait."""
        settling = self.health.just_started or (self._drawing.running and not self.health.reading)
        return settling and not self.table.touched

    def compose(self) -> Iterator[Widget]:
        yield from (self.table, self.evidence)

    def narrow(self, typed: str) -> None:
        self._typed = typed
        self.table.touched &= not typed
        self.redraw()

    def poll(self) -> None:
        self.health.poll(list(dict.fromkeys(row.tenant for row in self.table.visible_rows)))

    def redraw(self) -> None:
        progress, unread = "", self.health.unread
        if unread:
            doing = "to read…" if self.health.reading else "not read"
            progress = f" · {figures.counted(unread, 'tenant')} {doing}"
        self.table.fill(self.health.rows, self._typed, progress)
        self.show_evidence()
        self._changed()

    def show_evidence(self) -> None:
        self.evidence.display = (row := self.table.current) is not None
        if row is not None:
            self.evidence.show(row)

    def _redraw_soon(self) -> None:
        """Sorting thousands of rows takes a while, so the more there are, the more rarely."""

        async def redraw() -> None:
            await asyncio.sleep(max(_REDRAW_SECONDS, self._cost / BUSY_SHARE))
            started = time.monotonic()
            self.redraw()
            self._cost = time.monotonic() - started

        if not self._drawing.running:
            self._drawing.start(redraw)


def _signs(statuses: Sequence[str]) -> Line:
    return [_RUN_SIGNS.get(status, ("▸", "accent")) for status in statuses]


def _identity(row: HealthRow) -> tuple[str, str | None]:
    return row.tenant, row.workflow.id if row.workflow else None
