"""`tf-memory console`."""

import asyncio

from tf_memory_console.cli import completion, options, stdin
from tf_memory_console.cli.session import Session
from tf_memory_console.text.figures import Zone

_TENANT = options.tenant("Start in this tenant.")
_WORKFLOW = options.workflow("Start in this workflow.")
_KEY = options.value("-k --key", "KEY", "Start at this key.", shell_complete=completion.keys)


@options.command(
    [_TENANT, _WORKFLOW, _KEY, *options.STORE_OPTIONS, options.AT, options.LIVE],
    [
        "-s tenants/",
        "console -s tenants/ -t acme -w 'Order sync' -k lock:sync",
        "console --read-only",
    ],
)
def run(session: Session, key: str | None) -> None:
    """Browse and edit a store on a live screen."""
    settings = session.settings
    settings.require_config()
    if not stdin.is_terminal():
        asyncio.run(_check_names(session))  # report a wrong name before the missing terminal
    stdin.require_terminal()
    from tf_memory_console.tui import run_console

    run_console(
        settings.choice,
        read_only=settings.read_only,
        config_file=settings.config_file,
        master_key=settings.master_key,
        live=settings.live,
        writable=settings.write,
        tenant=settings.tenant,
        workflow=settings.workflow,
        key=key,
        at=settings.time(session.clock(), local=Zone.starts_local()),
    )


async def _check_names(session: Session) -> None:
    async with session.opened(writing=False):
        await session.scopes()
