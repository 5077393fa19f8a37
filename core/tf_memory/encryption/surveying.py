"""How far a store is encrypted. That can be seen without opening a value."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from tf_memory.admin.bulk import Meter, Progress
from tf_memory.api.store import Store, gateway_to_all
from tf_memory.encryption.elsewhere import in_each_recording
from tf_memory.engine.gateway import Gateway
from tf_memory.model.arguments import checked
from tf_memory.model.errors import MasterKeyError, StoreError
from tf_memory.model.query import Item, Query
from tf_memory.model.rows import Space, to_bytes
from tf_memory.model.sealed import MAGIC, Encryption, State, is_sealed
from tf_memory.recording.file import Recording
from tf_memory.recording.seal import seal_of


@dataclass(frozen=True, slots=True)
class TenantStatus:
    """How many of a tenant's rows are sealed and how many are plain, those of its journal too."""

    tenant: str
    sealed: int
    plain: int


@dataclass(frozen=True, slots=True)
class RecordingStatus:
    """One of this user's recordings of the store. It is encrypted whole, or not at all."""

    folder: Path
    encrypted: bool
    opens: bool
    """Whether its values can be read: it is plain, or the master key that was given is its own."""


@dataclass(frozen=True, slots=True)
class StoreStatus:
    """What `status` found."""

    state: State | None
    """As `state_of`."""
    tenants: list[TenantStatus] = field(default_factory=list)
    failures: list[StoreError] = field(default_factory=list)
    """Tenants and recordings that could not be read, and files that a rotation has not reached."""
    recordings: list[RecordingStatus] = field(default_factory=list)

    @property
    def unfinished(self) -> bool:
        """Whether `enable`, or while it is `disabling` `disable`, has more to do."""
        if self.state == "encrypted":
            plain_past = any(not recording.encrypted for recording in self.recordings)
            return plain_past or any(tenant.plain for tenant in self.tenants)
        return self.state is not None


@checked
async def state_of(store: Store) -> State | None:
    """`encrypted`; `enabling` or `disabling` while that is unfinished; None for a plain store.

    Raises MasterKeyError if it is encrypted and was opened with no master key.
    """
    record = await gateway_to_all(store).encryption()
    return None if record is None else record.state


@checked
async def status(store: Store, *, progress: Progress | None = None) -> StoreStatus:
    """Count every tenant's sealed and plain rows. A store opened with `MasterKey(None)` will do.

    It tells of this user's recordings too, also those of a plain store.
    Raises NotFoundError if there is no store, and MasterKeyError for a key that is not its own.
    """

    async def note(recording: Recording) -> None:
        seal = await recording.read(seal_of)
        encrypted, opens = seal.record is not None, seal.refusal is None
        found.recordings.append(RecordingStatus(recording.folder, encrypted, opens))

    stored, meter = gateway_to_all(store.present).as_stored(), Meter(progress)
    await stored.require_store()
    record, master = await stored.encryption(), store.master_key
    if record is not None and master is not None and master.source is not None:
        await master.unlock(record)
    found = StoreStatus(None if record is None else record.state)
    for name in sorted(await stored.tenants(), key=to_bytes):
        sealed = rows = 0
        try:
            async for items in starts_of_values(stored.of_tenant(name).as_stored()):
                sealed += sum(is_sealed(item.row.value) for item in items)
                rows += len(items)
                meter.advance(len(items))
            found.tenants.append(TenantStatus(name, sealed, rows - sealed))
            if record is not None and stored.encrypts_by_tenant:
                _require_rotated(await stored.of_tenant(name).encryption(), record)
        except StoreError as error:
            found.failures.append(error.at(name))
    found.failures.extend(await in_each_recording(stored, note))
    return found


def _require_rotated(of_file: Encryption | None, of_store: Encryption) -> None:
    if of_file is not None and of_file.id == of_store.id and of_file.wrapped != of_store.wrapped:
        raise MasterKeyError(
            "An earlier master key still opens the tenant's file", "Run the rotation again."
        )


async def starts_of_values(stored: Gateway) -> AsyncIterator[list[Item]]:
    """Every row, with enough of its value for `is_sealed`."""
    for space in Space:
        async for items in stored.pages(Query(space, preview=len(MAGIC), limit=2000)):
            yield items
