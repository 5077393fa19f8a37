"""A viewer for stored text: it can be searched, and says how long ago each time in it was."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from textual.binding import Binding
from textual.containers import Vertical
from textual.geometry import Size
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input

from tf_memory_console.text import Line, Span, moments, plain
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.matches import MAX_MATCHES, Matches, Position
from tf_memory_console.tui.values import Lines
from tf_memory_console.tui.widgets.fields import Field, Note
from tf_memory_console.tui.widgets.viewer import Viewer

_ENDS_A_VALUE = '",'


class Reader(Vertical):
    KEY_BAR = ("search", "next(1)", "next(-1)", "end_search")
    BINDINGS = [
        Binding("slash,ctrl+f", "search", "Search"),
        Binding("n", "next(1)", "Next"),
        Binding("N", "next(-1)", "Previous"),
        Binding("escape", "end_search", "End search"),
    ]

    @dataclass
    class SearchChanged(Message):
        """A search began or ended."""

    @dataclass
    class RanOut(Message):
        """The next match is not in these lines, which are only a part of the text."""

        backwards: bool

    def __init__(self, now: Callable[[], int], viewer: Viewer, *, classes: str = "") -> None:
        super().__init__(classes=classes)
        self.viewer = viewer
        self.partial = False
        """Whether the owner has more lines than these, and answers `RanOut`."""
        self._now = now
        self._field = Field("/", "search, in any case", id="search")
        self._field.display = False
        self._count = Note()
        self._matches = Matches()
        self._at: Position = (0, 0)
        """The current match is the first from here on."""
        self._searching = Job(self)
        viewer.decorate = self._decorated

    @property
    def wanted(self) -> str:
        return self._field.value

    @property
    def has_search(self) -> bool:
        return self._field.display

    def must_wait(self, key: str) -> bool:
        return self._searching.running and self.has_focus_within and key in ("n", "N", "enter")

    def compose(self) -> Iterator[Widget]:
        yield from (self.viewer, self._field)

    async def on_mount(self) -> None:
        await self._field.mount(self._count)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return max(1, self.viewer.rows_needed(width, viewport.height)) + self.has_search

    def show(
        self, lines: Sequence[Line], *, keep_place: bool = False, shift: int = 0, at: int = 0
    ) -> None:
        """As `Viewer.show`. The search goes on in the new lines."""
        first = not (keep_place and self.viewer.lines)
        self.viewer.show(lines, keep_place=keep_place, shift=shift, at=at)
        self._at = (at, 0) if first else (self._at[0] + shift, self._at[1])
        self._find_matches(scroll=not self.partial and (first or not self._matches))

    def search(self, text: str) -> None:
        """Go to the first match, leaving the focus where it is. No text ends the search."""
        with self._field.input.prevent(Input.Changed):
            self._field.input.value = text
        self._at = (0, 0)
        self._find_matches(scroll=True)
        self._set_open(bool(text))

    def go_to_match(self, line: int, *, backwards: bool = False) -> None:
        """The first from this line on, or the last before it."""
        self._at = (line, 0)
        self._find_matches(scroll=True, step=-backwards)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action == "search" or self.has_search

    def action_search(self) -> None:
        self._set_open(True)
        self._field.input.select_all()
        self.screen.set_focus(self._field.input)

    def action_end_search(self) -> None:
        if self._field.input.has_focus:
            self.screen.set_focus(self.viewer)
        self.search("")

    def action_next(self, step: int) -> None:
        number = self._current + step
        if self.partial and not 0 <= number < len(self._matches):
            self.post_message(self.RanOut(step < 0))
        else:
            self._choose(number, scroll=True)

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._at = (self.viewer.top_line, 0)
        self._find_matches(scroll=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.screen.set_focus(self.viewer)
        self._set_open(bool(self.wanted))
        if self.wanted and self.partial and not self._matches:
            self.post_message(self.RanOut(False))

    @property
    def _current(self) -> int:
        return self._matches.first_from(self._at) % max(len(self._matches), 1)

    def _set_open(self, searching: bool) -> None:
        if searching != self.has_search:
            self._field.display = searching
            self.post_message(self.SearchChanged())
            self.refresh_bindings()

    def _find_matches(self, *, scroll: bool, step: int = 0) -> None:
        async def look(lines: Sequence[Line], wanted: str) -> None:
            texts = lines.texts() if isinstance(lines, Lines) else (f"{plain(n)}\n" for n in lines)
            self._matches = await asyncio.to_thread(Matches, texts, wanted)
            self._choose(self._current + step, scroll=scroll)

        self._searching.cancel()
        self._matches = Matches()
        if self.wanted:
            self._searching.start(partial(look, self.viewer.lines, self.wanted))
        else:
            self._choose(0, scroll=False)

    def _choose(self, number: int, *, scroll: bool) -> None:
        said: Span = ("no match", "warning")
        if count := len(self._matches):
            self._at = self._matches.starts[number % count]
            said = f"{number % count + 1:,} of {count:,}{'+' * (count == MAX_MATCHES)}", "muted"
            if scroll:
                self.viewer.bring_into_view(self._at[0], "current")
        self._count.say(*[[said, (" nearby" * self.partial, said[1])]] * bool(self.wanted))
        self.viewer.redraw()

    def _decorated(self, index: int, line: Line) -> Line:
        lines, text = self.viewer.lines, plain(line)
        for number, start, end in self._matches.in_line(index, text):
            before, _, after = _cut(line, start, end)
            role = "current" if number == self._current else "match"
            line = [*before, (text[start:end], role), *after]
        if isinstance(lines, Lines) and lines.key is not None:
            for end, remark in reversed([*moments.remarks(text, self._now(), lines.key)]):
                if text[end:].strip(_ENDS_A_VALUE):
                    before, _, after = _cut(line, end, end)
                    line = [*before, (f" ({remark})", "remark"), *after]
                else:
                    line = [*line, (f"  {remark}", "remark")]
        return line


def _cut(line: Line, start: int, end: int) -> tuple[list[Span], list[Span], list[Span]]:
    """The spans before, between and after two places in the line's text."""
    parts: tuple[list[Span], list[Span], list[Span]] = [], [], []
    done = 0
    for text, role in line:
        first, last = max(start - done, 0), max(end - done, 0)
        for part, piece in zip(parts, (text[:first], text[first:last], text[last:]), strict=True):
            part += [(piece, role)] if piece else []
        done += len(text)
    return parts
