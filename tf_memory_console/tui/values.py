"""Stored values as styled lines: masked, indented, highlighted, and safe to draw."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import overload

from tf_memory import Entry, Row
from tf_memory.editing import diff, pretty
from tf_memory.masking import MASK, mask
from tf_memory_console import figures
from tf_memory_console.tui.theme import Line, Span
from tf_memory_console.visible import visible

_PREVIEW_CHARACTERS = 160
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
_SIGNS = {"+": "good", "-": "danger"}


class Lines(Sequence[Line]):
    """Lines of text. Each is styled when it is asked for."""

    def __init__(self, texts: Sequence[str], style: Callable[[str], Line]) -> None:
        self._texts, self._style = texts, style

    def __len__(self) -> int:
        return len(self._texts)

    @overload
    def __getitem__(self, index: int) -> Line: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Line]: ...
    def __getitem__(self, index: int | slice) -> Line | Sequence[Line]:
        if isinstance(index, slice):
            return [self._style(text) for text in self._texts[index]]
        return self._style(self._texts[index])


def shown_text(entry: Entry, reveal: bool) -> str:
    return entry.text if reveal else mask(entry.key, entry.text, cut=entry.cut).text


@lru_cache(maxsize=256)
def _preview(key: str, start: str, cut: bool, kind: str, reveal: bool) -> Line:
    text = start if reveal else mask(key, start, cut=cut).text
    if not text:
        return [("(empty)", "muted")]
    is_json = text[:1] in '{["' if cut else pretty(start) is not None
    safe = visible(text[:_PREVIEW_CHARACTERS])
    line = _highlighted(safe) if is_json else _with_masks([(safe, "text")])
    more = [("…", "muted")] if cut or len(text) > _PREVIEW_CHARACTERS else []
    return [*([(f"‹{kind}› ", "warning")] if kind else []), *line, *more]


def preview(entry: Entry, reveal: bool = False) -> Line:
    """The start of a value, for one cell."""
    start = entry.text[:1024]
    cut = entry.cut or len(start) < len(entry.value)
    return _preview(entry.key, start, cut, kind_of(entry), reveal)


def kind_of(entry: Entry) -> str:
    """What is wrong with a value that is not text."""
    return "" if entry.is_text else "BLOB" if isinstance(entry.value, bytes) else "not UTF-8"


def document(entry: Entry, reveal: bool) -> Lines:
    """The whole of what the entry holds. It may take a while: call it in a thread if large."""
    text = shown_text(entry, reveal)
    indented = None if entry.cut else pretty(text)
    return lines_of(indented or text, is_json=indented is not None)


def opening(entry: Entry, reveal: bool) -> Lines:
    """The first screens of a large value, without the wait for all of it to be masked."""
    indented = None if entry.cut else pretty(entry.text)
    start = (indented or entry.text)[:_OPENING_CHARACTERS]
    text = start if reveal else mask(entry.key, start, cut=True).text
    return lines_of(text, is_json=indented is not None)


def lines_of(text: str, *, is_json: bool) -> Lines:
    return Lines(_split(text), _json_line if is_json else _plain_line)


def excerpt(text: str, wanted: str) -> Line:
    """A masked piece of a value, with the text that was searched for picked out."""
    parts = re.split(f"({re.escape(visible(wanted, edges=False))})", visible(text), flags=re.I)
    return _with_masks([(part, "key" if odd % 2 else "text") for odd, part in enumerate(parts)])


def changes(
    key: str, before: Row | None, after: Row | None, reveal: bool, context: bool = True
) -> Lines:
    """A diff of two rows: their text, then their expiry."""
    texts = [None if row is None else _text(row) for row in (before, after)]
    lines = [
        f"{line.sign[:1] or ' '}{piece}"
        for line in (diff(key, *texts, reveal=reveal) if texts[0] != texts[1] else ())
        if context or line.sign in _SIGNS
        for piece in _split(line.text)
    ]
    if not context and len(lines) > _FEW_LINES:  # in a small pane, what is new must be in sight
        lines.sort(key=lambda line: line[0] != "+")
    if before and after and before.expires_at != after.expires_at:
        for sign, row in (("-", before), ("+", after)):
            when = "never" if row.expires_at is None else figures.instant(row.expires_at)
            lines.append(f"{sign}expires: {when}")
    return Lines(lines or [" (the same value, written again)"], _diff_line)


def _text(row: Row) -> str:
    return row.value if isinstance(row.value, str) else row.value.decode("utf-8", "surrogateescape")


def _split(text: str) -> list[str]:
    lines = text.split("\n")
    if max(map(len, lines)) <= _LONGEST_LINE:
        return lines
    return [
        line[start : start + _LONGEST_LINE]
        for line in lines
        for start in range(0, len(line) or 1, _LONGEST_LINE)
    ]


def _indented(text: str) -> str:
    body = text.lstrip(" ")
    return " " * (len(text) - len(body)) + visible(body) if body else visible(text)


def _json_line(text: str) -> Line:
    return _highlighted(_indented(text))


def _plain_line(text: str) -> Line:
    return _with_masks([(visible(text), "text")])


def _diff_line(text: str) -> Line:
    return [(f"{text[0]} {_indented(text[1:])}", _SIGNS.get(text[0], "muted"))]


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
