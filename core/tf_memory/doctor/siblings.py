"""Keys that lack the TTL which the rest of their family has."""

import heapq
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache, partial
from itertools import compress

from tf_memory.api.browsing import Entry
from tf_memory.doctor.findings import Action, Finding, Fix, Kind
from tf_memory.doctor.key_shapes import at_once
from tf_memory.masking import mask_key
from tf_memory.masking.words import vocabulary, words_of
from tf_memory.model.columns import Columns
from tf_memory.model.times import DAY, HOUR, MINUTE, SECOND

_FEWEST_WITH_TTL = 3
_MAJORITY = 3
_TTLS_SAMPLED = 15
_MOST_FAMILIES = 20_000

_HAS_DIGIT = re.compile(r"[0-9]")
_HAS_AN_ID = re.compile(r"[0-9]{3}")
_ID_TO_THE_END = re.compile(r"(?<![^_.-])[^_.0-9-]*+[0-9].*|(?<=[A-Za-z]{3})[0-9]++$", re.DOTALL)
_PART_WITH_AN_ID = re.compile(r":[^:0\0]*+0[^:\0]*+")
_SUMMARY_WORDS = vocabulary(
    """count counter total sum last latest cursor offset checkpoint index config settings meta
    version default all seq sequence stats schema baseline"""
)


def family_of(key: str) -> str | None:
    """The key with a `*` for what varies: `alerted:incident:*`, `user:*:session`, `seen_*`.

    Gives None for a key that can have no siblings.
    """
    separator = "/" if "/" in key and ":" not in key else ":"
    *parents, leaf = key.split(separator)
    if not parents:
        found = _ID_TO_THE_END.search(key)
        return None if found is None or not found.start() else f"{key[: found.start()]}*"
    root = "*" if _HAS_AN_ID.search(parents[0]) else parents[0]  # `s3` and `v2` are names, not ids
    stem = [root, *("*" if _HAS_DIGIT.search(part) else part for part in parents[1:])]
    if _HAS_DIGIT.search(leaf):
        leaf = "*"
    elif "*" not in stem:
        if not _SUMMARY_WORDS.isdisjoint(words_of(leaf)):
            return None
        leaf = "*"
    return separator.join([*stem, leaf])


_family_of_shape = lru_cache(maxsize=256)(family_of)


def families_of(keys: Sequence[str], shapes: Sequence[str]) -> list[str | None]:
    """As `family_of` for each key, given their `shapes_of`."""
    distinct = list(set(shapes))
    plainer = at_once(partial(_PART_WITH_AN_ID.sub, ":0"), distinct)
    by_shape = dict(zip(distinct, map(_family_of_shape, plainer), strict=True))
    names = list(map(by_shape.__getitem__, shapes))
    if not any(name and "0" in name for name in set(by_shape.values())):
        return names
    return [  # a first part such as `s3` keeps its digits
        name and key[: (end := name.rfind("0") + 1)] + name[end:]
        for key, name in zip(keys, names, strict=True)
    ]


@dataclass(slots=True)
class _Family:
    with_ttl: int = 0
    without: int = 0
    ttls: list[int] = field(default_factory=list)

    @property
    def misses_a_ttl(self) -> bool:
        return self.without > 0 and self.with_ttl >= max(_FEWEST_WITH_TTL, self.without * _MAJORITY)


class Families:
    """Counts, for each family of one workflow's keys, how many have a TTL. Expired keys count."""

    def __init__(self) -> None:
        self._families: dict[str, _Family] = {}

    def count(self, names: Sequence[str | None], rows: Columns) -> None:
        """Add each row to the family of that name, if it has one."""
        lasting = Counter(compress(names, [at is None for at in rows.expires]))
        sampled = {}
        for name, total in Counter(names).items():
            if name is None:
                continue
            if (family := self._families.get(name)) is None:
                if len(self._families) >= _MOST_FAMILIES:
                    self._forget_the_smallest()
                family = self._families[name] = _Family()
            without = lasting.get(name, 0)
            family.without += without
            family.with_ttl += total - without
            if total > without and len(family.ttls) < _TTLS_SAMPLED:
                sampled[name] = family.ttls
        if sampled:
            for name, updated, expires in zip(names, rows.updated, rows.expires, strict=True):
                if expires is not None and name in sampled and len(sampled[name]) < _TTLS_SAMPLED:
                    sampled[name].append(expires - (updated or 0))

    def missing_a_ttl(self) -> set[str]:
        """The families in which a key without a TTL stands out."""
        return {name for name, family in self._families.items() if family.misses_a_ttl}

    def finding(self, entry: Entry) -> Finding | None:
        """The finding if the entry lacks the TTL of the siblings counted so far; else None."""
        if entry.row.expires_at is not None or (name := family_of(entry.key)) is None:
            return None
        family = self._families.get(name)
        if family is None or not family.misses_a_ttl:
            return None
        ttl, spelled = _rounded(statistics.median_high(family.ttls))
        evidence = (
            f"It never expires, while {family.with_ttl:,} keys like {mask_key(name)} have a TTL,"
            f" typically {spelled}."
        )
        fix = Fix(Action.EXPIRE, f"Give it a TTL of {spelled}", timedelta(milliseconds=ttl))
        return Finding(Kind.MISSING_TTL, entry, evidence, fix)

    def _forget_the_smallest(self) -> None:
        largest = heapq.nlargest(
            _MOST_FAMILIES // 2,
            self._families.items(),
            key=lambda item: item[1].with_ttl + item[1].without,
        )
        self._families = dict(largest)


def _rounded(ms: int) -> tuple[int, str]:
    """Rounded up, so that the key never goes sooner than its siblings would."""
    seconds = max(round(ms / SECOND), 1) * SECOND
    for unit, length, least in (("d", DAY, 2), ("h", HOUR, 1), ("m", MINUTE, 1)):
        count = -(-seconds // length)
        if count >= least and (seconds % length == 0 or count > 10):
            return count * length, f"{count}{unit}"
    return seconds, f"{seconds // SECOND}s"
