"""`tf-memory restore`."""

from functools import partial
from typing import Any

from tf_memory import CorruptError, InputError, MasterKeyError, StoreError, transfer
from tf_memory_console.cli import options, transfer_plan
from tf_memory_console.cli.session import KeyUse, Session

_BACKUP_KEY = options.value("--backup-key", "SOURCE", "The backup's key, if not --master-key.")


def _key_use(arguments: dict[str, Any]) -> KeyUse:
    """A plain backup has no use for the key, so it was meant for the store."""
    try:
        is_encrypted = transfer.is_encrypted_backup(arguments["folder"])
    except StoreError:  # the plan says what is wrong with it
        return KeyUse.EITHER
    return KeyUse.EITHER if is_encrypted else KeyUse.OPENS


@options.command(
    [options.local_path("folder", "DIR"), _BACKUP_KEY, *transfer_plan.OPTIONS],
    ["restore backups/2027-01-31 --dry-run", "restore backups/2027-01-31 -t acme --yes"],
    writing=True,
    creating=True,
    key_use=_key_use,
)
async def run(session: Session, folder: str, backup_key: str | None) -> None:
    """Bring tenants back to what a backup holds.

    Replacing keys, or removing those that are newer than the backup, needs --yes. A damaged or
    unfinished backup is refused before anything changes. An encrypted one is opened with
    --master-key, also if the store is plain.
    """
    keys = session.settings.keys
    key = keys.at(backup_key) or keys.of(session.store.choice)
    try:
        plan = await transfer_plan.make(
            session, partial(transfer.plan_restore, master_key=key), folder
        )
    except MasterKeyError as error:
        if backup_key is None and error.problem.endswith("the backup"):
            error.hint += " If that is not the store's, give it with --backup-key."
        raise
    except CorruptError as error:  # the backup, which is input; a damaged target is in the plan
        raise InputError(error.problem, error.hint) from error
    await transfer_plan.apply(session, plan, "Restored")
