"""How much of the past a store's recording has."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from sqlite3 import Connection

from tf_memory.api.store import Store, gateway_to_all
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.model.arguments import checked
from tf_memory.model.rows import Ref, scope_of
from tf_memory.model.times import MINUTE, to_datetime, to_ms
from tf_memory.recording import access, coverage, keys
from tf_memory.recording.coverage import Gap
from tf_memory.recording.timeline import time_of


@dataclass(frozen=True, slots=True)
class Extent:
    """The times that a recording covers, in epoch milliseconds."""

    folder: Path
    start: int
    end: int
    """Its last look. A recorder that runs notes one every few seconds."""
    gaps: Sequence[Gap]
    """Oldest first."""

    def open_gap(self, now: int) -> Gap | None:
        """The one since its last look, if that is so long ago that no recorder can be running."""
        return Gap(self.end, None) if self.end < now - MINUTE else None


@checked
async def extent(store: Store, tenant: str | None = None) -> Extent | None:
    """None if the store has no recording yet. With a tenant, the gaps include that tenant's own.

    Raises as opening the past does if the recording was named but is missing, or is damaged.
    """

    def read(db: Connection) -> Extent | None:
        recorded = None if tenant is None else coverage.tenant(db, tenant)
        if recording is None or (times := coverage.extent(db)) is None:
            return None
        return Extent(recording.folder, *times, coverage.gaps(db, recorded and recorded.id))

    if (recording := await access.if_any(gateway_to_all(store))) is None:
        return None
    async with recording:
        return await recording.read(read)


@checked
async def step(
    tenant: Tenant,
    start: datetime,
    *,
    backwards: bool = False,
    workflow: str | None = None,
    key: str | None = None,
) -> datetime | None:
    """The time of the next recorded change after `start`, or of the last one before it.

    That is of one key, else of the workflow, else of the whole tenant. The store at that time has
    the change. None if there is none. Raises as opening the past at `start` does.
    """

    def read(db: Connection) -> list[keys.Version]:
        if (recorded := coverage.tenant(db, tenant.name)) is None:
            return []
        here = coverage.locate(db, to_ms(start))
        ref = None if key is None else Ref(scope_of(workflow), key)
        find = partial(keys.versions, db, recorded.id, ref=ref, workflow=workflow, most=1)
        return find(
            changes_only=True,
            after=(here, 0) if backwards else (here, 2**62),
            forwards=not backwards,
        )

    async with access.of_store(gateway_of(tenant)) as recording:
        found = await recording.read(read)
    return to_datetime(time_of(found[0].position)) if found else None


@checked
async def neighbour(
    tenant: Tenant,
    start: datetime,
    *,
    backwards: bool = False,
    workflow: str | None = None,
    key: str | None = None,
) -> datetime | None:
    """As `step`, but backwards it gives the start of the state before the one that held then."""
    find = partial(step, tenant, backwards=backwards, workflow=workflow, key=key)
    if not backwards:
        return await find(start)
    instant = timedelta(milliseconds=1)
    if (last := await find(start + instant)) is None:
        return None
    return await find(last) or last - instant
