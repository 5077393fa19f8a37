"""The kinds of rule. Which namespace has which is data, in triggerfish.py."""

import contextlib
import heapq
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property, partial
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

from tf_memory.api.browsing import namespace_of
from tf_memory.model.arguments import checked
from tf_memory.model.errors import InputError, quoted
from tf_memory.model.query import Item, Page
from tf_memory.model.rows import Cell, Ref, Row, is_unicode, new_tuple
from tf_memory.model.times import DAY, HOUR, MINUTE, SECOND, YEAR
from tf_memory.retention import timestamps
from tf_memory.retention.status import UNLINKED, Links, RetentionState, Verdict
from tf_memory.retention.timestamps import USUAL_FIELDS, Dated, Doubt, Path

T = TypeVar("T")

MOST_VERSIONS = 1000

Judged: TypeAlias = tuple[Item, Verdict]

_DUE, _KEPT = RetentionState.DUE, RetentionState.KEPT  # an enum's members are slow to look up
_NOTES_HELD = 60_000
_ANSWERS_HELD = 256
_FIELD = re.compile(r"[^.\[\]\s]{1,100}(?:\[\])?(?:\.[^.\[\]\s]{1,100}(?:\[\])?){0,9}")
_VERSIONED = re.compile(r"(.*[-:._@/]v)([0-9]{1,30})", re.DOTALL)
_UNITS = (("year", YEAR), ("day", DAY), ("hour", HOUR), ("minute", MINUTE), ("second", SECOND))


@checked
@dataclass(frozen=True)
class Keep:
    """A setting: keep records this long after the time in this field. None changes nothing."""

    age: timedelta | None = None
    age_field: str | None = None

    def __post_init__(self) -> None:
        if self.age is not None and not (
            isinstance(self.age, timedelta) and self.age >= timedelta(seconds=1)
        ):
            raise InputError("An age must be a second or more", "Give one such as 30d.")
        if self.age_field is not None and not _FIELD.fullmatch(self.age_field):
            raise InputError(
                "That is not the name of a field",
                "Write it as completedAt, origin.accessed_at or runs[].endedAt.",
            )


class Facts(ABC):
    """What rules may look up."""

    def __init__(self, rule: Callable[[str | None], "Rule"], as_of: int) -> None:
        self.rule = rule
        """Gives the rule of a namespace."""
        self.as_of = as_of
        self.depth = math.inf
        """How far back to read a conversation that stays due. Only for display may it be finite."""
        self.notes: dict[Any, Any] = {}
        """Small findings that spare a rule a look. Any may be missing."""
        self.dates: dict[Ref, int | None] = {}
        """The `dated_ms` of records that are known to be as they were when they were judged."""
        self._answers: dict[str, Any] = {}

    @abstractmethod
    async def read(self, key: str) -> Row | None: ...

    @abstractmethod
    async def page(self, prefix: str, after: Item | None = None, *, values: bool = True) -> Page:
        """The records under a prefix, from the last key backwards."""

    async def once(self, question: str, answer: Callable[[], Awaitable[T]]) -> T:
        """Remember what many records in a row depend on."""
        if question not in self._answers:
            if len(self._answers) >= _ANSWERS_HELD:
                self._answers.clear()
            self._answers[question] = await answer()
        found: T = self._answers[question]
        return found

    def note(self, subject: object, finding: object) -> None:
        if len(self.notes) < _NOTES_HELD:
            self.notes[subject] = finding

    async def judge(self, key: str, value: Cell, rule: "Rule | None" = None) -> Verdict:
        """`rule` is that of the key's namespace, if the caller has it."""
        rule = rule or self.rule(namespace_of(key))
        try:
            is_plain = type(value) is str and value.isascii() and key.isascii()
            if not is_plain and rule.needs_value and not (is_unicode(value) and is_unicode(key)):
                raise Doubt("it is not UTF-8 text")
            return await rule.judge(key, value, self)
        except Doubt as doubt:
            return Verdict(RetentionState.UNKNOWN, rule.text, str(doubt))


class Rule(ABC):
    needs_value: ClassVar[bool] = True

    @property
    @abstractmethod
    def text(self) -> str:
        """The rule in a few words."""

    @abstractmethod
    async def judge(self, key: str, value: Cell, facts: Facts) -> Verdict:
        """Raises Doubt if it cannot tell. It may await nothing but `facts`."""

    def passed(self, judged: Sequence[Judged], facts: Facts) -> None:  # noqa: B027
        """A walk judged these neighbours by it. It may note what other rules will ask of them."""

    def changed(self, setting: "Setting") -> "Rule":
        """This rule under a setting. What protects a record in it stays."""
        if isinstance(setting, Permanent):
            return setting
        raise InputError(
            f"These records go {self.text}, and have no age of their own",
            "Change the rule that they follow, or make them permanent.",
        )


class _Replaceable(Rule):
    def changed(self, setting: "Setting") -> Rule:
        return Age.of(setting) if isinstance(setting, Keep) else setting


@dataclass(frozen=True)
class Permanent(_Replaceable):
    """A rule and a setting: never due."""

    needs_value = False
    text = "permanent"

    async def judge(self, key: str, value: Cell, facts: Facts) -> Verdict:
        return Verdict(RetentionState.PERMANENT, self.text, "its namespace is never purged")


@dataclass(frozen=True)
class NoRule(_Replaceable):
    fields: tuple[str, ...] = ()
    """Where its records have their time, should it be given an age."""

    needs_value = False
    text = "no rule"

    async def judge(self, key: str, value: Cell, facts: Facts) -> Verdict:
        return Verdict(RetentionState.UNKNOWN, self.text, "no rule covers it, so it stays")

    def changed(self, setting: "Setting") -> Rule:
        if isinstance(setting, Keep):
            return Age.of(setting, (*self.fields, *USUAL_FIELDS))
        return setting


