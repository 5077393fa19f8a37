"""A text that is searched for secrets, and what a search finds."""

import re
from bisect import bisect_right
from functools import cached_property
from itertools import islice
from typing import NamedTuple

OPENING_QUOTE = re.compile(r"""\\{0,63}+["']""")
_LIKE_JSON = re.compile(
    r'\s*+(?:[\[{](?:[-+.0-9eE,\]\[{}\s]++|true|false|null)*+"|"(?![^"\n]*+"[ \t]*+:))'
)
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+\\?("|\Z)', re.DOTALL)
_STRINGS_IN_A_BLOCK = 256
_BLOCK = re.compile(rf'(?:[^"]*+"[^"\\]*+(?:\\.[^"\\]*+)*+"){{{_STRINGS_IN_A_BLOCK}}}', re.DOTALL)
_QUOTE_OR_BACKSLASHES = re.compile(r"""\\++["']?|"|''?""")
_ESCAPE = re.compile(r"\\{1,8}+u([0-9a-fA-F]{4})|\\[nrt]")
_ESCAPE_OR_NOT = re.compile(r'\\++(?:[nr]|"(?P<inner>: ?\\++"|\}|, ?(?=\\++"))?)?|[^\\]++')


class Secret(NamedTuple):
    """Where a secret is: the characters `start:end` of a text."""

    start: int
    end: int
    what: str
    """What it looks like, such as `a GitHub token`. It never quotes the secret."""
    sure: bool = True
    """False if it is hidden only as a precaution. The doctor does not report those."""
    quote: str = ""
    """What goes on each side of its mask so that JSON stays JSON."""


class Source:
    """A key's value, prepared for the search. `cut` says that the text is only its start."""

    def __init__(self, key: str, text: str, cut: bool) -> None:
        self.key = key
        self.text = text
        self.cut = cut
        # U+0130 is the one character whose lower case is longer, which would shift positions.
        self.lower = text.replace("\u0130", "i").lower()
        self._strings: dict[int, tuple[list[int], list[int]]] = {}
        """Where the contents start and end, by the start of each block that was asked about."""

    def is_cut_at(self, position: int) -> bool:
        """Whether the value goes on, unseen, from this position."""
        return self.cut and position >= len(self.text)

    def match_end(self, pattern: re.Pattern[str], start: int, limit: int) -> int:
        """Where the pattern's match at `start` ends; `start` if there is none."""
        found = pattern.match(self.text, start, limit)
        return start if found is None else found.end()

    def string_end(self, position: int) -> int | None:
        """Where the content of the JSON string around this position ends, if it is in one."""
        if not self.like_json:
            return None
        block = self._blocks[bisect_right(self._blocks, position) - 1]
        if block not in self._strings:
            found = list(islice(_STRING.finditer(self.text, block), _STRINGS_IN_A_BLOCK))
            self._strings[block] = [s.start() + 1 for s in found], [s.start(1) for s in found]
        starts, ends = self._strings[block]
        index = bisect_right(starts, position) - 1
        return ends[index] if index >= 0 and position < ends[index] else None

    @cached_property
    def lines(self) -> str:
        """The text, in which each JSON string starts a line and has real line breaks.

        Every position stays as it is.
        """
        if not self.like_json:
            return self.text
        is_nested = '\\"' in self.text

        def broken(found: re.Match[str]) -> str:
            sign = found[0]
            if sign[0] != "\\":
                return sign.replace('"', "\n")
            is_break = sign[-1] in "nr" and (is_nested or len(sign) % 2 == 0)
            is_edge = found["inner"]  # of a string in nested JSON
            return "\n".rjust(len(sign), "\r") if is_break or is_edge else sign

        return _ESCAPE_OR_NOT.sub(broken, self.text)

    @cached_property
    def like_json(self) -> bool:
        """Whether the text starts as JSON that has strings does."""
        return _LIKE_JSON.match(self.text) is not None

    @cached_property
    def _blocks(self) -> list[int]:
        """A long text has millions of strings, and few of them are asked about."""
        starts = [0]
        while found := _BLOCK.match(self.text, starts[-1]):
            starts.append(found.end())
        return starts


def closing_quote(text: str, quote: str, start: int, limit: int) -> int:
    """Where the string that `quote` opened ends. JSON inside JSON has 1, 3, 7… backslashes."""
    level = len(quote)
    for found in _QUOTE_OR_BACKSLASHES.finditer(text, start, limit):
        if found[0][-1] == quote[-1] and found[0] != "''":  # YAML and SQL double an inner quote
            if len(found[0]) % level:  # the end of an outer string
                return found.start()
            if len(found[0]) // level % 2:
                return found.end() - level
    return limit


def quoted_span(text: str, start: int, limit: int) -> tuple[int, int] | None:
    """Where the content of the string that opens at `start` lies; None if none opens there."""
    if not (opening := OPENING_QUOTE.match(text, start, limit)):
        return None
    quote, start = opening[0], opening.end()
    if not text.startswith(quote * 2, start, limit):
        return start, closing_quote(text, quote, start, limit)
    end = start = start + 2 * len(quote)  # as in TOML and Python
    while True:
        if quote[-1] == '"':
            end = closing_quote(text, quote, end, limit)
        elif (end := text.find(quote, end, limit)) < 0:
            return start, limit
        closes = text.startswith(quote * 3, end, limit) and not text.startswith(
            quote * 4, end, limit
        )
        if closes or not text.startswith(quote, end, limit):
            return start, end
        end += len(quote)


def unescape(name: str) -> str:
    """A name from a JSON string, with letters for its escaped letters."""
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "\n", name)
