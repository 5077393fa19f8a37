"""`copy --follow`: asking for consent, and then printing the lag for as long as it runs."""

import contextlib
import math
import time
from collections.abc import Sequence

from tf_memory import Store
from tf_memory.standby import Follower, Round
from tf_memory_console.cli import changes
from tf_memory_console.cli.exit_status import ExitStatus
from tf_memory_console.cli.json_fields import standby_fields
from tf_memory_console.cli.key_table import KeyTable
from tf_memory_console.cli.output import without_passwords
from tf_memory_console.cli.session import Session
from tf_memory_console.text import figures, labels, standby

_QUIET_SECONDS, _BUSY_SECONDS, _JSON_SECONDS = 60.0, 10.0, 5.0
"""The time between two lines: with no changes, with some, and at most for a program."""


async def follow(session: Session, source: Store, accept: Sequence[str]) -> None:
    """The session's store is the target."""
    tenant, into = session.settings.tenant, session.settings.into
    async with Follower(source, session.store, tenant=tenant, into=into, accept=accept) as follower:
        if not await _start(session, follower):
            return
        printer = _LagPrinter(session)
        async with contextlib.aclosing(follower.run()) as rounds:
            async for done in rounds:
                printer.print(done)


async def _start(session: Session, follower: Follower) -> bool:
    settings, consent = session.settings, session.settings.yes
    if not settings.dry_run:
        session.require_writable()
    if settings.dry_run or not consent:
        losses = await follower.preview()
        with KeyTable(session, effects=True) as table:
            for step in losses.steps:
                await table.add_one(step.entry, step.effect.value)
        if settings.dry_run:
            session.preview(f"Preview: following would {losses or 'cost this store nothing'}.")
            return False
        if losses and changes.can_ask(session):
            consent = await changes.ask(session, f"Follow, and so {losses}?")
            if not consent:
                session.raise_status(ExitStatus.REFUSED)
                return False
    session.if_interrupted = "It stays a standby. Follow again to resume, or promote it."
    record = await follower.start(replace=consent)
    session.name_store()
    if record.tenant is not None and settings.tenant is None:
        session.out.note(("Note: ", "warning"), f"Only {labels.name(record.tenant)} is followed.")
    session.out.flush()
    return True


class _LagPrinter:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._changes, self._state, self._printed_at = 0, "", -math.inf

    def print(self, done: Round) -> None:
        session, out, now = self._session, self._session.out, self._session.store.now()
        for tenant, error in done.troubles:
            problem = error and without_passwords(labels.problem(error))
            if session.settings.json:
                event = "trouble" if error else "recovered"
                out.json({"event": event, "tenant": tenant, "problem": problem})
            elif problem:
                out.note(("Waiting: ", "warning"), problem)
            else:
                out.note(
                    ("Following again", "good"), f": {labels.name(tenant)}." if tenant else "."
                )
        out.warn(*done.remains)
        state = "promoted" if done.promoted else "standing-by" if done.standing_by else "following"
        lag = standby.lag(done.standby, now)
        self._changes += done.changes
        if state != self._state or done.troubles or self._is_due():
            if session.settings.json:
                fields = {"event": state, "changes": self._changes}
                out.json(fields | standby_fields(done.standby, now))
            elif done.promoted:
                out.line(standby.promotion(done.standby))
            else:
                did = figures.counted(self._changes, "change")
                did = "standing by for a later follower" if done.standing_by else did
                out.line((figures.instant(now), "muted"), "  ", lag, f", {did}")
            self._changes, self._state, self._printed_at = 0, state, time.monotonic()
        out.flush()
        out.status("" if done.promoted else f"{lag[0].capitalize()}. Ctrl-C stops following.")

    def _is_due(self) -> bool:
        waited = time.monotonic() - self._printed_at
        if self._session.settings.json:
            return bool(self._changes) or waited >= _JSON_SECONDS
        return waited >= (_BUSY_SECONDS if self._changes else _QUIET_SECONDS)