@dataclass(frozen=True)
class Versions(_Replaceable):
    """A rule and a setting: keep the highest numbers among keys that differ in a final `vN`."""

    count: int

    def __post_init__(self) -> None:
        if type(self.count) is not int or not 1 <= self.count <= MOST_VERSIONS:
            raise InputError(
                f"{quoted(self.count)} is not a number of versions",
                f"Give a whole number from 1 to {MOST_VERSIONS}.",
            )

    @cached_property
    def text(self) -> str:
        return "newest version" if self.count == 1 else f"newest {self.count} versions"

    async def judge(self, key: str, value: Cell, facts: Facts) -> Verdict:
        if (found := _VERSIONED.fullmatch(key)) is None:
            raise Doubt("its key does not end in a version, such as v3")
        family, number = found[1], int(found[2])
        newest = await facts.once(family, partial(self._newest, family, facts))
        newer = tuple(key for other, key in newest.items() if other > number)
        if len(newer) < self.count:
            basis = f"{len(newer)} of its versions {'is' if len(newer) == 1 else 'are'} newer"
            return Verdict(
                RetentionState.KEPT, self.text, basis if newer else "it is the newest version"
            )
        basis = f"it is older than the {self.text}"
        return Verdict(RetentionState.DUE, self.text, basis, links=Links(reads=newer))

    async def _newest(self, family: str, facts: Facts) -> dict[int, str]:
        newest: dict[int, str] = {}
        after: Item | None = None
        while True:
            page = await facts.page(family, after, values=False)
            for ref, row, _ in page.items:
                found = _VERSIONED.fullmatch(ref.key)
                if found and found[1] == family and isinstance(row.value, str):
                    newest[int(found[2])] = ref.key
            newest = dict(heapq.nlargest(self.count, newest.items()))
            if not page.more:
                return newest
            after = page.items[-1]


@dataclass(frozen=True)
class Age(Rule):
    """Due once the latest of its times is more than `keep` milliseconds ago."""

    keep: int
    fields: tuple[str, ...] = USUAL_FIELDS
    since: str = ""
    """What the age counts from, for the rule's text."""
    time_in_key: bool = False
    definition_field: str = ""
    """A record that has this field defines something, and is permanent."""
    delivery_fields: tuple[str, ...] = ()
    """A record with none of these is still waiting to be sent, and is kept."""

    @classmethod
    def of(cls, setting: Keep, fields: tuple[str, ...] = USUAL_FIELDS) -> Self:
        if setting.age is None:
            raise InputError("The rule has no age", "Add one, such as keep: 30d.")
        return cls(0, fields).aged(setting)

    @cached_property
    def text(self) -> str:
        return f"{_spelled(self.keep)} after {self.since}" if self.since else _spelled(self.keep)

    def changed(self, setting: "Setting") -> Rule:
        if isinstance(setting, Versions):
            raise InputError("These records have no versions", "Give an age, such as 30d.")
        return self.aged(setting) if isinstance(setting, Keep) else setting

    def aged(self, setting: Keep) -> Self:
        keep = self.keep if setting.age is None else setting.age // timedelta(milliseconds=1)
        if (field := setting.age_field) is None:
            return replace(self, keep=keep)
        return replace(self, keep=keep, fields=(field,), since=field, time_in_key=False)

    async def judge(self, key: str, value: Cell, facts: Facts) -> Verdict:
        if self.time_in_key and (dated := timestamps.in_key(key.partition(":")[2])):
            if key.split(":")[1].isdigit():  # as likely a serial number as an epoch
                with contextlib.suppress(Doubt):
                    dated = max(dated, self.date(timestamps.parse(value)))
            return self.counted_from(dated, facts.as_of)
        document = timestamps.parse(value)
        return self.exempt(document) or self.counted_from(self.date(document), facts.as_of)

    def exempt(self, document: object) -> Verdict | None:
        if not isinstance(document, dict):
            return None
        if self.definition_field and self.definition_field in document:
            basis = f"it has the field {self.definition_field}, so it is a definition"
            return Verdict(RetentionState.PERMANENT, self.text, basis)
        if self.delivery_fields and timestamps.latest(document, self._delivery_paths) is None:
            return Verdict(RetentionState.KEPT, self.text, "it has not been delivered")
        return None

    def date(self, document: object) -> Dated:
        if (dated := timestamps.latest(document, self._paths)) is None:
            raise Doubt(f"it has no {self.fields[0] if len(self.fields) == 1 else 'timestamp'}")
        return dated

    def counted_from(self, dated: Dated, as_of: int, links: Links = UNLINKED) -> Verdict:
        ms, field = dated
        state = _DUE if as_of > (due := ms + self.keep) else _KEPT
        verdict: Verdict = new_tuple(Verdict, (state, self.text, field, ms, due, links))
        return verdict

    @cached_property
    def _paths(self) -> list[tuple[str, Path]]:
        return [(field, timestamps.path_of(field)) for field in self.fields]

    @cached_property
    def _delivery_paths(self) -> list[tuple[str, Path]]:
        return [(field, timestamps.path_of(field)) for field in self.delivery_fields]


Setting: TypeAlias = Keep | Versions | Permanent


def _spelled(ms: int) -> str:
    for unit, length in _UNITS:
        if ms % length == 0:
            return f"{ms // length} {unit}{'' if ms == length else 's'}"
    return f"{ms / SECOND} seconds"
