"""Python values to stored text, and back."""

import contextlib
import dataclasses
import enum
import json
import math
import re
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import msgspec
import orjson

from tf_memory.model import pydantic_models
from tf_memory.model.errors import InputError, TooLargeError, quoted
from tf_memory.model.limits import MAX_JSON_DEPTH, MAX_NUMBER_DIGITS
from tf_memory.model.rows import Cell, is_unicode, to_bytes
from tf_memory.model.sealed import opened
from tf_memory.model.times import to_iso, to_ms

_HAND_BACK = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_DATACLASS
_TOO_MANY_DIGITS = 10**MAX_NUMBER_DIGITS
# orjson.loads would turn an integer past 64 bits into a float.
_decode = msgspec.json.Decoder().decode
_HALF_A_PAIR = re.compile(r"\\u[dD][89a-fA-F]")
"""JavaScript writes one when it cuts an emoji in two. That is JSON, but msgspec refuses it."""


class _Written(float):
    """A float that remembers how it was written, and is written back the same."""

    text: str


def _remembering(text: str) -> float:
    number = float(text)
    if orjson.dumps(number) == text.encode():
        return number
    written = _Written(number)
    written.text = text
    return written


_decode_remembering = msgspec.json.Decoder(float_hook=_remembering).decode


def encode(value: object) -> str:
    """A string as it is, anything else as JSON."""
    if isinstance(value, enum.Enum):
        value = value.value
    if not isinstance(value, str):
        return dump_json(value)
    require_unicode(value, "value")
    return str.__str__(value)


def require_unicode(text: str, what: str) -> None:
    if not isinstance(text, str):
        raise InputError(f"The {what} must be text, not {quoted(text)}", "Give a string.")
    if not is_unicode(text):
        raise InputError(
            f"The {what} is not valid UTF-8 text", "Encode binary data first, as base64 for one."
        )


def dump_json(value: object) -> str:
    """Compact JSON. What JSON cannot hold exactly is refused."""
    try:
        data = orjson.dumps(value, option=_HAND_BACK)
        if b"null" not in data:  # orjson writes NaN and infinity as null
            return data.decode()
    except orjson.JSONEncodeError:
        pass  # a date, a huge integer or a mistake: _plain knows which
    try:
        return orjson.dumps(_plain(value, 1)).decode()
    except orjson.JSONEncodeError as error:
        raise InputError(
            f"The value cannot be written as JSON: {error}",
            "Use text keys, and only strings, numbers, booleans, lists, dicts, dates, "
            "dataclasses, pydantic models and enums.",
        ) from None


def load_json(cell: Cell, into: Any = None, *, to_rewrite: bool = False) -> Any:
    """Decode stored JSON, into the type `into` if one is given.

    With `to_rewrite`, a number such as `19.90` keeps its digits when the value is dumped again.
    """
    try:
        if into is None and to_rewrite:
            return _decode_remembering(to_bytes(cell))
        if into is None and cell.isascii():
            return _decode(cell)
        if pydantic_models.has_model(into):
            return pydantic_models.load(to_bytes(cell), into)
        kind = Any if into is None else into
        return msgspec.json.decode(to_bytes(cell), type=kind, dec_hook=pydantic_models.load_field)
    except msgspec.ValidationError as error:
        raise InputError(
            f"The stored JSON does not fit: {error}", "Read it as text with get()."
        ) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        opened(cell)
        if into is None and is_unicode(cell) and _HALF_A_PAIR.search(cell):
            with contextlib.suppress(ValueError):
                return load_as_javascript(cell)
        raise InputError(
            f"The stored value is not JSON: {error}", "Read it as text with get()."
        ) from None
    except (TypeError, NameError) as error:
        raise InputError(
            f"JSON cannot be read as {quoted(into)}: {error}", "Give a type, such as a dataclass."
        ) from None
    except RecursionError:
        raise TooLargeError(
            "The stored JSON is nested too deeply", "Read it as text with get()."
        ) from None


def load_as_javascript(text: str) -> Any:
    """Decode what `JSON.parse` would, half surrogate pairs included. Raises ValueError."""
    try:
        return json.loads(text, parse_constant=int)  # int refuses NaN, which is no JSON
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _plain(value: object, depth: int) -> object:
    """The same value in types that orjson writes exactly."""
    if isinstance(value, enum.Enum):
        value = value.value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if not isinstance(value, dict | list | tuple):
        return _plain_scalar(value)
    if depth > MAX_JSON_DEPTH:
        raise TooLargeError(
            f"The value is nested more than {MAX_JSON_DEPTH} levels deep, or contains itself",
            "Flatten it.",
        )
    if isinstance(value, dict):
        return {_plain_key(key): _plain(item, depth + 1) for key, item in value.items()}
    return [_plain(item, depth + 1) for item in value]


def _plain_key(key: object) -> object:
    return key.value if isinstance(key, enum.Enum) else key


def _plain_scalar(value: object) -> object:
    match value:
        case bool() | str() | None:
            return value
        case int() if abs(value) >= _TOO_MANY_DIGITS:
            raise TooLargeError(
                f"An integer has more than {MAX_NUMBER_DIGITS:,} digits", "Store it as text."
            )
        case int():
            return orjson.Fragment(str(int(value)))
        case _Written():
            return orjson.Fragment(value.text)
        case float() if math.isfinite(value):
            return float(value)
        case Decimal() if value.is_finite():
            return orjson.Fragment(str(value))
        case float() | Decimal():
            raise InputError(f"JSON has no {value}", "Store null or a string in its place.")
        case datetime():
            return to_iso(to_ms(value))
        case date() | time():
            return value.isoformat()
        case _ if pydantic_models.is_model(type(value)):
            return orjson.Fragment(pydantic_models.dump(value))
    return value
