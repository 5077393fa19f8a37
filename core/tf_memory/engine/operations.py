"""The rules of storage, as pure functions from the current rows and the time to writes.

An operation may be decided more than once, and on another thread: it must have no side effect.
"""

from __future__ import annotations  # or each call evaluates its inner functions' annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any, Final, Generic, TypeAlias, TypeVar

from tf_memory.hosts.triggerfish_search import AS_THEY_ARE, Unindexed
from tf_memory.model import counters, locks
from tf_memory.model.checks import check_new_key, check_size
from tf_memory.model.counters import Number
from tf_memory.model.errors import (
    ConflictError,
    ExpiredError,
    InputError,
    MissingKeyError,
    StoreError,
    quoted,
)
from tf_memory.model.limits import MAX_VALUE_BYTES
from tf_memory.model.rows import Ref, Row, Rows, is_unicode, new_tuple, unless_expired
from tf_memory.model.sealed import opened
from tf_memory.model.times import KEEP, Expiry, Extend, Ttl, next_expiry, parsed_expiry, to_iso
from tf_memory.model.values import require_unicode

T = TypeVar("T")
U = TypeVar("U")

Decision: TypeAlias = tuple[Rows, T]
"""The rows to write, and the caller's result."""

NOTHING: Final[Rows] = MappingProxyType({})

_SURELY_FITS = MAX_VALUE_BYTES // 4  # a character has four bytes at most


class Operation(Generic[T]):
    """One atomic change. It is decided with every row that it names, under the write lock."""

    __slots__ = ("decide", "prefixes", "refs", "unindexed")

    def __init__(
        self,
        refs: Sequence[Ref],
        decide: Callable[[Rows, int], Decision[T]],
        prefixes: Sequence[Ref] = (),
        unindexed: Unindexed = AS_THEY_ARE,
    ) -> None:
        self.refs = refs
        """The rows that it reads or writes. Without multi-key commits it writes only the first."""
        self.decide = decide
        self.prefixes = prefixes
        """Key prefixes whose first `PREFIX_ROWS` rows it reads as well."""
        self.unindexed = unindexed
        """Records that it puts back as they were: without their host's search rows, or with."""

    def deciding(self, decide: Callable[[Rows, int], Decision[U]]) -> Operation[U]:
        """An operation on the same rows, for a function that wraps this one's."""
        return Operation(self.refs, decide, self.prefixes, self.unindexed)


@dataclass(slots=True)
class Outcome:
    """The live row of a key before and after an operation."""

    before: Row | None
    after: Row | None
    written: bool

    @property
    def stored(self) -> Row:
        """`after`, for an operation that always leaves a row."""
        assert self.after is not None
        return self.after


def next_row(ref: Ref, current: Row | None, text: str, expiry: Expiry, now: int) -> Row:
    """The row that holds `text` in place of the live row `current`, within the limits."""
    if current is None:
        check_new_key(ref.key)
    if len(text) > _SURELY_FITS:
        check_size(ref, text)
    if expiry is KEEP:
        expires_at = None if current is None else current.expires_at
    else:
        expires_at = None if expiry is None else _next_expiry(ref, current, expiry, now)
    return new_tuple(Row, (text, now if isinstance(ref.scope, str) else None, expires_at))


def _next_expiry(ref: Ref, current: Row | None, expiry: Expiry, now: int) -> int | None:
    if not isinstance(ref.scope, str) and parsed_expiry(expiry) not in (None, KEEP):
        raise InputError("A record cannot have a TTL", "Its namespace's retention rule applies.")
    return next_expiry(expiry, current, now)


def put(ref: Ref, text: str, expiry: Expiry, *, if_absent: bool = False) -> Operation[Outcome]:
    # No closure here and in `increment`: its cells set off the garbage collector in each batch.
    return Operation((ref,), partial(_put, ref, text, expiry, if_absent))


def _put(
    ref: Ref, text: str, expiry: Expiry, if_absent: bool, rows: Rows, now: int
) -> Decision[Outcome]:
    current = unless_expired(rows[ref], now)
    row = next_row(ref, current, text, expiry, now)
    if if_absent and current is not None:
        return NOTHING, Outcome(current, current, False)
    return {ref: row}, Outcome(current, row, True)


def edit(ref: Ref, text: str, expiry: Expiry) -> Operation[Outcome]:
    """As `put`, but saving what is stored already writes nothing."""

    def decide(rows: Rows, now: int) -> Decision[Outcome]:
        current = unless_expired(rows[ref], now)
        if current is not None and current.value == text:
            return set_expiry(ref, expiry).decide(rows, now)
        require_unicode(text, "value")
        return put(ref, text, expiry).decide(rows, now)

    return Operation((ref,), decide)


