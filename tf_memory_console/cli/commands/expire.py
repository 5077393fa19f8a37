"""`tf-memory expire`."""

from functools import partial

import click

from tf_memory import KEEP, MissingKeyError
from tf_memory.model.times import Extend, next_expiry
from tf_memory_console.cli import changes, options, targets
from tf_memory_console.cli.missing_key import no_such_key
from tf_memory_console.cli.session import Session

_WHEN = click.Argument(["when"], metavar="[TTL]", required=False)
_DONE = "Set the TTL of"


@options.command(
    [options.TTL, options.NO_TTL, *targets.OPTIONS, _WHEN],
    [
        "expire lock:sync 15m -t acme -w 'Order sync'",
        "expire cursor:orders never -w sync",
        "expire --match 'alerted:*' +24h -t acme",
    ],
    writing=True,
)
async def run(
    session: Session,
    key: str | None,
    match: str | None,
    when: str | None,
    ttl: str | None,
    no_ttl: bool,
) -> None:
    """Change when a key expires, and nothing else.

    TTL is a duration from now, such as 90s, 24h or 7d; a time, such as 2027-01-31T09:00Z; +1h, to
    extend each key's own expiry; or never. With --match it previews as rm does.
    Records have no TTL.
    """
    if match is not None and when is None:
        key, when = None, key
    targets.check(session, key, match)
    expiry = options.expiry(options.either({"TTL": when, "--ttl": ttl}), no_ttl)
    if expiry is KEEP:
        raise click.UsageError("Give a TTL, such as 24h, +1h or never.")
    if key is not None:
        address, target = await targets.one_key(session, key)
        expire = partial(session.operator.expire, target, expiry)
        try:
            await changes.change_one(session, address, _DONE, expire)
        except MissingKeyError:
            raise await no_such_key(session, address) from None
        return
    assert match is not None
    next_expiry(expiry, None, session.store.now())  # refused ahead of the preview
    chosen = await targets.matching_keys(session, match, deleting=False)
    action = f"Set the TTL of {targets.extent(chosen)}"
    if await changes.confirm_preview(session, action, len(chosen)):
        change = partial(session.operator.expire_all, chosen, expiry, summary=match)
        repeatable = not isinstance(expiry, Extend)
        await changes.change_many(session, "Changing", _DONE, change, repeatable=repeatable)
