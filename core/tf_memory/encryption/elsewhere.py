"""The copies of a store's values that this user keeps outside it: recordings and drafts."""

from collections.abc import Awaitable, Callable
from functools import partial

from tf_memory.engine.gateway import Gateway
from tf_memory.journal.kept_drafts import KeptDrafts
from tf_memory.model.errors import StoreError
from tf_memory.recording import access, encryption
from tf_memory.recording.file import Recording
from tf_memory.sealing.master_key import MasterKey


async def convert(gateway: Gateway, master: MasterKey, *, sealing: bool) -> list[str]:
    """Encrypt or decrypt them. Gives a sentence for each that was not reached."""
    if (record := await gateway.encryption()) is None:
        return []
    key = await master.unlock(record, afresh=sealing)
    work = partial(encryption.encrypt, master=master) if sealing else encryption.decrypt
    outcome = "It may keep plain values, or another key" if sealing else "It stays as it was"
    failures = await in_each_recording(gateway, work)
    said = [f"{error.problem}. {outcome}." for error in failures]
    return said + KeptDrafts(gateway).convert(key, sealing=sealing)


async def in_each_recording(
    gateway: Gateway, work: Callable[[Recording], Awaitable[object]]
) -> list[StoreError]:
    """One that fails stops no other."""
    failures = []
    for recording in await access.at_hand(gateway):
        try:
            async with recording:
                await work(recording)
        except StoreError as error:
            failures.append(error)
    return failures
