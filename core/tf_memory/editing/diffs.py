"""What changed between two values, line by line, in time that grows with their size."""

import difflib
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tf_memory.editing.syntax import pretty
from tf_memory.masking import MASK, replace_secrets, secrets
from tf_memory.model.arguments import checked

_CONTEXT = 3
_SMALL = 60
"""Stretches of up to this many lines go to difflib, which is exact but can be cubic."""
_LONGEST_COMPARED = 2_000_000
_MASKED_START = 100_000
_LEAD, _PIECE = 60, 1000

# While lines are compared, a mask carries the number of its secret. No stored text has U+D800.
_TAG = re.compile("\ud800[0-9]+\ud800")


class DiffLine(NamedTuple):
    """One line of a `diff`. Its text is not yet safe for a terminal."""

    sign: str
    """`-`, `+`, a space for context, or `…` where unchanged lines are left out."""
    text: str


@checked
def diff(
    key: str, before: str | None, after: str | None, *, reveal: bool = False
) -> list[DiffLine]:
    """The changed lines among their neighbours; none if nothing changed. None is an absent key.

    JSON is compared indented, unless its layout is all that changed. Secrets are masked unless
    `reveal`. It raises nothing.
    """
    if before == after:
        return []
    texts = [None if text is None else pretty(text) or text for text in (before, after)]
    numbers: dict[str, int] = {}

    def lines(text: str | None) -> list[str]:
        if text is None:
            return []
        found = [] if reveal else secrets(key, text)
        ids = (numbers.setdefault(text[s.start : s.end], len(numbers)) for s in found)
        return replace_secrets(text, found, (f"{MASK}\ud800{id}\ud800" for id in ids)).split("\n")

    old, new = map(lines, (before, after) if texts[0] == texts[1] else texts)
    return list(_lines(old, new))


@checked
def brief_diff(
    key: str, before: str | None, after: str | None, *, reveal: bool = False
) -> list[DiffLine]:
    """As `diff`, but quick at any size: of a value past 2,000,000 characters it shows one piece.

    That is where they first differ. Unless `reveal`, it is left out if it is not at their start:
    only from there can a piece be masked. The first line, with no sign, says what is shown.
    """
    sides = [("-", before), ("+", after)]
    if max(len(text or "") for _, text in sides) <= _LONGEST_COMPARED or before == after:
        return diff(key, before, after, reveal=reveal)
    lengths = " → ".join(f"{len(text):,}" for _, text in sides if text is not None)
    place = _first_difference(before or "", after or "")
    said = f"{lengths} characters"
    if before is not None and after is not None:
        said += f", the first {place:,} of them the same"
    if not reveal and place > _MASKED_START - _PIECE:
        return [DiffLine("", f"({said}; reveal secrets to see where they differ)")]
    lines = [DiffLine("", f"({said}; only a piece is shown)")]
    for sign, text in sides:
        if text is not None:
            lines += (DiffLine(sign, line) for line in _piece(key, text, place, reveal).split("\n"))
    return lines


def _first_difference(a: str, b: str) -> int:
    place = 0
    for step in (65_536, 256, 1):
        while (block := a[place : place + step]) == b[place : place + step] and len(block) == step:
            place += step
    return place


def _piece(key: str, text: str, place: int, reveal: bool) -> str:
    start, end = max(place - _LEAD, 0), place + _PIECE
    found = [] if reveal else secrets(key, text[:_MASKED_START], cut=len(text) > _MASKED_START)
    inside = [
        secret._replace(start=max(secret.start - start, 0), end=secret.end - start)
        for secret in found
        if secret.end > start and secret.start < end
    ]
    shown = replace_secrets(text[start:end], inside, [MASK] * len(inside))
    return "…" * (start > 0) + shown + "…" * (end < len(text))


def _lines(old: list[str], new: list[str]) -> Iterator[DiffLine]:
    shared: list[str] = []
    i = j = 0
    started = False
    for next_i, next_j in [*_matches(old, new), (len(old), len(new))]:
        if next_i > i or next_j > j:
            yield from _context(shared, _CONTEXT * started, _CONTEXT)
            shared, started = [], True
            removed = [_shown(line) for line in old[i:next_i]]
            yield from (DiffLine("-", line) for line in removed)
            alike, same = set(removed), set(old[i:next_i])
            for line in new[j:next_j]:
                unseen = _shown(line) in alike and line not in same
                yield DiffLine("+", _shown(line) + "  (another secret)" * unseen)
        shared += old[next_i : next_i + 1]
        i, j = next_i + 1, next_j + 1
    yield from _context(shared, _CONTEXT, 0)


def _context(lines: list[str], first: int, last: int) -> Iterator[DiffLine]:
    left_out = len(lines) - first - last
    if left_out < 2:
        yield from (DiffLine(" ", _shown(line)) for line in lines)
        return
    yield from (DiffLine(" ", _shown(line)) for line in lines[:first])
    yield DiffLine("…", f"{left_out:,} unchanged lines")
    yield from (DiffLine(" ", _shown(line)) for line in lines[first + left_out :])


def _shown(line: str) -> str:
    return _TAG.sub("", line) if "\ud800" in line else line


def _matches(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """Pairs of equal lines, in order: first those that occur once, then those between them."""
    i = j = 0
    for anchor in [*_anchors(old, new), None]:
        end_i, end_j = anchor or (len(old), len(new))
        if end_i > i and end_j > j:
            yield from ((i + a, j + b) for a, b in _between(old[i:end_i], new[j:end_j]))
        if anchor is not None:
            yield anchor
        i, j = end_i + 1, end_j + 1


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest run, in the same order on both sides, of the lines that each has once."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    pairs = [(i, places[line]) for i, line in enumerate(old) if line in places]
    tails: list[int] = []
    lengths = []
    for _, j in pairs:
        lengths.append(bisect_left(tails, j))
        tails[lengths[-1] : lengths[-1] + 1] = [j]
    run: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(tails) - len(run) - 1:
            run.append(pair)
    return run[::-1]


def _between(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    shortest = min(len(old), len(new))
    head = next((n for n in range(shortest) if old[n] != new[n]), shortest)
    tail = next((n for n in range(shortest - head) if old[~n] != new[~n]), shortest - head)
    yield from ((n, n) for n in range(head))
    a, b = old[head : len(old) - tail], new[head : len(new) - tail]
    if 1 < len(a) + len(b) <= 2 * _SMALL and not set(a).isdisjoint(b):
        for i, j, size in difflib.SequenceMatcher(None, a, b, False).get_matching_blocks():
            yield from ((head + i + n, head + j + n) for n in range(size))
    elif len(a) == len(b):
        yield from ((head + n, head + n) for n in range(len(a)) if a[n] == b[n])
    yield from ((len(old) - n, len(new) - n) for n in range(tail, 0, -1))
