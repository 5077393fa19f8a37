"""The changes of all tenants as they happen, newest first."""

from collections.abc import Sequence

from tf_memory import Address, Event
from tf_memory.past import ChangeLog, revision_of
from tf_memory_console.text import Line, Span, figures, labels, past
from tf_memory_console.tui import history_format, values, wording
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.keymap import bind
from tf_memory_console.tui.place import matcher
from tf_memory_console.tui.screens.diffs import DiffScreen
from tf_memory_console.tui.screens.travel import TravelScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.table import Column, Table

_ON_REQUEST: Sequence[Line] = (
    [("Requests to this store cost money", "strong")],
    [("ctrl+r", "key"), (" reads every key once, then lists them until you leave", "text")],
)


class ActivityScreen(DiffScreen[Event], TravelScreen):
    KEY_BAR = ("pause", "resume", "filter", "go_to", "go_to_time", "reveal", "zoom", "back")
    BINDINGS = bind("pause", "resume", "go_to")

    def __init__(self, session: Session) -> None:
        columns = [
            Column("Time", 8),
            Column("Tenant", share=3),
            Column("Workflow", share=3, needs=76),
            Column("Key", share=5, keeps_end=True),
            Column("Did", 6),
            Column("Value", share=5),
        ]
        super().__init__(session, Table(columns, self._cells_of, id))
        self.diff.add_class("change")
        self._log: ChangeLog | None = None
        self._events: list[Event] = []
        self._taken = 0, 0
        """The log's counts of changes and of erasures, when the events were taken from it."""
        self._paused = False
        self._naming = Job(self, self.show_error)

    @property
    def address(self) -> Address | None:
        return None if self._table.current is None else self._table.current.address

    @property
    def tenant(self) -> str | None:
        return None if self.address is None else self.address.tenant

    @property
    def workflow(self) -> str | None:
        return None if self.address is None else self.address.workflow

    def place(self) -> Line:
        return labels.path("Activity")

    def state(self) -> list[Span]:
        pulse = ("paused", "warning") if self._paused else ("● live", "good")
        return [pulse, (" · ", "muted")] * (self._log is not None and self._log.running)

    def start(self) -> None:
        if self.session.metered:
            self._table.say(*_ON_REQUEST)
        else:
            self.action_refresh()

    async def on_unmount(self) -> None:
        if self._log is not None:
            self._log.attended = False
            if self.session.metered:
                await self._log.close()

    def action_refresh(self) -> None:
        self._log = self.session.seen.watch_all()
        self._log.attended = True
        self.tick()

    def tick(self) -> None:
        if (log := self._log) is not None:
            erased, news = log.erasures != self._taken[1], log.count != self._taken[0]
            if erased and self._paused:
                kept = set(map(id, log.events))
                self._events = [event for event in self._events if id(event) in kept]
                self._taken = self._taken[0], log.erasures
            elif erased or (news and not self._paused):
                self._events = sorted(log.events, key=lambda event: event.at)[::-1]
                self._taken = log.count, log.erasures
            if erased or (news and not self._paused):
                self._show()
            self._describe(log)
        super().tick()

    def filtered(self, typed: str) -> None:
        self._show()
        self.tick()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("pause", "resume"):
            return self._paused == (action == "resume")
        return super().check_action(action, parameters)

    def action_pause(self) -> None:
        self._paused = not self._paused
        self.tick()
        self.refresh_bindings()

    def action_resume(self) -> None:
        self._table.go_to(0)
        self.action_pause()

    def _show(self) -> None:
        """The top row follows the changes. Further down, the cursor stays on its own."""

        async def name() -> None:
            for tenant in dict.fromkeys(event.address.tenant for event in self._events):
                await self.session.catalogs.load(tenant, or_use_ids=True)
            narrow()

        def narrow() -> None:
            rows, matches = self._events, matcher(self.filter.value)
            label = self.session.catalogs.label
            if self.filter.value:
                found = {
                    at: any(map(matches, (at.key, at.tenant, label(at.tenant, at.workflow))))
                    for at in {event.address for event in rows}
                }
                rows = [event for event in rows if found[event.address]]
            follows = self._table.cursor == 0 and not (self._paused or self.revealed)
            self._table.show(rows, cursor=0 if follows else None)

        narrow()
        self._naming.start(name)

    def _describe(self, log: ChangeLog) -> None:
        title = [(figures.counted(len(self._table.rows), "change"), "strong")]
        if self._paused:
            title += [(" · ", "muted"), (f"paused, {log.count - self._taken[0]:,} new", "warning")]
        since = "" if log.since is None else f"since {figures.instant(log.since)} · "
        self._table.label(title, [(f"{since}newest first", "muted")])
        quiet = "Reading every key once…" if log.since is None else "Nothing has changed yet"
        said = wording.NO_MATCH if self._events else [(quiet, "muted")]
        if said not in self._table.placeholder:
            self._table.say(said)
        self.failures.say(*wording.failures(list(log.troubles.values())))
        self.update_title()

    async def diff_of(self, row: Event, reveal: bool) -> tuple[Line, Sequence[Line]]:
        session = self.session
        await session.catalogs.load(row.address.tenant, or_use_ids=True)
        lines = await history_format.of_revision(revision_of(row), session.store.now(), reveal)
        return session.catalogs.path(row.address, reveal=reveal), lines

    def _cells_of(self, event: Event) -> Sequence[Line]:
        at, reveal = event.address, self.is_revealed(event)
        return (
            [(f"{figures.shown(event.at):%H:%M:%S}", "muted")],
            [(labels.name(at.tenant), "text")],
            [(self.session.catalogs.label(at.tenant, at.workflow), "muted")],
            [(labels.key(at.key, reveal=reveal), "text")],
            [past.kind(event)],
            () if event.entry is None else values.preview(event.entry, reveal),
        )
