"""A list of changes, with the diff of the one at the cursor below it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Generic, TypeVar

from textual.widget import Widget

from tf_memory_console.text import Line
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.keymap import bind
from tf_memory_console.tui.screens.base import ConsoleScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.theme import content
from tf_memory_console.tui.widgets.fields import Note
from tf_memory_console.tui.widgets.reader import Reader
from tf_memory_console.tui.widgets.table import Table
from tf_memory_console.tui.widgets.viewer import Viewer

R = TypeVar("R")


class DiffScreen(ConsoleScreen, Generic[R]):
    BINDINGS = bind("reveal")

    def __init__(self, session: Session, table: Table[R]) -> None:
        super().__init__(session)
        self._table: Table[R] = table
        self.failures = Note(id="advice")
        self.diff = Reader(session.store.now, Viewer(id="diff"), classes="pane")
        self.revealed: R | None = None
        """Its secrets are shown only while the cursor stays on it."""
        self._diffing = Job(self, self.show_error)

    async def diff_of(self, row: R, reveal: bool) -> tuple[Line, Sequence[Line]]:
        """The lower pane's title, and its lines."""
        raise NotImplementedError

    @property
    def reader(self) -> Reader | None:
        return self.diff if self.diff.display else None

    def is_revealed(self, row: R) -> bool:
        identity = self._table.identity
        return self.revealed is not None and identity(row) == identity(self.revealed)

    def body(self) -> Iterator[Widget]:
        yield from (self._table.add_class("pane"), self.failures, self.diff)

    def zone_changed(self) -> None:
        self._show_diff()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("reveal", "go_to", "take", "undo_this") and self._table.current is None:
            return False
        return super().check_action(action, parameters)

    def action_reveal(self) -> None:
        self.revealed = self._table.current if self.revealed is None else None
        self._show_diff()

    def on_table_moved(self) -> None:
        self._show_diff()
        self.refresh_bindings()

    def _show_diff(self) -> None:
        row = self._table.current
        if row is None or not self.is_revealed(row):
            self.revealed = None
        self._table.refresh()
        self._diffing.start(partial(self._read_diff, row))

    async def _read_diff(self, row: R | None) -> None:
        title, lines = ((), ()) if row is None else await self.diff_of(row, self.is_revealed(row))
        self.diff.show(lines)
        self.diff.border_title = content(title) if title else None
