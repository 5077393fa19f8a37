"""What an encrypted store keeps about itself, and how a sealed value is told from a plain one.

docs/formats.md describes both; changing either needs a new format version.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final, Literal, Self, TypeAlias

import msgspec

from tf_memory.model.errors import CorruptError, MasterKeyError, NewerFormatError, StoreError
from tf_memory.model.rows import Cell, to_text

FORMAT: Final = 2
"""The format version of whatever holds sealed values."""
MAGIC: Final = b"\xfftfm\x00\x02"
"""How a sealed value starts. It is a BLOB, and no UTF-8 starts so."""
DAMAGED: Final = b"\xfftfm\x00!"
"""Put ahead of a stored value that failed to open, so that it can be listed, kept and deleted."""

NO_KEY: Final = "The store is encrypted, and no master key was given"
CANNOT_OPEN: Final = (
    "The value cannot be decrypted: it was changed, moved or written without the key"
)

State: TypeAlias = Literal["enabling", "encrypted", "disabling"]


@dataclass(frozen=True, slots=True)
class Encryption:
    """The record of an encrypted store, backup or recording. It holds no secret."""

    id: str
    """Names the data key."""
    wrapped: bytes
    """The data key, sealed by the master key."""
    state: State
    """Unless it is `encrypted`, a value may be plain."""
    salt: str = ""
    """Stands in for the tenant's name in a file, which can be renamed or opened by itself."""
    check: bytes = b""
    """Shows that whoever wrote this record had the data key."""

    def text(self) -> str:
        """As it is stored."""
        return msgspec.json.encode(self).decode()

    @classmethod
    def read(cls, text: str) -> Self:
        """From its `text`. Raises CorruptError."""
        try:
            return msgspec.json.decode(text, type=cls)
        except (ValueError, RecursionError):
            raise damaged_record() from None


def sealing_of(record: Encryption | None) -> str:
    """Says how values are to be written now. A commit lands only if it went by the same."""
    if record is None:
        return ""
    return f"{record.id} {record.salt} {'plain' if record.state == 'disabling' else 'sealed'}"


def takes_only_sealed(record: Encryption | None) -> bool:
    return record is not None and record.state != "disabling"


def require_sealing(current: str, commits: str) -> None:
    """For a commit that writes. Both are as `sealing_of` gives them."""
    if current != commits:
        raise SealingChangedError() if commits else no_key()


def require_readable(notes: Mapping[str, str], *, has_key: bool) -> None:
    """Refuse a database of a newer format, and an encrypted one if there is no key."""
    if notes.get("format") != str(FORMAT if "encryption" in notes else 1):
        raise NewerFormatError(notes.get("format"), FORMAT)
    given_key(notes.get("encryption"), has_key=has_key)


def given_key(text: str | None, *, has_key: bool) -> Encryption | None:
    """The stored record, if any. Whoever has no key is refused by it."""
    if text is not None and not has_key:
        raise no_key()
    return None if text is None else Encryption.read(text)


def is_sealed(cell: Cell) -> bool:
    return isinstance(cell, bytes) and cell.startswith(MAGIC)


def any_sealed(cells: Sequence[Cell]) -> bool:
    """Quick if all are text."""
    return bytes in map(type, cells) and any(map(is_sealed, cells))


def is_damaged(cell: Cell) -> bool:
    """For a value that a backend has given."""
    return isinstance(cell, bytes) and cell.startswith((MAGIC, DAMAGED))


def failed_to_open(cell: Cell) -> bool:
    """Whether it `is_damaged` even with the key. Without the key, that cannot be known."""
    return isinstance(cell, bytes) and cell.startswith(DAMAGED)


def damaged_among(cells: Sequence[Cell]) -> list[int]:
    """The positions of those that are `is_damaged`. Quick if all are text."""
    if bytes not in map(type, cells):
        return []
    return [at for at, cell in enumerate(cells) if is_damaged(cell)]


def opened(cell: Cell) -> Cell:
    """The value, for whoever acts on what it says. Raises if it `is_damaged`."""
    if is_sealed(cell):
        raise no_key()  # the store was encrypted while this program had it open
    if is_damaged(cell):
        if is_damaged(cell[len(DAMAGED) :]):
            raise damaged_value()
        hint = "It is stored plain. If you trust it, `tf-memory encryption enable` encrypts it."
        raise CorruptError(CANNOT_OPEN, f"{hint} Else delete or replace it.")
    return cell


def opened_text(cell: Cell) -> str:
    """As `to_text`, of an `opened` value."""
    return cell if isinstance(cell, str) else to_text(opened(cell))


class SealingChangedError(StoreError):
    """A commit went by an outdated record, and wrote nothing. It is tried again by the new one."""

    def __init__(self) -> None:
        super().__init__("The store's encryption has just changed", "Try again.")


def no_key(problem: str = NO_KEY) -> MasterKeyError:
    return MasterKeyError(
        problem,
        "Name it with master_key= or TF_MEMORY_MASTER_KEY: keychain:NAME, file:PATH, env:VARIABLE"
        " or command:LINE.",
        argument="master_key=",
    )


def damaged_value() -> CorruptError:
    return CorruptError(CANNOT_OPEN, "Delete it, replace it, or restore it from a backup.")


def damaged_record() -> CorruptError:
    return CorruptError(
        "The record of the encryption was changed or is damaged", "Restore from a backup."
    )
