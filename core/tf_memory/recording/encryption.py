"""Encrypting, rewrapping and decrypting a recording. Each is one transaction, so a kill undoes it,
and a recording is never half encrypted."""

import contextlib
import sqlite3
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from tf_memory.model import sealed
from tf_memory.model.errors import StoreError
from tf_memory.model.sealed import Encryption
from tf_memory.recording import access, keys
from tf_memory.recording.file import FORMAT, Recording, owe_scrub, put
from tf_memory.recording.seal import Seal, seal_of
from tf_memory.sealing.master_key import MasterKey


async def encrypt(recording: Recording, master: MasterKey) -> None:
    """Raises MasterKeyError if it is encrypted with another key."""
    while (seen := await record_of(recording)) is None:
        record = await master.new_record("encrypted")
        await recording.write(partial(_swap, None, Seal(record, await master.unlock(record))))
    await master.unlock(seen, recording.name)
    await recording.scrub()


async def decrypt(recording: Recording) -> bool:
    """False if it was plain."""
    changed = False
    while (seen := await record_of(recording)) is not None:
        changed = await recording.write(partial(_swap, seen, Seal()))
    return changed


async def rewrap(
    recording: Recording, change: Callable[[Encryption], Awaitable[Encryption | None]]
) -> bool:
    """False if it is plain, or was as wanted."""
    changed = False
    while (seen := await record_of(recording)) and (new := await change(seen)) != seen:
        changed = await recording.write(partial(_swap, seen, Seal(new)))
    await recording.scrub(unless_large=True)
    return changed


async def record_of(recording: Recording) -> Encryption | None:
    return (await recording.read(seal_of)).record


async def opens_one(master: MasterKey, origin: str, named: Path | None) -> bool:
    """Whether it is the key of a recording at hand. Raises if those that have one have others."""
    refusal = None
    for recording in await access.of_origin(origin, named, master):
        with contextlib.suppress(StoreError):
            async with recording:
                seal = await recording.read(seal_of)
            if seal.record is not None and seal.refusal is None:
                return True
            refusal = refusal or seal.refusal
    if refusal is not None:
        raise refusal
    return False


def _swap(seen: Encryption | None, new: Seal, db: sqlite3.Connection) -> bool:
    if (old := seal_of(db)).record != seen:
        return False
    if seen is None or new.record is None:
        old.require_key()
        keys.reseal(db, new)
    put(db, encryption=new.record and new.record.text())
    db.execute(f"PRAGMA user_version = {FORMAT if new.record is None else sealed.FORMAT}")
    owe_scrub(db)
    return True
