"""The choice between a delete, which keeps a copy, and an erase."""

from collections.abc import Iterator

from textual.binding import Binding
from textual.widget import Widget

from tf_memory_console.text import Line, reports
from tf_memory_console.tui.dialogs.base import ChangeDialog
from tf_memory_console.tui.widgets.fields import Note

_KEPT = "The history keeps a copy for 7 days: u undoes this."


def copy_kept(erase: bool, kept: str = _KEPT) -> Line:
    if erase:
        said = f"{reports.NO_UNDO} The history forgets it too."
        return [("⚠ Erase: ", "danger"), (said, "strong")]
    return [(kept, "muted")]


class DeleteOrErase(ChangeDialog):
    """A confirmation that can be turned from a delete into an erase, and back."""

    BINDINGS = [
        Binding("enter", "confirm", "Delete", priority=True),
        Binding("enter", "confirm('for_good')", "Erase for good", priority=True),
        Binding("ctrl+x", "erase", "Erase instead", priority=True),
        Binding("ctrl+x", "keep", "Keep a copy", priority=True),
    ]
    erase, kept = False, _KEPT

    def fields(self) -> Iterator[Widget]:
        self._copy = Note(copy_kept(self.erase, self.kept))
        yield self._copy

    def offers(self, action: str) -> bool:
        if action in ("erase", "keep") and not self.reason.input.selection.is_empty:
            return False  # ctrl+x cuts the selected text
        if action in ("confirm", "erase", "for_good", "keep"):
            return self.erase == (action in ("for_good", "keep"))
        return super().offers(action)

    def action_erase(self) -> None:
        self.erase = not self.erase
        self._copy.say(copy_kept(self.erase, self.kept))
        title = self._heading.replace("Delete", "Erase") if self.erase else self._heading
        self.query_one("#box").border_title = self.title_of(title)
        self.refresh_bindings()

    action_keep = action_erase
