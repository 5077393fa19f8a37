"""Many lines at a time. `lines.py` has the rules; this is a quicker way for ordinary keys.

A batch with anything unusual in it, or wrong with it, goes through `lines.py` line by line.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import astuple

from tf_memory.model.catalog import Catalog
from tf_memory.model.columns import Columns, unzipped
from tf_memory.model.errors import InputError
from tf_memory.model.exact import cell_fields
from tf_memory.model.limits import MAX_KEY_BYTES, MAX_NAME_BYTES, MAX_VALUE_BYTES
from tf_memory.model.rows import Ref, Row, Space, size_of
from tf_memory.model.times import from_iso, to_isos
from tf_memory.transfer import lines
from tf_memory.transfer.lines import Line, Title


class Batch(NamedTuple):
    """The lines of one tenant, or those that name none."""

    tenant: str | None
    columns: Columns
    exported: Sequence[bool]
    titles: dict[str, Title]


class _Ordinary(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    tenant: str | UnsetType = UNSET
    workflow: str | UnsetType | None = UNSET
    key: str = ""
    value: str | UnsetType = UNSET
    updated_at: str | int | UnsetType | None = UNSET
    expires_at: str | int | UnsetType | None = UNSET
    workflow_name: str | UnsetType | None = UNSET
    workflow_owner: str | UnsetType = UNSET
    retention: str | UnsetType = UNSET


_decode = msgspec.json.Decoder(_Ordinary).decode
_encode = msgspec.json.Encoder().encode_lines


def encode(
    tenant: str, columns: Columns, catalog: Catalog, retention: Sequence[str] | None = None
) -> bytes:
    """A line for each key. `retention` is for a batch of records."""
    if not columns.keys:
        return b""
    if _within_limits(columns) and not any(columns.unindexed):
        with contextlib.suppress(UnicodeEncodeError, OverflowError):
            return _encode_ordinary(tenant, columns, catalog, retention)
    encoded = []
    for at, (ref, row) in enumerate(zip(columns.refs(), columns.rows(), strict=True)):
        fields = lines.row_fields(tenant, ref, row, columns.unindexed[at])
        fields |= lines.title_fields(catalog, ref.workflow)
        encoded.append(lines.encode(fields | {"retention": retention[at]} if retention else fields))
    return b"".join(encoded)


def _encode_ordinary(
    tenant: str, columns: Columns, catalog: Catalog, retention: Sequence[str] | None
) -> bytes:
    """Raises UnicodeEncodeError for broken UTF-8, and OverflowError as `to_isos`."""
    workflows, keys, values, updated, expires, _, _ = columns
    fields: list[Iterable[Any]] = [repeat(tenant), workflows, keys, values]
    fields += to_isos(updated), to_isos(expires)
    if (names := catalog.names) is None:
        fields += repeat(UNSET), repeat(UNSET)
    else:
        fields.append([UNSET if id is None else names.get(id) for id in workflows])
        fields.append([catalog.owners.get(id, UNSET) if id else UNSET for id in workflows])
    return _encode(list(map(_Ordinary, *fields, retention or repeat(UNSET))))


def encode_history(columns: Columns) -> bytes:
    """A line for each row of the journal."""
    keys, values = columns.keys, columns.values
    if keys and _within_limits(columns):
        with contextlib.suppress(UnicodeEncodeError):
            fields: list[Iterable[Any]] = [repeat(UNSET), repeat(UNSET), keys, values]
            return _encode(list(map(_Ordinary, *fields)))
    return b"".join(
        lines.encode(
            cell_fields("key", key)
            | cell_fields("value", value)
            | lines.limit_mark(Ref(Space.JOURNAL, key), Row(value))
        )
        for key, value in zip(keys, values, strict=True)
    )


def parse_ordinary(texts: Sequence[str], first_number: int) -> Batch | None:
    """None unless all are ordinary lines of one tenant, which `lines.parse` would read alike."""
    try:
        found = list(map(_decode, texts))
    except (msgspec.DecodeError, UnicodeEncodeError):
        return None
    if not found or _repeats_a_field("\n".join(texts), found):
        return None
    cells = list(chain.from_iterable(map(astuple, found)))
    tenants, workflows, keys, values, updated, expires, names, owners, _ = unzipped(
        cells, len(_Ordinary.__struct_fields__)
    )
    tenant = None if tenants[0] is UNSET else tenants[0]
    if tenants.count(tenants[0]) < len(found) or not _are_names([tenant]):
        return None
    try:
        columns = Columns(
            [None if workflow is UNSET else workflow for workflow in workflows],
            keys,
            values,
            _read_times(updated),
            _read_times(expires),
            [False] * len(found),
            list(range(first_number, first_number + len(found))),
        )
    except InputError:
        return None
    if not _within_limits(columns):
        return None
    if None in columns.workflows:
        extras = zip(columns.workflows, columns.updated, columns.expires, names, strict=True)
        if any(rest != [None, None, UNSET] for id, *rest in extras if id is None):
            return None
    titles = {}
    if names.count(UNSET) < len(found):
        for id, name, owner in dict.fromkeys(zip(workflows, names, owners, strict=True)):
            if id in titles:  # then the last line counts
                return None
            if name is not UNSET:
                titles[id] = Title(name, None if owner is UNSET else owner)
    return Batch(tenant, columns, [time is not UNSET for time in updated], titles)


def by_tenant(numbered: Iterable[tuple[int, Line]]) -> list[Batch]:
    """In the order of each tenant's first line."""
    groups = defaultdict(list)
    for number, line in numbered:
        groups[line.tenant].append((number, line))
    return [
        Batch(
            tenant,
            Columns.of((x.ref.workflow, x.ref.key, *x.row, x.unindexed, n) for n, x in group),
            [line.exported for _, line in group],
            {x.ref.workflow: x.title for _, x in group if x.title and x.ref.workflow is not None},
        )
        for tenant, group in groups.items()
    ]


def _repeats_a_field(text: str, found: list[_Ordinary]) -> bool:
    """msgspec keeps the last of two, so that its own spelling then has fewer quotation marks."""
    given, again = f"{text}\n".encode(), _encode(found)
    return given != again and (b"\\u0022" in given or given.count(b'"') != again.count(b'"'))


def _read_times(times: Sequence[Any]) -> list[int | None]:
    given = [time for time in times if time is not None and time is not UNSET]
    try:
        read = iter(from_iso(given))
    except (TypeError, ValueError):
        read = (lines.read_time("", time) for time in given)
    return [None if time is None or time is UNSET else next(read) for time in times]


def _within_limits(columns: Columns) -> bool:
    """Whether all are surely text that an ordinary write takes, at four bytes a character."""
    return (
        set(map(type, columns.values)) == {str}
        and max(map(len, columns.values)) <= MAX_VALUE_BYTES // 4
        and all(columns.keys)
        and max(map(len, columns.keys)) <= MAX_KEY_BYTES // 4
        and _are_names(set(columns.workflows))
    )


def _are_names(names: Iterable[str | None]) -> bool:
    return all(name is None or 0 < size_of(name) <= MAX_NAME_BYTES for name in names)
