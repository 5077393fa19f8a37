"""Writing edited JSON in the layout of the stored JSON."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias

from tf_memory.editing.syntax import Document

_Item: TypeAlias = tuple[int, int]
"""The first token of an item, and that of its value."""

_LARGEST_MODEL = 200
"""A new item copies the layout of a neighbour of up to this many tokens."""


class _Style(NamedTuple):
    """The white space for what is new."""

    line: str = ""
    """The line break and indentation of the item at hand; empty if items share a line."""
    indent: str = ""
    comma: str = ""
    colon: str = ":"
    padding: str = ""


def in_layout_of(stored: str, edited: str) -> str:
    """The edited tokens with the stored white space. Both texts are valid JSON."""
    return _Writer(Document(stored), Document(edited)).write()


class _Writer:
    def __init__(self, old: Document, new: Document) -> None:
        self._old, self._new = old, new
        self._out: list[str] = []

    def write(self) -> str:
        style, old = self._usual_style(), self._old
        if old.end(0) > 2 and old.tokens[0] != self._new.tokens[0]:
            style = self._style_in(0, old.items(0), style)
            style = style._replace(line=style.line.rstrip(" \t"))
        self._value(0, 0, style)
        return "".join([self._old.gaps[0], *self._out, self._old.gaps[-1]])

    def _usual_style(self) -> _Style:
        tokens, gaps = self._old.tokens, self._old.gaps
        comma, colon = (
            next(
                (gaps[i + 1] for i, t in enumerate(tokens) if t == sign and not _line(gaps[i + 1])),
                None,
            )
            for sign in ",:"
        )
        spaced = next((gap for gap in (comma, colon) if gap is not None), "")
        return _Style(
            comma=spaced if comma is None else comma,
            colon=":" + (spaced if colon is None else colon),
        )

    def _value(self, was: int | None, value: int, style: _Style) -> None:
        """Write a new value in the layout of the old value `was`, if that has one to give."""
        old, new = self._old, self._new
        token = new.tokens[value]
        if token not in ("{", "["):
            self._out.append(token)
        elif was is None or old.tokens[was] != token:
            self._fresh(value, style)
        elif old.end(was) - was == new.end(value) - value and (
            old.content(was, was) == new.content(value, value)
        ):
            self._out.append(old.source(was))
        elif old.end(was) == was + 2 or new.end(value) == value + 2:
            self._fresh(value, style)
        else:
            self._container(was, value, style)

    def _fresh(self, container: int, style: _Style) -> None:
        tokens, out = self._new.tokens, self._out
        inner = style._replace(line=style.line and style.line + style.indent)
        padding = style.padding if tokens[container] == "{" else ""
        items = self._new.items(container)
        out.append(tokens[container])
        for index, (start, value) in enumerate(items):
            out.append(f",{inner.line or style.comma}" if index else inner.line or padding)
            if start != value:
                out += [tokens[start], style.colon]
            self._value(None, value, inner)
        if items:
            out.append(style.line or padding)
        out.append(tokens[self._new.end(container) - 1])

    def _container(self, was: int, container: int, outer: _Style) -> None:
        old, tokens, out = self._old, self._new.tokens, self._out
        before, after = old.items(was), self._new.items(container)
        style = self._style_in(was, before, outer)
        pairs = self._pair(before, after)
        out += [tokens[container], old.gaps[was + 1]]
        near = 0
        for index, (start, value) in enumerate(after):
            pair = pairs.get(index)
            if index:
                place = index if len(before) == len(after) else pair or near + 1
                out.append(self._separator(before, place, style))
            near = near if pair is None else pair
            old_start, old_value = before[near]
            if start != value:
                out += [tokens[start], old.gaps[old_start + 1], ":", old.gaps[old_value]]
            modelled = pair is not None or old.end(old_value) - old_value <= _LARGEST_MODEL
            self._value(old_value if modelled else None, value, style)
        closer = old.end(was) - 1
        out += [old.gaps[closer], old.tokens[closer]]

    def _separator(self, items: list[_Item], place: int, style: _Style) -> str:
        """What stood before the item at this place, or before the nearest that had a comma."""
        if len(items) == 1:
            return f",{style.line or style.comma}"
        start = items[min(place, len(items) - 1)][0]
        return f"{self._old.gaps[start - 1]},{self._old.gaps[start]}"

    def _style_in(self, container: int, items: list[_Item], outer: _Style) -> _Style:
        gaps = self._old.gaps
        (first, value), last = items[0], items[-1][0]
        line, closing = _line(gaps[first]), _line(gaps[self._old.end(container) - 1])
        style = outer._replace(line=line)
        if line:
            style = style._replace(indent=line.removeprefix(closing or outer.line).strip("\r\n"))
        if len(items) > 1 and not _line(gaps[last]):
            style = style._replace(comma=gaps[last])
        if first != value and not _line(gaps[value]):
            padding = "" if line else gaps[first]
            style = style._replace(colon=f"{gaps[first + 1]}:{gaps[value]}", padding=padding)
        return style

    def _pair(self, before: list[_Item], after: list[_Item]) -> dict[int, int]:
        """Which old item each new item was: an equal one, else one of its name, else the next."""
        old, new = self._old, self._new
        pairs: dict[int, int] = {}
        left, right = dict(enumerate(before)), dict(enumerate(after))
        shift = len(before) - len(after)
        for index, item in enumerate(after):
            # In place, counted from either end. The end counts only once the start has failed.
            place = index if len(pairs) == index or not shift else index + shift
            if place in left and old.content(*left[place]) == new.content(*item):
                pairs[index] = place
                del left[place], right[index]

        def match(label: Callable[[Document, _Item], Hashable]) -> None:
            waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
            for place, item in left.items():
                waiting[label(old, item)].append(place)
            for index, item in list(right.items()):
                if places := waiting.get(label(new, item)):
                    pairs[index] = places.popleft()
                    del left[pairs[index]], right[index]

        match(lambda document, item: document.content(*item))
        match(lambda document, item: document.tokens[item[0]])
        match(lambda document, item: None)
        return pairs


def _line(gap: str) -> str:
    """The last line break in some white space, with the indentation after it."""
    start = gap.rfind("\n")
    return "" if start < 0 else gap[start - gap.endswith("\r", 0, start) :]
