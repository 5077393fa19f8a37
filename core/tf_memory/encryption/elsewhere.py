"""The copies of a store's values that this user keeps outside it: recordings and drafts."""

from collections.abc import Awaitable, Callable
from functools import partial

from tf_memory.admin.bulk import Report
from tf_memory.engine.gateway import Gateway
from tf_memory.journal.kept_drafts import KeptDrafts
from tf_memory.model.errors import BusyError, StorageError, StoreError
from tf_memory.recording import access, encryption
from tf_memory.recording.file import Recording
from tf_memory.sealing.master_key import MasterKey


async def convert(gateway: Gateway, master: MasterKey, report: Report, *, sealing: bool) -> None:
    """Encrypt or decrypt them, and report those that were not reached."""
    if (record := await gateway.encryption()) is None:
        return
    key = await master.unlock(record, afresh=sealing)
    work = partial(encryption.encrypt, master=master) if sealing else encryption.decrypt
    outcome = "It may keep plain values, or another key" if sealing else "It stays as it was"
    note_missed(report, await in_each_recording(gateway, work), outcome)
    report.remains += KeptDrafts(gateway).convert(key, sealing=sealing)


async def decrypt_recordings(gateway: Gateway) -> Report | None:
    """Those of a plain store. None if none is encrypted; raises if none of those opens."""

    async def decrypt(recording: Recording) -> None:
        report.applied += await encryption.decrypt(recording)

    report = Report()
    errors = await in_each_recording(gateway, decrypt)
    if errors and not report.applied:
        raise errors[0]
    note_missed(report, errors, "It stays as it was")
    return report if report.applied else None


def note_missed(report: Report, errors: list[StoreError], outcome: str) -> None:
    """A recording that a second run may reach leaves the job unfinished. No other holds it up."""
    for error in errors:
        if type(error) in (BusyError, StorageError):
            report.failures.append(error)
        else:
            report.remains.append(f"{error.problem}. {outcome}.")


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
