"""Retention: for each tenant and namespace, what is kept and what is due; and the purge."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from textual.widget import Widget

from tf_memory import Address, StoreError
from tf_memory.retention import NamespaceTally, Survey, plan_purge, survey
from tf_memory_console.text import Line, figures, labels, reports
from tf_memory_console.tui import wording
from tf_memory_console.tui.dialogs.purge import PurgeDialog
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.keymap import bind
from tf_memory_console.tui.messages import GoTo, Refused
from tf_memory_console.tui.place import Place, PlaceKind, matcher
from tf_memory_console.tui.screens.base import ConsoleScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Note
from tf_memory_console.tui.widgets.forecast import Forecast
from tf_memory_console.tui.widgets.table import Column, Table

_REDRAW_SECONDS = 0.2


@dataclass(frozen=True, slots=True)
class RetentionRow:
    place: Place
    title: str
    tally: NamespaceTally | None
    """None for a tenant that could not be read."""


class RetentionScreen(ConsoleScreen):
    KEY_BAR = ("records", "purge", "filter", "refresh", "back")
    BINDINGS = bind("records", "purge")

    def __init__(self, session: Session, first: str | None = None) -> None:
        super().__init__(session)
        columns = [
            Column("Tenant", share=3),
            Column("Namespace", 6, share=3),
            Column("Rule", share=8, needs=100),
            Column("Kept", 7, right=True),
            Column("Due", 7, right=True),
            Column("Unknown", 7, right=True),
            Column("Frees", 7, right=True),
            Column("Next due", 8),
        ]
        self._table: Table[RetentionRow] = Table(
            columns, self._cells_of, lambda item: (item.place, item.title)
        )
        self._rule = Note(id="advice")
        self._forecast = Forecast()
        self._first = first
        self._surveys: dict[str, Survey | StoreError] = {}
        self._survey_job = Job(self, self._failed)

    @property
    def tenant(self) -> str | None:
        return None if self._table.current is None else self._table.current.place.tenant

    @property
    def rows_pending(self) -> bool:
        return self._survey_job.just_started or (self._survey_job.running and not self._table.rows)

    def body(self) -> Iterator[Widget]:
        yield from (self._table.add_class("pane"), self._rule, self._forecast)

    def place(self) -> Line:
        return labels.path("Retention")

    def reload(self) -> None:
        self._survey(None)
        if caution := reports.unread_rules(self.session.config):
            self.flash(labels.sentence(caution), "warning")

    def after_change(self, tenants: Sequence[str], show: Address | None) -> None:
        self._survey(None if self._survey_job.running else tenants)

    def filtered(self, typed: str) -> None:
        self._show()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("records", "purge") and self.tenant is None:
            return False
        return super().check_action(action, parameters)

    def on_table_moved(self) -> None:
        self.refresh_bindings()
        self.update_title()
        item = self._table.current
        found = None if item is None else self._surveys[item.place.tenant]
        if item is None or item.tally is None or not isinstance(found, Survey):
            self._rule.say(*([wording.failure(found)] if isinstance(found, StoreError) else []))
            self._forecast.show(0, ())
            self._forecast.label([])
            return
        self._rule.say([(f"{item.title}: ", "strong"), (labels.sentence(item.tally.rule), "text")])
        self._forecast.show(found.due + found.expired, found.weeks)
        frees = figures.size(found.due_bytes + found.expired_bytes)
        self._forecast.label(
            [(labels.name(found.tenant), "strong"), (" · what falls due, by week", "muted")],
            [(f"a purge now frees {frees}", "muted")],
        )

    def action_records(self) -> None:
        assert self._table.current is not None
        self.app.post_message(GoTo(self._table.current.place))

    def action_purge(self) -> None:
        async def preview(name: str) -> None:
            tenant = self.session.store.tenant(name)
            await self.session.catalogs.load(name)
            plan = await plan_purge(tenant, self.session.config.policy, progress=progress)
            self.flash("" if len(plan) else f"Nothing is due in {labels.name(name)}.")
            if len(plan):
                await PurgeDialog(self.session, plan).open()
            else:
                self.post_message(Refused())

        def progress(done: int, total: int) -> None:
            self.flash(f"Checking {done:,} of {total:,}… Esc stops.")

        assert self.tenant is not None
        self.start_action(partial(preview, self.tenant))

    def _survey(self, only: Sequence[str] | None) -> None:
        async def run() -> None:
            store, drawn = self.session.store, 0.0
            await store.require_exists()
            names = await store.tenants() if only is None else list(only)
            for number, name in enumerate(sorted(names, key=lambda name: name != self._first)):
                try:
                    await self.session.catalogs.load(name)
                    self._surveys[name] = await survey(
                        store.tenant(name),
                        self.session.config.policy,
                        progress=partial(progress, name),
                    )
                except StoreError as error:
                    self._surveys[name] = error
                if time.monotonic() - drawn > _REDRAW_SECONDS:
                    self._show(f" · {number + 1:,} of {len(names):,} tenants…")
                    drawn = time.monotonic()
            self._show()

        def progress(name: str, done: int, total: int) -> None:
            self._table.say([(f"Reading {labels.name(name)}: {done:,} of {total:,}…", "muted")])

        self._table.say(wording.READING)
        self._survey_job.start(run)

    def _failed(self, error: StoreError) -> None:
        self._table.say([("The store could not be read", "danger")])
        self.show_error(error)

    def _show(self, ending: str = "") -> None:
        matches = matcher(self.filter.value)
        rows = [
            item
            for name, found in self._surveys.items()
            for item in _items(name, found)
            if matches(name) or matches(item.title)
        ]
        self._table.show(rows)
        tallies = [item.tally for item in rows if item.tally is not None]
        due, size = sum(t.due for t in tallies), sum(t.due_bytes for t in tallies)
        self._table.label(
            [(f"{due:,} due", "strong"), (f" · {figures.size(size)}{ending}", "muted")]
        )
        if not ending:
            none = [("No records, nothing expired", "muted")]
            self._table.say(wording.NO_MATCH if self.filter.value else none)
        self.on_table_moved()

    def _cells_of(self, item: RetentionRow) -> Sequence[Line]:
        tenant, tally = [(labels.name(item.place.tenant), "text")], item.tally
        if tally is None:
            return tenant, [("✗ unreadable", "danger")], [], [], [], [], [], []
        now, next_due = self.session.store.now(), tally.next_due_ms
        of_records = item.place.kind is PlaceKind.RECORDS
        return (
            tenant,
            [(item.title, "strong")],
            [(labels.sentence(tally.rule), "muted")],
            [figures.number(tally.kept + tally.permanent)] if of_records else [],
            [figures.number(tally.due, "danger")],
            [figures.number(tally.unknown)] if of_records else [],
            [(figures.size(tally.due_bytes), "text")] if tally.due else [],
            [] if next_due is None else [(figures.relative(next_due, now), "muted")],
        )


def _items(tenant: str, found: Survey | StoreError) -> Iterator[RetentionRow]:
    if isinstance(found, StoreError):
        yield RetentionRow(Place(PlaceKind.TENANT, tenant), "", None)
        return
    for tally in found.namespaces:
        title = labels.namespace(tally.namespace)
        yield RetentionRow(Place(PlaceKind.RECORDS, tenant, tally.namespace), title, tally)
    if found.expired:
        rule = "when their TTL ends"
        tally = NamespaceTally(None, rule, due=found.expired, due_bytes=found.expired_bytes)
        yield RetentionRow(Place(PlaceKind.MEMORY, tenant), "workflow keys", tally)
