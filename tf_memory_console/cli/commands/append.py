"""`tf-memory append`."""

from functools import partial

from tf_memory_console.cli import changes, options, stdin
from tf_memory_console.cli.session import Session

_SEPARATOR = options.value("--separator", "TEXT", "In place of a newline.", default="\n")


@options.command(
    [options.KEY, options.VALUE, _SEPARATOR, options.TTL, options.NO_TTL, *options.SET_OPTIONS],
    ["append errors 'timeout at 09:14' -w digest", "append seen 42 -w sync --separator ,"],
    writing=True,
)
async def run(
    session: Session, key: str, value: str, separator: str, ttl: str | None, no_ttl: bool
) -> None:
    """Add to the end of a key's text, or create the key.

    A VALUE of - is all of standard input. The key keeps its expiry.
    """
    expiry = options.expiry(ttl, no_ttl)
    _, address = await session.address(key)
    text = await stdin.value(session, address, value)
    append = partial(session.operator.append, address, text, separator=separator, expiry=expiry)
    await changes.change_one(session, address, "Appended to", append)
