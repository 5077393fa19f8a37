"""An entry as one line of JSON, and back. docs/formats.md describes the fields."""

import contextlib
import difflib
import functools
import json
from collections import Counter
from typing import Any, NamedTuple

import orjson

from tf_memory.api.browsing import Entry, require_whole
from tf_memory.model.catalog import Catalog
from tf_memory.model.checks import check_name, check_new_key, check_size
from tf_memory.model.errors import InputError, quoted
from tf_memory.model.exact import cell_fields, read_cell
from tf_memory.model.limits import MAX_TIME_MS
from tf_memory.model.rows import Cell, Ref, Row, is_unicode, scope_of, to_text
from tf_memory.model.times import SECOND, from_iso, parse_time, to_datetime, to_iso, to_ms

_CELLS = ("tenant", "workflow", "key", "value")
_TITLE = ("workflow_name", "workflow_owner")
_TIMES = ("updated_at", "expires_at")
_KNOWN = frozenset(
    {
        *(name + suffix for name in (*_CELLS, *_TITLE) for suffix in ("", "_base64", "_type")),
        *(name + suffix for name in _TIMES for suffix in ("", "_ms")),
        *("over_limit", "unindexed", "masked", "retention", "expired"),
    }
)
_OTHER_NAMES = {"ttl": "expires_at", "exp": "expires_at", "val": "value", "wf": "workflow"}

_ISO_RANGE = range(to_ms(to_datetime(-(2**63))), MAX_TIME_MS + 1)
_STORABLE_TIMES = range(-(2**63), 2**63)
# Both start in 2001, and they do not overlap, so a number in one of them has one reading.
_EPOCH_SECONDS = range(10**9, 10**10)
_EPOCH_MILLISECONDS = range(10**12, MAX_TIME_MS + 1)

_EXAMPLE = 'Write one object a line, such as {"workflow": "sync", "key": "cursor", "value": "42"}.'


class Title(NamedTuple):
    """What a source's host calls a workflow. It has no name if the host no longer lists it."""

    name: str | None = None
    owner: str | None = None


class Line(NamedTuple):
    tenant: str | None
    ref: Ref
    row: Row
    """Its `updated_at` is None if the line gives none."""
    unindexed: bool
    exported: bool
    """Whether it has the fields of a line that we wrote, which a person would not type."""
    title: Title | None = None
    """None if the line does not say."""


def entry_fields(entry: Entry) -> dict[str, Any]:
    """The exact JSON form of a whole entry, which `plan_import` reads back.

    Raises InputError if the entry is `cut`.
    """
    require_whole(entry)
    return row_fields(entry.tenant, entry.ref, entry.row)


def row_fields(tenant: str, ref: Ref, row: Row, unindexed: bool = False) -> dict[str, Any]:
    fields = {
        **cell_fields("tenant", tenant),
        **cell_fields("workflow", ref.workflow),
        **cell_fields("key", ref.key),
        **cell_fields("value", row.value),
    }
    for name, ms in zip(_TIMES, row[1:], strict=True):
        fields[name] = None if ms is None else to_iso(ms)
        if ms is not None and ms not in _ISO_RANGE:
            fields[f"{name}_ms"] = ms
    if unindexed:
        fields["unindexed"] = True
    return fields | limit_mark(ref, row)


def title_fields(catalog: Catalog, workflow: str | None) -> dict[str, Any]:
    """The fields by which an import matches the workflow; none where no host lists workflows."""
    if workflow is None or catalog.names is None:
        return {}
    fields = cell_fields("workflow_name", catalog.names.get(workflow))
    owner = catalog.owners.get(workflow)
    return fields if owner is None else fields | cell_fields("workflow_owner", owner)


def limit_mark(ref: Ref, row: Row) -> dict[str, bool]:
    """Only a line with this mark may bring in a row that an ordinary write could not."""
    try:
        _check_limits(ref, row.value)
    except InputError:
        return {"over_limit": True}
    return {}


def encode(fields: dict[str, Any]) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)


def parse(text: str) -> Line:
    """Read one line. InputError says what is wrong with it."""
    fields = _load(text)
    if fields.get("masked"):
        raise InputError(
            "The entry is masked, so its true value is not in the file",
            "Use an export, or a listing with its secrets revealed.",
        )
    _refuse_misspelt(fields)
    tenant, workflow, key = _name(fields, "tenant"), _name(fields, "workflow"), _name(fields, "key")
    value = _cell(fields, "value")
    if key is None or value is None:
        raise InputError(f"The {'key' if key is None else 'value'} is null or missing", _EXAMPLE)
    if tenant is not None:
        check_name(tenant, "tenant name")
    ref = Ref(scope_of(workflow), key)
    if fields.get("over_limit") is not True:
        _check_limits(ref, value)
    updated_at, expires_at = _time(fields, "updated_at"), _time(fields, "expires_at")
    if workflow is None and expires_at is not None:
        raise InputError(
            "A record cannot have a TTL", 'Give the key a "workflow", or remove "expires_at".'
        )
    title = Title(*(_name(fields, name) for name in _TITLE)) if _TITLE[0] in fields else None
    if workflow is None and title and title.name is not None:
        raise InputError('It has a "workflow_name", but no "workflow"', "Give the id too.")
    row = Row(value) if workflow is None else Row(value, updated_at, expires_at)
    return Line(tenant, ref, row, fields.get("unindexed") is True, "updated_at" in fields, title)


