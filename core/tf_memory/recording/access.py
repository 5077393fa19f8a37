"""From a store to its recording."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from functools import partial
from pathlib import Path
from typing import Any

from tf_memory.engine.gateway import Gateway
from tf_memory.model.errors import StoreError
from tf_memory.model.rows import Ref, Row
from tf_memory.recording import coverage, keys, places
from tf_memory.recording.file import Recording
from tf_memory.recording.seal import seal_of
from tf_memory.sealing.master_key import MasterKey


def of_store(gateway: Gateway) -> Recording:
    """The one that was named, else the one in the state folder. It may not be there."""
    origin = gateway.store_origin()
    folder = gateway.recording or places.default_folder(origin)
    return Recording(folder, origin, gateway.master_key, needs_key=True)


async def if_any(gateway: Gateway) -> Recording | None:
    """None if none was named and none is there. One that was named must be there to be opened."""
    recording = of_store(gateway)
    there = await asyncio.to_thread(places.may_hold_one, recording.folder)
    return recording if there or gateway.recording else None


async def at_hand(gateway: Gateway) -> list[Recording]:
    """Every recording of the store that this user is known to have. None needs its key."""
    return await of_origin(gateway.store_origin(), gateway.recording, gateway.master_key)


async def of_origin(origin: str, named: Path | None, master: MasterKey | None) -> list[Recording]:
    """As `at_hand`."""
    folders = await asyncio.to_thread(places.all_folders, origin, named)
    return [Recording(folder, origin, master, needs_key=False) for folder in folders]


async def unopened(gateway: Gateway) -> list[StoreError]:
    """An error for each recording at hand of which a search sees only the names of keys."""
    errors = []
    for recording in await at_hand(gateway):
        with contextlib.suppress(StoreError):
            async with recording:
                if error := (await recording.read(seal_of)).refusal:
                    error.problem += ", so the values that it keeps were not searched"
                    errors.append(error)
    return errors


async def has_workflow(gateway: Gateway, workflow: str) -> bool:
    for recording in await at_hand(gateway):
        with contextlib.suppress(StoreError):  # whatever needs it will say what is wrong with it
            async with recording:
                if await recording.read(partial(keys.has_workflow, gateway.tenant, workflow)):
                    return True
    return False


async def every_row(gateway: Gateway, workflow: str | None) -> AsyncGenerator[keys.Version, None]:
    """All that the recordings at hand hold of a tenant, or of one workflow."""
    for recording in await at_hand(gateway):
        with contextlib.suppress(StoreError):  # an erase says which recording it could not reach
            async with recording:
                if found := await recording.read(partial(coverage.tenant, name=gateway.tenant)):
                    async for page in versions(recording, found.id, workflow=workflow):
                        for version in page:
                            yield version


async def latest_rows(
    recording: Recording, name: str
) -> AsyncIterator[list[tuple[Ref, Row | None]]]:
    """Every recorded key of a tenant with its latest row, in key order."""
    after = None
    if tenant := await recording.read(partial(coverage.tenant, name=name)):
        read = partial(keys.latest_rows, tenant=tenant.id)
        while rows := await recording.read(partial(read, after=after)):
            yield rows
            after = rows[-1][0]


async def versions(
    recording: Recording, tenant: int, **which: Any
) -> AsyncIterator[list[keys.Version]]:
    """All pages of `keys.versions`."""
    read = partial(keys.versions, tenant=tenant, **which)
    while page := await recording.read(read):
        yield page
        read = partial(read, after=(page[-1].position, page[-1].id), most=1000)
