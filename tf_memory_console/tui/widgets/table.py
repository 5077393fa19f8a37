"""The one table of the console. Its cursor follows a row's identity, not its number."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip

from tf_memory_console.text import Line, Span
from tf_memory_console.tui.widgets.canvas import Scrolling, fit, scrollbar, width_of, without_middle

R = TypeVar("R")

_GAP = 2
_MARGINS = 3  # the cursor's bar, the mark, and the scroll bar


@dataclass(frozen=True, slots=True)
class Column:
    title: str
    width: int = 0
    share: int = 0
    """Its part of the room that the fixed widths leave, unless its cells need less."""
    right: bool = False
    keeps_end: bool = False
    """Cut in the middle, as sibling keys differ at their ends."""
    needs: int = 0
    """It is left out of a table narrower than this."""


class Table(Scrolling, Generic[R]):
    """Shows `rows`, which may be a window on a longer list. Cells are made as they are drawn."""

    @dataclass
    class Moved(Message):
        """The cursor is on another row, or its row has changed."""

        table: "Table[Any]"

    @dataclass
    class Chosen(Message):
        """A row was double-clicked."""

        table: "Table[Any]"

    @dataclass
    class EndWanted(Message):
        """The first or last row is wanted, and it is outside the window."""

        last: bool

    def __init__(
        self,
        columns: Sequence[Column],
        cells: Callable[[R], Sequence[Line]],
        identity: Callable[[R], Hashable],
        *,
        marked: Callable[[R], bool] = lambda row: False,
        id: str | None = None,
    ) -> None:
        super().__init__(id=id)
        self.columns = columns
        self._cells = cells
        self.identity = identity
        self._marked = marked
        self.rows: Sequence[R] = ()
        self.cursor = self.top = 0
        self.touched = False
        """Whether the user has put the cursor somewhere."""
        self.more_above = self.more_below = False
        self.above = self.total = 0
        """How many rows the whole list has before the window, and in all, as far as is known."""
        self.placeholder: Sequence[Line] = ()
        self._had_rows = False
        self._drawn: dict[int, Sequence[Line]] = {}
        self._widest: dict[Column, int] = {}
        """Of the cells seen in this list. It only grows, so that columns stay put in scrolling."""
        self._measured: dict[int, Sequence[Line]] = {}
        self._column_widths: dict[int, int] = {}

    @property
    def current(self) -> R | None:
        return self.rows[self.cursor] if self.rows else None

    @property
    def page_size(self) -> int:
        return max(1, self.size.height - self._heading)

    @property
    def rows_needed(self) -> int:
        """The height that would show the whole list, with its border."""
        return max(self.total, len(self.rows), 1) + self._heading + self.gutter.height

    @property
    def room(self) -> int:
        """The width that the columns have."""
        return self.size.width - _MARGINS

    @property
    def visible_rows(self) -> Sequence[R]:
        return self.rows[self.top : self.top + self.page_size]

    @property
    def _heading(self) -> int:
        return int(any(column.title for column in self.columns))

    def show(self, rows: Sequence[R], *, cursor: int | None = None) -> None:
        """Replace the rows. The cursor stays on its row or, if that is gone, goes to the next."""
        before = self.current
        index = self._find_again(rows) if cursor is None else cursor
        if cursor is None and (self.top or self.more_above):  # its row stays where it is drawn
            self.top += index - self.cursor
        self.rows = rows
        self._widest = self._widest if rows else {}
        self._place(index, centred=cursor is not None)
        if self.current != before or before is None:
            self.post_message(self.Moved(self))

    def say(self, *lines: Line) -> None:
        """What to show while there are no rows."""
        self.placeholder = lines
        self.refresh()

    def go_to(self, index: int) -> None:
        self.touched = True
        before = self.cursor
        self._place(index)
        if self.cursor != before:
            self.post_message(self.Moved(self))

    def tick(self) -> None:
        """Redraw the rows whose text has changed, such as countdowns."""
        widest = dict(self._widest)
        for y, cells in self._measure().items():
            if self._drawn.get(y) != cells:
                self.refresh(Region(0, y, self.size.width, 1))
        if widest != self._widest:
            self.refresh()

    def action_move(self, rows: int) -> None:
        self.go_to(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self.top += pages * self.page_size
        self.action_move(pages * self.page_size)

    def action_jump(self, last: bool) -> None:
        if self.more_below if last else self.more_above:
            self.touched = True
            self.post_message(self.EndWanted(last))
        else:
            self.go_to(len(self.rows) if last else 0)

    def on_resize(self) -> None:
        self._place(self.cursor, centred=not self._had_rows)
        self._had_rows = bool(self.size.height)

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and 0 <= offset.y - self._heading < len(self.visible_rows):
            self.go_to(self.top + offset.y - self._heading)
            if event.chain == 2:
                self.post_message(self.Chosen(self))

    def render_lines(self, crop: Region) -> list[Strip]:
        self._measured = self._measure()
        self._column_widths = self._widths()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        if not self.rows:
            return self._placeholder_line(y)
        if y < self._heading:
            titles = [[(column.title, "muted")] for column in self.columns]
            return self.strip([("  ", "text"), *self._in_columns(titles)])
        line = y - self._heading
        if (index := self.top + line) >= len(self.rows):
            return self.strip([])
        row, here = self.rows[index], index == self.cursor
        cells = self._drawn[y] = self._measured.get(y) or self._cells(row)
        total = max(self.total, self.above + len(self.rows))
        active = self.has_focus or not self.can_focus
        spans = [
            ("▌" if here else " ", "accent" if active else "muted"),
            ("●" if self._marked(row) else " ", "key"),
            *self._in_columns(cells),
            scrollbar(line, self.page_size, self.above + self.top, self.page_size, total),
        ]
        return self.strip(spans, ("cursor" if active else "surface") if here else "background")

    def _placeholder_line(self, y: int) -> Strip:
        index = y - max(0, (self.size.height - len(self.placeholder)) // 2)
        if not 0 <= index < len(self.placeholder):
            return self.strip([])
        line = self.placeholder[index]
        indent = max(0, (self.size.width - sum(len(text) for text, _ in line)) // 2)
        return self.strip(fit([(" " * indent, "text"), *line], self.size.width))

    def _measure(self) -> dict[int, Sequence[Line]]:
        """The cells of the rows in view, by line."""
        rows = {y: self._cells(row) for y, row in enumerate(self.visible_rows, self._heading)}
        for number, column in enumerate(self.columns):
            if column.share and rows:
                widest = max(width_of(cells[number]) for cells in rows.values())
                self._widest[column] = max(widest, self._widest.get(column, len(column.title)))
        return rows

    def _widths(self) -> dict[int, int]:
        """For each column that is shown. What none needs goes to the last that has a share."""
        shown = {n: c for n, c in enumerate(self.columns) if c.needs <= self.size.width}
        widths = {number: column.width for number, column in shown.items()}
        room = max(0, self.room - _GAP * (len(shown) - 1) - sum(widths.values()))
        wants = {n: max(0, self._widest.get(c, 0) - c.width) for n, c in shown.items() if c.share}
        shares = sum(column.share for column in shown.values())
        for number in sorted(wants, key=lambda number: wants[number] / shown[number].share):
            extra = min(wants[number], room * shown[number].share // shares)
            widths[number] += extra
            room, shares = room - extra, shares - shown[number].share
        if wants:
            widths[max(wants)] += room
        return widths

    def _in_columns(self, cells: Sequence[Line]) -> list[Span]:
        spans: list[Span] = []
        for number, width in self._column_widths.items():
            column, cell = self.columns[number], cells[number]
            cell = without_middle(cell, width) if column.keeps_end else cell
            spans += [*fit(cell, width, right=column.right), (" " * _GAP, "text")]
        return spans[:-1]

    def _place(self, index: int, *, centred: bool = False) -> None:
        self.cursor = max(0, min(index, len(self.rows) - 1))
        if centred and not self.top <= self.cursor < self.top + self.page_size:
            self.top = self.cursor - self.page_size // 2
        top = max(min(self.top, self.cursor), self.cursor - self.page_size + 1)
        self.top = max(0, min(top, len(self.rows) - self.page_size))
        if not self.size.height:  # not laid out yet
            self.top = 0
        self.refresh()

    def _find_again(self, rows: Sequence[R]) -> int:
        places = {self.identity(row): index for index, row in enumerate(rows)}
        for index in (*range(self.cursor, len(self.rows)), *reversed(range(self.cursor))):
            if (place := places.get(self.identity(self.rows[index]))) is not None:
                return place
        return 0