def compare_and_set(ref: Ref, expected: str | None, text: str, expiry: Expiry) -> Operation[bool]:
    def decide(rows: Rows, now: int) -> Decision[bool]:
        current = unless_expired(rows[ref], now)
        row = next_row(ref, current, text, expiry, now)
        if (None if current is None else opened(current.value)) != expected:
            return NOTHING, False
        return {ref: row}, True

    return Operation((ref,), decide)


def append(
    ref: Ref, text: str, separator: str, expiry: Expiry, keep: int | None = None
) -> Operation[Outcome]:
    """With `keep`, only that many of the last parts between separators stay."""

    def decide(rows: Rows, now: int) -> Decision[Outcome]:
        current = unless_expired(rows[ref], now)
        require_unicode(separator + text, "value")
        whole = text
        if current is not None:
            if not is_unicode(current.value):
                opened(current.value)
                raise InputError("The stored value is not UTF-8 text", "Replace it instead.")
            whole = current.value + separator + text
        if keep is not None:
            whole = _last_parts(whole, separator, keep)
        row = next_row(ref, current, whole, expiry, now)
        return {ref: row}, Outcome(current, row, True)

    return Operation((ref,), decide)


def _last_parts(text: str, separator: str, keep: int) -> str:
    if type(keep) is not int or keep < 1:
        raise InputError(f"Cannot keep {quoted(keep)} parts", "Give a whole number from 1 up.")
    if not separator:
        raise InputError("Text with no separator has no parts to keep", "Give a separator.")
    return separator.join(text.split(separator)[-keep:])


def increment(
    ref: Ref, by: Number, ttl: Ttl | Extend | None, limit: Number | None = None
) -> Operation[Outcome]:
    """`ttl` applies only if this creates the key, unless it is an `Extend`."""
    return Operation((ref,), partial(_increment, ref, by, ttl, limit))


def _increment(
    ref: Ref, by: Number, ttl: Ttl | Extend | None, limit: Number | None, rows: Rows, now: int
) -> Decision[Outcome]:
    current = unless_expired(rows[ref], now)
    expiry: Expiry = ttl if current is None else KEEP
    if current is not None and ttl is not None:
        _next_expiry(ref, current, ttl, now)  # a bad TTL fails on every call, not just one
        expiry = ttl if isinstance(parsed_expiry(ttl), Extend) else KEEP
    total = counters.add("0" if current is None else current.value, by, limit)
    row = next_row(ref, current, total, expiry, now)
    return {ref: row}, Outcome(current, row, True)


def set_expiry(ref: Ref, expiry: Expiry) -> Operation[Outcome]:
    """Change the expiry alone. `updated_at` stays: it is the age of the value."""

    def decide(rows: Rows, now: int) -> Decision[Outcome]:
        current = unless_expired(rows[ref], now)
        expires_at = _next_expiry(ref, current, expiry, now)
        if current is None or current.expires_at == expires_at:
            return NOTHING, Outcome(current, current, False)
        row = current._replace(expires_at=expires_at)
        return {ref: row}, Outcome(current, row, True)

    return Operation((ref,), decide)


def set_expiry_where_possible(ref: Ref, expiry: Expiry) -> Operation[Outcome]:
    """As `set_expiry`, but a record, or a key with no expiry to extend, is left as it is."""

    def decide(rows: Rows, now: int) -> Decision[Outcome]:
        lasting = (row := rows[ref]) is not None and row.expires_at is None
        keep = ref.workflow is None or (lasting and isinstance(parsed_expiry(expiry), Extend))
        return set_expiry(ref, KEEP if keep else expiry).decide(rows, now)

    return Operation((ref,), decide)


def delete(ref: Ref) -> Operation[Outcome]:
    """Remove the row, even an expired one."""

    def decide(rows: Rows, now: int) -> Decision[Outcome]:
        if rows[ref] is None:
            return NOTHING, Outcome(None, None, False)
        return {ref: None}, Outcome(unless_expired(rows[ref], now), None, True)

    return Operation((ref,), decide)


def delete_if(ref: Ref, holds: Callable[[Row | None], bool]) -> Operation[Outcome]:
    """As `delete`, if the condition holds for the live row."""

    def decide(rows: Rows, now: int) -> Decision[Outcome]:
        if holds(current := unless_expired(rows[ref], now)):
            return delete(ref).decide(rows, now)
        return NOTHING, Outcome(current, current, False)

    return Operation((ref,), decide)


def delete_if_expired(ref: Ref) -> Operation[bool]:
    def decide(rows: Rows, now: int) -> Decision[bool]:
        row = rows[ref]
        return ({ref: None}, True) if row is not None and row.expired(now) else (NOTHING, False)

    return Operation((ref,), decide)


