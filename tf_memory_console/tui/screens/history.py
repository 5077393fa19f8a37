"""Every change in one tenant, newest first, each with its diff."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from tf_memory import JournalEntry
from tf_memory_console.iterators import take
from tf_memory_console.text import Line, figures, history, labels
from tf_memory_console.tui import history_format, wording
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.keymap import bind
from tf_memory_console.tui.place import matcher
from tf_memory_console.tui.screens.diffs import DiffScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.table import Column, Table

_PAGE = 100


@dataclass(frozen=True, slots=True)
class HistoryRow:
    entry: JournalEntry
    subject: str


class HistoryScreen(DiffScreen[HistoryRow]):
    KEY_BAR = ("undo_this", "filter", "reveal", "back")
    BINDINGS = bind("undo_this")

    def __init__(self, session: Session, tenant: str) -> None:
        columns = [
            Column("When", 8),
            Column("Who", 6, share=1),
            Column("Did", 16),
            Column("To", share=4),
            Column("Why", share=4),
        ]
        super().__init__(session, Table(columns, self._cells_of, lambda item: item.entry.id))
        self._table.say(wording.READING)
        self._tenant = tenant
        self._items: list[HistoryRow] = []
        self._wanted = _PAGE
        self._complete = self._keys_wait = False
        self._version: Hashable | None = None
        self._listing = Job(self, self.show_error)

    @property
    def tenant(self) -> str:
        return self._tenant

    @property
    def rows_pending(self) -> bool:
        return self._keys_wait and self._listing.running

    def place(self) -> Line:
        return labels.path(labels.name(self._tenant), "History")

    def reload(self) -> None:
        self._keys_wait = True
        self._listing.start(self._read)

    def undo_scope(self) -> Sequence[str]:
        return [self._tenant]

    def poll(self) -> None:
        async def read_if_changed() -> None:
            version = await self.session.store.tenant(self._tenant).version()
            if version is None or version != self._version:
                await self._read()

        if self._listing.is_due() and not self.session.metered:
            self._listing.start(read_if_changed)

    def filtered(self, typed: str) -> None:
        self._show()

    def on_table_moved(self) -> None:
        self._read_more()

    def action_undo_this(self) -> None:
        if (item := self._table.current) is not None:
            self.start_action(partial(self._undo, item.entry.id))

    async def _undo(self, id: str) -> None:
        operator = self.session.operator
        await self.confirm_undo(await operator.changeset(self._tenant, id, all_tenants=False))

    def _wants_more(self) -> bool:
        return not self._complete and self._table.cursor + _PAGE // 2 > len(self._table.rows)

    def _read_more(self) -> None:
        if self._wants_more() and not self._listing.running:
            self._listing.start(self._read)

    async def _read(self) -> None:
        tenant = self.session.store.tenant(self._tenant)
        await self.session.catalogs.load(self._tenant)
        self._version = await tenant.version()
        while True:
            subjects = {item.entry.id: item.subject for item in self._items}
            entries = await take(tenant.journal.entries(), self._wanted)
            for entry in entries:
                if entry.id not in subjects:
                    subjects[entry.id] = await history_format.subject(
                        self.session, self._tenant, entry
                    )
            self._items = [HistoryRow(entry, subjects[entry.id]) for entry in entries]
            self._complete, self._keys_wait = len(entries) < self._wanted, False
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
        none = [("No operator has changed anything", "muted")]
        self._table.say(wording.NO_MATCH if self._items else none)
        self.update_title()
        self._read_more()

    async def diff_of(self, row: HistoryRow, reveal: bool) -> tuple[Line, Sequence[Line]]:
        entry = row.entry
        lines = await history_format.of_entry(self.session, self._tenant, entry, reveal=reveal)
        heading = history_format.heading(entry, self.session.store.now(), reveal)
        return [("Change ", "muted"), (labels.name(entry.id), "strong")], [*heading, [], *lines]

    def _cells_of(self, item: HistoryRow) -> Sequence[Line]:
        entry = item.entry
        state = " (undone)" if entry.undone_by else "" if entry.confirmed else " (unconfirmed)"
        return (
            [(figures.relative(entry.at, self.session.store.now()), "muted")],
            [(labels.name(entry.actor), "text")],
            [(labels.name(entry.action) + state, "muted" if entry.undone_by else "accent")],
            [(item.subject, "text")],
            [(history.reason(entry), "muted")],
        )
