"""`tf-memory watch`."""

import contextlib

from tf_memory import Entry, Event, Space, Trouble
from tf_memory.model.times import to_iso
from tf_memory_console.cli import options
from tf_memory_console.cli.json_fields import address_fields, entry_fields
from tf_memory_console.cli.session import Session
from tf_memory_console.cli.table import shortened
from tf_memory_console.text import figures, past, previews

_VALUE_WIDTH = 100


@options.command(
    [
        options.GLOB,
        options.flag("--changes-only", "Leave out the keys that are there at first."),
        *(options.ONLY_TENANT, options.ONLY_WORKFLOW, options.REVEAL),
    ],
    ["watch 'cursor:*' -t acme -w 'Order sync'", "watch --changes-only --json"],
    of_the_past=False,
)
async def run(session: Session, glob: str | None, changes_only: bool) -> None:
    """List keys, then each change as it is seen, until stopped.

    It sees the writes of any program: set, delete and expire. Of several quick writes to one key it
    may show only the last. A tenant that fails is reported, and watched again once it is back.
    """
    settings, out = session.settings, session.out
    chosen: dict[str, str | None] = {}
    if settings.tenant is not None or settings.workflow is not None:
        chosen = {tenant.name: workflow for tenant, workflow in await session.scopes()}
    workflows = [workflow for workflow in chosen.values() if workflow is not None]
    watched = session.store.watch(
        glob,
        tenants=list(chosen) or None,
        scopes=workflows or [Space.WORKFLOWS, Space.RECORDS],
        initial=not changes_only,
    )
    session.hint("Watching. Press Ctrl-C to stop.")
    async with contextlib.aclosing(watched):
        async for item in watched:
            if isinstance(item, Trouble):
                out.warn(past.trouble(item, reveal=settings.reveal))
            elif chosen.get(item.address.tenant) in (None, item.address.workflow):
                await (_print_json if settings.json else _print)(session, item)
                out.flush()


async def _print_json(session: Session, event: Event) -> None:
    reveal = session.settings.reveal
    if event.entry is None:
        fields = address_fields(event.address, reveal=reveal) | {"value": None}
    else:
        fields = entry_fields(event.entry, reveal=reveal)
    session.out.json({"event": event.kind.value} | fields | {"at": to_iso(event.at)})


async def _print(session: Session, event: Event) -> None:
    address, (kind, role) = event.address, past.kind(event)
    before = event.before and Entry.of(address.tenant, address.ref, event.before)
    old, new = (
        entry and shortened(previews.value(entry, session.settings.reveal)[0], _VALUE_WIDTH)
        for entry in (before, event.entry)
    )
    parts = [] if old is None else [(f"{old} → " if new is not None else f"was {old}", "muted")]
    start = (figures.instant(event.at), "muted"), "  ", (kind.ljust(6), role), "  "
    session.out.line(*start, *await session.path(address), "  ", *parts, new or "")
