"""Exact arithmetic on numbers that are stored as text."""

import decimal
import re
from decimal import Decimal
from typing import TypeAlias

from tf_memory.model.errors import InputError, LimitError, TooLargeError, quoted
from tf_memory.model.limits import MAX_NUMBER_DIGITS
from tf_memory.model.rows import Cell
from tf_memory.model.sealed import opened

Number: TypeAlias = int | float | Decimal

_JSON_NUMBER = re.compile(
    r"[ \t\r\n]*+-?(?:0|[1-9][0-9]*+)(\.[0-9]++)?([eE][-+]?[0-9]++)?\s*+", re.A
)
_TYPED_NUMBER = re.compile(r"[-+]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]{1,9})?")
_EXACT = decimal.Context(
    prec=MAX_NUMBER_DIGITS,
    Emax=MAX_NUMBER_DIGITS - 1,
    Emin=-1,
    traps=[decimal.Rounded, decimal.Clamped, decimal.Overflow, decimal.InvalidOperation],
)
_SMALL = 10**18


def parse_number(text: str) -> int | Decimal:
    """Read an amount as an operator types it, such as `1`, `-5` or `0.25`."""
    typed = text.strip()
    if len(typed) > MAX_NUMBER_DIGITS or not _TYPED_NUMBER.fullmatch(typed):
        raise InputError(f"{quoted(text)} is not a number", "Write one such as 1, -5 or 0.25.")
    return int(typed) if typed.lstrip("+-").isdigit() else Decimal(typed)


def add(stored: Cell, by: Number, limit: Number | None = None) -> str:
    """The text of `stored + by`, with no digit rounded.

    Raises LimitError for a sum above the limit. To subtract is always allowed.
    """
    if limit is not None:
        return _within(limit, stored, by)
    found = _JSON_NUMBER.fullmatch(stored) if isinstance(stored, str) else None
    if found is None:
        opened(stored)
        # The value stays out of the message: it may be a secret.
        raise InputError("The stored value is not a JSON number", "Set it to a number first.")
    if type(by) is int and found.lastindex is None and len(stored) < 19 and -_SMALL < by < _SMALL:
        return str(int(stored) + by)
    try:
        total = _EXACT.add(_EXACT.create_decimal(found[0].strip()), _amount(by))
    except decimal.DecimalException:
        raise TooLargeError(
            f"The sum would have more than {MAX_NUMBER_DIGITS:,} digits", "Use smaller numbers."
        ) from None
    return f"{total:f}"


def _within(limit: Number, stored: Cell, by: Number) -> str:
    total = add(stored, by)
    if Decimal(total) > _amount(limit, "The limit cannot be") and by >= 0:
        raise LimitError(
            f"Adding {by} would pass the limit of {limit}, so nothing was written",
            current=add(stored, 0),
        )
    return total


def to_number(text: str, like: Number) -> Number:
    """A stored sum for a caller who added `like`: a Decimal for a Decimal, else int or float."""
    if isinstance(like, Decimal):
        return Decimal(text)
    return float(text) if "." in text else int(text)


def _amount(by: Number, refusal: str = "Cannot add") -> Decimal:
    if isinstance(by, Number) and not isinstance(by, bool):
        # repr is the shortest text that means this float: 0.1, not its binary neighbour.
        amount = Decimal(repr(float(by)) if isinstance(by, float) else by)
        if amount.is_finite():
            return amount
    raise InputError(f"{refusal} {quoted(by)}", "Give a finite int, float or Decimal.")
