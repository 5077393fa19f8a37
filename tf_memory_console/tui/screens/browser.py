"""The main screen: all workflows; or the tree, and beside it the tenants or a list of keys."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from typing import Any

from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.lazy import Lazy
from textual.widget import Widget

from tf_memory import Address
from tf_memory.doctor import Finding
from tf_memory_console.text import Line, Span, figures, labels, triage
from tf_memory_console.tui import wording
from tf_memory_console.tui.keymap import bind
from tf_memory_console.tui.place import HOME, Place, PlaceKind, matcher, place_of, tenant_place
from tf_memory_console.tui.screens.base import option_words
from tf_memory_console.tui.screens.findings import FindingScreen
from tf_memory_console.tui.screens.keys import KeyScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.tenant_stats import TenantStats
from tf_memory_console.tui.widgets.key_list import KeyList
from tf_memory_console.tui.widgets.places import Overview, PlaceTree
from tf_memory_console.tui.widgets.table import Table
from tf_memory_console.tui.widgets.tenant_card import TenantCard
from tf_memory_console.tui.widgets.workflows import WorkflowsPane

_MOVES = {"up", "down", "j", "k", "g", "G", "left", "right", "pageup", "pagedown", "home", "end"}
_FIRST_ROWS_SECONDS = 0.1
_TENANTS_SAMPLED = 8
_NO_STORE: Sequence[Line] = (
    [("There is nothing here yet", "strong")],
    [],
    [("tf-memory demo", "key"), ("     a live store to try it on", "text")],
    [("tf-memory -s PATH", "key"), ("  a SQLite file or a folder", "text")],
    [("tf-memory -s URL", "key"), ("   postgresql:// or s3://   ", "text")],
)


class BrowserScreen(KeyScreen, FindingScreen):
    KEY_BAR = (
        *("open", "fix", "acknowledge", "filter", "app.find", "edit", "ttl", "delete", "undo"),
        *("app.doctor", "tenants", "history", "view", "app.all_keys", "compare", "zoom"),
        *("app.retention", "go_to_time", "app.activity", "sort", "new", "mark", "app.palette"),
    )
    BINDINGS = [*bind("open", "view", "tenants"), Binding("left", "to_tree", show=False)]

    def __init__(self, session: Session, start: Place, key: Address | None = None) -> None:
        keys = KeyList(session, lambda entry: entry.ref in self.stats.of(entry.tenant).flagged)
        super().__init__(session, keys)
        self.stats = TenantStats(self, session, self._tenants_in_view, self._facts_changed)
        self.places = PlaceTree(session, self.stats)
        self.overview = Overview(self.stats)
        self.workflows = WorkflowsPane(session, self._health_changed)
        self.at = self._came_from = Place()
        self._may_open_records = start == HOME
        self._start = start, key
        self._first_key: Address | None = None
        self._cursor_moved = False
        self._card = TenantCard(session)
        right = Vertical(self.overview, self._card, self.keys, self.detail, id="right")
        self._beside_tree = Horizontal(self.places, right)
        self._stats_started = self._health_started = False

    @property
    def table(self) -> Table[Any]:
        if self.at == HOME:
            return self.workflows.table
        return self.keys if self.at.tenant else self.overview

    @property
    def tenant(self) -> str | None:
        if self.at == HOME:
            return None if (row := self.workflows.table.current) is None else row.tenant
        return self.at.tenant or self.overview.current

    @property
    def workflow(self) -> str | None:
        if self.at == HOME and (row := self.workflows.table.current) and row.workflow:
            return row.workflow.id
        return self.at.name if self.at.kind is PlaceKind.MEMORY else None

    @property
    def finding(self) -> Finding | None:
        row = self.workflows.table.current if self.at == HOME else None
        return None if row is None else row.finding

    @property
    def rows_pending(self) -> bool:
        if self.at.tenant:
            return self.keys.loading_rows
        return not self.stats.listed or (self.at == HOME and self.workflows.filling)

    def must_wait(self, key: str) -> bool:
        if not self._beside_tree.is_mounted:
            return True
        if self.at == HOME and key in _MOVES and self._started and not self.busy:
            return not self.stats.listed
        if self.focused is self.places and key in _MOVES and not self.busy:
            unfolding = tenant_place(self.at.tenant) in self.places.unfolded
            return not self.stats.listed or (unfolding and self.stats.counting(self.at.tenant))
        if key == "escape" and self.filter.display and self.keys.just_opened:
            return True  # it keeps the cursor on a row that is about to come
        return super().must_wait(key)

    def body(self) -> Iterator[Widget]:
        self.places.label([("Tenants", "strong")])
        for pane in (self.places, self.overview, self.keys):
            pane.add_class("pane")
        yield self.workflows
        # The first paint does not wait for panes that it does not show.
        yield Lazy(self._beside_tree) if self._start[0] == HOME else self._beside_tree

    def place(self) -> Line:
        at = self.at
        if not at.tenant:
            return labels.path("Workflows" if at == HOME else "Overview")
        inner = [] if at.name is None else [labels.key(at.name)]
        if at.kind is PlaceKind.MEMORY:
            label = self.session.catalogs.label
            inner = ["All workflows" if at.name is None else label(at.tenant, at.name)]
        return labels.path(labels.name(at.tenant), *inner)

    def here(self) -> tuple[Place, Address | None]:
        if (found := self.finding) and found.fix.rewind_to is not None:
            return place_of(found.entry.address), found.entry.address
        if not self.at.tenant:
            return self.at, None
        start, key = self._start
        # The key that we came for may be missing at this time; the next step is still about it.
        unmoved = self.session.is_past and self.at == start and not self._cursor_moved
        return self.at, key if unmoved and key else self.address

    @property
    def address(self) -> Address | None:
        return None if self.focused is self.places else super().address

    def command_words(self) -> list[str]:
        if self.entry is not None:
            return super().command_words()
        return option_words(tenant=self.at.tenant or None, workflow=self.at.name and self.workflow)

    def state(self) -> list[Span]:
        findings = self.stats.findings
        pulse = ("✗ reconnecting", "danger") if self.stats.error else self.pulse()
        said = [(f"⚠ {figures.counted(findings, 'finding')}", "warning")] if findings else []
        if self.at == HOME and (need := self.workflows.table.need):
            said = [(triage.need(need), "danger")]
        return [*said, *[(" · ", "muted")] * bool(said), pulse, (" · ", "muted")]

    def start(self) -> None:
        self.go_to(*self._start)
        if not self.at.tenant:
            self._start_stats()

    async def first_rows(self) -> None:
        give_up = time.monotonic() + _FIRST_ROWS_SECONDS
        while time.monotonic() < give_up and (  # noqa: ASYNC110 - only at the start
            self.keys.loading_rows if self.at.tenant else not self.stats.listed
        ):
            await asyncio.sleep(0.001)

    def go_to(self, place: Place, key: Address | None = None) -> None:
        self._enter(place, key)
        if place != HOME:
            self.places.rebuild(at=place)
        self.set_focus(self.table)

    def after_change(self, tenants: Sequence[str], show: Address | None) -> None:
        for tenant in tenants:
            self.stats.outdate(tenant, at_once=True)
        self.workflows.health.after_change(tenants)
        super().after_change(tenants, show)

    def poll(self) -> None:
        super().poll()
        self.stats.poll()
        if self.at == HOME:
            self.workflows.poll()

    def tick(self) -> None:
        super().tick()
        self.places.tick()
        self._health_changed()

    def filtered(self, typed: str) -> None:
        if self.at.tenant:
            self.keys.narrow(typed)
        elif self.at == HOME:
            self.workflows.narrow(typed)
        else:
            self._list_tenants()

    def undo_scope(self) -> Sequence[str]:
        return [self.at.tenant] if self.at.tenant else []

    def leave_list(self) -> None:
        if self.session.is_past and (self.at == self._start[0] or not self.at.tenant):
            self.action_present()
        elif self.at.tenant and self._came_from != HOME:
            self._show_overview()
        elif self._health_started:
            self.go_to(HOME)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "open":
            lists = self.places, self.overview, self.workflows.table
            return self.focused in lists and self.tenant is not None
        if action == "tenants" or (action == "sort" and self.at == HOME):
            return self.at == HOME
        return super().check_action(action, parameters)

    def on_table_moved(self, event: Table.Moved) -> None:
        if event.table is self.places:
            if self.places.current is not None and self.at not in (self.places.current, HOME):
                self._enter(self.places.current, None)
        elif event.table is self.keys:
            self._first_key = self._first_key or self.address
            self._cursor_moved |= self.address != self._first_key
            self.follow_cursor()
        else:
            self._show_tenant_card()
            self.workflows.show_evidence()
            self.update_title()
            self.refresh_bindings()
        if event.table is not self.keys and self._stats_started:
            self.stats.start_due()

    def on_key_list_loaded(self) -> None:
        self._start_stats()  # after the first rows, which must not wait for the counts

    def on_key_list_outdated(self, event: KeyList.Outdated) -> None:
        self.stats.outdate(event.tenant)

    def action_open(self) -> None:
        if self.at == HOME and (tenant := self.tenant) is not None:
            self.workflows.table.touched = True
            found, place = self.finding, Place(PlaceKind.MEMORY, tenant, self.workflow)
            key = found.entry.address if found and found.has_key else None
            self.go_to(place if self.workflow is not None else tenant_place(tenant), key)
        elif self.focused is self.overview and self.overview.current is not None:
            self.go_to(tenant_place(self.overview.current))
        elif self.at.kind is PlaceKind.TENANT:
            self.go_to(self.at)
        else:
            self.set_focus(self.table)

    def action_to_tree(self) -> None:
        self.set_focus(self.places)

    def action_tenants(self) -> None:
        self._show_overview()
        self.action_to_tree()

    def action_sort(self) -> None:
        if self.at == HOME:
            self.workflows.table.sort_next()
            self.workflows.redraw()
        else:
            super().action_sort()

    def action_refresh(self) -> None:
        if self.at == HOME:
            self.workflows.health.read()
        self.stats.start(everything=self.at == Place())
        self.reload()

    def _show_overview(self) -> None:
        tenant = self.tenant
        self.go_to(Place())
        if tenant in self.overview.rows:
            self.overview.go_to(self.overview.rows.index(tenant))

    def _start_stats(self) -> None:
        if not self._stats_started:
            self._stats_started = True
            self.stats.start()

    def _enter(self, place: Place, key: Address | None) -> None:
        if place == self.at and key is None and place.tenant:
            return
        self.stop()
        self.at = place
        self.clear_filter()
        self._came_from = self._came_from if place.tenant else place
        self._may_open_records &= place == HOME
        self._health_started |= place == HOME
        self.workflows.display, self._beside_tree.display = place == HOME, place != HOME
        self.keys.display = self.detail.display = bool(place.tenant)
        self.overview.display = not place.tenant
        if place.tenant:
            self.keys.open(place, at=key)
        else:
            self.keys.close()
        self._list_tenants()
        self._health_changed()
        self.follow_cursor()
        self.refresh_bindings()

    def _tenants_in_view(self) -> Sequence[str]:
        if self.at == HOME:
            return []
        opened = [self.at.tenant] if self.at.tenant else []
        if self.session.metered:
            return opened + [place.tenant for place in self.places.unfolded]
        in_tree = [place.tenant for place in self.places.visible_rows if place.tenant]
        return list(dict.fromkeys([*(opened or self.overview.visible_rows), *in_tree]))

    def _facts_changed(self, tenant: str | None) -> None:
        if self.at != HOME and (tenant is None or tenant_place(tenant) in self.places.unfolded):
            self.places.rebuild()
        if tenant is None:
            self._list_tenants()
        if tenant is None or tenant in self._tenants_in_view() or self.session.metered:
            self.places.tick()
            self.table.tick()
            self._show_tenant_card()
            self.update_title()
        if tenant == self.tenant:
            self.refresh_bindings()

    def _health_changed(self) -> None:
        """The tenants' counts wait for the workflows, which are what is on the screen."""
        health = self.workflows.health
        was_held, self.stats.held = self.stats.held, self.at == HOME and health.reading
        if was_held and not self.stats.held:
            self.stats.start_due()
        if self._may_open_records and not self.workflows.table.touched and self.keys.is_mounted:
            self._open_records_if_that_is_all()
        self.update_title()

    def _open_records_if_that_is_all(self) -> None:
        """By the first few tenants: with thousands, the screen must not change minutes later."""
        rows = self.workflows.health.rows[:_TENANTS_SAMPLED]
        if any(row.workflow or row.needs_attention for row in rows) or self.filter.display:
            self._may_open_records = False
        elif rows and all(row.has_records is not None for row in rows):
            self._may_open_records = False
            if first := next((row.tenant for row in rows if row.has_records), None):
                self._came_from = Place()
                self.go_to(Place(PlaceKind.RECORDS, first))

    def _list_tenants(self) -> None:
        if self._health_started:
            self.workflows.health.follow(self.stats.tenants)
        if self.at == HOME:
            self.workflows.narrow(self.filter.value)
        elif not self.at.tenant:
            names = list(filter(matcher(self.filter.value), self.stats.tenants))
            self.overview.show(names)
            self.overview.label([(figures.counted(len(names), "tenant"), "strong")])
        if not self.at.tenant:
            if (error := self.stats.error) is not None:
                cause = [wording.failure(error)] * (self.at == HOME)
                self.table.say(*cause, [("Trying again…", "muted")])
            elif not self.stats.listed:
                self.table.say(wording.READING)
            else:
                self.table.say(*([wording.NO_MATCH] if self.stats.tenants else _NO_STORE))
        self._show_tenant_card()

    def _show_tenant_card(self) -> None:
        tenant, error = self.overview.current, self.stats.error
        self._card.display = self.at == Place() and bool(tenant or error)
        if self._card.display:
            self._card.show(tenant, self.stats.of(tenant or ""), error)
