"""The list of what a backup holds. Changing it, or the lines, needs a new format version."""

import hashlib
import re
from typing import Annotated, Final
from urllib.parse import quote, unquote_to_bytes

import msgspec

from tf_memory.backends import backup_folder
from tf_memory.model import sealed
from tf_memory.model.errors import CorruptError, NewerFormatError, StorageError
from tf_memory.model.rows import to_bytes, to_text
from tf_memory.model.sealed import Encryption

FORMAT: Final = 1
NAME: Final = backup_folder.MANIFEST
UNFINISHED: Final = backup_folder.UNFINISHED
MAX_BYTES: Final = 100_000_000

_KIND = backup_folder.KIND
_SLUG_LENGTH = 40


class File(msgspec.Struct, frozen=True):
    name: Annotated[str, msgspec.Meta(pattern=r"\A[0-9A-Za-z][0-9A-Za-z_.-]{0,99}\Z")]
    """Never a path, so that a manifest cannot lead outside its folder."""
    rows: int
    bytes: int
    sha256: str


class Named(msgspec.Struct, frozen=True):
    name: str
    """Percent-encoded, because a tenant's name need not be UTF-8."""

    @property
    def tenant(self) -> str:
        return to_text(unquote_to_bytes(self.name))


class Saved(Named, frozen=True):
    keys: File
    journal: File


class Unread(Named, frozen=True):
    problem: str

    def error(self) -> StorageError:
        problem = f"The backup lacks a tenant that could not be read then: {self.problem}"
        return StorageError(problem, "Take it from another backup.").at(self.tenant)


class _Heading(msgspec.Struct, frozen=True):
    kind: str
    format: int
    encryption: object = None


class Manifest(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: str
    format: int
    created_at: str
    source: str
    complete: bool
    tenants: list[Saved]
    unread: list[Unread]
    sha256: str
    """Of this document in compact form, with this field empty."""
    encryption: Encryption | None = None


def encoded_name(tenant: str) -> str:
    return quote(to_bytes(tenant))


def file_stem(number: int, tenant: str) -> str:
    """Unique by its number, on any file system. The rest is only a help to people."""
    return f"{number:04d}-{re.sub(r'[^0-9A-Za-z-]', '_', tenant[:_SLUG_LENGTH])}"


def new(
    created_at: str,
    source: str,
    tenants: list[Saved],
    unread: list[Unread],
    encryption: Encryption | None,
) -> Manifest:
    source = to_bytes(source).decode(errors="replace")
    version = FORMAT if encryption is None else sealed.FORMAT
    return Manifest(_KIND, version, created_at, source, not unread, tenants, unread, "", encryption)


def encode(manifest: Manifest) -> bytes:
    summed = msgspec.structs.replace(manifest, sha256=_checksum(manifest))
    return msgspec.json.format(msgspec.json.encode(summed)) + b"\n"


def decode(data: bytes, folder: object) -> Manifest:
    try:
        heading = msgspec.json.decode(data, type=_Heading)
        if heading.kind != _KIND:
            raise ValueError("it is not one of tf-memory's")
        if heading.format > (FORMAT if heading.encryption is None else sealed.FORMAT):
            raise NewerFormatError(heading.format, sealed.FORMAT)
        manifest = msgspec.json.decode(data, type=Manifest)
        if manifest.sha256 != _checksum(manifest):
            raise ValueError("it does not match its checksum")
    except (ValueError, RecursionError) as error:
        raise damaged(folder, f"{NAME} is not valid: {error}") from None
    return manifest


def damaged(folder: object, why: str) -> CorruptError:
    return CorruptError(f"The backup in {folder} is damaged: {why}", "Use another backup.")


def _checksum(manifest: Manifest) -> str:
    document = msgspec.json.encode(msgspec.structs.replace(manifest, sha256=""))
    return hashlib.sha256(document).hexdigest()
