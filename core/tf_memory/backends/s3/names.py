"""The names of objects. They sort as the keys do, so that a listing is in key order.

docs/formats.md describes them; changing one needs a new format version.
"""

import hashlib
import re
from typing import Final

from tf_memory.model.query import Order, Query
from tf_memory.model.rows import Ref, Scope, Space, to_bytes, to_text

MARKER: Final = "tf-memory.json"
PROBE: Final = "tf-memory.probe"
DELETE_PROBE: Final = "tf-memory.probe-delete"
LAST_REMOVAL: Final = "tf-memory.removed"
TENANTS: Final = "tenants/"

_STEM = 200  # with its hash, a part stays within MinIO's 255 bytes
_END = "!"  # before every character of an escaped text, so that "a" sorts ahead of "a b"
_PAST_END = chr(ord(_END) + 1)
_PAST_ALL = "\x7f"

_KEPT = re.compile(rb"[-0-9:A-Za-z]")
# An escape starts with a character from the same gap between kept characters as its byte.
_GAPS = ((0x2C, "("), (0x2F, "."), (0x40, "="), (0x60, "_"), (0xFF, "~"))
_ESCAPED_BYTES = [
    chr(byte)
    if _KEPT.match(bytes([byte]))
    else next(f"{lead}{byte:02x}" for last, lead in _GAPS if byte <= last)
    for byte in range(256)
]
_ESCAPE = re.compile(rb"[(.=_~]([0-9a-f]{2})")
_TRUNCATED_PART = re.compile(rf"[-0-9:A-Za-z(.=_~]{{{_STEM}}}{_END}[0-9a-f]{{32}}")


class ForeignNameError(ValueError):
    """We would not have given an object this name."""


def part(text: str) -> str:
    """One part of a name. If the text is too long, its start and a hash."""
    escaped = _escape(text)
    if len(escaped) < _STEM:
        return escaped + _END
    return escaped[:_STEM] + _END + hashlib.sha256(to_bytes(text)).hexdigest()[:32]


def read_part(name: str) -> str | None:
    """The text of a part, or None if it was truncated."""
    if _TRUNCATED_PART.fullmatch(name):
        return None
    text = to_text(_ESCAPE.sub(lambda found: bytes([int(found[1], 16)]), name[:-1].encode()))
    if part(text) != name:
        raise ForeignNameError(name)
    return text


def tenant_folder(tenant: str) -> str:
    return f"{TENANTS}{part(tenant)}/"


def folder(tenant: str, scope: Scope) -> str:
    inner = scope.value if isinstance(scope, Space) else f"{Space.WORKFLOWS.value}/{part(scope)}"
    return f"{tenant_folder(tenant)}{inner}/"


def row_name(tenant: str, ref: Ref) -> str:
    return folder(tenant, ref.scope) + part(ref.key)


def is_truncated(name: str) -> bool:
    """Whether a part was too long, so that the full key is stored inside the object."""
    return any(len(part) > _STEM for part in name.split("/"))


def read_name(name: str) -> Ref | None:
    """The row that an object under `TENANTS` holds, or None if its name `is_truncated`."""
    match name.split("/"):
        case [_, _, "workflows", workflow, key]:
            scope: Scope | None = read_part(workflow)
        case [_, _, "records" | "journal" as space, key]:
            scope = Space(space)
        case _:
            raise ForeignNameError(name)
    text = read_part(key)
    return None if scope is None or text is None or is_truncated(name) else Ref(scope, text)


def stem(name: str, folder: str) -> str:
    """The start of the name that sorts in key order: all of it up to the first hash."""
    *workflow, key = name[len(folder) :].split("/")
    if workflow and not workflow[0].endswith(_END):
        return folder + workflow[0][:_STEM]
    return name[: -len(key)] + key.partition(_END)[0]


def span(tenant: str, query: Query) -> tuple[str, str]:
    """Bounds `low < name < high` that hold every row of the query, and whole stems only."""
    base = folder(tenant, query.scope)
    low = base if query.scope is Space.WORKFLOWS else base + _escape(query.prefix)[:_STEM]
    high = low + _PAST_ALL
    if query.after is not None and query.order is Order.KEY:
        after = query.after.ref
        scope = (after.workflow or "") if query.scope is Space.WORKFLOWS else query.scope
        edge = stem(row_name(tenant, Ref(scope, after.key)), base)
        return (low, min(high, edge + _PAST_END)) if query.reverse else (max(low, edge), high)
    return low, high


def _escape(text: str) -> str:
    """The first `_STEM` bytes, escaped: enough to tell whether the text must be truncated."""
    return "".join([_ESCAPED_BYTES[byte] for byte in to_bytes(text)[:_STEM]])
