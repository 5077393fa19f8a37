"""The keys of the screen that is open, on one page."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from textual.binding import Binding
from textual.widget import Widget

from tf_memory_console.text import Line
from tf_memory_console.tui.dialogs.base import Dialog
from tf_memory_console.tui.keymap import GROUPS, bound_on
from tf_memory_console.tui.screens.base import ConsoleScreen
from tf_memory_console.tui.widgets.bars import key_name
from tf_memory_console.tui.widgets.canvas import fit
from tf_memory_console.tui.widgets.viewer import Viewer

_COLUMNS = (("Find trouble", "Look"), ("Change", "Clean up", "Cursor"), ("Go back", "Anywhere"))
_CURSOR = (
    ("↓ ↑", "Row", "down or up; also j, k"),
    ("PgDn", "Page", "down; PgUp for up"),
    ("g G", "First, last", "row"),
    ("Tab", "Next pane", ""),
)
_KEY_CELLS, _NARROW_CELLS, _WIDE_CELLS = 7, 25, 38
_WIDE_SCREEN = 120


class HelpDialog(Dialog):
    BINDINGS = [Binding("q,question_mark,enter", "cancel", show=False)]

    def __init__(self, screen: ConsoleScreen) -> None:
        super().__init__(screen.session, "Keys", "help")
        self.viewer = Viewer(ground="surface", id="whole")
        offered = {action: b for action, b in bound_on(screen).items() if screen.offers(action)}
        self._rows: dict[str, Sequence[tuple[str, str, str]]] = {
            title: [
                (key_name(offered[a]), k.label, k.more) for a, k in keys.items() if a in offered
            ]
            for title, keys in GROUPS.items()
        }
        self._rows["Cursor"] = _CURSOR

    def body(self) -> Iterator[Widget]:
        yield self.viewer

    def on_resize(self) -> None:
        wide = self.size.width >= _WIDE_SCREEN
        columns = (list(self._column(titles, wide))[1:] for titles in _COLUMNS)
        cells = _WIDE_CELLS if wide else _NARROW_CELLS
        rows = zip_longest(*columns, fillvalue=())
        self.viewer.show([[span for part in row for span in fit(part, cells)] for row in rows])

    def _column(self, titles: Sequence[str], wide: bool) -> Iterator[Line]:
        for title in filter(self._rows.get, titles):
            yield from ([], [(title, "accent")])
            for key, label, more in self._rows[title]:
                yield [
                    (key.ljust(_KEY_CELLS), "key"),
                    (label, "text"),
                    (f" {more}" * wide, "muted"),
                ]
