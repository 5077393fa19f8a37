"""What a list shows of a key: the start of its value, and its retention."""

from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from tf_memory import Entry, Row
from tf_memory.masking import mask
from tf_memory.model.folding import readable
from tf_memory.model.times import describe_duration, to_ms
from tf_memory.transcripts import message_of
from tf_memory_console.text import Span
from tf_memory_console.text.figures import instant
from tf_memory_console.text.visible import visible

if TYPE_CHECKING:
    from tf_memory.retention import Status

DAMAGED: Span = "‹cannot be decrypted›", "danger"

_SHOWN = 160
_SEARCHED = 20_000
"""How much of a value is searched for a secret that reaches into the part that is shown."""


def value(entry: Entry, reveal: bool = False) -> Span:
    """The masked start of the value. Its role is `text` unless it is empty or not text."""
    if entry.is_damaged:
        return DAMAGED
    start = entry.text[:_SEARCHED]
    if not start:
        return "(empty)", "muted"
    if said := message(entry, reveal):
        return ": ".join(said), "text"
    if lock := entry.lock:
        start = f"lock of {lock.holder}, since {instant(to_ms(lock.since))}"
    shown = _start(entry.key, start, entry.cut or entry.size > _SEARCHED, reveal)
    return (shown, "text") if entry.is_text else (f"‹{kind(entry)}› {shown}", "warning")


def message(entry: Entry, reveal: bool = False) -> tuple[str, str] | None:
    """Who spoke and the masked start of what they said, if this is a host's message."""
    if entry.workflow is not None or not entry.is_text:
        return None
    return _message(replace(entry, row=Row(entry.text[:_SEARCHED])), reveal)


def lock_state(entry: Entry, now: int) -> Span | None:
    """For a lock, in place of an expiry that is always seconds away."""
    if (lock := entry.lock) is None:
        return None
    return ("held", "good") if lock.held(now) else ("lapsed", "muted")


def kind(entry: Entry) -> str:
    """What a value is if it is not text; else nothing."""
    if entry.is_damaged:
        return "damaged"
    return "" if entry.is_text else "BLOB" if isinstance(entry.value, bytes) else "not UTF-8"


def retention(status: "Status", now: int) -> Span:
    if status.state == "due":
        return "due", "danger"
    if status.state == "kept" and status.due_ms is not None and status.due_ms >= now:
        return f"kept, {describe_duration(status.due_ms - now)} left", "text"
    return status.state.value, "text" if status.state == "kept" else "muted"


@lru_cache(maxsize=256)  # the console asks again each time that it draws a row
def _start(key: str, text: str, cut: bool, reveal: bool) -> str:
    text = readable(text if reveal else mask(key, text, cut=cut).text)
    return visible(text[:_SHOWN]) + "…" * (cut or len(text) > _SHOWN)


@lru_cache(maxsize=256)
def _message(entry: Entry, reveal: bool) -> tuple[str, str] | None:
    if (found := message_of(entry, reveal=reveal)) is None or not found.role:
        return None
    more = len(found.text) > _SHOWN or (entry.cut and found.at is None)  # the time follows the text
    return visible(found.role[:_SHOWN]), visible(found.text[:_SHOWN]) + "…" * more
