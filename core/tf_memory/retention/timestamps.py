"""Finding a record's age in what another program wrote. A time that is in doubt is no time."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Final, NamedTuple, TypeAlias

import orjson

from tf_memory.model.rows import Cell, is_unicode, new_tuple
from tf_memory.model.times import DAY, HOUR, SECOND, to_ms
from tf_memory.model.values import load_as_javascript

USUAL_FIELDS: Final = (
    *("updatedAt", "completedAt", "executedAt", "timestamp", "createdAt"),
    *("updated_at", "completed_at", "executed_at", "created_at"),
)

Path: TypeAlias = tuple[str, ...]
"""The steps to a field. `EACH` stands for every item of a list."""
EACH: Final = "[]"

# Anything earlier is a placeholder, an unset clock, or a number that is no time at all.
_EARLIEST = to_ms(datetime(1990, 1, 1, tzinfo=UTC))
_ZERO, _MILLISECOND = datetime.fromtimestamp(0, UTC), timedelta(milliseconds=1)
_LATEST_EPOCH = 10**14
_LAST_ZONE = 12 * HOUR

_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"[Tt ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]{1,12})?)?"
_ZONE = r"[Zz]|[-+][0-9]{2}(?::?[0-9]{2})?"
_ISO = re.compile(rf"{_DATE}({_CLOCK}({_ZONE})?)?")
_EPOCH = re.compile(r"[0-9]{9,14}(?:\.[0-9]{1,9})?")
_IN_KEY = re.compile(rf"({_ISO.pattern}|[0-9]{{10}}|[0-9]{{13}})(?::|\Z)")


class Doubt(Exception):
    """Why a record cannot be judged."""


class Dated(NamedTuple):
    ms: int
    field: str


def parse(value: Cell) -> Any:
    if not (type(value) is str and value.isascii()) and not is_unicode(value):
        raise Doubt("the value is not UTF-8 text")
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        try:
            return load_as_javascript(value)
        except ValueError:
            raise Doubt("the value is not JSON") from None


def instant(value: object) -> int | None:
    """ISO 8601, or epoch seconds or milliseconds, whose plausible ranges do not overlap.

    With no zone or no time of day, it is the last instant that could be meant.
    """
    if isinstance(value, str):
        if found := _ISO.fullmatch(value):
            try:
                moment = datetime.fromisoformat(value.upper())
            except ValueError:
                return None
            if found[2]:
                ms = (moment - _ZERO) // _MILLISECOND
            else:
                ms = to_ms(moment.replace(tzinfo=UTC)) + _LAST_ZONE + (0 if found[1] else DAY)
            return ms if ms >= _EARLIEST else None
        value = float(value) if _EPOCH.fullmatch(value) else None
    if isinstance(value, int | float):
        for epoch in (value, value * SECOND):
            if _EARLIEST <= epoch < _LATEST_EPOCH:
                return round(epoch)
    return None


def in_key(rest: str) -> Dated | None:
    """The time that a key starts with, after its namespace."""
    if (found := _IN_KEY.match(rest)) and (ms := instant(found[1])) is not None:
        return Dated(ms, "the time in its key")
    if re.match(_DATE, rest):
        raise Doubt("the time in its key is not readable")
    return None


def path_of(field: str) -> Path:
    """From `origin.accessed_at` or `history[].timestamp`."""
    return tuple(field.replace(EACH, f".{EACH}").split("."))


def latest(document: object, fields: Iterable[tuple[str, Path]]) -> Dated | None:
    """The latest of the fields that are there. One that is unreadable may be later still."""
    if not isinstance(document, dict):
        raise Doubt("the value is not a JSON object")
    newest = None
    for field, path in fields:
        if path[0] not in document or (top := document[path[0]]) is None:
            continue
        for value in (top,) if len(path) == 1 else _values(top, path[1:], required=False):
            if (ms := instant(value)) is None:
                raise Doubt(f"{field} is not a readable time")
            if newest is None or ms > newest[0]:
                newest = new_tuple(Dated, (ms, field))
    return newest


def _values(node: object, path: Path, *, required: bool) -> Iterator[object]:
    """What the path leads to, with None for what is malformed or an item that lacks it."""
    if node is None:
        if required:
            yield None
    elif not path:
        yield node
    elif path[0] == EACH and isinstance(node, list):
        for item in node:
            yield from _values(item, path[1:], required=True)
    elif path[0] != EACH and isinstance(node, dict):
        yield from _values(node.get(path[0]), path[1:], required=required)
    else:
        yield None
