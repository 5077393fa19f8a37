"""Which of many literals a long text has, in one pass over it."""

from collections.abc import Iterator, Sequence
from typing import Final, cast

LONG_TEXT: Final = 200_000
"""From here on that pass is worth preparing."""

_PIECE = 1_000_000
_OVERLAP = 20_000
"""More than any search must see of one secret."""


def literals_in(text: str, literals: Sequence[str]) -> set[str]:
    """They are ASCII, and have no question mark."""
    import re2  # most programs never meet a long text

    search = re2.Set.SearchSet()  # its own for each call: a fork must not find a shared one locked
    for literal in literals:
        search.Add(re2.escape(literal))
    search.Compile()
    found = (search.Match(piece.encode("ascii", "replace")) for piece in pieces(text))
    return {literals[n] for numbers in found for n in cast("list[int] | None", numbers) or ()}


def pieces(text: str) -> Iterator[str]:
    """They overlap. A search in them makes no copy of the whole text."""
    return (text[start : start + _PIECE + _OVERLAP] for start in range(0, len(text), _PIECE))
