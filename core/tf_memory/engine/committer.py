"""The one path that every write takes.

Operations that are waiting together share one commit. There is no timer: a commit takes what is
queued when the one before it ends. Operations are pure, so one that fails just adds no writes.
"""

import asyncio
import time
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from tf_memory import log
from tf_memory.backends.hosted import HostedBackend
from tf_memory.backends.protocol import Backend, Commit
from tf_memory.engine.key_locks import KeyLock
from tf_memory.engine.operations import Operation
from tf_memory.hosts.triggerfish_search import AS_THEY_ARE, Unindexed
from tf_memory.model.errors import (
    OUTAGES,
    BusyError,
    ClosedError,
    HostRunningError,
    MasterKeyError,
    ReadOnlyError,
    StandbyError,
    StoreError,
    UnreachableError,
)
from tf_memory.model.rows import Ref, Row, Rows, Space
from tf_memory.model.times import Clock, system_clock

T = TypeVar("T")

_ALONE_SECONDS = 0.002
"""After a commit of one call, calls skip the queue for this long if the backend lets them."""
_NEVER_CANCELLED: Any = SimpleNamespace(cancelled=lambda: False)
"""Stands in for the future of a call that a thread commits."""
_NOT_ABOUT_A_ROW = *OUTAGES, HostRunningError, MasterKeyError, StandbyError


class Terms(NamedTuple):
    """Only calls on the same terms share a commit."""

    wait: bool = True
    beside_host: bool = False
    follower: str = ""


_PLAIN = Terms()


@dataclass(slots=True)
class _Call:
    operation: Operation[Any]
    terms: Terms
    future: asyncio.Future[Any]
    result: Any = None
    """Or the error, when it was last decided."""


def _as_commit(calls: list[_Call], clock: Clock) -> Commit:
    first = calls[0]
    refs, prefixes = first.operation.refs, first.operation.prefixes
    if len(calls) > 1:
        operations = [call.operation for call in calls]
        refs = list({ref: None for operation in operations for ref in operation.refs})
        prefixes = [prefix for each in operations if each.prefixes for prefix in each.prefixes]
    decide = partial(_decide, calls, clock)
    return Commit(refs, decide, prefixes, first.terms.wait, first.terms.follower)


def _decide(calls: list[_Call], clock: Clock, rows: dict[Ref, Row | None]) -> Rows:
    now = int(clock())
    writes: dict[Ref, Row | None] = {}
    for call in calls:
        if not call.future.cancelled():
            try:
                written, call.result = call.operation.decide(rows, now)
            except Exception as error:  # raised to the caller whose operation it is
                call.result = error
            else:
                rows |= written
                writes |= written
    return writes


def _answer(tenant: str, calls: list[_Call]) -> None:
    for call in calls:
        if isinstance(call.result, Exception):
            _fail(tenant, [call], call.result)
        elif not call.future.done():
            call.future.set_result(call.result)


