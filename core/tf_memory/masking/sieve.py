"""Telling the few texts that may hold a secret from the many that cannot, a page at a time.

A sieve only has to let no secret through: `secrets` then judges what it holds back.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import accumulate, count
from operator import add
from typing import Final

from tf_memory.hosts import ACCESS_CODES
from tf_memory.masking.fields import NEEDED_FOR_A_FIELD
from tf_memory.masking.literals import Literals, Words, pieces
from tf_memory.masking.names import ANNOUNCING_WORDS, secret_name
from tf_memory.masking.shapes import NEEDED_FOR_A_SHAPE

_FIELD = re.compile(rb'[{,] ?"(\w{1,60}+)":')
_MOST_FIELDS_BLANKED = 20
_JOINED_AT_MOST = 4_000_000
_ASCII_IN_ANOTHER_CASE = "\u0130\u0131\u017f\u212a"  # two kinds of i, a long s, the Kelvin sign


class _Page(Words):
    """Texts on a line each."""

    def __init__(self, texts: Sequence[str]) -> None:
        super().__init__(joined := "\n".join([*texts, ""]))
        self._texts = texts
        odd = [letter for letter in _ASCII_IN_ANOTHER_CASE if letter in joined]
        self.of_doubtful_case = {n for letter in odd for n, t in enumerate(texts) if letter in t}

    @cached_property
    def ends(self) -> list[int]:
        return list(map(add, accumulate(map(len, self._texts)), count(1)))


class Sieve:
    """Patterns over `Words.data`, each under a literal that it needs at the start of a word.

    One is quick if it starts with a literal, and must take linear time.
    """

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._patterns = patterns

    def among(self, texts: Sequence[str]) -> set[int]:
        """The numbers of the texts that have a match, and now and then of one that has none."""
        return sift(texts, self)[0]

    def on(self, page: _Page) -> Iterator[int]:
        for literal in self._literals.starting_words(page):
            search, position = _compiled(self._patterns[literal]).search, 0
            while found := search(page.data, position):
                yield (number := bisect_right(page.ends, found.start()))
                position = page.ends[number]

    @cached_property
    def _literals(self) -> Literals:
        return Literals(self._patterns)


class CaselessSieve(Sieve):
    """Its literals may be anywhere in a word. They and the patterns are in lower case."""

    def __init__(
        self, patterns: Mapping[str, str], blank: Callable[[bytes, int], bytes] | None = None
    ) -> None:
        super().__init__(patterns)
        self._blank = blank
        """Gives the data again, of the same length, less any false alarms like the one there."""

    def on(self, page: _Page) -> Iterator[int]:
        yield from page.of_doubtful_case
        literals, blanked = self._literals.in_any_case(page), 0
        data, lower = page.data, page.data.lower() if literals else b""
        for literal in literals:
            search, position = _compiled(self._patterns[literal]).search, 0
            while found := search(lower, position):
                start, end = found.span()
                if found.lastindex and data[end : end + 1].islower():
                    position = start + 1
                    continue
                if self._blank and blanked < _MOST_FIELDS_BLANKED:
                    data, before = self._blank(data, start), data
                    if data is not before:
                        lower, blanked = data.lower(), blanked + 1
                        continue
                yield (number := bisect_right(page.ends, start))
                position = page.ends[number]


def word_ends(words: Iterable[str]) -> dict[str, str]:
    """For a `CaselessSieve`: these words, but not as the start of a longer one.

    The group tells it to look at the next letter, which may be a capital that starts a new word.
    """
    return {word: f"{word}()" for word in words}


@cache
def _compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode())


def sift(texts: Sequence[str], *sieves: Sieve) -> list[set[int]]:
    """As `among` of each sieve, for which the texts are prepared once."""
    if sum(map(len, texts)) < _JOINED_AT_MOST:
        page = _Page(texts)
        return [set(sieve.on(page)) for sieve in sieves]
    held: list[set[int]] = [set() for _ in sieves]
    for number, text in enumerate(texts):
        for piece in pieces(text):
            if not (open := [n for n, numbers in enumerate(held) if number not in numbers]):
                break
            page = _Page([piece])
            for n in open:
                if next(sieves[n].on(page), None) is not None:
                    held[n].add(number)
    return held


def _blank_harmless_field(data: bytes, position: int) -> bytes:
    """Rows share their fields, and one such as `cache_key` would hold them all back."""
    quote = data.rfind(b'"', max(position - 60, 0), position)
    field = _FIELD.match(data, max(quote - 1 - (data[quote - 1] == ord(" ")), 0))
    if field is None or field.end(1) <= position or secret_name(field[1].decode()):
        return data
    return data.replace(field[0], field[0].replace(field[1], b"x" * len(field[1])))


_SHAPES = Sieve(NEEDED_FOR_A_SHAPE)
_NAMES = CaselessSieve(
    word_ends(ANNOUNCING_WORDS) | {"\\u00": r"\\u00[4-7]"}, _blank_harmless_field
)
_FIELDS = CaselessSieve(NEEDED_FOR_A_FIELD)
SECRET_NAMES: Final = CaselessSieve(
    word_ends(ANNOUNCING_WORDS) | {codes.prefix: re.escape(codes.prefix) for codes in ACCESS_CODES}
)
"""It holds back each key that `names_a_secret`."""


def may_hold_secrets(keys: Sequence[str], texts: Sequence[str]) -> set[int]:
    """The numbers of the rows that may have a `sure` secret, other than by their key's name."""
    if max(map(len, texts), default=0) >= _JOINED_AT_MOST:  # too long to be prepared twice
        shaped, with_names, with_fields = sift(texts, _SHAPES, _NAMES, _FIELDS)
        in_fields = with_names & with_fields
    else:
        shaped, with_names = sift(texts, _SHAPES, _NAMES)
        named = list(with_names - shaped)
        in_fields = {named[number] for number in _FIELDS.among([texts[n] for n in named])}
    return {*_SHAPES.among(keys), *shaped, *in_fields}
