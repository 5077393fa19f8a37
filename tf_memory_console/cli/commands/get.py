"""`tf-memory get`. Scripts call it in loops, so it loads nothing that a plain hit does not need."""

from tf_memory.model.sealed import damaged_value
from tf_memory_console.cli import options
from tf_memory_console.cli.session import Session
from tf_memory_console.text.visible import visible


@options.command(
    [options.KEY, options.TENANT, options.WORKFLOW, options.ALWAYS_REVEALED],
    ["get cursor:orders -t acme -w 'Order sync'", "get main-session-id --json"],
)
async def run(session: Session, key: str) -> None:
    """Print a key's exact text.

    Only on a terminal is a newline added, and are control characters made visible. Nothing is
    masked.
    """
    tenant, address = await session.address(key)
    entry = await tenant.entry(address.workflow, key)
    if entry is None or entry.expired(session.store.now()):
        from tf_memory_console.cli.missing_key import no_such_key

        raise await no_such_key(session, address, entry)
    if entry.is_damaged:
        raise damaged_value().at(entry.tenant, entry.ref)
    if session.settings.json:
        from tf_memory_console.cli.key_table import entry_json

        session.out.json(await entry_json(session, entry, reveal=True))
    elif session.out.is_terminal:
        session.out.line(visible(entry.text, multiline=True, edges=False))
    else:
        session.out.write(entry.text.encode("utf-8", "surrogateescape"))
