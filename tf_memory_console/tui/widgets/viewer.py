"""Read-only text of any size. A line is styled and wrapped only when it comes into view."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from rich.cells import cell_len, chop_cells
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip

from tf_memory_console.text import Line, Span
from tf_memory_console.tui.widgets.canvas import Scrolling, scrollbar, width_of

_WORD = re.compile(r"\S+ ?|\s")


class Viewer(Scrolling):
    @dataclass
    class Scrolled(Message):
        end: bool | None = None
        """True if the last line was asked for, and False if the first."""

    def __init__(
        self, *, ground: str = "background", prose: bool = False, id: str | None = None
    ) -> None:
        """`prose` is wrapped between words."""
        super().__init__(id=id)
        self.lines: Sequence[Line] = ()
        self.decorate: Callable[[int, Line], Line] = lambda index, line: line
        """Adds to a line what is not part of its text."""
        self._ground, self.prose = ground, prose
        self._top = (0, 0)
        """The first visible line, and how many of its wrapped rows are above the view."""
        self._rows: list[Line] | None = None
        self._in_view: tuple[int, str] | None = None
        """The line and role that a resize must keep in view, until the user scrolls."""

    @property
    def top_line(self) -> int:
        return self._top[0]

    def show(
        self, lines: Sequence[Line], *, keep_place: bool = False, shift: int = 0, at: int = 0
    ) -> None:
        """From line `at` on; or from the kept place, above which `shift` lines were added."""
        self.lines = lines
        self._in_view = self._in_view if keep_place and not shift else None
        line = self._top[0] + shift
        if keep_place and 0 <= line < len(lines):
            self._scroll_to_row((line, self._top[1]))
        else:
            self._scroll_to_row(
                min((at, 0), self._last_top()) if at > 0 and self.size else (max(at, 0), 0)
            )
        if self.is_attached and self.screen.is_modal:  # a dialog is as tall as its content
            self.refresh(layout=True)

    def redraw(self) -> None:
        """Draw the rows again if they have changed, as the age of a time does."""
        if self._rows is not None and self._rows != self._visible_rows():
            self._scroll_to_row(self._top)

    def bring_into_view(self, line: int, role: str = "") -> None:
        """Scroll to the row of this line that has this role, unless it is in view."""
        self._in_view = line, role
        if not self.size.height or line >= len(self.lines):
            return
        rows = (n for n, row in enumerate(self._wrapped(line)) if any(r == role for _, r in row))
        place, top = (line, next(rows, 0)), self._top
        if not top <= place < self._step(top, self.size.height):
            top = self._step(place, -(self.size.height // 3))
        self._scroll_to_row(min(top, self._last_top()))

    def rows_needed(self, width: int, most: int) -> int:
        rows = (row for index in range(len(self.lines)) for row in self._wrapped(index, width))
        return sum(1 for _ in islice(rows, most))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return self.rows_needed(width, viewport.height)

    def action_move(self, rows: int) -> None:
        self._scrolled(min(self._step(self._top, rows), self._last_top()))

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 1))

    def action_jump(self, last: bool) -> None:
        self._scrolled(self._last_top() if last else (0, 0), last)

    def on_resize(self) -> None:
        self._scroll_to_row(min((self._top[0], 0), self._last_top()) if any(self._top) else (0, 0))
        if self._in_view is not None:
            self.bring_into_view(*self._in_view)

    def render_line(self, y: int) -> Strip:
        width, height = self.size
        if self._rows is None:
            self._rows = self._visible_rows()
        row = self._rows[y] if y < len(self._rows) else []
        above = sum(self._top)
        below = max(len(self.lines) - above - height, 1) if len(self._rows) > height else 0
        bar = scrollbar(y, height, above, height, above + height + below)
        return self.strip([*row, (" " * (width - 1 - width_of(row)), "text"), bar], self._ground)

    def _scrolled(self, top: tuple[int, int], end: bool | None = None) -> None:
        self._in_view = None
        self._scroll_to_row(top)
        self.post_message(self.Scrolled(end))

    def _scroll_to_row(self, top: tuple[int, int]) -> None:
        self._top, self._rows = top, None
        self.refresh()

    def _wrapped(self, index: int, width: int = 0) -> list[Line]:
        line = self.decorate(index, self.lines[index])
        return wrap(line, (width or self.size.width) - 1, prose=self.prose)

    def _visible_rows(self) -> list[Line]:
        """With one more, if there is one."""
        return list(islice(self._from_top(), self.size.height + 1))

    def _from_top(self) -> Iterator[Line]:
        first, skip = self._top
        for index in range(first, len(self.lines)):
            yield from self._wrapped(index)[skip if index == first else 0 :]

    def _step(self, start: tuple[int, int], rows: int) -> tuple[int, int]:
        index, skip = start[0], start[1] + rows
        while skip < 0 and index > 0:
            index -= 1
            skip += len(self._wrapped(index))
        while index < len(self.lines) - 1 and skip >= (height := len(self._wrapped(index))):
            index, skip = index + 1, skip - height
        return index, max(skip, 0)

    def _last_top(self) -> tuple[int, int]:
        return self._step((len(self.lines), 0), -max(1, self.size.height))


def wrap(line: Line, width: int, *, prose: bool = False) -> list[Line]:
    """Break a line at the width, losing no character: in a value every space counts."""
    width = max(width, 2)
    rows: list[list[Span]] = [[]]
    room = width
    if prose:
        line = [(word, role) for text, role in line for word in _WORD.findall(text)]
    for text, role in line:
        length = cell_len(text)
        if room < length <= width and (prose or role == "remark"):
            rows.append([])
            room = width
        if length <= room:
            rows[-1].append((text, role))
            room -= length
            continue
        head = chop_cells(text, room)[0] if room > 1 else ""
        rows[-1] += [(head, role)] if head else []
        rows += [[(piece, role)] for piece in chop_cells(text[len(head) :], width)]
        room = width - width_of(rows[-1])
    return list(rows)
