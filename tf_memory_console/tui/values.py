"""Stored values as styled lines: masked, indented, highlighted, and safe to draw."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from tf_memory import Entry, Row
from tf_memory.editing import DiffLine, pretty
from tf_memory.masking import MASK, mask
from tf_memory.model.folding import readable
from tf_memory_console.text import Line, Span, history, plain, previews
from tf_memory_console.text.visible import indented, visible

QUICK_LENGTH = 20_000
"""A shorter value is styled at once, on the event loop."""

_FEW_LINES = 4
_OPENING_CHARACTERS = 8000
_LONGEST_LINE = 4000
"""A longer line is shown in pieces, so that scrolling never wraps a megabyte."""

_STRING = r'"(?:[^"\\]|\\.)*+'
_TOKEN = re.compile(
    rf'(?P<field>{_STRING}"(?=\s*:))|(?P<string>{_STRING}"?)'
    r"|(?P<number>-?[0-9][-+.eE0-9]*+)|(?P<constant>true|false|null)"
    r'|(?P<muted>[][{},:\s]++)|(?P<text>[^][{},:"\s]++)'
)


class Lines(Sequence[Line]):
    """Lines of text. Each is styled when it is asked for. `key` is given for a stored value."""

    def __init__(
        self, texts: Sequence[Any], style: Callable[[Any], Line], key: str | None = None
    ) -> None:
        self._texts, self._style, self.key = texts, style, key

    def texts(self) -> Iterator[str]:
        """What each line reads, and its line break unless it goes on in the next."""
        for text in self._texts:
            as_it_is = isinstance(text, str) and text.isascii() and text.isprintable()
            shown = text if as_it_is else plain(self._style(text))
            yield shown if len(text) == _LONGEST_LINE else f"{shown}\n"

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, index: int) -> Line:  # type: ignore[override]  # nothing slices it
        return self._style(self._texts[index])


def preview(entry: Entry, reveal: bool = False) -> Line:
    """The start of a value, for one cell."""
    if said := previews.message(entry, reveal):
        return [(f"{said[0]}: ", role_colour(said[0])), *_with_masks([(said[1], "text")])]
    text, role = previews.value(entry, reveal)
    if role != "text":
        return [(text, role)]
    is_json = text[:1] in '{["' if text.endswith("…") else pretty(entry.text) is not None
    return _highlighted(text) if is_json else _with_masks([(text, role)])


def role_colour(role: str) -> str:
    """For who speaks in a conversation."""
    return {"user": "accent", "assistant": "string"}.get(role, "constant")


async def load(entry: Entry, reveal: bool) -> Lines:
    """As `document`, in a thread if the value is large."""
    if len(entry.value) < QUICK_LENGTH:
        return document(entry, reveal)
    return await asyncio.to_thread(document, entry, reveal)


def document(entry: Entry, reveal: bool) -> Lines:
    """The whole of what the entry holds."""
    if entry.is_damaged:
        return Lines([previews.DAMAGED[0]], lambda text: [(text, "danger")])
    text = entry.text if reveal else mask(entry.key, entry.text, cut=entry.cut).text
    formatted = None if entry.cut else pretty(text)
    shown = text if formatted is None else readable(formatted)
    return lines_of(shown, is_json=formatted is not None, key=entry.key)


def opening(entry: Entry, reveal: bool) -> Lines:
    """The first screens of a large value, without the wait for all of it to be masked."""
    if entry.is_damaged:
        return document(entry, reveal)
    formatted = None if entry.cut else pretty(entry.text)
    start = (formatted or entry.text)[:_OPENING_CHARACTERS]
    text = start if reveal else mask(entry.key, start, cut=True).text
    return lines_of(text, is_json=formatted is not None)


def lines_of(text: str, *, is_json: bool, key: str | None = None) -> Lines:
    return Lines(_split(text), _json_line if is_json else _plain_line, key)


def excerpt(text: str, wanted: str) -> Line:
    """A masked piece of a value, with the text that was searched for picked out."""
    parts = re.split(f"({re.escape(visible(wanted, edges=False))})", visible(text), flags=re.I)
    return _with_masks([(part, "key" if odd % 2 else "text") for odd, part in enumerate(parts)])


async def changes(key: str, before: Row, after: Row | None, reveal: bool) -> Sequence[Line]:
    """Only the lines that differ between two rows, for a small pane."""
    found = await asyncio.to_thread(history.row_diff, key, before, after, reveal=reveal, whole=True)
    lines = in_pieces([line for line in found if line.sign not in (" ", "…")])
    if len(lines) > _FEW_LINES:  # what is new must be in sight
        lines.sort(key=lambda line: line.sign != "+")
    return Lines(lines, history.diff_line)


def in_pieces(lines: list[DiffLine]) -> list[DiffLine]:
    return [DiffLine(line.sign, piece) for line in lines for piece in _split(line.text)]


def _split(text: str) -> list[str]:
    lines = text.split("\n")
    if max(map(len, lines)) <= _LONGEST_LINE:
        return lines
    return [
        line[start : start + _LONGEST_LINE]
        for line in lines
        for start in range(0, len(line) or 1, _LONGEST_LINE)
    ]


def _json_line(text: str) -> Line:
    return _highlighted(indented(text))


def _plain_line(text: str) -> Line:
    return _with_masks([(visible(text), "text")])


@lru_cache(maxsize=256)
def _highlighted(text: str) -> Line:
    return _with_masks([(token[0], token.lastgroup or "text") for token in _TOKEN.finditer(text)])


def _with_masks(line: Line) -> Line:
    spans: list[Span] = []
    for text, role in line:
        first, *rest = text.split(MASK)
        spans.append((first, role))
        for piece in rest:
            spans += [(MASK, "warning"), (piece, role)]
    return spans
