"""`tf-memory backup`."""

from tf_memory import InputError, transfer
from tf_memory_console.cli import options
from tf_memory_console.cli.session import Session
from tf_memory_console.text import labels
from tf_memory_console.text.figures import counted, size


@options.command(
    [options.local_path("folder", "DIR"), options.ONLY_TENANT, options.ENCRYPT_WITH],
    [
        "backup backups/2027-01-31",
        "backup acme/ -t acme",
        "backup safe/ --encrypt-with keychain:backups",
    ],
    key_use=options.either_side_if("encrypt_with"),
)
async def run(session: Session, folder: str, encrypt_with: str | None) -> None:
    """Save a consistent copy of a live store.

    DIR is a new or empty folder. The backup holds keys and journal, is private to you, and is read
    back before it is called done. That of an encrypted store is encrypted, by default with its key.
    """
    session.if_interrupted = "No backup was made."
    if not await session.store.tenants():  # in cron, an empty backup would pass for a good one
        raise InputError(
            f"{session.store.location} has no tenants to back up",
            "Check the location, and that its volume is mounted.",
        )
    with session.out.progress("Saving and verifying") as progress:
        saved = await transfer.backup(
            session.store,
            folder,
            tenant=session.settings.tenant,
            encrypt_with=session.settings.keys.at(encrypt_with),
            progress=progress,
        )
    session.if_interrupted = "The backup was made."
    session.tenant_failed(*saved.failures)
    fields = {"folder": str(saved.folder), "tenants": saved.tenants, "keys": saved.keys}
    fields |= {"bytes": saved.bytes, "complete": saved.complete} | (
        {"encrypted": True} if saved.encrypted else {}
    )
    fields |= {"damaged": saved.damaged} if saved.damaged else {}
    keys = f"{counted(saved.keys, 'key')} of {counted(len(saved.tenants), 'tenant')}"
    about = size(saved.bytes) + ", encrypted" * saved.encrypted
    where = f"({about}) in {labels.name(str(saved.folder), whole=True)}"
    session.result(fields, ("Saved and verified", "good"), f" {keys} {where}")
    await session.met_damage(saved.damaged, saved.damaged_keys)
    if not (saved.complete or session.settings.json):
        session.out.warn(f"The backup lacks {counted(len(saved.failures), 'tenant')}.")
