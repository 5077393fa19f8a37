"""`tf-memory ls`."""

from tf_memory import Glob, State
from tf_memory.find import matching
from tf_memory_console.cli import options
from tf_memory_console.cli.key_table import KeyTable
from tf_memory_console.cli.session import Session
from tf_memory_console.text import figures, labels


@options.command(
    [options.GLOB, options.EXPIRED, options.ONLY_TENANT, options.ONLY_WORKFLOW, options.REVEAL],
    ["ls 'lock:*' -s tenants/", "ls -t acme -w 'Order sync'", "ls --expired --json"],
)
async def run(session: Session, glob: str | None, expired: bool) -> None:
    """List live keys.

    GLOB covers workflows and records alike. In it * is any text, ? is one character, and \\ makes
    either literal. Quote it, or the shell will expand it.
    """
    pattern = None if glob is None else Glob(glob)
    state = State.EXPIRED if expired else State.LIVE
    with KeyTable(session) as table:
        for tenant, workflow in await session.scopes():
            with session.continue_on_error():
                await table.add_all(matching(tenant, pattern, workflow=workflow, state=state))
    total = figures.counted(table.count, "expired key" if expired else "key")
    if pattern is not None and not pattern.has_wildcards and not table.count:
        total += f". A pattern covers the whole key: try '*{labels.name(pattern.pattern)}*'"
    if session.out.is_terminal or not table.count:
        session.hint(f"{total}.")
