"""Making a master key, and changing a store over to another."""

import time
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from tf_memory.admin.bulk import Report
from tf_memory.api.store import Store
from tf_memory.encryption.elsewhere import in_each_recording, note_missed
from tf_memory.encryption.records import begin, change_record, not_encrypted, with_records
from tf_memory.model.arguments import checked
from tf_memory.model.errors import MasterKeyError, StoreError
from tf_memory.model.sealed import Encryption
from tf_memory.recording.encryption import record_of, rewrap
from tf_memory.recording.file import Recording
from tf_memory.sealing import sources
from tf_memory.sealing.master_key import MasterKey, as_master_key, ask

_NOT_REACHED = "Earlier backups, copies and standbys keep the old master key until each is rotated."
_ON_A_SERVER = (
    "The server's log, backups or object versions may keep the store's key as the old master key "
    "wrapped it."
)


@checked
async def new_key(source: str) -> MasterKey:
    """Make a random master key in a `file:` or a `keychain:`, and read it back.

    Raises InputError if one is there already, and MasterKeyError if it cannot be kept there.
    """
    master = MasterKey(source)
    place = sources.Source.parse(source)
    await ask(place, place.create, Future(), time.monotonic() + sources.WAIT_SECONDS)
    return master


@checked
async def rotate(store: Store, to: str | MasterKey) -> Report:
    """Have another master key wrap the store's key, in place of the one that it was opened with.

    No value is rewritten, and running programs carry on. It is safe to repeat with either key.
    It reaches this user's encrypted recordings of the store, also of a plain one. `applied` counts
    the records that were changed. With `failures` it is unfinished. Raises InputError if nothing
    is encrypted, and MasterKeyError if neither key is its own.
    """
    stored, old = await begin(store)
    new = as_master_key(to)
    new.require_outside(stored.store_origin())

    async def rewrapped(record: Encryption | None, what: str = "the store") -> Encryption | None:
        if record is None:
            return None
        try:
            await new.unlock(record, afresh=True)
        except MasterKeyError:
            key = await old.unlock(record, what, afresh=True)
            return replace(record, wrapped=key.wrap(secret))
        return record

    async def as_the_store(record: Encryption | None) -> Encryption | None:
        """A file may still have any earlier master key, if a rotation was cut short."""
        if record and (of_store := await stored.encryption()) and record.id == of_store.id:
            (await new.unlock(of_store, afresh=True)).verify(record)
            return replace(record, wrapped=of_store.wrapped)
        return await rewrapped(record)

    async def in_recording(recording: Recording) -> None:
        report.applied += await rewrap(recording, partial(rewrapped, what=recording.name))
        reached.append(await record_of(recording))

    secret, report, reached = await new.secret(), Report(), [await stored.encryption()]
    if reached[0] is not None:
        report.applied += await change_record(stored, rewrapped)
        for name in await with_records(stored) if stored.encrypts_by_tenant else ():
            try:
                file = stored.of_tenant(name)
                report.applied += await change_record(file, as_the_store, confirm=True)
            except StoreError as error:
                report.failures.append(error.at(name))
    failures = await in_each_recording(stored, in_recording)
    if not any(reached):
        raise failures[0] if failures else not_encrypted(store)
    note_missed(report, failures, "It may keep its old master key")
    report.remains += [_NOT_REACHED, *[_ON_A_SERVER] * bool(stored.remote and reached[0])]
    return report
