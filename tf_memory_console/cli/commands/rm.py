"""`tf-memory rm`."""

from functools import partial

from tf_memory_console.cli import changes, options, targets
from tf_memory_console.cli.missing_key import missing_key_hint
from tf_memory_console.cli.session import Session
from tf_memory_console.text import reports

_ERASE = options.flag("--erase", "Leave no trace of its name or values; no undo.")


@options.command(
    [_ERASE, *targets.OPTIONS],
    [
        "rm lock:sync -t acme -w 'Order sync' --reason 'ticket 4711'",
        "rm --match 'alerted:*' --all-tenants",
        "rm --match 'alerted:*' -t acme --yes",
        "rm api_token -w sync --erase",
    ],
    writing=True,
)
async def run(session: Session, key: str | None, match: str | None, erase: bool) -> None:
    """Delete a key, or all that match a pattern.

    A missing key is no error. With --match and no --yes it previews, and asks only on a terminal.
    Keys that change after the preview are skipped. An erase also covers expired keys, and the
    journal's copies of deleted ones.
    """
    targets.check(session, key, match)
    verb = "Erase" if erase else "Delete"
    if key is not None:
        address, target = await targets.one_key(session, key)
        delete = partial(session.operator.delete, target, erase=erase)
        done = await changes.change_one(
            session, address, f"{verb}d", delete, erase=erase, deleting=True
        )
        if done.id is None and not erase and not session.settings.json:
            is_pattern = "*" in key or "?" in key
            session.hint(
                "For a pattern, use --match."
                if is_pattern
                else await missing_key_hint(session, address)
            )
        return
    assert match is not None
    chosen = await targets.matching_keys(session, match, deleting=True, erase=erase)
    if erase and len(chosen):
        session.out.warn(reports.NO_UNDO)
    if await changes.confirm_preview(session, f"{verb} {targets.extent(chosen)}", len(chosen)):
        change = partial(session.operator.delete_all, chosen, erase=erase, summary=match)
        await changes.change_many(session, "Deleting", f"{verb}d", change)
