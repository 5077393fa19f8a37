"""Every change in one tenant, newest first, each with its diff."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from tf_memory import JournalEntry
from tf_memory_console import figures
from tf_memory_console.tui import journal, wording
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.paging import matcher
from tf_memory_console.tui.screens.base import ConsoleScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.theme import Line
from tf_memory_console.tui.widgets.table import Column, Table
from tf_memory_console.tui.widgets.viewer import Viewer

_PAGE = 100


@dataclass(frozen=True, slots=True)
class Item:
    entry: JournalEntry
    subject: str


class HistoryScreen(ConsoleScreen):
    CHANGING = ConsoleScreen.CHANGING | {"undo_this"}
    KEY_BAR = ("undo_this", "filter", "reveal", "back", "app.help", "app.quit")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "undo_this", "Undo this", tooltip="Undo the change at the cursor"),
        Binding("v", "reveal", "Reveal", tooltip="Reveal or hide masked values"),
    ]

    def __init__(self, session: Session, tenant: str) -> None:
        super().__init__(session)
        columns = [
            Column("When", 8),
            Column("Who", 6, share=1),
            Column("Did", 16),
            Column("To", share=4),
            Column("Why", share=4),
        ]
        self._table = Table(columns, self._cells_of, lambda item: item.entry.id)
        self._table.say([("Reading…", "muted")])
        self._diff = Viewer(id="diff")
        self._tenant = tenant
        self._items: list[Item] = []
        self._wanted = _PAGE
        self._complete = self._awaited = False
        self._revealed: str | None = None
        self._version: Hashable | None = None
        self._listing = Job(self, self.complain)
        self._diffing = Job(self, self.complain)

    @property
    def table(self) -> Table[Item]:
        return self._table

    @property
    def tenant(self) -> str:
        return self._tenant

    @property
    def reading(self) -> bool:
        return self._awaited and self._listing.running

    def body(self) -> Iterator[Widget]:
        yield self._table.add_class("pane")
        yield self._diff.add_class("pane")

    def place(self) -> Line:
        return wording.path(wording.name(self._tenant), "History")

    def reload(self) -> None:
        self._awaited = True
        self._listing.start(self._read)

    def poll(self) -> None:
        async def read_if_changed() -> None:
            version = await self.session.store.tenant(self._tenant).version()
            if version is None or version != self._version:
                await self._read()

        if self._listing.rested() and not self.session.metered:
            self._listing.start(read_if_changed)

    def filtered(self, typed: str) -> None:
        self._show()

    def on_table_moved(self) -> None:
        self._diffing.cancel()
        if (item := self._table.current) is None:
            self._diff.show(())
            return
        if self._revealed != item.entry.id:
            self._revealed = None
        self._diffing.start(partial(self._read_diff, item.entry))
        self._read_more()

    def action_reveal(self) -> None:
        if (item := self._table.current) is not None:
            self._revealed = None if self._revealed else item.entry.id
            self.on_table_moved()

    def action_undo_this(self) -> None:
        if (item := self._table.current) is not None:
            self.begin(partial(self.confirm_undo, self._tenant, item.entry))

    def _wants_more(self) -> bool:
        return not self._complete and self._table.cursor + _PAGE // 2 > len(self._table.rows)

    def _read_more(self) -> None:
        if self._wants_more() and not self._listing.running:
            self._listing.start(self._read)

    async def _read(self) -> None:
        tenant = self.session.store.tenant(self._tenant)
        await self.session.learn(self._tenant)
        self._version = await tenant.version()
        while True:
            subjects = {item.entry.id: item.subject for item in self._items}
            entries = await journal.first(tenant.journal.entries(), self._wanted)
            self._items = [
                Item(e, subjects.get(e.id) or await journal.subject(self.session, self._tenant, e))
                for e in entries
            ]
            self._complete, self._awaited = len(entries) < self._wanted, False
            self._show()
            if not self._wants_more():
                return
            self._wanted *= 2

    def _show(self) -> None:
        matches = matcher(self.filter.value)
        rows = [
            item
            for item in self._items
            if any(map(matches, (item.subject, item.entry.actor, item.entry.action)))
            or matches(item.entry.reason or "")
        ]
        self._table.show(rows)
        count = figures.counted(len(rows), "change") + ("" if self._complete else " so far")
        self._table.label([(count, "strong")], [("newest first", "muted")])
        none = "Nothing matches the filter" if self._items else "No operator has changed anything"
        self._table.say([(none, "muted")])
        self.retitle()
        self._read_more()

    async def _read_diff(self, entry: JournalEntry) -> None:
        reveal = self._revealed is not None
        lines = await journal.of_entry(self.session, self._tenant, entry, reveal=reveal)
        self._diff.show([*journal.heading(entry, self.session.store.now()), [], *lines])
        self._diff.label([("Change ", "muted"), (wording.name(entry.id), "strong")])

    def _cells_of(self, item: Item) -> Sequence[Line]:
        entry = item.entry
        return (
            [(wording.age(entry.at, self.session.store.now()), "muted")],
            [(wording.name(entry.actor), "text")],
            [journal.action(entry)],
            [(item.subject, "text")],
            [(wording.reason(entry.reason), "muted")],
        )
