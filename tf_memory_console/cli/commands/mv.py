"""`tf-memory mv`."""

from typing import Any

from tf_memory_console.cli import moves, options
from tf_memory_console.cli.session import Session


@options.command(
    moves.OPTIONS,
    [
        "mv '*' -t acme -w 3xMGaxgDsW4KUk3cq5FI8 --to-workflow 'Order sync'",
        "mv cursor -w 'Order sync' --all-tenants --to-key cursor:orders --yes",
        "mv 'customer:cus_8841:*' -t acme --to-tenant globex",
    ],
    writing=True,
)
async def run(session: Session, **arguments: Any) -> None:
    """Move or rename keys.

    As cp, and the keys leave their old place: within a tenant in the same commit, and otherwise
    only once they have arrived. If it is interrupted, run it again.
    """
    await moves.run(session, copy=False, **arguments)
