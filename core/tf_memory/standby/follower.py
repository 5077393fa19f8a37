"""Keeping a standby current: round after round, through outages, until it is promoted."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Sequence
from typing import Self

from tf_memory.api.store import Store, gateway_to_all, require_tenant
from tf_memory.api.watching import Troubles
from tf_memory.engine.reader import CHECK_LOCATION
from tf_memory.engine.scanner import BUSY_SHARE
from tf_memory.model.arguments import checked
from tf_memory.model.errors import (
    ClosedError,
    InputError,
    NotFoundError,
    StandbyError,
    StoreError,
)
from tf_memory.model.standby import Standby, unless_promoted
from tf_memory.model.times import SECOND
from tf_memory.standby import admission
from tf_memory.standby.admission import Losses
from tf_memory.standby.record import Term, beat_seconds, new_follower, release
from tf_memory.standby.rounds import Round, Session
from tf_memory.transfer import routing
from tf_memory.transfer.copying import require_as_encrypted

_MISSED_BEATS = 5
"""After so many, a follower that stands by takes over."""
_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1.0, 60.0


@checked
class Follower:
    """Keeps `target` as a standby of `source`, which it only reads. Use it in `async with`.

    It follows every tenant, or one `tenant`, which may go `into` another name. The tenants to
    `accept` are taken once as the source has them now, even if they are gone, empty or others.
    """

    def __init__(
        self,
        source: Store,
        target: Store,
        *,
        tenant: str | None = None,
        into: str | None = None,
        accept: Sequence[str] = (),
    ) -> None:
        source.choice.require_certain()
        target.choice.require_certain()
        self.source, self.target = source, target
        self._source, self._target = gateway_to_all(source), gateway_to_all(target)
        self._tenant, self._into, self._accepted = tenant, into, set(accept)
        self._previewed: tuple[Losses, int] | None = None
        self._record: Standby | None = None
        """As it was last seen, and when it was first seen so."""
        self._seen_at = 0
        self._id, self._has_followed = new_follower(), False
        """Starts the id of each of its terms. For its first, it takes over from any other."""
        self._session: Session | None = None
        self._troubles, self._behind = Troubles(), list[str]()

    async def preview(self) -> Losses:
        """What `start` would need consent for. It changes nothing, and raises as `start` does."""
        if await self._own_standby():
            return Losses()
        routes, contents = await self._routes(), await admission.contents(self.target)
        losses = await admission.find_losses(self.source, self.target, routes)
        self._previewed = losses, contents
        return losses

    async def start(self, *, replace: bool = False) -> Standby:
        """Make the target a standby, unless it is this source's already. Gives its record.

        `replace` consents to its `Losses`; else they raise ConsentError. It raises InputError for
        a host's file, the source itself and a standby of another source, and NotFoundError for a
        missing source. Nothing is written then.
        """
        self._target.require_writable()
        if self._accepted:
            known = {*await self.source.tenants(), *await self.target.tenants()}
            for name in self._accepted:
                require_tenant(name, known, self.source.location)
        while (standby := await self._own_standby()) is None:
            seen = await self._target.standby()
            if not replace and self._previewed is None:
                await self.preview()
            if unless_promoted(seen) is None and seen == await self._target.standby():
                await self._become_standby(seen, None if replace else self._previewed)
            self._previewed = None
        self._record = standby
        return standby

    async def once(self) -> Round:
        """One pass over every tenant, after `start`. What fails is among its `troubles`.

        Raises InputError if the target has become the standby of another source.
        """
        done = await self._round(thorough=True)
        if done.standby.erasing and self._session is not None:
            await self._round(done, thorough=True)
        return done

    async def run(self) -> AsyncGenerator[Round, None]:
        """Pass after pass, until the standby is promoted. It raises as `once` does.

        It outlasts a source or a standby that is away. While a follower that started later is
        alive, it stands by.
        """
        while True:
            began = time.process_time()
            done = await self._round(thorough=False)
            spent = time.process_time() - began
            yield done
            if done.promoted:
                return
            if (session := self._session) is None:
                least = beat_seconds(self._target) if done.standing_by else _RETRY_SECONDS
                await asyncio.sleep(max(least, min(spent / BUSY_SHARE, _LONGEST_RETRY_SECONDS)))
                continue
            try:
                await session.term.keep_during(session.scanner.rest())
            except StoreError:  # the next round tells why
                self._end_session()

    async def close(self) -> None:
        """Stop following. The target stays a standby."""
        self._end_session()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _own_standby(self) -> Standby | None:
        await require_as_encrypted(self.source, self.target)
        if (standby := await self.target.standby()) is not None:
            self._require_ours(standby)
            if not standby.follower:
                raise InputError(
                    f"The promotion of {self.target.location} has begun", "Run it again to finish."
                )
        return standby

    def _require_ours(self, standby: Standby) -> None:
        origin = self._source.store_origin()
        admission.require_follows(standby, self.target, origin, self._tenant, self._into)

    async def _routes(self) -> dict[str, str]:
        await self.source.require_exists()
        await admission.require_fit(self.source, self.target)
        names = routing.choose(await self.source.tenants(), self._tenant, self.source.location)
        return await routing.route(self.target, names, self._into)

    async def _become_standby(
        self, seen: Standby | None, preview: tuple[Losses, int] | None
    ) -> None:
        """With no `preview`, there is consent."""
        if preview is not None and preview[0]:
            raise preview[0].refusal(self.target)
        routes, tenant, into = await self._routes(), None, None
        if self._tenant or self._into or await self.target.sole_tenant():
            if not routes:
                raise NotFoundError(f"{self.source.location} has no tenant", CHECK_LOCATION)
            [(tenant, into)] = routes.items()
        since = max(await self._target.synced_now(), seen.since + 1 if seen else 0)
        origin = self._source.store_origin()
        new = Standby(self.source.absolute_location, origin, tenant, into, since, new_follower())
        if not await self._target.swap_standby(seen, new):
            return
        with contextlib.suppress(StandbyError):  # another follower has taken over already
            await self._target.enforce_standby(new)
            changed = preview is not None and preview[1] != await admission.contents(self.target)
            if changed and await self._target.standby() == new:
                await release(self._target, "", None)
                raise admission.written_meanwhile(self.target)

    async def _round(self, done: Round | None = None, *, thorough: bool) -> Round:
        if self._record is None:
            raise InputError("The follower has not been started", "Await its start() first.")
        done, failures = done or Round(self._record), dict[str | None, StoreError | None]()
        for _ in range(2):  # once more if the term has ended, to see why
            try:
                if session := self._session or await self._begin_session(done):
                    await session.term.keep_during(session.round(done, thorough=thorough))
                    failures = {None: session.outage}
                    if session.outage is None:
                        failures.update({**dict.fromkeys(self._behind), **session.failures}.items())
                        self._behind = list(session.failures)
                else:
                    failures = {None: None}
                break
            except BaseException as error:
                self._end_session()
                if not isinstance(error, StoreError) or isinstance(error, ClosedError | InputError):
                    raise
                if not isinstance(error, StandbyError):
                    failures = {None: error}
                    break
        done.standby = self._session.term.record if self._session else self._record
        for name, failure in () if done.promoted else failures.items():
            done.troubles += self._troubles.note(name, failure)
        return done

    async def _begin_session(self, done: Round) -> Session | None:
        """None if it is not this follower's turn."""
        if (found := await self._target.standby()) is None:
            raise NotFoundError(f"The standby {self.target.location} is not there", CHECK_LOCATION)
        if found.follower:
            self._require_ours(found)
        now = await self._target.synced_now()
        if found != self._record:
            self._record, self._seen_at = found, now
        silent = abs(now - self._seen_at) >= _MISSED_BEATS * beat_seconds(self._target) * SECOND
        if not found.follower:
            return None
        if self._has_followed and not found.follower.startswith(self._id) and not silent:
            done.standing_by = True
            return None
        term = await Term.take(self._target, found, self._id + new_follower())
        self._has_followed = True
        self._session = Session(self._source, self._target, term, self._accepted)
        return self._session

    def _end_session(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            self._record = session.term.record
            session.scanner.close()
