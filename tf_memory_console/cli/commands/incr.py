"""`tf-memory incr`."""

from functools import partial

import click

from tf_memory import parse_number
from tf_memory.model.times import parse_ttl
from tf_memory_console.cli import changes, options
from tf_memory_console.cli.session import Session

_AMOUNT = click.Argument(["amount"], required=False)
_BY = options.value("--by", "AMOUNT", "The amount, as an option.")
_TTL = options.value("--ttl", "TTL", "A new key's, such as 24h; +1h extends any key's.")


@options.command(
    [options.KEY, _AMOUNT, _BY, _TTL, *options.SET_OPTIONS],
    ["incr retry_count -w sync", "incr retry_count -5 -w sync", "incr spend 0.25 -w ai --ttl 30d"],
    writing=True,
)
async def run(
    session: Session, key: str, amount: str | None, by: str | None, ttl: str | None
) -> None:
    """Add to a number exactly, and print the sum.

    AMOUNT is 1 unless given, and can be negative or a decimal. A missing key counts as 0.
    """
    typed = options.either({"AMOUNT": amount, "--by": by})
    number = 1 if typed is None else parse_number(typed)
    expiry = None if ttl is None else parse_ttl(ttl)
    _, address = await session.address(key)
    increment = partial(session.operator.increment, address, number, ttl=expiry)
    await changes.change_one(session, address, "Added to", increment, prints_value=True)
