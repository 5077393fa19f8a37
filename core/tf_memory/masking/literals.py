"""Which of many literals a long text may have, without a search for each.

`re` tries each of a pattern's alternatives at each place, and `in` reads the text once for each
literal. But a text has few distinct words, so it is split once and only those are searched.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import Final

LONG_TEXT: Final = 200_000
"""From here on that is worth preparing."""

_PIECE = 1_000_000
_OVERLAP = 20_000
"""More than any search must see of one secret."""

# Hex digits all become 0, so that numbers, UUIDs and hashes make few distinct words.
_FOLD = re.sub(rb"[0-9a-f]", b"0", re.sub(rb"[^A-Za-z0-9]", b" ", bytes(range(256))))
_FOLD_CASE = bytes(range(256)).lower().translate(_FOLD)


class Words:
    """A text as bytes of the same length: every character that is not ASCII is a question mark."""

    def __init__(self, text: str) -> None:
        self.data = text.encode("ascii", "replace")
        # Three signs, as between JSON's strings, part phrases that repeat and are fewer than words.
        phrases = set(self.data.translate(_FOLD).split(b"   "))
        self.distinct = b"  ".join([b"", *set(b" ".join(phrases).split()), b""])

    @cached_property
    def in_lower_case(self) -> bytes:
        return self.distinct.translate(_FOLD_CASE)


class Literals:
    """They are ASCII. A search may give some that the text does not have, but misses none."""

    def __init__(self, literals: Iterable[str]) -> None:
        self._signs: list[str] = []
        self._by_word: dict[bytes, list[str]] = defaultdict(list)
        for literal in literals:
            if word := re.search(rb"\S+ ?", literal.encode().translate(_FOLD)):
                self._by_word[word[0]].append(literal)
            else:
                self._signs.append(literal)

    def in_any_case(self, words: Words) -> list[str]:
        """Of literals in lower case, anywhere."""
        return self._having(words, filter(words.in_lower_case.__contains__, self._by_word))

    def starting_words(self, words: Words) -> list[str]:
        """Those that follow no letter or digit, other than that of an escape: `\\n`, `%3D`."""
        has_escapes = b"\\" in words.data or b"%" in words.data
        found = {
            w for start in self._starts[: 1 + has_escapes] for w in start.findall(words.distinct)
        }
        starts = {word[:end] for word in found for end in range(1, len(word) + 1)}
        return self._having(words, starts.intersection(self._by_word))

    def _having(self, words: Words, found: Iterable[bytes]) -> list[str]:
        signs = [literal for literal in self._signs if ord(literal[0]) in words.data]
        return signs + [literal for word in found for literal in self._by_word[word]]

    @cached_property
    def _starts(self) -> list[re.Pattern[bytes]]:
        longest = any_literal(word.decode() for word in self._by_word)
        return [
            re.compile(f" {escape}({longest})".encode()) for escape in ("", "(?:[nrt]|0[0A-F])")
        ]


def any_literal(literals: Iterable[str]) -> str:
    """A pattern for the longest. Grouped by their first character, it is several times quicker."""
    return "|".join(
        f"{re.escape(first)}(?:{'|'.join(re.escape(literal[1:]) for literal in group)})"
        for first, group in groupby(sorted(literals, reverse=True), lambda literal: literal[0])
    )


def pieces(text: str) -> Iterator[str]:
    """They overlap. A search in them makes no copy of the whole text."""
    return (text[start : start + _PIECE + _OVERLAP] for start in range(0, len(text), _PIECE))
