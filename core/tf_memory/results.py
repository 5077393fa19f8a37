"""What the calls on workflow memory give back."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from tf_memory.operations import Outcome
from tf_memory.rows import Row, to_text
from tf_memory.times import optional_datetime


class _Timed:
    """The times of a result, made into datetimes only when someone asks."""

    __slots__ = ()
    _row: Row | None

    @property
    def updated_at(self) -> datetime | None:
        return None if self._row is None else optional_datetime(self._row.updated_at)

    @property
    def expires_at(self) -> datetime | None:
        return None if self._row is None else optional_datetime(self._row.expires_at)


@dataclass(frozen=True, slots=True)
class GetResult(_Timed):
    value: str | None
    """The stored text, else the default as text, else None."""
    exists: bool
    used_default: bool
    _row: Row | None = field(repr=False)


@dataclass(frozen=True, slots=True)
class SetResult(_Timed):
    value: str
    """What the key holds now; if `if_absent` found it taken, what it was found to hold."""
    old_value: str | None
    changed: bool
    """Whether the key was created or its text differs from before."""
    _row: Row | None = field(repr=False)

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        before, row = outcome.before, outcome.stored
        if before is None:
            return cls(to_text(row.value), None, True, row)
        return cls(to_text(row.value), to_text(before.value), before.value != row.value, row)


@dataclass(frozen=True, slots=True)
class ListResult:
    keys: tuple[str, ...]
    """The live keys, in the order of their bytes."""
    pattern: str | None

    @property
    def count(self) -> int:
        return len(self.keys)
