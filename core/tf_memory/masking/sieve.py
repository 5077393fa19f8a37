"""Telling the few texts that may hold a secret from the many that cannot, a page at a time.

`re` tries each of a pattern's alternatives at each place, and RE2 all of them in one step. A sieve
only has to let no secret through: `secrets` then judges what it holds back.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, count
from operator import add
from typing import Final

import re2

from tf_memory.hosts import ACCESS_CODES
from tf_memory.masking.fields import NEEDED_FOR_A_FIELD
from tf_memory.masking.literals import pieces
from tf_memory.masking.names import ANNOUNCING_WORDS, secret_name
from tf_memory.masking.shapes import NEEDED_FOR_A_SHAPE

_FIELD = re.compile(rb'[{,] ?"(\w{1,60}+)":')
_MOST_FIELDS_BLANKED = 20
_JOINED_AT_MOST = 4_000_000


class Sieve:
    """A pattern of RE2's. To it, every character that is not ASCII is a question mark.

    RE2 takes a lock of its own, so a process that may fork must use a sieve under `no_fork`.
    """

    def __init__(self, pattern: str, blank: Callable[[bytes, int], bytes] | None = None) -> None:
        self._pattern = pattern
        self._blank = blank
        """Gives the data again, of the same length, less any false alarms like the one there."""

    def among(self, texts: Sequence[str]) -> list[int]:
        """The numbers of the texts that have a match, and now and then of one that has none."""
        if sum(map(len, texts)) < _JOINED_AT_MOST:
            return list(self._among(texts))
        return [n for n, text in enumerate(texts) if any(map(self._is_in, pieces(text)))]

    def _is_in(self, text: str) -> bool:
        return next(self._among([text]), None) is not None

    def _among(self, texts: Sequence[str]) -> Iterator[int]:
        if not texts:
            return
        data = "\n".join([*texts, ""]).encode("ascii", "replace")
        position = blanked = 0
        ends: list[int] = []
        while found := self._search(data, position):
            start = found.start()
            if self._blank and blanked < _MOST_FIELDS_BLANKED:
                data, before = self._blank(data, start), data
                if data is not before:
                    blanked += 1
                    continue
            ends = ends or list(map(add, accumulate(map(len, texts)), count()))
            yield (number := bisect_right(ends, start))
            position = ends[number]

    @cached_property
    def _search(self) -> Callable[[bytes, int], "re2._Match[bytes] | None"]:
        options = re2.Options()
        options.log_errors = False  # it would write to stderr when its cache is full
        return re2.compile(self._pattern.encode(), options).search


def any_of(words: Iterable[str]) -> str:
    """A pattern for one of these words in any case, and not for the start of a longer one."""
    return f"(?i:{'|'.join(sorted(words))})[^a-z]"


def _blank_harmless_field(data: bytes, position: int) -> bytes:
    """Rows share their fields, and one such as `cache_key` would hold them all back."""
    quote = data.rfind(b'"', max(position - 60, 0), position)
    field = _FIELD.match(data, max(quote - 1 - (data[quote - 1] == ord(" ")), 0))
    if field is None or field.end(1) <= position or secret_name(field[1].decode()):
        return data
    return data.replace(field[0], field[0].replace(field[1], b"x" * len(field[1])))


_SHAPES = Sieve(NEEDED_FOR_A_SHAPE)
_NAMES = Sieve(rf"{any_of(ANNOUNCING_WORDS)}|\\[uU]00[4-7]", _blank_harmless_field)
_FIELDS = Sieve(NEEDED_FOR_A_FIELD)
SECRET_NAMES: Final = Sieve(
    "|".join([any_of(ANNOUNCING_WORDS), *(re.escape(codes.prefix) for codes in ACCESS_CODES)])
)
"""It holds back each key that `names_a_secret`."""


def may_hold_secrets(keys: Sequence[str], texts: Sequence[str]) -> set[int]:
    """The numbers of the rows that may have a `sure` secret, other than by their key's name."""
    named = _NAMES.among(texts)
    in_fields = [named[number] for number in _FIELDS.among([texts[n] for n in named])]
    return {*_SHAPES.among(keys), *_SHAPES.among(texts), *in_fields}
