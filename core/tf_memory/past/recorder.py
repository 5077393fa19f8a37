"""Keeping a recording: round after round, with a note of each gap, and old history aged out."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Final, Self

from tf_memory.api.store import Store, gateway_to_all
from tf_memory.api.watching import Trouble, Troubles
from tf_memory.engine.scanner import BUSY_SHARE, Scanned, Scanner
from tf_memory.journal import format
from tf_memory.model.arguments import checked
from tf_memory.model.errors import (
    BusyError,
    ClosedError,
    CorruptError,
    InputError,
    MasterKeyError,
    NotFoundError,
    StoreError,
)
from tf_memory.model.rows import Ref, Space
from tf_memory.model.times import HOUR, SECOND
from tf_memory.past.intake import Intake, Writes
from tf_memory.recording import access, catalogs, coverage, encryption, keys, places
from tf_memory.recording.file import get
from tf_memory.sealing.master_key import MasterKey, as_master_key

KEEP_FOR: Final = timedelta(days=7)

JOURNAL_ENTRIES: Final = Ref(Space.JOURNAL, format.ENTRIES)
# The journal comes last, so that an erase is met no later than the deletes that it made.
RECORDED: Final[tuple[Ref, ...]] = Ref(Space.WORKFLOWS, ""), Ref(Space.RECORDS, ""), JOURNAL_ENTRIES
_EVERY_SECONDS, _EVERY_SECONDS_METERED = 0.5, 10.0
_HEARTBEAT = 5 * SECOND
"""A round that found nothing is written down only this often."""
_LATE = 5 * SECOND
_ROUNDS_PER_PASS = 3
_FINAL = CorruptError, NotFoundError, MasterKeyError
_WAIT_SECONDS, _LOCK_RETRY_SECONDS, _RESTART_SECONDS = 60.0, 0.25, 2.0


@dataclass(slots=True)
class Pass:
    """What one pass of a recorder did."""

    keys: int = 0
    """How many keys it took in when it first read a tenant."""
    changes: int = 0
    troubles: list[Trouble] = field(default_factory=list)
    """Those that began or ended. A tenant of None is the whole store, or the recording."""
    standing_by: bool = False
    """Another recorder keeps the recording, and this one did nothing."""


class _Session:
    """What a recorder holds in memory. It is thrown away if a write to the recording fails."""

    def __init__(self, writes: Writes, scanner: Scanner) -> None:
        self.writes, self.scanner = writes, scanner
        self.intakes: dict[str, Intake] = {}
        self.stale_catalogs: set[str] = set()
        self.span: int | None = None
        """Where the span starts that the next round continues."""
        self.round: tuple[int, int] | None = None
        """When the last round started and ended."""
        self.noted_at = 0
        self.aged_at: int | None = None

    def is_overdue(self, waited: int) -> bool:
        """Whether a rest or a round of this length leaves a gap."""
        return not -SECOND <= waited <= self.scanner.pause * 1.5 * SECOND + _LATE

    async def note_round(self) -> None:
        def note(db: sqlite3.Connection) -> None:
            self.span = coverage.note_round(db, started, ended, self.span)

        if self.round is not None:
            started, ended = self.round
            await self.writes.add(note, 1)
            self.noted_at = ended

    async def end_span(self) -> None:
        if self.round is not None and self.round[1] != self.noted_at:
            await self.note_round()
        self.span = self.round = None


@checked
class Recorder:
    """Keeps the store's recording, and only reads the store. Use it in `async with`.

    History older than `keep` ages out. `every` is the shortest time between passes. A recording
    that is `temporary` goes with its store, so no link to it is left in the user's state folder.

    An encrypted store's recording is encrypted with its master key. That of any other is with
    `encrypt_with`, a master key or its source; one that was plain so far is encrypted first.
    """

    def __init__(
        self,
        store: Store,
        *,
        keep: timedelta = KEEP_FOR,
        every: timedelta | None = None,
        temporary: bool = False,
        encrypt_with: str | MasterKey | None = None,
    ) -> None:
        if store.as_of is not None:
            raise InputError("The past cannot be recorded", "Give the live store.")
        if keep <= timedelta() or (every is not None and every <= timedelta()):
            raise InputError("A length of time must be more than zero", "Try 7d, or 1s.")
        self._store, self._gateway = store, gateway_to_all(store)
        self._recording = access.of_store(self._gateway)
        key = as_master_key(encrypt_with)
        self._recording.master = key or store.master_key
        self.folder: Path = self._recording.folder
        """Where the recording is."""
        self._keep = keep // timedelta(milliseconds=1)
        usual = _EVERY_SECONDS_METERED if store.metered else _EVERY_SECONDS
        self._every = usual if every is None else every.total_seconds()
        self._temporary = temporary
        self._lock: sqlite3.Connection | None = None
        self._session: _Session | None = None
        self._troubles = Troubles()

    async def once(self) -> Pass:
        """One pass over every tenant. If another recorder runs, it waits for that one's instead.

        A tenant that fails is among the `troubles`. Raises a StoreError if the store cannot be
        reached or the recording cannot be written, and MasterKeyError if that is encrypted with
        another key, or none was given.
        """
        asked, give_up = await self._gateway.synced_now(), time.monotonic() + _WAIT_SECONDS
        while not await self._take_over():
            with contextlib.suppress(NotFoundError):  # the other is still creating it
                if (await self._recording.read(partial(get, name="checked")) or 0) >= asked:
                    return Pass(standing_by=True)
            if time.monotonic() > give_up:
                problem = f"Another recorder has {self.folder}, and has made no pass for a minute"
                raise BusyError(problem, "See what it says, or stop it.")
            await asyncio.sleep(_LOCK_RETRY_SECONDS)
        await self._pass(done := Pass(), thorough=True)
        return done

    async def run(self) -> AsyncGenerator[Pass, None]:
        """Pass after pass, without end. It stands by while another recorder runs.

        It outlasts a store that fails and a full disk, which leave a gap. Once it has started, it
        raises only if the recording is damaged or was removed, or if it was encrypted without the
        recorder having the key, or decrypted.
        """
        while not await self._take_over():
            yield Pass(standing_by=True)
            await asyncio.sleep(_LOCK_RETRY_SECONDS)
        while True:
            done, failure, began = Pass(), None, time.monotonic()
            try:
                await self._pass(done, thorough=False)
            except ClosedError:
                raise
            except StoreError as error:
                if self._session is None and isinstance(error, _FINAL):
                    raise
                failure = error
            done.troubles += self._troubles.note(None, failure)
            spent = time.monotonic() - began
            yield done
            if self._session is None or failure is not None:
                await asyncio.sleep(
                    max(_RESTART_SECONDS, self._every, min(spent / BUSY_SHARE, 300))
                )
            else:
                await self._session.scanner.rest()

    async def close(self) -> None:
        """Note how far it got, and let another recorder take over."""
        try:
            if self._session is not None:
                with contextlib.suppress(StoreError):
                    await self._session.end_span()
        finally:
            self._end_session()
            await self._recording.close()
            lock, self._lock = self._lock, None
            if lock is not None:
                lock.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _take_over(self) -> bool:
        recording = self._recording
        if self._lock is None:
            if await asyncio.to_thread(places.may_hold_one, self.folder):
                await self._encrypt()  # beside a recorder without the key too, which that stops
            else:
                await self._store.require_exists()  # a typo must not leave a recording behind
                await self._require_right_key()
            self._lock = await asyncio.to_thread(recording.take_lock)
            if self._lock is not None and not self._temporary:
                await asyncio.to_thread(places.note_elsewhere, recording.origin, self.folder)
        if self._lock is not None:
            await self._encrypt()
        return self._lock is not None

    async def _encrypt(self) -> None:
        """If there is a key, and it is not yet. Raises if it is encrypted with another."""
        recording = self._recording
        record = await encryption.record_of(recording)
        if recording.master is not None and not recording.stays_encrypted:
            if record is None:
                await self._require_right_key()
            await encryption.encrypt(recording, recording.master)
            recording.stays_encrypted = True

    async def _require_right_key(self) -> None:
        """Ahead of encrypting with it: an encrypted store's recording gets no other key."""
        if (master := self._recording.master) is not None:
            await self._store.require_exists()
            await master.secret()
            if (of_store := await self._gateway.encryption()) is not None:
                await master.unlock(of_store, afresh=True)

    async def _begin_session(self) -> _Session:
        async def prepare(scanned: Scanned) -> None:
            if scanned.name not in session.intakes:  # all that are new, in one commit
                new = [
                    each for each in scanner.tenants.values() if each.name not in session.intakes
                ]
                session.intakes |= {each.name: Intake(each, session.writes) for each in new}
                await self._recording.write(lambda db: [coverage.enrol(db, n.name) for n in new])
            await session.intakes[scanned.name].prepare()

        known = await self._recording.read(coverage.last_checked)
        listed = await self._recording.read(partial(get, name="checked"))
        scanner = Scanner(self._gateway, None, RECORDED, every=self._every, prepare=prepare)
        scanner.listed = listed
        for name, checked_at in known.items():
            scanner.add(name, checked_at)
        self._session = session = _Session(Writes(self._recording), scanner)
        return session

    def _end_session(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.scanner.close()

    async def _pass(self, done: Pass, *, thorough: bool) -> None:
        session = self._session or await self._begin_session()
        scanner, writes = session.scanner, session.writes
        writes.keys = writes.changes = 0
        if thorough:
            scanner.list_again()
        try:
            # After a sleep of the machine, a store that was away, or a jump of the clock.
            if session.round and session.is_overdue(self._store.now() - session.round[1]):
                await session.end_span()
            for _ in range(_ROUNDS_PER_PASS if thorough else 1):
                if await self._round(session, done, thorough):
                    break
            await self._age(session)
        except BaseException as error:
            if error is not scanner.outage:
                self._end_session()
            raise
        finally:
            done.keys, done.changes = writes.keys, writes.changes

    async def _round(self, session: _Session, done: Pass, thorough: bool) -> bool:
        """False if an erase got in the way, and a tenant must be read again."""
        scanner, taken = session.scanner, []
        async with contextlib.aclosing(scanner.round()) as looked_at:
            async for scanned in looked_at:
                taken.append(intake := session.intakes[scanned.name])
                with scanner.working():
                    await intake.take(after_gap=session.span is None)
                    if not await intake.take_catalog(at_once=thorough):
                        session.stale_catalogs.add(scanned.name)
                done.troubles += self._troubles.note(scanned.name, scanned.failure)
        with scanner.working():
            for name in list(session.stale_catalogs):
                if await session.intakes[name].take_catalog(at_once=thorough):
                    session.stale_catalogs.discard(name)
                    scanner.note_use(name)
            now = self._store.now()
            session.round = scanner.started, now
            held_up = session.span is not None and session.is_overdue(now - scanner.started)
            if held_up:
                session.span = None
            quiet = not (thorough or session.writes.jobs or session.span is None)
            if not quiet or abs(now - session.noted_at) >= _HEARTBEAT:
                await session.note_round()
            if held_up:  # what changed meanwhile is found by the next round
                await session.end_span()
        return all(intake.in_step for intake in taken)

    async def _age(self, session: _Session) -> None:
        now, recording = self._store.now(), self._recording
        if session.aged_at is not None and abs(now - session.aged_at) < min(self._keep / 20, HOUR):
            return
        session.aged_at = now
        start = await recording.write(partial(coverage.move_start, now=now, keep=self._keep))
        if start is not None:
            while await recording.write(partial(keys.age, start=start)):
                pass
            await recording.write(partial(catalogs.age, start=start))
            for name in await recording.write(partial(coverage.drop_missing, start=start)):
                session.scanner.drop(name)
                session.intakes.pop(name, None)
                session.stale_catalogs.discard(name)
        with contextlib.suppress(StoreError):  # one that was cut short; it needs room on the disk
            await recording.scrub()
