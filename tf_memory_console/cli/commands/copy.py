"""`tf-memory copy`."""

from functools import partial

import click

import tf_memory
from tf_memory import MasterKey, MasterKeyError, Store, config, encryption, transfer
from tf_memory_console.cli import completion, options, transfer_plan
from tf_memory_console.cli.session import Session
from tf_memory_console.master_keys import key_option
from tf_memory_console.text import reports


@options.command(
    [
        click.Argument(["to"], shell_complete=completion.stores),
        options.flag("--follow", "Keep TO as a standby, until stopped or promoted."),
        options.value(
            "--accept", "TENANT", "With --follow: take this tenant as it is now.", multiple=True
        ),
        options.ENCRYPT_WITH,
        *transfer_plan.OPTIONS,
    ],
    [
        "copy postgresql://tf@db.example.com/state -s tenants/",
        "copy staging/ -t acme --yes",
        "copy postgresql://tf@db.example.com/standby -s tenants/ --follow",
    ],
    key_use=options.either_side_if("encrypt_with"),
)
async def run(
    session: Session, to: str, follow: bool, accept: tuple[str, ...], encrypt_with: str | None
) -> None:
    """Copy the store into another, on any backend.

    The copy is exact and is read back. Run again, it also carries what was deleted or erased
    since. To replace, remove or erase keys in TO needs --yes. With --accept, a follower goes on
    although that tenant is gone, empty or another. The copy of an encrypted store is encrypted, by
    default with the same key.
    """
    if accept and not follow:
        raise click.UsageError("--accept goes with --follow.")
    session.if_interrupted = reports.NOTHING_CHANGED
    source = session.store
    choice, settings = config.choose_store(to), session.settings
    given = choice.master_key if encrypt_with is None else encrypt_with
    key = settings.keys.at(given) or await _key_if_encrypted(source)
    async with tf_memory.open(
        choice, clock=session.clock, writable=settings.write, master_key=key or False
    ) as target:
        await _require_its_key(target)
        session.switch_store(target)
        if follow:
            from tf_memory_console.cli import following

            await following.follow(session, source, accept)
            return
        plan = await transfer_plan.make(session, partial(transfer.plan_copy, source))
        await transfer_plan.apply(session, plan, "Copied")


async def _key_if_encrypted(source: Store) -> MasterKey | None:
    """A plain store can have a key for its recording."""
    if source.master_key and source.as_of is None and not await encryption.state_of(source):
        return None
    return source.master_key


async def _require_its_key(target: Store) -> None:
    """The library's errors would read as if they were about the source and --master-key."""
    try:
        await target.exists()
    except MasterKeyError as error:
        error.problem = f"{error.problem}, for the target"
        if error.argument and target.master_key is not None:
            error.problem = f"The copy is to be encrypted, but {target.location} is not"
            error.hint = "Run tf-memory encryption enable on it first, or copy to a new store."
        key_option(error, "--encrypt-with")
        raise
