"""One pass of a follower over the tenants that have changed, and what it notes of its lag."""

import contextlib
import math
import time
from dataclasses import dataclass, field

from tf_memory.api.watching import Trouble
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.scanner import Scanned, Scanner
from tf_memory.model.errors import (
    ClosedError,
    NotFoundError,
    StandbyError,
    StoreError,
    UnknownOutcomeError,
    UnreachableError,
)
from tf_memory.model.standby import Standby
from tf_memory.standby import mirror
from tf_memory.standby.mirror import Mirror
from tf_memory.standby.record import Term

_EVERY_SECONDS, _EVERY_SECONDS_METERED = 0.25, 10.0
_ROLL_CALL_SECONDS = 60.0
_TENANTS_NAMED = 100


@dataclass(slots=True)
class Round:
    """What one pass of a follower did."""

    standby: Standby
    """The record as the follower knows it, with the lag. It has no `follower` once promoted."""
    changes: int = 0
    """How many keys it wrote or removed."""
    troubles: list[Trouble] = field(default_factory=list)
    """Those that began or ended. A tenant of None is the whole source, or the standby."""
    remains: list[str] = field(default_factory=list)
    """After an erase, sentences on where old bytes may still be in the standby."""
    standing_by: bool = False
    """Another follower keeps the standby, and this one did nothing."""

    @property
    def promoted(self) -> bool:
        """Whether the standby was promoted, or is being so. Following is then over."""
        return not self.standby.follower


class Session:
    """What a follower holds in memory for one term."""

    def __init__(self, source: Gateway, target: Gateway, term: Term, accepted: set[str]) -> None:
        self.term = term
        self._source, self._target, self._accepted = source, target, accepted
        names = None if term.record.tenant is None else [term.record.tenant]
        every = _EVERY_SECONDS_METERED if source.metered else _EVERY_SECONDS
        self.scanner = Scanner(source, names, mirror.FOLLOWED, every=every, prepare=self._prepare)
        self.mirrors: dict[str, Mirror] = {}
        self.failures: dict[str, StoreError] = {}
        """Why each tenant that is behind is so."""
        self.outage: StoreError | None = None
        """Why the source as a whole cannot be read."""
        self._listed_at = 0
        self._roll_call_at = -math.inf

    async def round(self, done: Round, *, thorough: bool) -> None:
        """Raises only what ends the term."""
        scanner, started = self.scanner, await self._target.synced_now()
        listed = scanner.listed
        if thorough or time.monotonic() >= self._roll_call_at:
            await self._call_roll()
        if thorough:
            scanner.list_again()
            for scanned in scanner.tenants.values():
                scanned.look_again()
        try:
            async with contextlib.aclosing(scanner.round()) as looked_at:
                async for scanned in looked_at:
                    with scanner.working():
                        await self._take(scanned, done)
        except StoreError as error:
            if error is not scanner.outage:
                raise
            self.outage = error
        else:
            self.outage = await self._missing_source()
        if thorough or scanner.listed != listed or self.term.record.tenant is not None:
            self._listed_at = started  # a tenant that came later may not be known yet
        await self._note_progress(save=thorough)

    async def _prepare(self, scanned: Scanned) -> None:
        if (name := scanned.name) not in self.mirrors:
            self.mirrors[name] = Mirror(scanned, self.term, self.term.record.into or name)
        await self.mirrors[name].prepare(accepted=name in self._accepted)

    async def _take(self, scanned: Scanned, done: Round) -> None:
        name, tenant = scanned.name, self.mirrors[scanned.name]
        try:
            done.remains += await tenant.take(accepted=name in self._accepted)
        except StoreError as error:
            lost = ClosedError, StandbyError, UnknownOutcomeError, UnreachableError
            if self.scanner.shadow.scratch.failed or (
                isinstance(error, lost) and error is not scanned.failure
            ):
                raise
            self.failures[name] = error.at(name)
            if error is not scanned.failure and not isinstance(error, NotFoundError):
                # The fault may pass, and no change of the source may come to prompt a retry.
                scanned.look_again()
        else:
            self.failures.pop(name, None)
            self._accepted.discard(name)
        finally:
            done.changes, tenant.changes = done.changes + tenant.changes, 0

    async def _call_roll(self) -> None:
        """Find the tenants that only the standby still has, and those that it has lost."""
        names = set(await self._target.tenants())
        for tenant in self.mirrors.values():
            if tenant.is_followed and tenant.target.tenant not in names:
                tenant.doubt()
        if self._roll_call_at < 0 and self.term.record.tenant is None:
            for name in sorted(names):
                with contextlib.suppress(StoreError):  # if the source has it, its look will tell
                    if await mirror.is_followed(self.term, name):
                        self.scanner.add(name)
        self._roll_call_at = time.monotonic() + _ROLL_CALL_SECONDS

    async def _missing_source(self) -> StoreError | None:
        """One sentence for a failed mount, and not one for each tenant."""
        if self.outage or self.failures or not self.mirrors:
            try:
                await self._source.require_store()
            except StoreError as error:
                return error
        return None

    async def _note_progress(self, *, save: bool) -> None:
        term, before = self.term, self.term.record
        trouble = self.outage or next(iter(self.failures.values()), None)
        term.note(trouble="" if trouble is None else trouble.problem, behind=())
        if self.outage is None:
            term.note(checked_at=self._listed_at, behind=tuple(self.failures)[:_TENANTS_NAMED])
        if trouble is None:
            term.note(synced_at=self._listed_at)
        now = term.record
        is_first = before.synced_at is None and now.synced_at is not None
        if save or is_first or (now.trouble, now.behind) != (before.trouble, before.behind):
            await term.save()
