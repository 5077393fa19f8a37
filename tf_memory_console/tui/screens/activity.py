"""The changes of all tenants as they happen, newest first."""

from collections.abc import Iterator, Sequence
from functools import partial

from textual.widget import Widget

from tf_memory import Address, Event
from tf_memory.past import ChangeLog, revision_of
from tf_memory_console.text import Line, Span, figures, labels, past
from tf_memory_console.tui import history_format, values, wording
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.keymap import bind
from tf_memory_console.tui.messages import GoTo
from tf_memory_console.tui.paging import matcher, place_of
from tf_memory_console.tui.screens.travel import TravelScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.theme import content
from tf_memory_console.tui.widgets.fields import Note
from tf_memory_console.tui.widgets.reader import Reader
from tf_memory_console.tui.widgets.table import Column, Table
from tf_memory_console.tui.widgets.viewer import Viewer

_ON_REQUEST: Sequence[Line] = (
    [("Requests to this store cost money", "strong")],
    [("ctrl+r", "key"), (" reads every key once, then lists them until you leave", "text")],
)


class ActivityScreen(TravelScreen):
    KEY_BAR = ("pause", "resume", "filter", "go_to", "go_to_time", "reveal", "zoom", "back")
    BINDINGS = bind("pause", "resume", "go_to", "reveal")

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        columns = [
            Column("Time", 8),
            Column("Tenant", share=3),
            Column("Workflow", share=3, needs=76),
            Column("Key", share=5, keeps_end=True),
            Column("Did", 6),
            Column("Value", share=5),
        ]
        self._table: Table[Event] = Table(columns, self._cells_of, id)
        self._diff = Reader(session.store.now, Viewer(id="diff"))
        self._troubles = Note(id="advice")
        self._log: ChangeLog | None = None
        self._events: list[Event] = []
        self._taken = 0, 0
        """The log's counts of changes and of erasures, when the events were taken from it."""
        self._paused = False
        self._revealed: Event | None = None
        self._naming, self._diffing = Job(self, self.show_error), Job(self, self.show_error)

    @property
    def reader(self) -> Reader:
        return self._diff

    @property
    def address(self) -> Address | None:
        return None if self._table.current is None else self._table.current.address

    @property
    def tenant(self) -> str | None:
        return None if self.address is None else self.address.tenant

    @property
    def workflow(self) -> str | None:
        return None if self.address is None else self.address.workflow

    def body(self) -> Iterator[Widget]:
        yield from (self._table.add_class("pane"), self._troubles)
        yield self._diff.add_class("pane", "change")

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

    def zone_changed(self) -> None:
        self.on_table_moved()

    def filtered(self, typed: str) -> None:
        self._show()
        self.tick()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("pause", "resume"):
            return self._paused == (action == "resume")
        if action in ("go_to", "reveal"):
            return self.address is not None
        return super().check_action(action, parameters)

    def action_pause(self) -> None:
        self._paused = not self._paused
        self.tick()
        self.refresh_bindings()

    def action_resume(self) -> None:
        self._table.go_to(0)
        self.action_pause()

    def action_go_to(self) -> None:
        assert self.address is not None
        self.app.post_message(GoTo(place_of(self.address), self.address))

    def action_reveal(self) -> None:
        self._revealed = None if self._revealed else self._table.current
        self.on_table_moved()

    def on_table_moved(self) -> None:
        event = self._table.current
        if self._revealed is not event:
            self._revealed = None
        self._table.refresh()
        self._diffing.start(partial(self._read_diff, event))
        self.refresh_bindings()

    def _show(self) -> None:
        """The top row follows the changes. Further down, the cursor stays on its own."""

        async def name() -> None:
            for tenant in dict.fromkeys(event.address.tenant for event in self._events):
                await self.session.catalogs.load(tenant, or_use_ids=True)
            narrow()

        def narrow() -> None:
            rows, matches, label = (
                self._events,
                matcher(self.filter.value),
                self.session.catalogs.label,
            )
            if self.filter.value:
                found = {
                    at: any(map(matches, (at.key, at.tenant, label(at.tenant, at.workflow))))
                    for at in {event.address for event in rows}
                }
                rows = [event for event in rows if found[event.address]]
            follows = self._table.cursor == 0 and not (self._paused or self._revealed)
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
        if (
            said := wording.NO_MATCH if self._events else [(quiet, "muted")]
        ) not in self._table.placeholder:
            self._table.say(said)
        self._troubles.say(*wording.failures(list(log.troubles.values())))
        self.update_title()

    async def _read_diff(self, event: Event | None) -> None:
        if event is None:
            self._diff.show(())
            self._diff.border_title = None
            return
        reveal, now = self._revealed is not None, self.session.store.now()
        await self.session.catalogs.load(event.address.tenant, or_use_ids=True)
        self._diff.show(await history_format.of_revision(revision_of(event), now, reveal))
        self._diff.border_title = content(self.session.catalogs.path(event.address, reveal=reveal))

    def _cells_of(self, event: Event) -> Sequence[Line]:
        at, reveal = event.address, event is self._revealed
        return (
            [(f"{figures.shown(event.at):%H:%M:%S}", "muted")],
            [(labels.name(at.tenant), "text")],
            [(self.session.catalogs.label(at.tenant, at.workflow), "muted")],
            [(labels.key(at.key, reveal=reveal), "text")],
            [past.kind(event)],
            () if event.entry is None else values.preview(event.entry, reveal),
        )
