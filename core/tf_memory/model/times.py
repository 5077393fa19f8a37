"""Clocks, instants and durations, as they are stored and as people type them."""

import contextlib
import enum
import functools
import math
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Final, Literal, TypeAlias

from tf_memory.model.errors import InputError, quoted
from tf_memory.model.limits import MAX_TIME_MS
from tf_memory.model.rows import Row

Clock: TypeAlias = Callable[[], int]
"""Gives the time in epoch milliseconds."""

SECOND: Final = 1000
MINUTE: Final = 60 * SECOND
HOUR: Final = 60 * MINUTE
DAY: Final = 24 * HOUR
YEAR: Final = 365 * DAY

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_FIRST_MS = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MILLISECOND
_ISO_ENDS = [f"{ms:03d}Z" for ms in range(SECOND)]  # an export writes millions of times
_LONGEST_TYPED = 100
_SECONDS_IN_2001, _MS_IN_1973 = 10**9, 10**11
_NO_TTL = ("never", "none", "off", "-")

_UNITS = {
    name: length
    for names, length in {
        "ms millisecond milliseconds": 1,
        "s sec secs second seconds": SECOND,
        "m min mins minute minutes": MINUTE,
        "h hr hrs hour hours": HOUR,
        "d day days": DAY,
        "w week weeks": 7 * DAY,
        "y year years": YEAR,
    }.items()
    for name in names.split()
}
_NUMBER = r"[0-9]++(?:\.[0-9]++)?"
_DURATION_PART = re.compile(rf"({_NUMBER})\s*+([A-Za-z]++)\s*+")
_ZONE_IN_WORDS = re.compile(r" ?(UTC|GMT)$| (?=[-+Z])")
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?![0-9])")
_TIME_OF_DAY = re.compile(r"(?:(today|yesterday) +)?([0-9]{1,2})(:[0-9]{2}.*)", re.I)


class KeepExpiry(enum.Enum):
    """The type of `KEEP`, which as a TTL keeps the expiry that the key has."""

    KEEP = "keep"


KEEP: Final = KeepExpiry.KEEP

Ttl: TypeAlias = float | timedelta | datetime | str
"""How long a key lives: seconds, a duration, the instant when it ends, or text for `parse_ttl`."""


@dataclass(frozen=True, slots=True)
class Extend:
    """An expiry that is later than the key's own by this much. A new key's counts from now."""

    by: timedelta


Expiry: TypeAlias = Ttl | Extend | Literal[KeepExpiry.KEEP] | None
"""A new `Ttl`, an `Extend`, `KEEP` for the expiry that the key has, or `None` for no expiry."""


def system_clock() -> int:
    return time.time_ns() // 1_000_000


def check_milliseconds(ms: object, source: str) -> int:
    """Refuse a time in another unit. A small integer passes, as a test's clock may start at 0."""
    if isinstance(ms, int | float) and not isinstance(ms, bool):
        looks_like_seconds = ms < _MS_IN_1973 and (ms > _SECONDS_IN_2001 or ms % 1)
        if 0 <= ms <= MAX_TIME_MS and not looks_like_seconds:
            return int(ms)
    raise InputError(
        f"{source} is {quoted(ms)}, which is not a time in epoch milliseconds",
        "Give what time.time_ns() // 1_000_000 does.",
    )


def checked_clock(clock: Clock) -> Clock:
    """The clock, refused now and at any later reading if it does not give epoch milliseconds."""
    if clock is system_clock:
        return clock
    if clock in (time.monotonic_ns, time.perf_counter_ns):  # their values can pass for a date
        raise InputError(
            "The clock does not give epoch milliseconds", "Try lambda: time.time_ns() // 1_000_000."
        )

    def read() -> int:
        return check_milliseconds(clock(), "The clock's reading")

    read()
    return read


def to_datetime(ms: int) -> datetime:
    """An aware UTC datetime. Instants outside the years 1 to 9999 are moved to the nearest end."""
    return _EPOCH + min(max(ms, _FIRST_MS), MAX_TIME_MS) * _MILLISECOND


def optional_datetime(ms: int | None) -> datetime | None:
    return None if ms is None else to_datetime(ms)


