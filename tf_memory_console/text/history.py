"""Journal entries, and the diffs of their changes."""

from tf_memory import Change, JournalEntry, LaterWrite, Row
from tf_memory.editing import DiffLine, brief_diff, diff
from tf_memory.masking import mask
from tf_memory.model.sealed import is_damaged
from tf_memory_console.text import Line, Span, figures, labels, previews
from tf_memory_console.text.visible import indented, visible

_ROLES = {"+": "good", "-": "danger"}


def status(entry: JournalEntry) -> Span:
    """Such as ` (undone by ID)`; empty for an ordinary entry."""
    notes = [
        entry.undoes and f"undoes {entry.undoes}",
        entry.undone_by and f"undone by {entry.undone_by}",
        None if entry.confirmed else "begun, but not confirmed",
    ]
    said = visible(", ".join(filter(None, notes)))
    return said and f" ({said})", "muted"


def reason(entry: JournalEntry, *, reveal: bool = False) -> str:
    """Masked, as an operator may have pasted a secret into it."""
    text = entry.reason or ""
    return visible(text if reveal else mask("", text).text)


def extent(entry: JournalEntry, *, reveal: bool = False) -> str:
    """Such as `300 keys: alerted:*`."""
    about = f": {labels.key(entry.summary, reveal=reveal)}" if entry.summary else ""
    return figures.counted(entry.count, "key") + about


def later_write(write: LaterWrite) -> Span:
    when = "" if write.at is None else f", at {figures.instant(write.at)},"
    what = "removed" if write.deleted else "written"
    return f"The key was {what} since{when} by a workflow or another program.", "warning"


def change_diff(
    change: Change, *, reveal: bool, undoing: bool = False, whole: bool = False
) -> list[DiffLine]:
    """What a change did to its key; with `undoing`, what taking it back would do."""
    lines = [] if change.confirmed else [DiffLine("", "(not confirmed)")]
    if change.erased:
        return [*lines, DiffLine("", f"({change.effect}; the key was erased: no values are kept)")]
    if change.is_remark:
        return [DiffLine("", f"({change.effect}; the key was not changed)")]
    if not change.has_values:
        return [*lines, DiffLine("", f"({change.effect}; no values are kept)")]
    rows = (change.after, change.before) if undoing else (change.before, change.after)
    return lines + row_diff(change.ref.key, *rows, reveal=reveal, whole=whole)


def row_diff(
    key: str, before: Row | None, after: Row | None, *, reveal: bool, whole: bool = False
) -> list[DiffLine]:
    """A diff of the rows' text, then of their expiry. A line with no sign is a remark."""
    compare = diff if whole else brief_diff
    lines = compare(key, *(row and _text(row) for row in (before, after)), reveal=reveal)
    ends = [row.expires_at for row in (before, after) if row]
    if any(end is not None for end in ends) and ends[:1] != ends[1:]:
        times = ("never" if end is None else figures.instant(end) for end in ends)
        lines.append(DiffLine("", f"expires: {' → '.join(times)}"))
    return lines or [DiffLine("", "(the same value, written again)")]


def _text(row: Row) -> str:
    return previews.DAMAGED[0] if is_damaged(row.value) else row.text


def first_lines(lines: list[DiffLine], limit: int) -> list[DiffLine]:
    """At most `limit` lines, and one that counts the rest."""
    more = len(lines) - limit
    return (
        [*lines[:limit], DiffLine("…", figures.counted(more, "more line"))] if more > 0 else lines
    )


def diff_line(line: DiffLine) -> Line:
    text = f"{line.sign} {indented(line.text)}" if line.sign else line.text
    return [(text.rstrip(" "), _ROLES.get(line.sign, "muted"))]
