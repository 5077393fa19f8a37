"""`tf-memory diff`."""

import contextlib
from collections import Counter
from dataclasses import replace
from typing import Any

import click

from tf_memory import Address, MasterKeyError, Store, StoreError, config
from tf_memory.model.times import parse_past
from tf_memory.transfer import Difference, compare
from tf_memory_console.cli import completion, options
from tf_memory_console.cli.exit_status import ExitStatus
from tf_memory_console.cli.json_fields import address_fields, entry_fields
from tf_memory_console.cli.session import Session
from tf_memory_console.cli.table import Column, Table
from tf_memory_console.master_keys import key_option
from tf_memory_console.text import differences, labels, plain
from tf_memory_console.text.figures import counted

_OPTIONS = [
    options.value("--with-tenant", "NAME", "With this tenant.", shell_complete=completion.tenants),
    options.value(
        "--with other", "STORE", "With this store, or backup.", shell_complete=completion.stores
    ),
    options.value("--with-key", "SOURCE", "That store's master key, if it is another."),
    options.value("--since", "TIME", "With the store as it was recorded then."),
    *(options.ONLY_TENANT, options.ONLY_WORKFLOW, options.REVEAL),
]
_LINES_SHOWN = 30


@options.command(
    [options.GLOB, *_OPTIONS],
    [
        "diff -t acme --with-tenant globex -w 'Order sync'",
        "diff 'cursor:*' --with backups/monday",
        "diff --since 02:00 -t acme",
        "diff -s tenants/ --with postgresql://tf@db.example.com/state --json",
    ],
    key_use=options.either_side_if("other"),
)
async def run(
    session: Session,
    glob: str | None,
    with_tenant: str | None,
    other: str | None,
    with_key: str | None,
    since: str | None,
) -> None:
    """Compare with another tenant, store, backup or time.

    A key is added if only this side has it, removed if only the other has, and changed if its value
    differs or it expires on one side only. When it was written does not count. Workflows are
    matched by name, else by id. The status is 1 if anything differs.
    """
    if options.either({"--with": other, "--since": since}) is None and with_tenant is None:
        raise click.UsageError("Give --with-tenant, --with or --since.")
    if with_key is not None and other is None:
        raise click.UsageError("--with-key goes with --with.")
    settings, counts = session.settings, Counter[str]()
    async with contextlib.AsyncExitStack() as stack:
        theirs = session.store
        if other is not None:
            theirs = await _enter_other(session, stack, other, with_key)
        elif since is not None:
            theirs = session.store.at(parse_past(since, session.store.present.now()))
            await stack.enter_async_context(theirs)
        sides = "theirs → ours" if since is None else "then → now"
        columns = [Column("effect"), Column("key"), Column(sides, elastic=True)]
        table = stack.enter_context(Table(session.out, columns, ("tenant", "workflow")))
        async for found in compare(
            session.store,
            theirs,
            glob,
            tenant=settings.tenant,
            with_tenant=with_tenant,
            workflow=settings.workflow,
            progress=stack.enter_context(session.out.progress("Compared")),
        ):
            if isinstance(found, StoreError):
                session.tenant_failed(found)
                continue
            counts[found.effect] += 1
            session.raise_status(ExitStatus.FINDINGS)
            if settings.json:
                session.out.json(_fields(found, settings.reveal))
            else:
                _add_rows(table, found, settings.reveal)
    parts = ", ".join(f"{count:,} {effect}" for effect, count in sorted(counts.items()))
    total = f"{counted(counts.total(), 'difference')}: {parts}." if counts else "No differences."
    session.hint(f"{total} {differences.RULE}")


async def _enter_other(
    session: Session, stack: contextlib.AsyncExitStack, location: str, key: str | None
) -> Store:
    choice, settings = config.choose_store(location), session.settings
    choice = choice if key is None else replace(choice, master_key=key)
    store = await settings.keys.open_other(
        choice, settings.keys.of(settings.choice), read_only=True, clock=session.clock
    )
    try:
        return await stack.enter_async_context(store)
    except MasterKeyError as error:
        error.problem = f"{error.problem}, for {store.location}"
        key_option(error, "--with-key")
        raise


def _add_rows(table: Table, found: Difference, reveal: bool) -> None:
    """A row for each field. In a pipe each repeats its key, for grep."""
    workflow = found.workflow_label
    place = labels.name(found.tenant), "(records)" if workflow is None else labels.name(workflow)
    key = labels.key(found.entry.key, reveal=reveal, whole=True)
    lines = differences.details(found, reveal=reveal, limit=_LINES_SHOWN)
    for number, line in enumerate(lines):
        lead = [differences.effect(found), (key, "strong")]
        last = line[0] if len(line) == 1 else (plain(line), "text")
        table.add([*(["", ""] if number and table.has_headings else lead), last], place)


def _fields(found: Difference, reveal: bool) -> dict[str, Any]:
    before, after = (
        entry and entry_fields(entry, reveal=reveal) for entry in (found.before, found.after)
    )
    fields = entry_fields(found.entry, reveal=reveal)
    fields |= address_fields(Address(found.tenant, found.workflow, found.entry.key), reveal=reveal)
    changed = found.fields(reveal=reveal) if found.value_differs else None
    return fields | {
        "effect": found.effect.value,
        "workflow_name": found.workflow_name,
        "before": before,
        "after": after,
        "fields": None if changed is None else [field._asdict() for field in changed],
    }
