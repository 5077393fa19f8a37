"""A whole value, on the whole screen."""

from collections.abc import Iterator
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from tf_memory import Entry
from tf_memory_console import figures
from tf_memory_console.tui.dialogs.base import Dialog, heading
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.detail import document
from tf_memory_console.tui.widgets.viewer import Viewer


class ValueDialog(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,enter", "cancel", show=False)]

    def __init__(self, session: Session, entry: Entry, reveal: bool) -> None:
        super().__init__(session, f"Value · {figures.size(entry.size)}", "large")
        self.viewer = Viewer(ground="surface", id="whole")
        self._entry = entry
        self._reveal = reveal

    async def prepare(self) -> None:
        self.viewer.show(await document(self._entry, self._reveal))

    def body(self) -> Iterator[Widget]:
        yield heading(self.session.path(self._entry.address, reveal=self._reveal))
        yield self.viewer

    def first_focus(self) -> Widget:
        return self.viewer