def to_ms(moment: datetime) -> int:
    if moment.utcoffset() is None:
        raise InputError(
            f"The datetime {moment.isoformat()} has no time zone",
            "Give it one, as datetime.now(UTC) does.",
        )
    return (moment - _EPOCH) // _MILLISECOND


def to_iso(ms: int) -> str:
    """ISO 8601 in UTC with milliseconds, such as `2026-12-30T07:00:01.000Z`."""
    if not _FIRST_MS <= ms <= MAX_TIME_MS:
        ms = to_ms(to_datetime(ms))
    return f"{_iso_hour(ms // HOUR)}{_iso_second(ms % HOUR // SECOND)}{_ISO_ENDS[ms % SECOND]}"


def to_isos(times: Sequence[int | None]) -> list[str | None]:
    """As `to_iso` for many, but OverflowError for a time outside the years 1 to 9999."""
    return [
        None
        if ms is None
        else f"{_iso_hour(ms // HOUR)}{_iso_second(ms // SECOND % 3600)}{_ISO_ENDS[ms % SECOND]}"
        for ms in times
    ]


def from_iso(texts: Sequence[str]) -> list[int]:
    """The reverse of `to_iso` for many, far quicker than `parse_time`. ValueError for others."""
    joined, count = "".join(texts), len(texts)
    marks = joined[10::24] + joined[19::24] + joined[23::24]
    if set(map(len, texts)) - {24} or marks != "T" * count + "." * count + "Z" * count:
        raise ValueError("Not as to_iso spells it")
    spans = [moment - _EPOCH for moment in map(datetime.fromisoformat, texts)]
    return [span.days * DAY + span.seconds * SECOND + span.microseconds // 1000 for span in spans]


@functools.lru_cache(maxsize=16384)
def _iso_hour(hours: int) -> str:
    return (_EPOCH + timedelta(hours=hours)).isoformat()[:14]


@functools.cache
def _iso_second(seconds: int) -> str:
    return f"{seconds // 60:02d}:{seconds % 60:02d}."


def deadline(ttl: float | timedelta | datetime, now: int) -> int:
    """The instant at which a key given this TTL now expires."""
    if isinstance(ttl, datetime):
        end = to_ms(ttl)
        if end <= now:
            raise InputError(f"The expiry {to_iso(end)} has passed", "Give a time in the future.")
        return min(end, MAX_TIME_MS)
    seconds = ttl.total_seconds() if isinstance(ttl, timedelta) else ttl
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds > 0:
        raise InputError(
            f"A TTL must be more than zero seconds, not {quoted(seconds)}",
            "Give a length of time, or no TTL for a key that stays.",
        )
    if seconds > (MAX_TIME_MS - now) / SECOND:
        raise InputError("The TTL ends after the year 9999", "Give no TTL for a key that stays.")
    return now + max(1, math.floor(seconds * SECOND + 0.5))


def next_expiry(expiry: Expiry, current: Row | None, now: int) -> int | None:
    """When a key expires once it is given this expiry. `current` is its row, if it has one.

    Raises InputError for a TTL that is not in the future, and for an `Extend` of a key that never
    expires.
    """
    if isinstance(expiry, str):
        expiry = parse_ttl(expiry)
    if expiry is KEEP:
        return None if current is None else current.expires_at
    if not isinstance(expiry, Extend):
        return None if expiry is None else deadline(expiry, now)
    if (end := now if current is None else current.expires_at) is None:
        raise InputError("The key has no expiry to extend", "Give the TTL without the +.")
    return deadline(expiry.by, max(now, end))


def parse_duration(text: str) -> timedelta:
    """Read `90s`, `24h`, `1d 12h` or `30 days`."""
    rest = text.strip()
    problem = InputError(
        f"{quoted(text)} is not a duration",
        "Write a number and a unit (s, m, h, d, w, y), such as 90s, 24h or 7d.",
    )
    if not 0 < len(rest) <= _LONGEST_TYPED:
        raise problem
    total = Decimal()
    while rest:
        part = _DURATION_PART.match(rest)
        if part and part[2] == "M":
            raise InputError(
                f"{quoted(text)} could mean minutes or months", "Write m for minutes, or use days."
            )
        if not part or part[2].lower() not in _UNITS:
            raise problem
        total += Decimal(part[1]) * _UNITS[part[2].lower()]
        rest = rest[part.end() :]
    if total > MAX_TIME_MS:
        raise InputError(f"The duration {quoted(text)} is too long", "Stay below 8,000 years.")
    return math.ceil(total) * _MILLISECOND


def parse_time(text: str, *, local: bool = False) -> datetime:
    """Read a date, year first, with an optional time and zone. With no zone: UTC, or `local`."""
    typed = text.strip().upper()
    if len(typed) <= _LONGEST_TYPED and (day := _YEAR_FIRST.match(typed)):
        clock = _ZONE_IN_WORDS.sub("", typed[day.end() :])
        # fromisoformat takes any character before the time, and would read "+02:00" as two o'clock.
        if clock[:1] in ("", "T", " "):
            with contextlib.suppress(ValueError, OverflowError, OSError):
                at = datetime.fromisoformat(f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}{clock}")
                return at.astimezone(UTC) if at.tzinfo or local else at.replace(tzinfo=UTC)
    raise InputError(
        f"{quoted(text)} is not a date",
        "Write the year first, such as 2027-01-31 or 2027-01-31T09:00Z.",
    )


def parse_moment(text: str, now: int) -> int:
    """Read `now`, a date, or a time from now such as `+30d` or `-7d`. Raises InputError."""
    typed = text.strip()
    if typed.startswith(("+", "-")):
        step = parse_duration(typed[1:]) // _MILLISECOND
        return to_ms(to_datetime(now + step if typed[0] == "+" else now - step))
    return now if typed.lower() == "now" else to_ms(parse_time(typed))


def parse_past(text: str, now: int, *, local: bool = False) -> datetime:
    """Read a time that has passed. With no zone it is UTC, or `local`. Raises InputError.

    It is as for `parse_moment`, or `2h ago`, `yesterday 02:00`, or `02:00` for its latest one.
    """
    typed = text.strip()
    if found := _TIME_OF_DAY.fullmatch(typed):
        today = to_datetime(now).astimezone(None if local else UTC).date()

        def days_ago(days: int) -> datetime:
            return parse_time(f"{today - timedelta(days)} {found[2]:0>2}{found[3]}", local=local)

        try:
            if found[1]:
                return days_ago(found[1].lower() == "yesterday")
            return next(time for time in map(days_ago, range(-2, 4)) if to_ms(time) <= now)
        except InputError:
            raise InputError(f"{quoted(text)} is no time of day", "Try 02:00.") from None
    if _DURATION_PART.match(typed) and not _YEAR_FIRST.match(typed):
        typed = f"-{typed.removesuffix('ago')}"
    if typed.startswith(("+", "-")) or typed.lower() == "now":
        return to_datetime(parse_moment(typed, now))
    if not _YEAR_FIRST.match(typed):
        hint = "Try 02:00, yesterday 02:00, -3h or 2027-01-31 02:00."
        raise InputError(f"{quoted(text)} is not a time", hint)
    return parse_time(typed, local=local)


def parse_ttl(text: str) -> timedelta | datetime | Extend | None:
    """Read a TTL as an operator types it. Raises InputError.

    It is a duration, plain seconds, a date, `+1h` for an `Extend`, or `never` for None.
    """
    typed = text.strip()
    if typed.lower() in _NO_TTL:
        return None
    if re.match(r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.]", typed):
        return parse_time(typed)
    length = typed.removeprefix("+")
    duration = parse_duration(f"{length}s" if re.fullmatch(_NUMBER, length) else length)
    return duration if length == typed else Extend(duration)


def parsed_expiry(expiry: Expiry) -> Expiry:
    """The expiry that text stands for; any other as it is."""
    return parse_ttl(expiry) if isinstance(expiry, str) else expiry


def describe_duration(ms: int) -> str:
    """A length of time in its largest whole unit, such as `5h` or `30d`."""
    for unit, length in (("d", DAY), ("h", HOUR), ("m", MINUTE)):
        if abs(ms) >= length:
            return f"{abs(ms) // length}{unit}"
    return f"{abs(ms) // SECOND}s"


def describe_age(ms: int) -> str:
    """As `describe_duration`, but in hours up to two days: `26h` says more than `1d`."""
    return f"{abs(ms) // HOUR}h" if DAY <= abs(ms) < 2 * DAY else describe_duration(ms)
