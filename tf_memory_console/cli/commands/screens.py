"""The commands that open the console. No other module of the command line imports Textual."""

import asyncio

import click

from tf_memory import InputError
from tf_memory_console.cli import completion, options, reading
from tf_memory_console.cli.options import command
from tf_memory_console.cli.session import Session

_TENANT = click.Option(
    ["-t", "--tenant"], metavar="NAME", shell_complete=completion.tenants, help="Start here."
)


@command(
    "console",
    [
        _TENANT,
        options.WORKFLOW,
        options.LIVE,
        options.STORE,
        options.CONFIG,
        options.READ_ONLY,
    ],
    [
        "-s tenants/",
        "console -s tenants/ -t acme -w 'Order sync' -k lock:sync",
        "console --read-only",
    ],
)
@click.option(
    "-k", "--key", metavar="KEY", shell_complete=completion.keys, help="Start at this key."
)
def console_command(session: Session, key: str | None) -> None:
    """Browse and edit a store on a live screen."""
    settings = session.settings
    location, policy = settings.location, settings.config.policy
    if not reading.is_terminal():
        asyncio.run(_check_names(session))  # a typo is the more useful thing to hear of
        raise _no_terminal()
    from tf_memory_console.tui import run_console

    run_console(
        location,
        read_only=settings.read_only,
        policy=policy,
        live=settings.live,
        tenant=settings.tenant,
        workflow=settings.workflow,
        key=key,
    )


@command("demo", [options.READ_ONLY], ["demo"])
def demo_command(session: Session) -> None:
    """Try the console on a throwaway store with live traffic."""
    if not reading.is_terminal():
        raise _no_terminal()
    from tf_memory_console.tui import run_demo

    run_demo(read_only=session.settings.read_only)


async def _check_names(session: Session) -> None:
    async with session.opened(writing=False):
        await session.scopes()


def _no_terminal() -> InputError:
    return InputError(
        "The console needs a terminal",
        "Over ssh, add -t; in Docker, -it. For scripts, see the commands in: tf-memory --help",
    )
