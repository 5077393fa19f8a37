"""The console's own wording. What the command line says too is in `tf_memory_console.text`."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tf_memory import Address, LockInfo, StoreError
from tf_memory.doctor import Finding
from tf_memory.model.errors import some_of
from tf_memory.model.times import DAY, MINUTE, SECOND, describe_duration, to_ms
from tf_memory_console.text import Line, Span, labels, previews, triage
from tf_memory_console.text.figures import instant, relative
from tf_memory_console.text.visible import visible

if TYPE_CHECKING:
    from tf_memory.retention import Status

_ERRORS_NAMED = 3

NO_MATCH: Line = [("Nothing matches the filter", "muted")]
READING: Line = [("Reading…", "muted")]

_NEAR_THE_END = 10 * MINUTE


def countdown(expires_at: int | None, now: int) -> Span:
    if expires_at is None:
        return "never", "muted"
    left = expires_at - now
    if left <= 0:
        return "✗ expired", "muted"
    if left > 100 * DAY:
        return describe_duration(left), "text"
    minutes, seconds = divmod(-(-left // SECOND), 60)
    hours, minutes = divmod(minutes, 60)
    if left > DAY:
        return f"{hours // 24}d {hours % 24:02}h", "text"
    if left > _NEAR_THE_END:
        return f"{hours}h {minutes:02}m" if hours else f"{minutes}m", "text"
    said = f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"
    return said, "danger" if left <= MINUTE else "warning"


def retention(status: "Status | None", now: int) -> Span:
    text, role = ("…", "muted") if status is None else previews.retention(status, now)
    return f"✗ {text}" if role == "danger" else text, role


def kind_of(found: Finding) -> Span:
    role = triage.role(found)
    return f"{'✓' if found.acknowledged else '·' if role == 'muted' else '⚠'} {found.kind}", role


def finding(found: Finding) -> Line:
    said = f"  {labels.sentence(found.evidence)}{' Acknowledged.' * bool(found.acknowledged)}"
    return [kind_of(found), (said, "text")]


def advice(found: Finding, now: int) -> list[Line]:
    """The evidence, and the fix or who has acknowledged it."""
    evidence = [kind_of(found), (f"  {labels.sentence(found.evidence)}", "text")]
    if found.acknowledged:
        return [evidence, [(triage.acknowledgement(found, now), "good")]]
    return [evidence, [("Fix      ", "muted"), (labels.sentence(found.fix.label), "text")]]


def moment(label: str, relative: Span, ms: int | None) -> Line:
    exact = [] if ms is None else [(" " * (11 - len(relative[0])) + instant(ms), "muted")]
    return [(f"{label}  ", "muted"), relative, *exact]


def expiry(label: str, expires_at: int | None, now: int) -> Line:
    return moment(label, countdown(expires_at, now), expires_at)


def lock(taken: LockInfo, now: int) -> list[Line]:
    since, held = to_ms(taken.since), taken.held(now)
    end = f"{'lapses' if held else 'lapsed'} {relative(to_ms(taken.until), now)}"
    return [
        [
            ("Held by  ", "good") if held else ("Left by  ", "muted"),
            (visible(taken.holder), "strong"),
            (f" · {end}{' unless renewed' * held}", "muted"),
        ],
        moment("Since  ", (relative(since, now), "text"), since),
    ]


def cautions(sentences: Iterable[str]) -> list[Line]:
    return [[(f"⚠ {labels.sentence(said)}", "warning")] for said in sentences]


def failure(error: StoreError) -> Line:
    return [("✗ ", "danger"), (labels.problem(error), "text")]


def failures(errors: Sequence[StoreError]) -> list[Line]:
    """Of tenants that were left out."""
    lines = [failure(error) for error in errors[:_ERRORS_NAMED]]
    if rest := [error.tenant or "" for error in errors[_ERRORS_NAMED:]]:
        lines.append([(f"✗ And {len(rest):,} more: {labels.sentence(some_of(rest))}", "danger")])
    return lines


def draft_keys(addresses: Iterable[Address]) -> str:
    return ", ".join(labels.key(address.key) or "a new key" for address in addresses)
