"""`tf-memory demo`."""

import asyncio
import os

import click

import tf_memory
from tf_memory import InputError
from tf_memory_console.cli import options, stdin
from tf_memory_console.cli.session import Session
from tf_memory_console.text import stores


@options.command(
    [options.local_path("folder", "[DIR]", required=False), options.READ_ONLY],
    ["demo", "demo tenants/"],
)
def run(session: Session, folder: str | None) -> None:
    """Try the console on a throwaway store with live traffic.

    With DIR, a new or empty folder, it writes that store there and ends, so that you can try the
    other commands. Its last day is recorded, and it has no traffic.
    """
    if folder is not None:
        if session.settings.read_only:
            raise click.UsageError("Give DIR or --read-only, not both.")
        asyncio.run(_write(session, os.path.abspath(folder) + os.sep))
        return
    stdin.require_terminal()
    from tf_memory_console.tui import run_demo

    run_demo(read_only=session.settings.read_only)


async def _write(session: Session, folder: str) -> None:
    from tf_memory.past import Recorder
    from tf_memory_console import demo

    async with tf_memory.open(folder, master_key=False) as store:
        recording = Recorder(store).folder
        if await asyncio.to_thread(recording.exists) and not await store.exists():
            raise InputError(
                f"{recording} would be the demo's recording, and is there already",
                "Remove it if it is an earlier demo's, or choose another folder.",
            )
        await demo.seed(folder, session.clock, recording)
        session.out.line(("Wrote", "good"), " the sample store. Start with:")
        session.out.line(stores.command_line(store, "doctor"))