def _check_limits(ref: Ref, value: Cell) -> None:
    """The limits of an ordinary write. Broken UTF-8 passes: nobody types base64 by accident."""
    if ref.workflow is not None:
        check_name(ref.workflow, "workflow id")
    check_new_key(ref.key if ref.key.isascii() else ref.key.encode(errors="replace").decode())
    check_size(ref, to_text(value))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InputError(f"The field {quoted(name)} is given twice", "Remove one of them.")
    return fields


# Of the JSON libraries at hand, only this one can tell that a field was given twice.
_decode = json.JSONDecoder(object_pairs_hook=_without_repeats).decode


def _load(text: str) -> dict[str, Any]:
    if not is_unicode(text):
        raise InputError("The text is not UTF-8", "Save the file as UTF-8.")
    try:
        fields = _decode(text)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise _no_object(text, error) from None
    except (ValueError, RecursionError):
        raise InputError("A number is too long, or nesting too deep", _EXAMPLE) from None
    if not isinstance(fields, dict):
        raise _no_object(text)
    return fields


def _no_object(text: str, error: json.JSONDecodeError | None = None) -> InputError:
    """The line itself is not quoted, as it may hold a secret."""
    start = text.lstrip()[:1]
    if start == "[":
        return InputError("This is a JSON array, not JSON Lines", "Convert it with jq -c '.[]'.")
    if error is None or start != "{":
        return InputError(f"It starts with {quoted(start)}, so it is no JSON object", _EXAMPLE)
    what = f"{error.msg.removesuffix(' at')} at column {error.pos + 1}"
    if text[: error.pos + 1].replace(" ", "").endswith((",}", "},")):
        what = f"a comma too many before column {error.pos + 2}"
    return InputError(f"This is not one whole JSON object: {what}", _EXAMPLE)


def _refuse_misspelt(fields: dict[str, Any]) -> None:
    """Other fields are ignored, unless one looks meant for a field that was left empty."""
    if _KNOWN.issuperset(fields):
        return
    for name, value in fields.items():
        meant = None if name in _KNOWN or value is None else _resembled(name[:40])
        if meant and fields.get(meant) is None and fields.get(f"{meant}_base64") is None:
            raise InputError(f"There is no field {quoted(name)}", f"Did you mean {meant!r}?")


@functools.lru_cache(maxsize=256)
def _resembled(name: str) -> str | None:
    typed = name.strip().casefold()
    starts = _OTHER_NAMES | {field[:6]: field for field in (*_CELLS, *_TIMES)}
    near = difflib.get_close_matches(typed, (*_CELLS, *_TIMES), n=1, cutoff=0.75)
    near += [field for start, field in starts.items() if typed.startswith(start)]
    return near[0] if near else None


def _cell(fields: dict[str, Any], name: str) -> Cell | None:
    cell = fields.get(name)
    if fields.get(f"{name}_base64") is not None:
        return _encoded_cell(fields, name)
    if cell is None or (isinstance(cell, str) and is_unicode(cell)):
        return cell
    if isinstance(cell, str):
        raise InputError(
            f"The {name} has half of a surrogate pair, which is no character",
            f'Give its bytes as "{name}_base64".',
        )
    raise InputError(
        f"The {name} is not a string",
        'Put it in quotes, as in "42" or "{\\"page\\": 1}": it is stored as that exact text.',
    )


def _encoded_cell(fields: dict[str, Any], name: str) -> Cell:
    if fields.get(name) is not None:
        raise InputError(f'Both "{name}" and "{name}_base64" are given', "Remove one of them.")
    kinds = ("text", "blob") if name == "value" else ("text",)
    kind = fields.get(f"{name}_type", "text")
    if kind not in kinds and (name, kind) != ("value", "sealed"):
        raise InputError(f'"{name}_type" is not {" or ".join(kinds)}', "Correct it.")
    try:
        cell: Cell = read_cell(name, fields)
    except (ValueError, TypeError):
        raise InputError(f'"{name}_base64" is not base64', "Export the key again.") from None
    return cell


def _name(fields: dict[str, Any], name: str) -> str | None:
    cell = _cell(fields, name)
    return None if cell is None else to_text(cell)


def _time(fields: dict[str, Any], name: str) -> int | None:
    typed, exact = fields.get(name), fields.get(f"{name}_ms")
    ms = None if typed is None else read_time(name, typed)
    if exact is None:
        return ms
    if type(exact) is not int or exact not in _STORABLE_TIMES:
        raise InputError(f'"{name}_ms" is not a whole number of 64 bits', "Remove or correct it.")
    if name in fields and ms != to_ms(to_datetime(exact)):
        raise InputError(f'"{name}" and "{name}_ms" differ', "Remove the one that is not meant.")
    return exact


def read_time(name: str, typed: object) -> int:
    if isinstance(typed, str):
        with contextlib.suppress(ValueError):
            return from_iso([typed])[0]
        try:
            return to_ms(parse_time(typed))
        except InputError as error:
            raise InputError(f'In "{name}", {error.problem}', error.hint) from None
    if type(typed) is int and typed in _EPOCH_MILLISECONDS:
        return typed
    if type(typed) is int and typed in _EPOCH_SECONDS:
        return typed * SECOND
    raise InputError(
        f'In "{name}", {quoted(typed) if isinstance(typed, int | float) else "this"} is not a time',
        'Write one such as "2027-01-31T09:00:00Z", or null.',
    )
