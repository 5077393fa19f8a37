"""Recorded changes, a watch's events, and what a rewind leaves."""

from tf_memory import Event, EventKind, Run, Trouble
from tf_memory.editing import DiffLine
from tf_memory.model.times import SECOND
from tf_memory.past import Gap, Move, Revision, Rewind
from tf_memory_console.text import Line, Span, figures, history, labels
from tf_memory_console.text.figures import counted

HOW_TO_RECORD = "To keep the changes of workflows too, run: tf-memory record"

NO_RECORDING = "This store has no recording. To keep its past from now on, run: tf-memory record"

_SHORTEST_GAP = 5 * SECOND
_ROLES = {EventKind.SET: "good", EventKind.DELETE: "danger", EventKind.EXPIRE: "warning"}


def kind(event: Event) -> Span:
    return event.kind.value, _ROLES[event.kind]


def trouble(trouble: Trouble, *, reveal: bool = False) -> str:
    if trouble.error is not None:
        return labels.problem(trouble.error, reveal=reveal)
    if trouble.tenant is None:
        return "It is working again."
    return f"The tenant {labels.name(trouble.tenant)} can be read again."


def when(revision: Revision) -> str:
    """Its time, or the latest that it can be."""
    return ("" if revision.exact else "by ") + figures.instant(revision.at)


def circumstances(revision: Revision) -> list[Line]:
    """The run that was active, and what the recording cannot tell."""
    lines: list[Line] = []
    if revision.run is not None:
        lines.append([("Run: ", "muted"), (run(revision.run), "text")])
    if revision.effect == "found":
        lines.append([("The recording has nothing earlier of this key.", "muted")])
    elif revision.in_gap and revision.earliest is not None:
        start, end = map(figures.instant, (revision.earliest, revision.seen))
        said = f"In a gap of the recording, from {start} to {end}: it may have changed more often."
        lines.append([(said, "warning")])
    return lines


def changed(revision: Revision, *, reveal: bool) -> list[DiffLine]:
    """Only the lines that differ. A TTL that was renewed along with the value goes unsaid."""
    before, after, effect = revision.before, revision.after, revision.effect
    lacks_old = before is None and effect not in ("created", "found")
    if lacks_old or (after is None and effect in ("created", "changed")):
        return [DiffLine("", f"({effect}; the value is too large to keep in memory)")]
    if before and after and before.value != after.value:
        old, new = ((row.expires_at or 0) - (row.updated_at or 0) for row in (before, after))
        before = before._replace(expires_at=after.expires_at) if old == new else before
    lines = history.row_diff(revision.address.key, before, after, reveal=reveal)
    return [line for line in lines if line.sign not in (" ", "…")] or lines


def is_worth_showing(gap: Gap) -> bool:
    """Not the moment between one recorder and the next. A change made in it says so itself."""
    return bool(gap.problem) or gap.end is None or gap.end - gap.start >= _SHORTEST_GAP


def gap(gap: Gap) -> str:
    start = figures.instant(gap.start)
    time = f"since {start}" if gap.end is None else f"from {start} to {figures.instant(gap.end)}"
    return f"Gap {time}: {labels.sentence(gap.problem or 'no recorder ran')}"


def run(run: Run) -> str:
    started = None if run.started_at is None else f"started {figures.instant(run.started_at)}"
    return labels.name(", ".join(filter(None, (run.id, run.status, started))))


def rewind_extent(plan: Rewind) -> str:
    """Such as `Rewind 3 keys (2 to replace, 1 to remove)`."""
    parts = [
        f"{plan.counts[move]:,} to {move}" for move in Move if move.writes and plan.counts[move]
    ]
    return f"Rewind {counted(plan.writes, 'key')}" + (f" ({', '.join(parts)})" if parts else "")


def withheld(plan: Rewind, how_to_revive: str) -> list[str]:
    said = []
    if count := plan.counts[Move.EXPIRED]:
        said.append(f"Not put back, as expired by now: {counted(count, 'key')}. {how_to_revive}")
    if count := plan.counts[Move.ERASED]:
        said.append(f"Not put back, as earlier values were erased: {counted(count, 'key')}.")
    return said
