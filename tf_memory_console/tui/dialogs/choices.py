"""The choices that single and bulk changes share: a TTL, and whether to keep a copy."""

from textual.binding import Binding, BindingType

from tf_memory import InputError, StoreError
from tf_memory.times import Ttl, deadline, parse_duration, parse_ttl, to_datetime
from tf_memory_console.tui import wording
from tf_memory_console.tui.theme import Line

TTL_HINT = "90s, 24h, 7d, a date, +1h to extend, or never"
_NO_TTL = ("never", "none", "off", "-")

DELETING: list[BindingType] = [
    Binding("enter", "confirm", "Delete", priority=True),
    Binding("ctrl+x", "erase", "Erase instead", priority=True),
]


def read_ttl(typed: str, now: int, expires_at: int | None) -> Ttl | None:
    """`+1h` is counted from `expires_at`. None removes the TTL."""
    typed = typed.strip()
    if not typed:
        raise InputError("No TTL was given", f"Type {TTL_HINT}.")
    if typed.lower() in _NO_TTL:
        return None
    if not typed.startswith("+"):
        return parse_ttl(typed)
    if expires_at is None:
        raise InputError("There is no single expiry to extend", "Type the TTL without the +.")
    return to_datetime(deadline(parse_duration(typed[1:]), max(now, expires_at)))


def ttl_outcome(typed: str, now: int, expires_at: int | None) -> Line:
    """What a TTL would come to, shown while it is typed."""
    try:
        ttl = read_ttl(typed, now, expires_at)
        end = None if ttl is None else deadline(ttl, now)
    except StoreError:
        return [("Becomes  ", "muted"), ("…", "muted")]
    return wording.moment("Becomes", wording.countdown(end, now), end)


def copy_kept(erase: bool) -> Line:
    if erase:
        said = "No copy is kept, and the history forgets its values. This cannot be undone."
        return [("⚠ Erase: ", "danger"), (said, "strong")]
    return [("The history keeps a copy for 7 days: u undoes this.", "muted")]
