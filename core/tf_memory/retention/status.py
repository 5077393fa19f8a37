"""What a rule says of one record."""

import enum
from datetime import datetime
from typing import Final, NamedTuple

from tf_memory.model.times import optional_datetime, to_iso


class RetentionState(enum.StrEnum):
    """Whether a purge would remove a record."""

    KEPT = "kept"
    DUE = "due"
    PERMANENT = "permanent"
    UNKNOWN = "unknown"
    """There is no rule, or the rule cannot tell. The record stays."""


class Links(NamedTuple):
    """What a purge must know of a due record to remove it safely."""

    group: str = ""
    """Records of one group go or stay together."""
    rank: int = 0
    """Lower ranks go first. Any rank above 0 is a head: if it has to stay, so does its group."""
    reads: tuple[str, ...] = ()
    """The other keys that its status depends on. If that is only `group`, it is that key's."""
    scans: tuple[str, ...] = ()
    """The key prefixes that its status depends on."""
    outlasts: str = ""
    """It goes only when no key with this prefix is left."""
    load: int = 0
    """How many records under `scans` stay, and so add to the work of its commit."""


UNLINKED: Final = Links()


class Status(NamedTuple):
    """What its rule says of a record. The texts name fields and times, and quote no value."""

    state: RetentionState
    rule: str
    """Such as `30 days after the last activity`."""
    basis: str
    """What decided it, without the time."""
    dated_ms: int | None = None
    """The timestamp that decided it."""
    due_ms: int | None = None

    @property
    def due_at(self) -> datetime | None:
        """It is due after this instant. None if no date can be given."""
        return optional_datetime(self.due_ms)

    @property
    def reason(self) -> str:
        """Such as `createdAt is 2026-06-13T12:00:00.000Z`."""
        return self.basis if self.dated_ms is None else f"{self.basis} is {to_iso(self.dated_ms)}"


class Verdict(NamedTuple):
    """A `Status` as a rule gives it, with what a purge must know besides."""

    state: RetentionState
    rule: str
    basis: str
    dated_ms: int | None = None
    due_ms: int | None = None
    links: Links = UNLINKED

    @property
    def status(self) -> Status:
        return Status(*self[:-1])