class Committer:
    """Queues the operations of one store in one event loop, and commits them in order."""

    def __init__(self, backend: Backend, clock: Clock, *, read_only: bool) -> None:
        self.backend = backend
        self.uses_server_time = clock is system_clock
        self.clock = backend.server_time if self.uses_server_time else clock
        self._hosted = backend if isinstance(backend, HostedBackend) else None
        self.read_only = read_only
        self.chores: set[asyncio.Task[None]] = set()
        """Optional background work, which `finish` cancels."""
        self.key_locks: WeakValueDictionary[Hashable, KeyLock] = WeakValueDictionary()
        self.claims_seen: dict[str, Row | None] = {}
        """Tenants' rows of claims, each read after the monotonic time `claims_seen_since`."""
        self.claims_seen_since = 0.0
        self._lanes: dict[Hashable, deque[_Call]] = {}
        self._lingering: set[Hashable] = set()
        """Lanes whose commits are all done, kept for one more turn of the loop."""
        self._drains: set[asyncio.Task[None]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._alone_until = 0.0
        self._is_parents = False

    def submit(
        self,
        tenant: str,
        operation: Operation[T],
        terms: Terms,
    ) -> asyncio.Future[T]:
        """Queue an operation. If the future is cancelled it is applied whole or not at all."""
        self.require_writable(tenant, operation.refs[0])
        loop = self._loop = self._loop or asyncio.get_running_loop()
        # Without multi-key commits, only the calls on one key can share one.
        name = tenant if self.backend.atomic else (tenant, operation.refs[0])
        future: asyncio.Future[T] = asyncio.Future(loop=loop)
        call = _Call(operation, terms, future)
        lane = self._lanes.get(name)
        if lane is None:
            if time.monotonic() < self._alone_until and self._commit_in_place(tenant, call):
                return future
            lane = self._lanes[name] = deque()
            # Not create_task: an eager factory, as Textual sets, would start it on an empty lane.
            self._drains.add(asyncio.Task(self._drain(tenant, name, lane), loop=loop))
        lane.append(call)
        return future

    def commit_from_thread(self, tenant: str, operations: list[Operation[Any]]) -> list[Any] | None:
        """On any thread: each one's result or error. None if they must be submitted instead."""
        if tenant in self._lanes:  # or the threads could keep the lock from those that are queued
            return None
        calls = [_Call(each, _PLAIN, _NEVER_CANCELLED) for each in operations]
        started = time.monotonic()
        try:
            self.require_writable(tenant)
            done = self.backend.commit_from_thread(tenant, _as_commit(calls, self.clock))
        except StoreError:
            return None
        log.if_slow("commit", started, tenant, operations[0].refs[0].scope)
        return [call.result for call in calls] if done else None

    @property
    def idle(self) -> bool:
        return not self._lanes

    def is_committing(self, tenant: str) -> bool:
        lane = self._lanes.get(tenant)
        return lane is not None and (bool(lane) or tenant not in self._lingering)

    def require_writable(self, tenant: str, ref: Ref | None = None) -> None:
        """The guards that every commit passes before it is queued."""
        if self.read_only:
            hint = self.backend.frozen or "Open it without read-only mode to change it."
            error = ReadOnlyError("The store is open read-only", hint, argument="writable=True")
            raise error.at(tenant, ref)

    async def finish(self) -> None:
        """Wait for what was submitted."""
        for chore in self.chores:
            chore.cancel()
        if pending := self.chores | self._drains:
            await asyncio.wait(pending)

    def drop_queued(self) -> None:
        """In a forked child: these are the parent's to commit."""
        self._is_parents = True

    def _time_of_commit(self) -> int:
        """Asked for each time that a commit is decided, so that none gets past the check."""
        if self._is_parents:
            raise ClosedError("The write was queued before a fork", "The parent commits it.")
        return self.clock()

    async def _drain(self, tenant: str, name: Hashable, lane: deque[_Call]) -> None:
        calls: list[_Call] = []
        try:
            while lane:
                calls = _take(lane, self.backend.rows_per_commit)
                if len(calls) == 1 and self._commit_in_place(tenant, calls[0]):
                    self._alone_until = time.monotonic() + _ALONE_SECONDS
                    continue
                behind, started = len(lane), time.monotonic()
                failure = await self._commit(tenant, calls)
                log.if_slow("commit", started, tenant, calls[0].operation.refs[0].scope)
                if isinstance(failure, BusyError | UnreachableError) and calls[0].terms.wait:
                    # Fail the queued calls too, or each would wait a full timeout in turn.
                    calls += [lane.popleft() for _ in range(behind)]
                    await self._give_up(tenant, calls, failure)
                elif failure is not None:
                    _fail(tenant, calls, failure)
                if not lane:  # its callers wake first, and their next writes need no new task
                    self._lingering.add(name)
                    await asyncio.sleep(0)
                    self._lingering.remove(name)
        except BaseException:
            for call in (*calls, *lane):
                call.future.cancel()
            raise
        finally:
            del self._lanes[name]
            self._lingering.discard(name)
            self._drains.discard(asyncio.current_task())

    async def _give_up(self, tenant: str, calls: list[_Call], failure: StoreError) -> None:
        """On a server the lock may be one key's: calls on other keys get a try with no wait."""
        if self.backend.remote and isinstance(failure, BusyError) and len(calls) > 1:
            locked: set[Ref] = set()
            for call in calls:
                if not call.future.done() and locked.isdisjoint(call.operation.refs):
                    call.terms = call.terms._replace(wait=False)
                    alone = await self._commit(tenant, [call])
                    if isinstance(alone, BusyError):
                        locked.update(call.operation.refs)
                    elif alone is not None:
                        _fail(tenant, [call], alone)
                        if isinstance(alone, UnreachableError):
                            break
        _fail(tenant, calls, failure)

    def _commit_in_place(self, tenant: str, call: _Call) -> bool:
        if self.backend.remote or call.terms.follower:
            return False
        calls = [call]
        try:
            if not self.backend.commit_in_place(tenant, _as_commit(calls, self.clock)):
                return False
        except Exception as error:
            _fail(tenant, calls, error)
        else:
            _answer(tenant, calls)
        return True

    async def _commit(self, tenant: str, calls: list[_Call]) -> Exception | None:
        """Answer the calls, or give the error of those that are left unanswered."""
        commit = _as_commit(calls, self._time_of_commit)
        try:
            if self._hosted is not None:
                await self._hosted.commit(
                    tenant, commit, calls[0].terms.beside_host, _unindexed(calls)
                )
            else:
                await self.backend.commit(tenant, commit)
        except _NOT_ABOUT_A_ROW as error:
            return error
        except StoreError as error:
            if len(calls) == 1:
                return error
            # One row may be to blame, so each call gets a commit of its own.
            for call in calls:
                failure = await self._commit(tenant, [call])
                if isinstance(failure, BusyError | UnreachableError):
                    return failure
                if failure is not None:
                    _fail(tenant, [call], failure)
        except Exception as error:  # a bug, or the caller's clock: no call may be left waiting
            return error
        else:
            _answer(tenant, calls)
        return None


def _take(lane: deque[_Call], most_rows: int) -> list[_Call]:
    calls = [lane.popleft()]
    terms, refs = calls[0].terms, calls[0].operation.refs
    # Every journaled call names the journal's head last. They share it, so it does not count.
    head = refs[-1] if len(refs) > 1 and refs[-1].scope is Space.JOURNAL else None
    rows = len(refs) - (head is not None)
    while lane and (call := lane[0]).terms == terms:
        refs = call.operation.refs
        if (rows := rows + (len(refs) - 1 if refs[-1] is head else len(refs))) > most_rows:
            break
        calls.append(lane.popleft())
    return calls


def _unindexed(calls: list[_Call]) -> Unindexed:
    some = [
        call.operation.unindexed for call in calls if call.operation.unindexed is not AS_THEY_ARE
    ]
    return {ref: flag for each in some for ref, flag in each.items()} if some else AS_THEY_ARE


def _fail(tenant: str, calls: list[_Call], error: Exception) -> None:
    for call in calls:
        if not (future := call.future).done():
            ref = call.operation.refs[0]
            future.set_exception(error.at(tenant, ref) if isinstance(error, StoreError) else error)
