"""Keys and values inside JSON documents, exact even when they are not Unicode."""

import base64
from collections.abc import Mapping
from typing import Any

import orjson

from tf_memory.model.rows import Cell, is_unicode, to_bytes, to_text
from tf_memory.model.sealed import is_sealed

_LONGEST_TEXT = 4_000_000


def cell_fields(name: str, cell: Cell | None) -> dict[str, Any]:
    """`{name: text}`. For a BLOB or broken UTF-8 that is null, and the bytes stand beside it."""
    if cell is None or is_unicode(cell):
        return {name: cell}
    return {
        name: None,
        f"{name}_base64": base64.b64encode(to_bytes(cell)).decode(),
        f"{name}_type": _kind(cell),
    }


def _kind(cell: Cell) -> str:
    """Release 0.1.0 refuses `sealed`, where it would import a `blob` as if that were the value."""
    return "text" if isinstance(cell, str) else "sealed" if is_sealed(cell) else "blob"


def dump_exactly(document: dict[str, Any]) -> Cell:
    """As JSON, with `cell_fields` in place of each cell that is not Unicode.

    A long one stays bytes: as text it would be copied, and could take four times the memory.
    """
    try:
        data = orjson.dumps(document)
    except orjson.JSONEncodeError:
        data = orjson.dumps(_spelled_out(document))
    return data if len(data) > _LONGEST_TEXT else data.decode()


def _spelled_out(document: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in document.items():
        if isinstance(value, str | bytes):
            fields |= cell_fields(name, value)
        else:
            fields[name] = _spelled_out(value) if isinstance(value, dict) else value
    return fields


def read_cell(name: str, document: Mapping[str, Any]) -> Any:
    """The reverse of `cell_fields`. Raises ValueError for damaged base64."""
    if (cell := document.get(name)) is not None:
        return cell
    if (encoded := document.get(f"{name}_base64")) is None:
        return None
    data = base64.b64decode(encoded, validate=True)
    return data if document.get(f"{name}_type") in ("blob", "sealed") else to_text(data)
