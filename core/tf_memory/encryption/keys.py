"""Making a master key, and changing a store over to another."""

import time
from concurrent.futures import Future
from dataclasses import replace

from tf_memory.admin.bulk import Report
from tf_memory.api.store import Store
from tf_memory.encryption.records import begin, change_record, not_encrypted, require_apart
from tf_memory.model.arguments import checked
from tf_memory.model.errors import MasterKeyError, StoreError
from tf_memory.model.sealed import Encryption
from tf_memory.sealing import sources
from tf_memory.sealing.master_key import MasterKey, ask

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
    `applied` counts the records that were changed. With `failures` it is unfinished. Raises
    InputError if the store is not encrypted, and MasterKeyError if neither key is its own.
    """
    stored, old = await begin(store)
    new = to if isinstance(to, MasterKey) else MasterKey(to)
    require_apart(new, stored)

    async def rewrapped(record: Encryption | None) -> Encryption | None:
        if record is None:
            return None
        try:
            await new.unlock(record, afresh=True)
        except MasterKeyError:
            key = await old.unlock(record, afresh=True)
            return replace(record, wrapped=key.wrap(secret))
        return record

    secret, report = await new.secret(), Report()
    if await stored.encryption() is None:
        raise not_encrypted(store)
    report.applied += await change_record(stored, rewrapped)
    for name in await stored.tenants() if stored.encrypts_by_tenant else ():
        try:
            report.applied += await change_record(stored.of_tenant(name), rewrapped)
        except StoreError as error:
            report.failures.append(error.at(name))
    report.remains += [_NOT_REACHED, *[_ON_A_SERVER] * stored.remote]
    return report
