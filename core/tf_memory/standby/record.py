"""Changing a standby's record: whoever is named in it may write, and a promotion names nobody."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

from tf_memory.admin.operator import Operator
from tf_memory.api.store import gateway_to_all
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import Operation
from tf_memory.model.arguments import checked
from tf_memory.model.checks import check_short_text
from tf_memory.model.errors import InputError, StandbyError, StoreError
from tf_memory.model.standby import Standby, displaced, place, unless_promoted
from tf_memory.model.times import to_iso

T = TypeVar("T")

_BEAT_SECONDS, _BEAT_SECONDS_METERED = 2.0, 10.0


def beat_seconds(target: Gateway) -> float:
    """How often a follower writes the record, which shows its lag and that it is alive."""
    return _BEAT_SECONDS_METERED if target.metered else _BEAT_SECONDS


def new_follower() -> str:
    return secrets.token_hex(8)


class Term:
    """One follower's right to write. It ends when anyone else changes the record."""

    def __init__(self, target: Gateway, stored: Standby) -> None:
        self.record = stored
        """With what was noted since it was last saved."""
        self._target, self._stored = target, stored
        self._saving = asyncio.Lock()
        self._saved_at = time.monotonic()

    @classmethod
    async def take(cls, target: Gateway, seen: Standby, follower: str) -> Self:
        """From whoever had it. Raises StandbyError if the record is no longer as seen."""
        term = cls(target, seen)
        await term.save(follower=follower)
        await target.enforce_standby(term.record)
        term.note(writing=())
        return term

    def note(self, **changes: Any) -> None:
        self.record = replace(self.record, **changes)

    async def save(self, **changes: Any) -> None:
        self.note(**changes)
        async with self._saving:
            self.note(revision=self._stored.revision + 1)
            if not await self._target.swap_standby(self._stored, saved := self.record):
                raise displaced()
            self._stored, self._saved_at = saved, time.monotonic()

    async def keep_during(self, work: Awaitable[T]) -> T:
        """Save the record at every beat. If that fails, the work is cancelled."""
        task, beat = asyncio.ensure_future(work), beat_seconds(self._target)
        try:
            while True:
                if (wait := self._saved_at + beat - time.monotonic()) <= 0:
                    await self.save()
                elif (await asyncio.wait([task], timeout=wait))[0]:
                    return task.result()
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    def gateway(self, tenant: str) -> Gateway:
        return _FollowerGateway(self._target, tenant, self)


class _FollowerGateway(Gateway):
    def __init__(self, target: Gateway, tenant: str, term: Term) -> None:
        super().__init__(target, tenant)
        self.follower, self._term = term.record.follower, term

    async def commit_each(self, steps: Sequence[Operation[T]], *, wait: bool = True) -> list[T]:
        """Without transactions the record names the rows first, so that a successor can stop it."""
        if steps and not self.atomic:
            await self._term.save(writing=tuple(place(self.tenant, s.refs[0]) for s in steps))
        results = await super().commit_each(steps)
        self._term.note(writing=())
        return results


@checked
async def promote(operator: Operator, *, reason: str | None = None) -> Standby:
    """Make the operator's store, a standby, a plain store. No write of a follower lands afterwards.

    Gives its last record, whose `lag(promoted_at)` is how far behind it was. Raises InputError if
    the store is no standby. After any other error, call it again.
    """
    check_short_text(reason or "", "reason")
    store = operator.store
    gateway = gateway_to_all(store)
    gateway.require_writable()
    await store.require_exists()
    record = await gateway.standby()
    if unless_promoted(record) is None:
        at = record and record.promoted_by and record.promoted_at
        raise InputError(
            f"{store.location} is not a standby",
            f"It was promoted at {to_iso(at)}." if at else "It takes writes as it is.",
        )
    return await release(gateway, operator.actor, reason)


async def release(target: Gateway, actor: str, reason: str | None) -> Standby:
    """First stop the follower, then let the others in. With no actor it counts as no promotion."""
    while (record := await target.standby()) and record.promoted_at is None:
        try:
            begun = replace(record, follower="", promoted_by=actor, reason=reason)
            if await target.swap_standby(record, begun):
                await target.enforce_standby(begun)
                done = replace(begun, promoted_at=await target.synced_now(), writing=())
                if await target.swap_standby(begun, done):
                    return done
        except StandbyError:
            continue  # another promotion was quicker
        except StoreError as error:
            if not isinstance(error, InputError):
                error.hint += " The promotion is not finished: run it again."
            raise
    if record is None:
        raise displaced()
    return record
