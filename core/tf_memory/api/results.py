"""What the calls on workflow memory give back."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from tf_memory.engine.operations import Outcome
from tf_memory.model.rows import Row
from tf_memory.model.sealed import opened_text
from tf_memory.model.times import optional_datetime


class _Timed:
    """The times of a result, made into datetimes only when someone asks."""

    __slots__ = ()
    _row: Row | None

    @property
    def updated_at(self) -> datetime | None:
        """When the value was written, in UTC; None if there is no such key."""
        return None if self._row is None else optional_datetime(self._row.updated_at)

    @property
    def expires_at(self) -> datetime | None:
        """When the key expires, in UTC; None if never."""
        return None if self._row is None else optional_datetime(self._row.expires_at)


class GetResult(_Timed):
    """What `get` found. It is true if the key exists, whatever it holds."""

    __slots__ = ("_row", "_value")  # a frozen dataclass would make a read 8% slower

    def __init__(self, value: str | None, row: Row | None) -> None:
        self._value, self._row = value, row

    @property
    def value(self) -> str | None:
        """The stored text, else the default as text, else None."""
        return self._value

    @property
    def exists(self) -> bool:
        """Whether there is a live key."""
        return self._row is not None

    @property
    def used_default(self) -> bool:
        """Whether `value` is the default."""
        return self._row is None and self._value is not None

    def __bool__(self) -> bool:
        return self._row is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GetResult) and (self._value, self._row) == (
            other._value,
            other._row,
        )

    def __hash__(self) -> int:
        return hash((self._value, self._row))

    def __repr__(self) -> str:
        found = f"exists={self.exists}, used_default={self.used_default}"
        return f"GetResult(value={self.value!r}, {found})"


class SetResult(_Timed):
    """What a key holds after a write, and what it held before. It is true if it stored."""

    __slots__ = ("_before", "_row", "_written")
    _row: Row

    def __init__(self, outcome: Outcome) -> None:
        self._before, self._row, self._written = outcome.before, outcome.stored, outcome.written

    def __bool__(self) -> bool:
        return self._written

    @property
    def value(self) -> str:
        """What the key holds now; if `if_absent` found it taken, what it was found to hold."""
        return opened_text(self._row.value)

    @property
    def old_value(self) -> str | None:
        """What it held before; None if there was no live key."""
        return None if self._before is None else opened_text(self._before.value)

    @property
    def changed(self) -> bool:
        """Whether the key was created or its text differs from before."""
        return self._before is None or self._before.value != self._row.value

    def __repr__(self) -> str:
        return (
            f"SetResult(value={self.value!r}, old_value={self.old_value!r}, changed={self.changed})"
        )


@dataclass(frozen=True, slots=True)
class ListResult:
    """What `list` found. Its length, truth, iteration and `in` are those of its keys."""

    keys: tuple[str, ...]
    """The live keys, in the order of their bytes."""
    pattern: str | None

    @property
    def count(self) -> int:
        """How many keys there are."""
        return len(self.keys)

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys)
