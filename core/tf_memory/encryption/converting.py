"""Encrypting a store in place, and decrypting it.

The record changes first, and from then on every write is of the new kind. Each other row is then
written again as it is, in an ordinary commit, so that no write of a running program is lost and a
kill leaves only work to do. The record changes again when none is left.
"""

from functools import partial

from tf_memory.admin.bulk import Bulk, Meter, Progress, Report
from tf_memory.api.store import Store
from tf_memory.encryption import elsewhere
from tf_memory.encryption.records import begin, change_record, not_encrypted, require_apart
from tf_memory.encryption.surveying import starts_of_values
from tf_memory.engine.batches import Batcher
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import NOTHING, Decision, Operation
from tf_memory.model.arguments import checked
from tf_memory.model.errors import StoreError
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
    there is no store, and MasterKeyError if it is encrypted with another key.
    """
    stored, master = await begin(store)
    require_apart(master, stored)
    report = await _convert(store, stored, master, "enabling", progress)
    report.remains.append(_NOT_REACHED)
    return report


@checked
async def disable(store: Store, *, progress: Progress | None = None) -> Report:
    """Decrypt the store, which earlier releases then open again. It is safe to repeat.

    This user's recordings and kept drafts of it are decrypted too, if they have its key.
    `applied` counts the rows that were opened, and `skipped` the values that fail to open, which
    stay marked. Of a plain store it decrypts, and counts, only the recordings. With `failures` it
    is unfinished. Raises InputError if nothing is encrypted, and MasterKeyError for another key.
    """
    stored, master = await begin(store)
    if await stored.encryption() is None:
        if (report := await elsewhere.decrypt_recordings(stored)) is None:
            raise not_encrypted(store)
        return report
    return await _convert(store, stored, master, "disabling", progress)


async def _convert(
    store: Store, stored: Gateway, master: MasterKey, state: State, progress: Progress | None
) -> Report:
    sealing = state == "enabling"

    async def begun(record: Encryption | None) -> Encryption | None:
        if record is None:
            return await master.new_record(state) if sealing else None
        return await master.with_state(record, state)

    async def begun_in_file(record: Encryption | None) -> Encryption | None:
        if record is None and sealing and (of_store := await stored.encryption()):
            record = (await master.unlock(of_store)).for_a_file(of_store)
        return record and await master.with_state(record, state)

    async def finished(record: Encryption | None) -> Encryption | None:
        return await master.with_state(record, "encrypted") if sealing and record else None

    async def work(gateway: Gateway) -> None:
        gateway = gateway.as_stored()
        gateway.follower = standby.follower if standby else ""  # it changes no value
        if gateway.encrypts_by_tenant:
            await change_record(gateway, begun_in_file)
        # Without transactions, a put that was on its way can land behind the first pass.
        for _ in range(1 if gateway.atomic else 2):
            await _rewrite(bulk, gateway, sealing)
        if sealing and not gateway.compacts_all_tenants:
            await _compact(bulk, gateway)
        if gateway.encrypts_by_tenant and not is_single:
            await change_record(gateway, finished)

    stored.require_writable()
    await change_record(stored, begun)
    names, is_single = await stored.tenants(), await stored.sole_tenant() is not None
    standby = unless_promoted(await stored.standby())
    bulk = Bulk(store, dict.fromkeys(names, 0), False, None)
    bulk.meter = Meter(progress)
    report = await bulk.run(work)
    if sealing and stored.compacts_all_tenants:
        await _compact(bulk, stored)
    if sealing or not report.failures:
        await elsewhere.convert(stored, master, report, sealing=sealing)
    if not report.failures:
        await change_record(stored, finished)
    return report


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


async def _compact(bulk: Bulk, gateway: Gateway) -> None:
    try:
        bulk.note_remains(await gateway.compact())
    except StoreError as error:
        bulk.note_remains([f"{error.problem}. Plain values remain until the store is compacted."])
