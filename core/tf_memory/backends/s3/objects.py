"""What an object holds: a header line of fixed length, the value, and padding.

The padding makes the object's length, which a listing gives for free, tell what it is:

    HEADER                          a tombstone
    HEADER + n * _BLOCK             anything that must be fetched to be known
    any other                       text or a sealed value with no expiry: the length tells its size

docs/formats.md describes this; changing it needs a new format version.
"""

import re
import secrets
import zlib
from typing import Final, Literal, NamedTuple

import msgspec

from tf_memory.backends.s3 import names
from tf_memory.model import sealed
from tf_memory.model.errors import NewerFormatError, TooLargeError
from tf_memory.model.query import Item, decode_start
from tf_memory.model.rows import Ref, Row, Space, to_bytes, to_text

FORMAT: Final = 1
HEADER: Final = 512
WRITES_KEPT: Final = 24

_BLOCK = 128
_TOMBSTONES = ("deleted", "removing")
_LINE = re.compile(rb"tf-memory (\d{1,9}) (?:([0-9a-f]{8}) )?(.*)", re.DOTALL)


class _Header(msgspec.Struct, omit_defaults=True):
    type: Literal["text", "blob", "deleted", "removing"]
    writes: str
    crc: int
    """The CRC-32 of all that follows the header."""
    size: int = 0
    updated_at: int | None = None
    expires_at: int | None = None
    address: int = 0
    """The size of the `_Address` ahead of the value, if the object's name is truncated."""


class _Address(msgspec.Struct):
    tenant: bytes
    workflow: bytes | None
    key: bytes


_decode_header = msgspec.json.Decoder(_Header).decode


class Content(NamedTuple):
    """What an object holds, with the start of its value or all of it."""

    ref: Ref
    type: str
    data: bytes
    size: int
    updated_at: int | None
    expires_at: int | None

    def holds(self, preview: int | None) -> bool:
        return len(self.data) == self.size or (preview is not None and preview <= len(self.data))

    def item(self, preview: int | None = None) -> Item | None:
        if self.type in _TOMBSTONES:
            return None
        value = decode_start(self.data[:preview], self.size, blob=self.type == "blob")
        return Item(self.ref, Row(value, self.updated_at, self.expires_at), self.size)


class Decoded(NamedTuple):
    tenant: str
    content: Content
    writes: list[str]
    """The ids of the last writes to the object, newest first."""


def new_write_id() -> str:
    """A random id. It also makes every body unique, so an ETag never repeats."""
    return secrets.token_urlsafe(9)


def encode(
    tenant: str, ref: Ref, row: Row | None, writes: list[str], *, removing: bool = False
) -> bytes:
    """No row gives a tombstone; with `removing`, one that reserves the object for its removal."""
    address = b""
    if names.is_truncated(names.row_name(tenant, ref)):
        workflow = None if ref.workflow is None else to_bytes(ref.workflow)
        address = msgspec.json.encode(_Address(to_bytes(tenant), workflow, to_bytes(ref.key)))
    header = _Header("deleted", " ".join(writes[:WRITES_KEPT]), 0, address=len(address))
    value = b""
    if removing:
        header.type = "removing"
    elif row is not None:
        value = to_bytes(row.value)
        header.type, header.size = "blob" if isinstance(row.value, bytes) else "text", len(value)
        header.updated_at, header.expires_at = row.updated_at, row.expires_at
    version = sealed.FORMAT if row is not None and sealed.is_sealed(row.value) else FORMAT
    body = (address + value).ljust(_body_length(header, ref, version), b"\n")
    header.crc = zlib.crc32(body)
    fields = msgspec.json.encode(header)
    line = b"tf-memory %d %08x %b" % (version, zlib.crc32(fields), fields)
    if len(line) >= HEADER:
        raise TooLargeError("The row's times have too many digits", "Give epoch milliseconds.")
    return line.ljust(HEADER - 1) + b"\n" + body


def decode(name: str, data: bytes, length: int) -> Decoded:
    """`data` is an object of `length` bytes, or its start. Raises ValueError if it is not ours."""
    line = _LINE.fullmatch(data[:HEADER].rstrip())
    if line is None:
        raise ValueError("it does not start with our header")
    if (version := int(line[1])) > sealed.FORMAT:
        raise NewerFormatError(version, sealed.FORMAT)
    if version < FORMAT or line[2] != b"%08x" % zlib.crc32(line[3]):
        raise ValueError("its header does not match its checksum")
    header, body = _decode_header(line[3]), memoryview(data)[HEADER:]
    if len(data) == length and zlib.crc32(body) != header.crc:
        raise ValueError("its content does not match its checksum")
    tenant, ref = _identify(name, body[: header.address])
    if length != HEADER + _body_length(header, ref, version):
        raise ValueError("it has the wrong length")
    value = bytes(body[header.address :][: header.size])
    content = Content(ref, header.type, value, header.size, header.updated_at, header.expires_at)
    return Decoded(tenant, content, header.writes.split())


def plain_size(length: int) -> int | None:
    """The size of the value, if an object of this length is plain text."""
    blocks, rest = divmod(length - HEADER, _BLOCK)
    return blocks * (_BLOCK - 1) + rest - 1 if blocks >= 0 and rest else None


def _body_length(header: _Header, ref: Ref, version: int) -> int:
    if header.type in _TOMBSTONES and not header.address:
        return 0
    no_times = header.expires_at is None and (ref.workflow is not None or header.updated_at is None)
    if (header.type == "text" or version == sealed.FORMAT) and no_times and not header.address:
        return header.size + header.size // (_BLOCK - 1) + 1
    return ((header.address + header.size) // _BLOCK + 1) * _BLOCK


def _identify(name: str, address: memoryview) -> tuple[str, Ref]:
    _, tenant, space, *_ = name.split("/")
    if (ref := names.read_name(name)) is not None:
        return str(names.read_part(tenant)), ref
    stored = msgspec.json.decode(address, type=_Address)
    scope = Space(space) if stored.workflow is None else to_text(stored.workflow)
    ref = Ref(scope, to_text(stored.key))
    if names.row_name(to_text(stored.tenant), ref) != name:
        raise ValueError("it holds another key")
    return to_text(stored.tenant), ref
