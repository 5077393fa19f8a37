"""The journal as lines: who changed what, when and why, with a diff."""

import asyncio
from collections.abc import AsyncIterator
from typing import TypeVar

from tf_memory import Address, Change, JournalEntry
from tf_memory_console import figures
from tf_memory_console.tui import values, wording
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.theme import Line, Span

T = TypeVar("T")

_CHANGES_SHOWN = 50
_DIFF_LINES = 200
_RECENT = 5


async def first(items: AsyncIterator[T], limit: int) -> list[T]:
    found = []
    async for item in items:
        found.append(item)
        if len(found) == limit:
            break
    return found


def action(entry: JournalEntry) -> Span:
    state = " (undone)" if entry.undone_by else "" if entry.confirmed else " (unconfirmed)"
    return wording.name(entry.action) + state, "muted" if entry.undone_by else "accent"


def heading(entry: JournalEntry, now: int) -> list[Line]:
    who = [action(entry), (" by ", "muted"), (wording.name(entry.actor), "strong")]
    when = f" · {wording.age(entry.at, now)} · {figures.instant(entry.at)}"
    why = [("Reason: ", "muted"), (wording.reason(entry.reason), "text")]
    return [[*who, (when, "muted")], *([why] if entry.reason else [])]


async def of_key(session: Session, address: Address, reveal: bool) -> list[Line]:
    journal, now = session.store.tenant(address.tenant).journal, session.store.now()
    lines: list[Line] = []
    found = await first(journal.of_key(address.workflow, address.key), _CHANGES_SHOWN)
    for entry, change in found:
        lines += [*heading(entry, now), *await _diff(change, reveal), []]
    if len(found) == _CHANGES_SHOWN:
        lines.append([("Older changes are in the tenant's history: press H.", "muted")])
    if not found:
        lines.append([("No operator has changed this key.", "muted")])
        if recent := await first(journal.entries(), _RECENT):
            lines += [[], [("Latest in this tenant (H shows all):", "muted")]]
        for entry in recent:
            lines += [[(await subject(session, address.tenant, entry), "text")]]
            lines += heading(entry, now)
    return lines


async def subject(session: Session, tenant: str, entry: JournalEntry) -> str:
    """What an entry was about, in a few words."""
    if entry.count == 1:
        for change in await first(session.store.tenant(tenant).journal.changes(entry), 1):
            return wording.key(change.ref.key)
    about = f": {wording.key(entry.summary)}" if entry.summary else ""
    return figures.counted(entry.count, "key") + about


async def of_entry(
    session: Session, tenant: str, entry: JournalEntry, *, reveal: bool = False, back: bool = False
) -> list[Line]:
    """What an entry did, key by key; with `back`, what undoing it would do."""
    changes = await first(session.store.tenant(tenant).journal.changes(entry), _CHANGES_SHOWN)
    lines: list[Line] = []
    for change in changes:
        address = Address(tenant, change.ref.workflow, change.ref.key)
        lines += [session.path(address, reveal=reveal), *await _diff(change, reveal, back)]
    if (more := entry.count - len(changes)) > 0:
        rest = f"… and {more:,} more" if changes else wording.sentence(entry.summary or "")
        lines.append([(rest, "muted")])
    return lines


async def _diff(change: Change, reveal: bool, back: bool = False) -> list[Line]:
    if not change.has_values:
        return [[(f"  {change.effect}; the values are not kept", "muted")]]
    rows = (change.after, change.before) if back else (change.before, change.after)
    lines = await asyncio.to_thread(values.changes, change.ref.key, *rows, reveal)
    more = len(lines) - _DIFF_LINES
    return [*lines[:_DIFF_LINES], *([[(f"  … {more:,} more lines", "muted")]] * (more > 0))]
