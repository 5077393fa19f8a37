"""All the cryptography: AES-256-GCM-SIV, HMAC-SHA-256, and HKDF for keys to each purpose.

docs/formats.md has the layout, which frozen vectors pin. A counter can be sealed more often than
plain GCM allows with random nonces; GCM-SIV survives even a repeated one.
"""

import functools
import hmac
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Final, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from tf_memory.model.rows import Cell, Ref, Scope, to_bytes
from tf_memory.model.sealed import MAGIC, Encryption, damaged_record

KEY_BYTES: Final = 32

_NONCE_BYTES, _TAG_BYTES = 12, 16
_TEXT, _BLOB = b"t", b"b"
_SEALED_TEXT, _SEALED_BLOB = MAGIC + _TEXT, MAGIC + _BLOB

HEADER: Final = len(_SEALED_TEXT)
EMPTY_OF: Final[Mapping[Cell, Cell]] = {_SEALED_TEXT: "", _SEALED_BLOB: b""}
"""By its header, an empty value of a sealed one's type."""
_BODY = HEADER + _NONCE_BYTES
OVERHEAD: Final = _BODY + len(_TEXT) + _TAG_BYTES
"""How much longer a sealed value is than the plain one."""


class Cipher:
    """Seals values, each bound to its place."""

    def __init__(self, secret: bytes, purpose: str) -> None:
        info = to_bytes(f"tf-memory {purpose}")
        keys = HKDF(SHA256(), 2 * KEY_BYTES, None, info).derive(secret)
        aead, self._for_digests = AESGCMSIV(keys[:KEY_BYTES]), keys[KEY_BYTES:]
        self._encrypt = aead.encrypt
        self._decrypt: Callable[..., bytes] = aead.decrypt

    def seal(self, ref: Ref, value: Cell) -> bytes:
        """The type is sealed too, which also spares OpenSSL an empty text: it refuses one."""
        scope, key = ref
        if isinstance(value, str):
            header, plain = _SEALED_TEXT, _TEXT + value.encode("utf-8", "surrogateescape")
        else:
            header, plain = _SEALED_BLOB, _BLOB + value
        nonce, place = os.urandom(_NONCE_BYTES), key.encode("utf-8", "surrogateescape")
        return header + nonce + self._encrypt(nonce, plain, _start_of(scope) + place)

    def digest(self, ref: Ref, text: str) -> bytes:
        """Alike for the same text in the same place."""
        place = _start_of(ref.scope) + to_bytes(ref.key)
        message = b"%d:%b%b" % (len(place), place, to_bytes(text))
        return hmac.digest(self._for_digests, message, "sha256")

    def open(self, ref: Ref, stored: Cell) -> Cell | None:
        """None unless this key sealed these very bytes for this place."""
        scope, key = ref
        place = _start_of(scope) + key.encode("utf-8", "surrogateescape")
        try:
            plain = self._decrypt(stored[HEADER:_BODY], stored[_BODY:], place)
        except (InvalidTag, TypeError, ValueError):  # it may also be text, or cut short
            return None
        if plain[0] == _TEXT[0] and stored[:HEADER] == _SEALED_TEXT:
            return plain[1:].decode("utf-8", "surrogateescape")
        return plain[1:] if stored[:HEADER] == MAGIC + plain[:1] else None


class DataKey:
    """The random key of one store, backup or recording. Its tenants' keys are derived from it."""

    def __init__(self, id: str, secret: bytes) -> None:
        self.id = id
        self._secret = secret
        self._for_records = Cipher(secret, "record")
        self.for_drafts = Cipher(secret, "drafts")

    @classmethod
    def new(cls) -> Self:
        return cls(os.urandom(8).hex(), os.urandom(KEY_BYTES))

    @classmethod
    def unwrap(cls, master: bytes, record: Encryption) -> Self | None:
        """None if another master key has wrapped it."""
        secret = Cipher(master, "master").open(Ref("", record.id), record.wrapped)
        return cls(record.id, secret) if isinstance(secret, bytes) else None

    def wrap(self, master: bytes) -> bytes:
        return Cipher(master, "master").seal(Ref("", self.id), self._secret)

    def changed(self, record: Encryption, **changes: Any) -> Encryption:
        record = replace(record, **changes)
        return replace(record, check=self._for_records.seal(_vouched(record), ""))

    def for_a_file(self, of_store: Encryption) -> Encryption:
        return self.changed(of_store, salt=os.urandom(16).hex())

    def verify(self, record: Encryption) -> None:
        """Else anyone could mark the store as half encrypted, and have plain values accepted."""
        if self._for_records.open(_vouched(record), record.check) is None:
            raise damaged_record()

    def cipher(self, record: Encryption, tenant: str) -> Cipher:
        return Cipher(self._secret, f"file {record.salt}" if record.salt else f"tenant {tenant}")


def _vouched(record: Encryption) -> Ref:
    return Ref("", f"{record.id} {record.state} {record.salt}")


@functools.lru_cache(4096)
def _start_of(scope: Scope) -> bytes:
    if not isinstance(scope, str):
        return f"{scope.value}:".encode()
    return b"%d:%b" % (len(id := to_bytes(scope)), id)
