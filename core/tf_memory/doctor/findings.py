"""What the doctor reports: the kinds of finding, their fixes and their order."""

import enum
from dataclasses import dataclass
from datetime import timedelta

from tf_memory.api.browsing import Entry
from tf_memory.journal.format import JournalEntry
from tf_memory.model.rows import Ref, Row, scope_of


class Kind(enum.StrEnum):
    """The kinds of finding. Among findings of one urgency, this is their order."""

    HOST_STUCK = "host-stuck"
    STUCK_FLAG = "stuck-flag"
    FAILING = "failing"
    STALLED = "stalled"
    WENT_BACKWARDS = "went-backwards"
    SECRET = "secret"
    DAMAGED = "damaged"
    NEAR_CAP = "near-cap"
    MISSING_TTL = "missing-ttl"
    ORPHANED = "orphaned"

    @property
    def quick(self) -> bool:
        """Whether a `quick` checkup finds this kind."""
        return _ORDER[self] < _ORDER[Kind.SECRET] or self is Kind.ORPHANED

    @property
    def about_one_key(self) -> bool:
        """If not, it is about a whole workflow or tenant, which its entry only stands for."""
        return self not in (Kind.HOST_STUCK, Kind.FAILING, Kind.STALLED, Kind.ORPHANED)


_ORDER = {kind: rank for rank, kind in enumerate(Kind)}


class Urgency(enum.StrEnum):
    """How soon a person should look, by the evidence."""

    CRITICAL = "critical"
    """Work has stopped."""
    WARNING = "warning"
    """Something is exposed, or is about to go wrong."""
    NOTICE = "notice"
    """Untidiness, or a guess that nothing bears out."""


_TIERS = {urgency: rank * len(Kind) for rank, urgency in enumerate(Urgency)}


class Action(enum.StrEnum):
    """What a fix does."""

    DELETE = "delete"
    EXPIRE = "expire"
    ERASE = "erase"
    """Keeps no copy, so it cannot be undone."""
    MOVE = "move"
    """Moves all of a deleted workflow's keys to another."""
    MANUAL = "manual"
    """Only a person can tell what to change."""


@dataclass(frozen=True, slots=True)
class Fix:
    """What to do about a finding. `ttl` is the one that `Action.EXPIRE` gives."""

    action: Action
    label: str
    """What to do, such as `Give it a TTL of 24h`."""
    ttl: timedelta | None = None
    erases: bool = False
    """Whether the edit that a manual fix asks for must keep no copy of the old value."""
    to_workflow: str | None = None
    """The id for `Action.MOVE`; None if a person has to choose."""
    rewind_to: int | None = None
    """For a manual fix: a time at which the key was still right, in epoch milliseconds."""

    @property
    def automatic(self) -> bool:
        """Whether `apply_fix` can do it."""
        if self.action is Action.MOVE:
            return self.to_workflow is not None
        return self.action is not Action.MANUAL

    def __str__(self) -> str:
        return self.label


@dataclass(frozen=True, slots=True)
class Finding:
    """A key, workflow or tenant that needs an operator, with the reason and the fix."""

    kind: Kind
    entry: Entry
    """The whole row as it was seen. For a workflow, its last-written key; see `has_key`."""
    evidence: str
    """A sentence. It quotes no secret."""
    fix: Fix
    more: int = 0
    """How many more findings of this kind the tenant has, which are not listed."""
    urgency: Urgency = Urgency.NOTICE
    since: int | None = None
    """When the trouble began, in epoch milliseconds, if that is known."""
    acknowledged: JournalEntry | None = None
    """The change that silenced it, with who did so and why."""

    @property
    def has_key(self) -> bool:
        """False for a tenant, and a workflow with no live key: the entry's key is then empty."""
        return bool(self.entry.key)

    @property
    def sort_key(self) -> tuple[int, int, str, str, str]:
        """By urgency and kind; then what a run bears out, the most recent or the largest first."""
        entry = self.entry
        rank = 2 * (_TIERS[self.urgency] + _ORDER[self.kind])
        rank += self.kind is Kind.STUCK_FLAG and not self.fix.automatic
        rank += 2 * len(Urgency) * len(Kind) * (self.acknowledged is not None)
        within = entry.size if self.kind is Kind.NEAR_CAP else self.since or 0
        return rank, -within, entry.tenant, entry.workflow or "", entry.key


def no_key(tenant: str, workflow: str | None) -> Entry:
    """The entry of a finding that has no key."""
    return Entry(tenant, Ref(scope_of(workflow), ""), Row(""), 0)
