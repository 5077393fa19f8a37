"""`tf-memory set`."""

from functools import partial

import click

from tf_memory import Address, ConflictError, Entry, InputError, Row, Selection
from tf_memory.model.checks import check_new_key
from tf_memory.model.times import Expiry, next_expiry
from tf_memory_console.cli import changes, options, stdin, targets
from tf_memory_console.cli.session import Session

_OPTIONS = [
    options.flag("--if-absent", "Leave a key that exists; in one tenant, status 3."),
    options.flag("--all-tenants", "Wherever the workflow is, after a preview."),
    options.flag("--erase", "Keep no copy of its earlier values; no undo."),
    options.YES,
]


@options.command(
    [options.KEY, options.VALUE, options.TTL, options.NO_TTL, *_OPTIONS, *options.SET_OPTIONS],
    [
        "set retry_count 0 -t acme -w 'Order sync' --reason 'ticket 4711'",
        "set paused true -w order-sync --ttl 2h",
        "set cursor:orders - -w order-sync < cursor.json",
        "set config - -w order-sync --erase < without-the-token.json",
        "set batch_size 100 -w 'Order sync' --all-tenants",
        "set flags -w order-sync -- --verbose",
    ],
    writing=True,
)
async def run(
    session: Session,
    key: str,
    value: str,
    ttl: str | None,
    no_ttl: bool,
    if_absent: bool,
    erase: bool,
) -> None:
    """Store a text exactly as typed.

    A VALUE of - is all of standard input, a last newline included. The key keeps its expiry.
    """
    if erase and (if_absent or session.settings.all_tenants):
        raise click.UsageError("--erase goes with neither --if-absent nor --all-tenants.")
    expiry = options.expiry(ttl, no_ttl)
    if session.settings.all_tenants:
        await _set_everywhere(session, key, value, expiry, if_absent)
        return
    _, address = await session.address(key)
    text = await stdin.value(session, address, value)
    write = session.operator.create if if_absent else partial(session.operator.set, erase=erase)
    try:
        receipt = await changes.change_one(
            session, address, "Set", partial(write, address, text, expiry=expiry), erase=erase
        )
    except ConflictError as error:
        error.hint = "It was left as it is." if if_absent else error.hint
        raise
    if receipt.id and receipt.before and value == "-" and not text:
        session.out.warn("Standard input was empty, and so is the value now.")


async def _set_everywhere(
    session: Session, key: str, value: str, expiry: Expiry, if_absent: bool
) -> None:
    from tf_memory.editing import check_stays_json
    from tf_memory_console.cli.key_table import KeyTable

    settings, chosen, broken_json = session.settings, Selection(), set()
    if settings.workflow is None or settings.create:
        raise click.UsageError("--all-tenants needs -w/--workflow, and creates no workflow.")
    places = await targets.scopes(session)
    text = await stdin.value(session, Address("", settings.workflow, key), value)
    check_new_key(key)
    with KeyTable(session, effects=True) as table:
        for tenant, workflow in places:
            with session.continue_on_error():
                address = Address(tenant.name, workflow, key)
                found, now = await tenant.entry(workflow, key), session.store.now()
                old = None if found is None or found.expired(now) else found
                if old is not None and if_absent:
                    continue
                row = Row(text, now, next_expiry(expiry, old.row if old else None, now))
                same = old is not None and old.row == row._replace(updated_at=old.row.updated_at)
                if old is None:
                    chosen.add_absent(address)
                else:
                    chosen.add(old)
                try:
                    check_stays_json(old.text if old else None, text)
                except InputError as error:
                    broken_json.add(f"{error.problem}.")
                if not settings.yes:
                    effect = "unchanged" if same else "replace" if old else "create"
                    new = Entry.of(tenant.name, address.ref, row)
                    await table.add_one(new, effect, replaces=None if same else old)
    session.out.warn(*sorted(broken_json))
    if await changes.confirm_preview(session, f"Set {targets.extent(chosen)}", len(chosen)):
        change = partial(session.operator.set_all, chosen, text, expiry=expiry)
        await changes.change_many(session, "Setting", "Set", change)
