"""The base of widgets that draw line by line, and only the lines that are visible."""

from collections.abc import Iterable

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from textual import events
from textual.binding import Binding
from textual.strip import Strip
from textual.widget import Widget

from tf_memory_console.text import Line, Span
from tf_memory_console.tui.theme import content, style_of

_WHEEL_ROWS = 3


class Canvas(Widget):
    ALLOW_SELECT = False
    _labels: tuple[Line, Line] = ((), ())

    def label(self, title: Line, subtitle: Line = ()) -> None:
        """Write on the border. An unchanged text causes no redraw."""
        if self._labels != (title, subtitle):
            self._labels = title, subtitle
            self.border_title = content(title) if title else None
            self.border_subtitle = content(subtitle) if subtitle else None

    def strip(self, line: Iterable[Span], ground: str = "background") -> Strip:
        dark = self.app.current_theme.dark
        segments = [Segment(text, style_of(role, dark, ground)) for text, role in line]
        return Strip(segments).adjust_cell_length(self.size.width, style_of("text", dark, ground))


class Scrolling(Canvas, can_focus=True):
    """The keys and the wheel that move through rows."""

    BINDINGS = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("g,home", "jump(False)", show=False),
        Binding("G,end", "jump(True)", show=False),
    ]

    def action_move(self, rows: int) -> None:
        raise NotImplementedError

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.action_move(_WHEEL_ROWS)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.action_move(-_WHEEL_ROWS)


def width_of(line: Line) -> int:
    return sum(cell_len(text) for text, _ in line)


def fit(line: Line, width: int, *, right: bool = False) -> list[Span]:
    """Exactly `width` cells: padded, or cut with an ellipsis."""
    spare = width - width_of(line)
    if spare >= 0:
        padding = (" " * spare, "text")
        return [padding, *line] if right else [*line, padding]
    fitted: list[Span] = []
    room = width - 1
    for text, role in line:
        if room <= 0:
            break
        fitted.append((text if cell_len(text) <= room else set_cell_size(text, room), role))
        room -= cell_len(text)
    return [*fitted, ("…", "muted")] if width > 0 else []


def without_middle(line: Line, width: int) -> Line:
    """A line of one span in at most `width` cells, with its start and its end."""
    if len(line) != 1 or width < 5 or width_of(line) <= width:
        return line
    ((text, role),) = line
    end = text[-((width - 1) // 2) :]
    while cell_len(end) > (width - 1) // 2:
        end = end[1:]
    return [(set_cell_size(text, width - 1 - cell_len(end)), role), ("…", "muted"), (end, role)]


def scrollbar(y: int, height: int, top: int, shown: int, total: int) -> Span:
    """One cell of a scroll bar for `shown` of `total` rows from `top` on."""
    if total <= shown or height <= 0:
        return " ", "text"
    length = max(1, height * shown // total)
    start = round((height - length) * min(1, top / (total - shown)))
    return ("▐", "muted") if start <= y < start + length else (" ", "text")
