"""Packs what goes into a temporary file. Once a process has a master key, it is sealed.

The key for that is random and only in memory, so the file is noise once the process has ended.
"""

import hashlib
import marshal
import os
from typing import TYPE_CHECKING, Any

from tf_memory.model.errors import CorruptError
from tf_memory.model.rows import Ref
from tf_memory.model.sealed import MAGIC

if TYPE_CHECKING:
    from tf_memory.sealing.cipher import Cipher

_NOWHERE = Ref("", "")
_FOR_DIGESTS = os.urandom(32)
_ciphers: "list[Cipher]" = []


def seal_from_now_on() -> None:
    from tf_memory.sealing.cipher import KEY_BYTES, Cipher

    if not _ciphers:
        _ciphers.append(Cipher(os.urandom(KEY_BYTES), "temporary"))


def pack(fields: Any) -> bytes:
    packed = marshal.dumps(fields)
    return _ciphers[0].seal(_NOWHERE, packed) if _ciphers else packed


def blinded(digest: bytes) -> bytes:
    """For a value's digest that must be compared in the file. A plain one confirms a guess."""
    return hashlib.blake2s(digest, digest_size=16, key=_FOR_DIGESTS).digest()


def unpack(packed: bytes) -> Any:
    if _ciphers and packed.startswith(MAGIC):
        if not isinstance(opened := _ciphers[0].open(_NOWHERE, packed), bytes):
            raise CorruptError("A temporary file was damaged", "Check the disk of TMPDIR.")
        packed = opened
    return marshal.loads(packed)
