"""Encrypting a store in place, and decrypting it.

The record changes first, and from then on every write is of the new kind. Each other row is then
written again as it is, in an ordinary commit, so that no write of a running program is lost and a
kill leaves only work to do. The record changes again when none is left.
"""

from collections.abc import Iterable
from functools import partial

from tf_memory.admin.bulk import Bulk, Meter, Progress, Report
from tf_memory.api.store import Store, gateway_to_all
from tf_memory.encryption import elsewhere
from tf_memory.encryption.records import begin, change_record, not_encrypted, with_records
from tf_memory.encryption.surveying import starts_of_values
from tf_memory.engine.batches import Batcher
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import NOTHING, Decision, Operation
from tf_memory.model.arguments import checked
from tf_memory.model.errors import ConflictError, StoreError
from tf_memory.model.rows import Ref, Rows
from tf_memory.model.sealed import Encryption, State, is_damaged, is_sealed
from tf_memory.model.standby import unless_promoted
from tf_memory.sealing.master_key import MasterKey

_NOT_REACHED = (
    "Earlier backups, exports, copies and standbys stay plain, and so may blocks that the disk or "
    "its snapshots keep of the old files."
)


@checked
async def enable(store: Store, *, progress: Progress | None = None) -> Report:
    """Encrypt a store that was opened with a master key, with its journal. It is safe to repeat.

    This user's recordings and kept drafts of it are encrypted too.
    `applied` counts the rows that were sealed, and `remains` says where plain ones may be left.
    With `failures` it is unfinished. Raises UnsupportedError for a host's file, NotFoundError if
    there is no store, MasterKeyError if it is encrypted with another key, and ConflictError if
    `disable` is run meanwhile.
    """
    stored, master = await begin(store)
    master.require_outside(stored.store_origin())
    report = await _Conversion(store, master, "enabling", progress).run()
    report.remains.append(_NOT_REACHED)
    return report


@checked
async def disable(store: Store, *, progress: Progress | None = None) -> Report:
    """Decrypt the store, which earlier releases then open again. It is safe to repeat.

    This user's recordings and kept drafts of it are decrypted too, if they have its key.
    `applied` counts the rows that were opened, and `skipped` the values that fail to open, which
    stay marked. Of a plain store it decrypts, and counts, only the recordings. With `failures` it
    is unfinished. Raises InputError if nothing is encrypted, MasterKeyError for another key, and
    ConflictError if `enable` is run meanwhile.
    """
    stored, master = await begin(store)
    if await stored.encryption() is None:
        if (report := await elsewhere.decrypt_recordings(stored)) is None:
            raise not_encrypted(store)
        return report
    return await _Conversion(store, master, "disabling", progress).run()


class _Conversion:
    """One run of `enable` or `disable`. Only the run that has seen every row may end the change:
    to remove a record that another has sealed rows under since would lose their key."""

    def __init__(
        self, store: Store, master: MasterKey, state: State, progress: Progress | None
    ) -> None:
        self._store, self._stored = store, gateway_to_all(store).as_stored()
        self._master, self._meter = master, Meter(progress)
        self._state, self._sealing = state, state == "enabling"
        self._begun: dict[str, Encryption | None] = {}
        """The records as this run has left them, by tenant; the store's is under no name."""

    async def run(self) -> Report:
        stored, sealing = self._stored, self._sealing
        stored.require_writable()
        await change_record(stored, self._begin, confirm=True)
        report = await self._tenants(names := await with_records(stored))
        if sealing and stored.encrypts_by_tenant:  # a new file has taken over the store's state
            report.add(await self._tenants(set(await with_records(stored)).difference(names)))
        self._require_current(await stored.encryption())
        if sealing and stored.compacts_all_tenants:
            report.add(Report(remains=await _compact(stored)))
        if sealing or not report.failures:
            await elsewhere.convert(stored, self._master, report, sealing=sealing)
        if not report.failures:
            await change_record(stored, partial(self._finish, ""))
        return report

    async def _tenants(self, names: Iterable[str]) -> Report:
        async def work(gateway: Gateway) -> None:
            gateway, name = gateway.as_stored(), gateway.tenant
            gateway.follower = standby.follower if standby else ""  # it changes no value
            if has_own_record:
                await change_record(gateway, partial(self._begin_in_file, name), confirm=True)
            # Without transactions, a put that was on its way can land behind the first pass.
            for _ in range(1 if gateway.atomic else 2):
                await _rewrite(bulk, gateway, self._sealing)
            if self._sealing and not gateway.compacts_all_tenants:
                bulk.note_remains(await _compact(gateway))
            if has_own_record:
                await change_record(gateway, partial(self._finish, name))

        has_own_record = self._stored.encrypts_by_tenant and not await self._stored.sole_tenant()
        standby = unless_promoted(await self._stored.standby())
        bulk = Bulk(self._store, dict.fromkeys(names, 0), False, None)
        bulk.meter = self._meter
        return await bulk.run(work)

    async def _begin(self, record: Encryption | None, tenant: str = "") -> Encryption | None:
        if record is not None:
            record = await self._master.with_state(record, self._state)
        elif self._sealing and not tenant:
            record = await self._master.new_record(self._state)
        self._begun[tenant] = record
        return record

    async def _begin_in_file(self, tenant: str, record: Encryption | None) -> Encryption | None:
        self._require_current(of_store := await self._stored.encryption())
        if record is None and self._sealing and of_store:
            record = (await self._master.unlock(of_store)).for_a_file(of_store)
        return await self._begin(record, tenant)

    async def _finish(self, tenant: str, record: Encryption | None) -> Encryption | None:
        if not tenant:
            self._require_current(record)
        if record is None or not self._is_as_begun(record, tenant):
            return record
        return await self._master.with_state(record, "encrypted") if self._sealing else None

    def _is_as_begun(self, record: Encryption | None, tenant: str = "") -> bool:
        """Each change of state gives a record a new `check`, and a rotation does not."""
        begun = self._begun[tenant]
        return record is not None and begun is not None and record.check == begun.check

    def _require_current(self, of_store: Encryption | None) -> None:
        """It does no harm if a run of the same kind has finished first."""
        state = of_store and of_store.state
        if not self._is_as_begun(of_store) and state != ("encrypted" if self._sealing else None):
            raise ConflictError(
                f"Another enable or disable of {self._store.location} has begun, so this one stops",
                "No value is lost. Look at the status, and run the one that you mean.",
            )


async def _rewrite(bulk: Bulk, gateway: Gateway, sealing: bool) -> None:
    async def commit(refs: list[Ref]) -> None:
        steps = [Operation((ref,), partial(_as_it_is, ref)) for ref in refs]
        for ref, opened in zip(refs, await gateway.commit_each(steps), strict=True):
            bulk.report.applied += bool(opened)
            if opened is False:
                bulk.skip(gateway.tenant, ref)
        bulk.meter.advance(len(refs))

    async with Batcher(commit, gateway.batch_rows) as batches:
        async for items in starts_of_values(gateway):
            for ref, row, size in items:
                if is_sealed(row.value) != sealing:
                    await batches.add(ref, size)


def _as_it_is(ref: Ref, rows: Rows, now: int) -> Decision[bool | None]:
    """Gives whether the value could be opened, or None if it is gone."""
    if (row := rows[ref]) is None:
        return NOTHING, None
    return {ref: row}, not is_damaged(row.value)


async def _compact(gateway: Gateway) -> list[str]:
    try:
        return await gateway.compact()
    except StoreError as error:
        return [f"{error.problem}. Plain values remain until the store is compacted."]
