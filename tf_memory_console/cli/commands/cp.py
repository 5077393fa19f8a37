"""`tf-memory cp`."""

from typing import Any

from tf_memory_console.cli import moves, options
from tf_memory_console.cli.session import Session


@options.command(
    moves.OPTIONS,
    [
        "cp config -t acme -w 'Order sync' --to-tenant globex",
        "cp cursor -t acme -w sync --to-key cursor:before-fix --yes",
    ],
    writing=True,
)
async def run(session: Session, **arguments: Any) -> None:
    """Copy keys to another tenant, workflow or name.

    They keep their bytes and expiry. In another tenant they go to the workflow of the same name.
    Without --yes it previews, with what would be replaced, and asks only on a terminal.
    """
    await moves.run(session, copy=True, **arguments)