def write_exactly(ref: Ref, row: Row | None) -> Operation[bool]:
    """Store a row as it is, times included and limits aside. Gives whether it differed."""

    def decide(rows: Rows, now: int) -> Decision[bool]:
        return (NOTHING, False) if rows[ref] == row else ({ref: row}, True)

    return Operation((ref,), decide)


def require_unchanged(ref: Ref, seen: Row | None) -> Operation[None]:
    """A precondition: the key's live row is this one. One that has expired since is not."""

    def decide(rows: Rows, now: int) -> Decision[None]:
        current = unless_expired(rows[ref], now)
        if current == seen:
            return NOTHING, None
        if seen is None:
            raise ConflictError("The key exists already", "Edit it instead.", current=current)
        what = "changed" if current else "dropped by its TTL" if seen.expired(now) else "deleted"
        raise ConflictError(
            f"The key was {what} since it was read, so nothing was written",
            "Look at it again, then repeat the change if it still applies.",
            current=current,
        )

    return Operation((ref,), decide)


def expecting(ref: Ref, seen: Row | None, operation: Operation[T]) -> Operation[T]:
    """The operation, refused if the key was written since it was seen.

    It may have expired, and a lock may have been renewed.
    """

    def decide(rows: Rows, now: int) -> Decision[T]:
        if not locks.is_same_turn(ref, seen, rows[ref]):
            require_unchanged(ref, unless_expired(seen, now)).decide(rows, now)
        return operation.decide(rows, now)

    return operation.deciding(decide)


def needing_live(ref: Ref, seen: Row | None, operation: Operation[T]) -> Operation[T]:
    """The operation, refused if there is no live key: it must not bring one back."""

    def decide(rows: Rows, now: int) -> Decision[T]:
        if unless_expired(rows[ref], now) is not None:
            return operation.decide(rows, now)
        if seen is None or seen.expires_at is None:
            raise MissingKeyError("There is no such key", "Check its name and its workflow.")
        raise ExpiredError(
            f"The key expired at {to_iso(seen.expires_at)}, so nothing was written",
            "Create it anew if it is still needed.",
        )

    return operation.deciding(decide)


def unless_changed(
    ref: Ref, fingerprint: bytes | None, step: Operation[Any], *, live_only: bool = False
) -> Operation[bool | None]:
    """A step of bulk work. Gives whether it wrote, or None if the row is not the previewed one.

    With `live_only`, an expired row counts as absent.
    """

    def decide(rows: Rows, now: int) -> Decision[bool | None]:
        row = unless_expired(rows[ref], now) if live_only else rows[ref]
        if (None if row is None else row.fingerprint()) != fingerprint:
            return NOTHING, None
        writes, _ = step.decide(rows, now)
        return writes, bool(writes)

    return step.deciding(decide)


def leave(ref: Ref) -> Operation[dict[Ref, bool | None]]:
    """A step of bulk work that names a key, for an erase of its copies, and has no outcome."""
    return Operation((ref,), lambda rows, now: (NOTHING, {}))


def always_writing(operation: Operation[T]) -> Operation[T]:
    """If it writes nothing, its key is written as it is: an erase of copies goes on record so."""
    ref = operation.refs[0]

    def decide(rows: Rows, now: int) -> Decision[T]:
        writes, result = operation.decide(rows, now)
        return writes or {ref: rows[ref]}, result

    return operation.deciding(decide)


def together(steps: Sequence[Operation[T]]) -> Operation[list[T]]:
    """The steps in order as one operation: each sees those before it, and all apply or none."""
    if len(steps) == 1:
        return _alone(steps[0])

    def decide(rows: Rows, now: int) -> Decision[list[T]]:
        current = dict(rows)
        writes: dict[Ref, Row | None] = {}
        results = []
        for step in steps:
            try:
                written, result = step.decide(current, now)
            except StoreError as error:
                raise error.at("", step.refs[0]) from error.__cause__
            current.update(written)
            writes.update(written)
            results.append(result)
        return writes, results

    refs = list(dict.fromkeys(ref for step in steps for ref in step.refs))
    prefixes = list(dict.fromkeys(prefix for step in steps for prefix in step.prefixes))
    return Operation(
        refs,
        decide,
        prefixes,
        {ref: flag for step in steps for ref, flag in step.unindexed.items()},
    )


def _alone(step: Operation[T]) -> Operation[list[T]]:
    """As `together`, without copying the rows of a step that has many."""

    def decide(rows: Rows, now: int) -> Decision[list[T]]:
        writes, result = step.decide(rows, now)
        return writes, [result]

    return step.deciding(decide)
