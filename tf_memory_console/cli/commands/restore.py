"""`tf-memory restore`."""

from tf_memory import CorruptError, InputError, transfer
from tf_memory_console.cli import options, transfer_plan
from tf_memory_console.cli.session import Session


@options.command(
    [options.local_path("folder", "DIR"), *transfer_plan.OPTIONS],
    ["restore backups/2027-01-31 --dry-run", "restore backups/2027-01-31 -t acme --yes"],
    writing=True,
    creating=True,
)
async def run(session: Session, folder: str) -> None:
    """Bring tenants back to what a backup holds.

    Replacing keys, or removing those that are newer than the backup, needs --yes. A damaged or
    unfinished backup is refused before anything changes.
    """
    try:
        plan = await transfer_plan.make(session, transfer.plan_restore, folder)
    except CorruptError as error:  # the backup, which is input; a damaged target is in the plan
        raise InputError(error.problem, error.hint) from error
    await transfer_plan.apply(session, plan, "Restored")
