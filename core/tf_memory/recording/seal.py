"""How a recording's values are stored. They are sealed and opened outside SQLite, so that no plain
one can reach its file, its journal or its sorter."""

import copy
import sqlite3
from typing import TYPE_CHECKING

from tf_memory.model.errors import StoreError
from tf_memory.model.rows import Cell, Ref, to_bytes, to_text
from tf_memory.model.sealed import DAMAGED, Encryption

if TYPE_CHECKING:
    from tf_memory.sealing.cipher import Cipher, DataKey


class Seal:
    """A recording's record with its data key, or with why there is none. With no record, plain."""

    def __init__(
        self,
        record: Encryption | None = None,
        key: "DataKey | None" = None,
        refusal: StoreError | None = None,
    ) -> None:
        self.record, self._key, self.refusal = record, key, refusal

    def of_tenant(self, db: sqlite3.Connection, id: int) -> "Values":
        if self.record is None or self._key is None:
            return Values(None, self)
        found = db.execute("SELECT name FROM tenants WHERE id = ?", (id,)).fetchall()
        return Values(self._key.cipher(self.record, to_text(found[0][0]) if found else ""), self)

    def require_key(self) -> None:
        if self.refusal is not None:
            raise copy.copy(self.refusal)  # as an error is told where it happened


class Values:
    """Those of one tenant."""

    def __init__(self, cipher: "Cipher | None", seal: Seal) -> None:
        self._cipher, self._seal = cipher, seal

    def seal(self, ref: Ref, value: Cell) -> Cell:
        self._seal.require_key()
        return value if self._cipher is None else self._cipher.seal(ref, value)

    def open(self, ref: Ref, stored: Cell) -> Cell:
        """One that fails to open is marked. Without the key each is, and has nothing else."""
        if self._cipher is None:
            return stored if self._seal.refusal is None else DAMAGED
        value = self._cipher.open(ref, stored)
        return DAMAGED + to_bytes(stored) if value is None else value

    def label(self, ref: Ref, text: str) -> Cell:
        """What stands for a text that is only ever compared."""
        return text if self._cipher is None else self._cipher.digest(ref, text)


def seal_of(db: sqlite3.Connection) -> Seal:
    """That of the job which is running."""
    seal: Seal = vars(db)["seal"]
    return seal


def values_of(db: sqlite3.Connection, tenant: int) -> Values:
    return seal_of(db).of_tenant(db, tenant)
