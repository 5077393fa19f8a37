"""Printing journal entries, for people and as JSON."""

from collections.abc import AsyncIterator
from typing import Any

from tf_memory import Address, Change, Entry, JournalEntry, Run, Tenant
from tf_memory.masking import mask, mask_key
from tf_memory.model.times import to_iso
from tf_memory.past import Revision
from tf_memory_console.cli.json_fields import address_fields, entry_fields, optional_iso
from tf_memory_console.cli.session import Session
from tf_memory_console.cli.table import shortened
from tf_memory_console.iterators import take
from tf_memory_console.text import figures, history, labels, past

KEYS_SHOWN = 5
_LINES_SHOWN = 30
_LINE_WIDTH = 200


async def changes_in(
    tenant: Tenant, entry: JournalEntry, workflow: str | None
) -> AsyncIterator[Change]:
    async for change in tenant.journal.changes(entry):
        if workflow in (None, change.ref.workflow):
            yield change


async def print_entry(
    session: Session,
    tenant: Tenant,
    entry: JournalEntry,
    changes: list[Change] | None = None,
    *,
    of_key: bool = False,
    newest: bool = False,
) -> None:
    """An entry with these of its changes, or else its first few.

    Above the `newest` entry of a key, it says if the key was written since.
    """
    if changes is None:
        changes = await take(tenant.journal.changes(entry), KEYS_SHOWN)
    later = await tenant.journal.later_write(entry, changes[0]) if of_key and newest else None
    if session.settings.json:
        fields = _heading_fields(session, tenant.name, entry)
        if of_key and newest:
            fields["written_since"] = later is not None
        listed = [_change_fields(session, tenant.name, each) for each in changes]
        if listed and (of_key or entry.count == 1):
            fields |= listed[0]
        else:
            masked = any(each.get("masked") for each in listed)
            fields |= {"changes": listed} | ({"masked": True} if masked else {})
        session.out.json(fields)
        return
    if later is not None:
        session.out.line(history.later_write(later))
        session.out.line()
    _print_heading(session, tenant.name, entry)
    for change in changes:
        await _print_change(session, tenant.name, change, whole=False)
    if not of_key and 0 < len(changes) < entry.count:
        rest = session.command_line("history", "--id", entry.id, "-t", tenant.name)
        session.out.line((f"  and {entry.count - len(changes):,} more: {rest}", "muted"))


async def print_revision(session: Session, revision: Revision) -> None:
    """A change that a recorder saw, in the form of an entry that has no actor."""
    out, tenant = session.out, revision.address.tenant
    change = Change(revision.address.ref, revision.effect, revision.before, revision.after)
    if session.settings.json:
        fields = _heading_fields(
            session, tenant, JournalEntry("", revision.at, "", "write", count=1)
        )
        fields |= {"id": None, "actor": None} | _change_fields(session, tenant, change)
        fields |= {
            "exact": revision.exact,
            "in_gap": revision.in_gap,
            "run": _run_fields(revision.run),
        }
        out.json(
            fields | {"earliest": optional_iso(revision.earliest), "seen": to_iso(revision.seen)}
        )
        return
    out.line(("recorded", "accent"), f"  {past.when(revision)}  in {labels.name(tenant)}")
    for line in past.circumstances(revision):
        out.line("  ", *line)
    await _print_change(session, tenant, change, whole=False)


async def print_whole_entry(
    session: Session, tenant: Tenant, entry: JournalEntry, workflow: str | None
) -> None:
    """Every change with its whole diff; as JSON, a line for each."""
    heading, listed = _heading_fields(session, tenant.name, entry), False
    if not session.settings.json:
        _print_heading(session, tenant.name, entry)
    async for change in changes_in(tenant, entry, workflow):
        listed = True
        if session.settings.json:
            session.out.json(heading | _change_fields(session, tenant.name, change))
        else:
            await _print_change(session, tenant.name, change, whole=True)
    if session.settings.json and not listed:
        session.out.json(heading)


def _heading_fields(session: Session, tenant: str, entry: JournalEntry) -> dict[str, Any]:
    names = ("actor", "reason", "action", "summary", "count", "undoes", "undone_by", "confirmed")
    fields: dict[str, Any] = {"id": entry.id, "at": to_iso(entry.at), "tenant": tenant}
    fields |= {name: getattr(entry, name) for name in names}
    if not session.settings.reveal:
        fields["summary"] = entry.summary and mask_key(entry.summary)
        fields["reason"] = entry.reason and mask("", entry.reason).text
    return fields


def _run_fields(run: Run | None) -> dict[str, Any] | None:
    if run is None:
        return None
    times = {"started_at": optional_iso(run.started_at), "ended_at": optional_iso(run.ended_at)}
    return {"id": run.id, "status": run.status} | times


def _change_fields(session: Session, tenant: str, change: Change) -> dict[str, Any]:
    reveal = session.settings.reveal
    place = address_fields(Address(tenant, change.ref.workflow, change.ref.key), reveal=reveal)
    fields = place | {"effect": change.effect, "values_kept": change.has_values}
    fields |= {"erased": True} if change.erased else {}
    for side, row in (("before", change.before), ("after", change.after)):
        fields[side] = None
        if row is not None:
            whole = entry_fields(Entry.of(tenant, change.ref, row), reveal=reveal)
            fields[side] = {n: f for n, f in whole.items() if n == "masked" or n not in place}
            if whole.get("masked"):
                fields["masked"] = True
    return fields


def _print_heading(session: Session, tenant: str, entry: JournalEntry) -> None:
    out, reveal = session.out, session.settings.reveal
    out.line(
        (labels.name(entry.id), "warning"),
        f"  {figures.instant(entry.at)}  {labels.name(entry.actor)}  ",
        (labels.name(entry.action), "strong"),
        f" in {labels.name(tenant)}",
        history.status(entry),
    )
    if entry.reason:
        out.line(("  Reason: ", "muted"), history.reason(entry, reveal=reveal))
    if entry.count != 1 or (entry.summary and not entry.undoes):
        out.line("  ", history.extent(entry, reveal=reveal))


async def _print_change(session: Session, tenant: str, change: Change, *, whole: bool) -> None:
    out = session.out
    _, _, *path = await session.path(Address(tenant, change.ref.workflow, change.ref.key))
    out.line("  ", *path, (f"  {change.effect}", "muted"))
    lines = history.change_diff(change, reveal=session.settings.reveal, whole=whole)
    for line in lines if whole else history.first_lines(lines, _LINES_SHOWN):
        start = line if whole else line._replace(text=line.text[: _LINE_WIDTH * 2])
        [(text, role)] = history.diff_line(start)
        out.line("    ", (text if whole else shortened(text, _LINE_WIDTH), role))
