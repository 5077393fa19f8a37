"""`tf-memory copy`."""

from functools import partial

import click

import tf_memory
from tf_memory import transfer
from tf_memory_console.cli import completion, options, transfer_plan
from tf_memory_console.cli.session import Session
from tf_memory_console.text import reports


@options.command(
    [
        click.Argument(["to"], shell_complete=completion.stores),
        options.flag("--follow", "Keep TO as a standby, until stopped or promoted."),
        options.value(
            "--accept", "TENANT", "With --follow: take this tenant as it is now.", multiple=True
        ),
        *transfer_plan.OPTIONS,
    ],
    [
        "copy postgresql://tf@db.example.com/state -s tenants/",
        "copy staging/ -t acme --yes",
        "copy postgresql://tf@db.example.com/standby -s tenants/ --follow",
    ],
)
async def run(session: Session, to: str, follow: bool, accept: tuple[str, ...]) -> None:
    """Copy the store into another, on any backend.

    The copy is exact and is read back. Run again, it also carries what was deleted or erased
    since. To replace, remove or erase keys in TO needs --yes. With --accept, a follower goes on
    although that tenant is gone, empty or another.
    """
    if accept and not follow:
        raise click.UsageError("--accept goes with --follow.")
    session.if_interrupted = reports.NOTHING_CHANGED
    source = session.store
    async with tf_memory.open(to, clock=session.clock, writable=session.settings.write) as target:
        session.switch_store(target)
        if follow:
            from tf_memory_console.cli import following

            await following.follow(session, source, accept)
            return
        plan = await transfer_plan.make(session, partial(transfer.plan_copy, source))
        await transfer_plan.apply(session, plan, "Copied")
