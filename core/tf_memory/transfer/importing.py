"""Import: JSON Lines from a file or a pipe, all checked before any is written."""

import asyncio
import contextlib
import io
import json
import os
import unicodedata
from itertools import compress, count
from typing import IO, Any

from tf_memory.admin.bulk import Meter, Progress
from tf_memory.admin.placement import Placement
from tf_memory.api.browsing import View
from tf_memory.api.store import Store
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.model.arguments import checked
from tf_memory.model.errors import InputError, quoted
from tf_memory.model.limits import MAX_LINE_LENGTH
from tf_memory.model.mask import count_masks, refuse_new_mask
from tf_memory.model.rows import unless_expired
from tf_memory.model.sealed import any_sealed
from tf_memory.transfer import routing
from tf_memory.transfer.files import explained, on_line, read_lines
from tf_memory.transfer.plan import Job, Plan, make_plan
from tf_memory.transfer.sorted_keys import RepeatedKeyError
from tf_memory.transfer.staging import StagedTenant, Staging


@checked
async def plan_import(
    store: Store,
    source: str | os.PathLike[str] | IO[bytes],
    *,
    tenant: str | None = None,
    into: str | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Read a path or a binary stream to its end. InputError names the first bad line.

    If the lines are of one tenant, `tenant` is where they go; if of several, it is the one to
    take. `into` names the tenant to write to in either case. A workflow whose id the target does
    not list is matched by its name; InputError if it is another tenant's and finds no match.
    """
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the input"
    staging = Staging(name)
    with contextlib.ExitStack() as files, explained(name):
        if isinstance(source, str | os.PathLike):
            source = files.enter_context(await asyncio.to_thread(_open, source))
        first_lines = await _stage(store, staging, _as_text(source), tenant or into, progress)

    if len(first_lines) > 1:
        names = routing.choose(first_lines, tenant, name)
        if left := len(first_lines) - len(names):
            staging.notes.append(f"Only {quoted(tenant)} is taken; tenants left out: {left:,}.")
    else:
        names = list(first_lines)
        if into is None and tenant not in names:
            into = tenant
    if not names:
        staging.notes.append(f"There are no entries in {name}.")
    try:
        routes = await routing.route(store, names, into)
    except InputError as error:
        if into is None and error.tenant in first_lines:
            raise on_line(error, first_lines[error.tenant], name) from None
        raise
    staging.notes += await _lookalikes(store, set(routes.values()))
    plan = await make_plan(store, Job.IMPORT, staging, routes, progress)
    tallies = plan.tenants
    for staged, target in routes.items():
        if target in tallies and tallies[target].writes:
            await _refuse_workflow_names(staging.tenants[staged], store.tenant(target), name)
            await _refuse_misplaced(staging.tenants[staged], store.tenant(target), name)
            await _refuse_masks(staging.tenants[staged], store.tenant(target), name)
    return plan


async def _refuse_workflow_names(staged: StagedTenant, target: Tenant, source: str) -> None:
    """Keys filed under a workflow's name would be out of that workflow's sight."""
    names = (await target.catalog()).names or {}
    for id, name in names.items():
        lines = () if name in names else (line for _, line in staged.keys.lines(name))
        number = min(lines, default=None)
        if number is not None and not await target.page(View(name), limit=1):
            problem = f"{quoted(name)} is the name of a workflow, not its id"
            error = InputError(problem, f"Write {quoted(id)}.").at(target.name)
            raise on_line(error, number, source)


async def _refuse_misplaced(staged: StagedTenant, target: Tenant, source: str) -> None:
    """As the entrance would, but before anything is written, and naming the line."""
    placement = Placement(gateway_of(target))
    if (doubts := await placement.doubter()) is None:
        return
    for ref, number in staged.keys.lines():
        try:
            if doubts(ref):
                await placement.require_creatable(ref)
        except InputError as error:
            if error.argument:
                error.hint = error.hint.replace(error.argument, 'the field "workflow"')
            raise on_line(error, number, source) from None


async def _refuse_masks(staged: StagedTenant, target: Tenant, source: str) -> None:
    """As the entrance would, but before anything is written, and naming the line."""
    gateway = gateway_of(target)
    for ref, (value, exported, number) in staged.with_masks.items():
        before = unless_expired(await gateway.read(ref), gateway.now())
        try:
            if before or not exported:
                refuse_new_mask(before.value if before else "", value)
        except InputError as error:
            raise on_line(error.at(target.name, ref), number, source) from None


async def _lookalikes(store: Store, targets: set[str]) -> list[str]:
    """Names are exact, so a slip of the hand makes a tenant. Say so where it looks like one."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFKC", name).strip().casefold()

    existing = await store.tenants()
    known = {folded(name): name for name in existing}
    return [
        f"The new tenant {quoted(name)} is not the same as {quoted(twin)}."
        for name in sorted(targets.difference(existing))
        if (twin := known.setdefault(folded(name), name)) != name
    ]


async def _stage(
    store: Store, staging: Staging, text: IO[str], fallback: str | None, progress: Progress | None
) -> dict[str, int]:
    """Gives the first line of each tenant. Lines that name none are the `fallback`'s."""
    first_lines: dict[str, int] = {}
    meter = Meter(progress)
    async for tenant, columns, exported, titles in read_lines(
        text, staging.source, MAX_LINE_LENGTH
    ):
        try:
            if tenant is None:
                tenant = fallback = fallback or await _only_tenant(store)
            if any_sealed(columns.values):
                raise InputError("Its values are encrypted", "Restore the backup that it is from.")
            staged = staging.tenants[tenant]
            staged.add_keys(columns)
        except InputError as error:
            number = error.line if isinstance(error, RepeatedKeyError) else columns.lines[0]
            raise on_line(error, number, staging.source) from None
        first_lines.setdefault(tenant, columns.lines[0])
        staged.titles |= titles
        for at in compress(count(), map(count_masks, columns.values)):
            fields = columns.values[at], exported[at], columns.lines[at]
            staged.with_masks.add(columns.ref(at), fields)
        meter.advance(len(columns.keys))
    return first_lines


async def _only_tenant(store: Store) -> str:
    names = [sole] if (sole := await store.sole_tenant()) else await store.tenants()
    if len(names) != 1:
        raise InputError(
            "It names no tenant",
            'Add a "tenant" field, or give one with tenant=.',
            argument="tenant=",
        )
    return names[0]


def _open(path: str | os.PathLike[str]) -> IO[bytes]:
    """Unbuffered, so that it can be closed while a read of a named pipe is still waiting."""
    return io.FileIO(os.path.expanduser(path))


class _Borrowed(io.RawIOBase):
    """The caller's stream, which stays open when ours is closed."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _as_text(stream: IO[bytes]) -> IO[str]:
    data = io.BufferedReader(_Borrowed(stream))
    return io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), "surrogateescape")
