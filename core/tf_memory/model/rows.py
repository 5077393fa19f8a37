"""Stored rows and their addresses: the plain data that operations and backends exchange."""

import enum
import hashlib
from collections.abc import Mapping
from typing import Final, NamedTuple, TypeAlias, TypeGuard

Cell: TypeAlias = str | bytes
"""A stored value. `bytes` is a BLOB; text in broken UTF-8 keeps its bytes as escaped surrogates."""

new_tuple: Final = tuple.__new__
"""`new_tuple(Row, fields)` takes a third of the time of `Row(*fields)`, where rows are many."""


class Space(enum.Enum):
    """The scopes that are not one workflow."""

    RECORDS = "records"
    JOURNAL = "journal"
    WORKFLOWS = "workflows"  # every workflow at once: for queries, never in a Ref

    __hash__ = object.__hash__  # Enum's own is slow, and every Ref is hashed


Scope: TypeAlias = str | Space
"""A workflow's id, or a `Space`."""

KEY_SPACES: Final = (Space.WORKFLOWS, Space.RECORDS)
"""Where a tenant's keys are: all but its journal."""
EVERY_SPACE: Final = (*KEY_SPACES, Space.JOURNAL)


class Ref(NamedTuple):
    """Where a row lives within its tenant."""

    scope: Scope
    key: str

    @property
    def workflow(self) -> str | None:
        """The id of its workflow; None for a record."""
        return self.scope if isinstance(self.scope, str) else None

    @property
    def space(self) -> Space:
        """`Space.WORKFLOWS` for a key of any workflow."""
        return Space.WORKFLOWS if isinstance(self.scope, str) else self.scope


CLAIMS: Final = Ref(Space.JOURNAL, "claims")
"""The transactions that wait for their turn in a tenant. It is no part of its data."""


class Row(NamedTuple):
    """What is stored under a key. Times are epoch milliseconds; only workflow rows have them."""

    value: Cell
    updated_at: int | None = None
    expires_at: int | None = None

    @property
    def text(self) -> str:
        """The value as text, a BLOB too; see `to_text`."""
        return to_text(self.value)

    def expired(self, now: int) -> bool:
        """Whether it has expired at this time."""
        return self.expires_at is not None and self.expires_at <= now

    def fingerprint(self) -> bytes:
        """A short stand-in for the whole row, to tell later whether it changed."""
        head = f"{isinstance(self.value, bytes)} {self.updated_at} {self.expires_at} ".encode()
        return hashlib.blake2b(head + to_bytes(self.value), digest_size=16).digest()


Rows: TypeAlias = Mapping[Ref, Row | None]
"""Rows as read, or rows to write. `None` is an absent row, or a delete."""


def scope_of(workflow: str | None) -> Scope:
    return Space.RECORDS if workflow is None else workflow


def scopes_to_search(workflow: str | None) -> tuple[Scope, ...]:
    """One workflow; with none, every workflow and then the records."""
    return KEY_SPACES if workflow is None else (workflow,)


def unless_expired(row: Row | None, now: int) -> Row | None:
    """The row as operations see it: an expired one is absent."""
    return None if row is None or (row.expires_at is not None and row.expired(now)) else row


def to_bytes(cell: Cell) -> bytes:
    """The exact stored bytes of a key or value."""
    return cell if isinstance(cell, bytes) else cell.encode("utf-8", "surrogateescape")


def to_text(cell: Cell) -> str:
    """A key or value as text, from which `to_bytes` gives the same bytes back."""
    return cell if isinstance(cell, str) else cell.decode("utf-8", "surrogateescape")


def size_of(cell: Cell) -> int:
    return len(cell) if cell.isascii() else len(to_bytes(cell))


def is_unicode(cell: Cell) -> TypeGuard[str]:
    """False for a BLOB and for text in broken UTF-8."""
    if isinstance(cell, bytes):
        return False
    if not cell.isascii():
        try:
            cell.encode()
        except UnicodeEncodeError:
            return False
    return True
