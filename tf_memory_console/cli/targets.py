"""What `rm` and `expire` act on: one key, or all that match a pattern."""

from collections.abc import AsyncIterator

import click

from tf_memory import Address, ConflictError, Entry, Glob, Selection, Tenant
from tf_memory.cautions import Cautions
from tf_memory_console.cli import options
from tf_memory_console.cli.json_fields import row_tag
from tf_memory_console.cli.session import Session
from tf_memory_console.text import reports

OPTIONS = [
    options.OPTIONAL_KEY,
    options.value("--match", "GLOB", "In place of KEY: every live key that matches."),
    options.flag("--all-tenants", "With --match: in every tenant."),
    options.value("--if-row", "TAG", "Only if KEY is still as the doctor saw it."),
    *(options.YES, options.TENANT, options.WORKFLOW, *options.CHANGE_OPTIONS),
]


def check(session: Session, key: str | None, match: str | None) -> None:
    """Raises UsageError unless the options name either one key or a pattern."""
    settings = session.settings
    options.either({"--if-row": settings.if_row, "--match": match})
    if options.either({"KEY": key, "--match": match}) is None:
        raise click.UsageError("Give a KEY, or a pattern with --match.")
    if settings.all_tenants and (match is None or settings.tenant is not None):
        raise click.UsageError("--all-tenants goes with --match, in place of -t/--tenant.")


async def one_key(session: Session, key: str) -> tuple[Address, Address | Entry]:
    """The key's address, and the target of the change: with --if-row, exactly that row."""
    tenant, address = await session.address(key)
    if session.settings.if_row is None:
        return address, address
    entry = await tenant.entry(address.workflow, key)
    if entry is None or row_tag(entry) != session.settings.if_row:
        raise ConflictError(
            "The key has changed since the doctor saw it, so nothing was written",
            "Run the doctor again.",
        ).at(address.tenant, address.ref)
    return address, entry


async def scopes(session: Session) -> list[tuple[Tenant, str | None]]:
    """Where a change of many keys applies: in one tenant, unless --all-tenants was given."""
    creating = session.can_create, session.settings.create
    session.can_create = session.settings.create = False  # the keys to change must be there
    await choose_tenant(session)
    found = await session.scopes()
    session.can_create, session.settings.create = creating
    return found


async def choose_tenant(session: Session) -> None:
    """Afterwards the settings name one, unless --all-tenants was given."""
    settings = session.settings
    if settings.all_tenants and settings.tenant is not None:
        raise click.UsageError("Give -t/--tenant or --all-tenants, not both.")
    if settings.yes:
        session.require_writable()
    await session.store.require_exists()
    if not settings.all_tenants:
        settings.tenant = (await session.tenant(or_else="--all-tenants")).name


async def matching_keys(
    session: Session, match: str, *, deleting: bool, erase: bool = False
) -> Selection:
    """The rows that match, as they are now. They are listed unless --yes was given."""
    from tf_memory.find import Trace, matching, traces
    from tf_memory_console.cli.key_table import KeyTable

    glob, chosen, warnings = Glob(match), Selection(), []
    places = await scopes(session)

    async def choose(found: AsyncIterator[Entry | Trace]) -> AsyncIterator[Entry]:
        """Gives the stored keys that are to be listed."""
        async for each in found:
            entry, address = each if isinstance(each, Entry) else each.entry, each.address
            if deleting or address.workflow is not None:  # a record has no TTL
                chosen.add(each)
                progress(len(chosen), 0)
                if entry is None:
                    past.add(each)
                    continue
                cautions.add(entry.ref, deleting=deleting)
                if not session.settings.yes:
                    yield entry

    with KeyTable(session) as table, session.out.progress("Found") as progress:
        for tenant, workflow in places:
            with session.continue_on_error():
                cautions, past = Cautions(tenant), Selection()
                search = traces if erase else matching
                await table.add_all(choose(search(tenant, glob, workflow=workflow)))
                for address in () if session.settings.yes else past:
                    await table.add_past(address)
                warnings += await cautions.sentences()
    session.out.warn(*warnings)
    return chosen


def extent(chosen: Selection) -> str:
    return reports.extent(len(chosen), len(chosen.tenants()))
