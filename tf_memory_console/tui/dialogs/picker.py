"""A field over a list of choices, which narrows as the operator types."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from textual.binding import Binding
from textual.widget import Widget

from tf_memory_console.tui.dialogs.base import Dialog
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Field
from tf_memory_console.tui.widgets.table import Table

R = TypeVar("R")


class PickerDialog(Dialog, Generic[R]):
    """Enter and a double click run the action `choose`, which a subclass binds and defines."""

    BINDINGS = [Binding("down", "nudge(1)", show=False), Binding("up", "nudge(-1)", show=False)]

    def __init__(self, session: Session, title: str, hint: str, choices: Table[R]) -> None:
        super().__init__(session, title, "palette")
        self.typed = Field("›", hint, id="command")
        self.choices = choices
        choices.can_focus = False

    def body(self) -> Iterator[Widget]:
        yield from (self.typed, self.choices, self.problem)

    async def on_table_chosen(self) -> None:
        await self.run_action("choose")

    def action_nudge(self, rows: int) -> None:
        self.choices.action_move(rows)
