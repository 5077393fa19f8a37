"""A few connections shared by many tasks, and a server's slots shared with other processes.

A call never connects by itself. It waits in line for the first connection that is released or
opened, so it is served even if the server, or a pooler, has no further slot.

The driver's pool connects on behalf of one caller, never gives up a busy connection, and cannot
say how long one lay idle, which decides whether a commit may be sent on it.
"""

import asyncio
import contextlib
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeAlias, TypeVar

import asyncpg

from tf_memory import log
from tf_memory.backends.postgres import errors
from tf_memory.backends.postgres.connection import QUICK_SECONDS, Connection
from tf_memory.backends.postgres.connector import Connector
from tf_memory.backends.postgres.settings import Settings
from tf_memory.backends.protocol import Options
from tf_memory.backends.server_clock import ServerClock
from tf_memory.model.errors import BusyError, StoreError, UnreachableError, closed_error

T = TypeVar("T")

Job: TypeAlias = Callable[[Connection], Awaitable[T]]
"""Retried after a disconnect, so a job that commits must turn that into UnknownOutcomeError."""

_DEFAULT_SIZE = 10
_TRIES = 3
_MIN_REPLY_SECONDS = 2.0
_RETRY_SECONDS = 0.2

_STALL_SECONDS = 0.5
"""A line that stands still for this long gets another connection, even on a crowded server."""
_RECOUNT_SECONDS = 10.0
"""How long a count of the server's free slots is believed."""
_IDLE_SECONDS, _LAST_IDLE_SECONDS = 4.0, 60.0
"""The first is as long as it can be while a newcomer to a full server, who waits 5, gets a slot."""
_TURN_SECONDS, _SHORT_TURN_SECONDS = 1.0, 0.25
"""How long we keep a slot that others may want, and one that we had to wait for ourselves."""
_TURN_ROUND_TRIPS = 40
"""On a slow line a turn is longer, or most of it would go to connecting."""

_random = random.SystemRandom()


class Pool:
    """Belongs to the process and the event loop in which it was made."""

    def __init__(
        self, location: str, settings: Settings, options: Options, clock: ServerClock
    ) -> None:
        self._clock = clock
        self._location = location
        self._size = settings.numbers.get("pool_size", _DEFAULT_SIZE)
        self._many_hosts = len(settings.hosts) > 1
        self._timeout = timeout = options.timeout
        self._has_key = options.has_key
        self._reply_timeout = max(timeout, _MIN_REPLY_SECONDS)
        self._connector = Connector(settings, self._reply_timeout)
        self._loop = asyncio.get_running_loop()
        self._connections: set[Connection] = set()
        self._idle: list[Connection] = []
        self._waiters: deque[asyncio.Future[Connection]] = deque()
        self._opening: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._share = self._size
        """How many connections the server could spare us at `_counted_at`."""
        self._counted_at = 0.0
        self._moved_at = 0.0
        """When the line of waiters began, or last moved."""
        self._open_after = 0.0
        self._turn_ended_at = 0.0
        self._failure: StoreError | None = None
        """Why the last try to connect failed."""
        self._closed = False

    async def run(self, job: Job[T], *, wait: bool = True, writing: bool = False) -> T:
        conn, result = await self.acquire(job, wait=wait, writing=writing)
        self.release(conn)
        return result

    async def acquire(
        self, job: Job[T], *, wait: bool = True, writing: bool = False
    ) -> tuple[Connection, T]:
        """Run the job and keep its connection, for `release`."""
        conn, tries = None, 0
        try:
            while True:
                conn = conn or self._take_idle() or await self._wait_in_line(wait)
                try:
                    if self._clock.stale:
                        await conn.read_clock(self._clock)
                    return conn, await job(conn)
                except errors.DB_ERRORS as error:
                    tries += 1
                    if not await self._prepare_retry(conn, error, writing) or tries == _TRIES:
                        raise self.explain(error, writing=writing) from error
                    log.retry("failed")
                except BaseException:
                    await conn.recover()
                    raise
                if conn.raw.is_closed():
                    self.release(conn)
                    conn = None
        except BaseException as error:
            if conn is not None:
                if isinstance(error, UnreachableError):  # or each would wait a timeout in turn
                    self._fail_waiters(error)
                self.release(conn)
            raise

    def release(self, conn: Connection) -> None:
        now = time.monotonic()
        if conn.raw.is_closed():
            self._drop(conn)
            self._maintain()
            return
        self._moved_at = now
        if now > conn.turn + max(conn.opened_at, self._turn_ended_at):
            self._turn_ended_at = now
            if conn.took_last_slot:  # or we would take it again before anyone else could
                self._open_after = now + 2 * _RETRY_SECONDS
            self._drop(conn)
            self._maintain()
        else:
            conn.slow_path, conn.used_at = False, now
            self._hand_over(conn)

    def explain(self, error: Exception, *, writing: bool = False) -> StoreError:
        if self._closed:
            return closed_error()
        return errors.explain(error, self._location, writing=writing)

    async def close(self) -> None:
        self._closed = True
        self._fail_waiters(closed_error())
        if (opening := self._opening) is not None:
            # Let it finish if it can: the driver logs an error if it is cancelled mid-connect.
            await asyncio.wait([opening], timeout=0.1)
            opening.cancel()
            await asyncio.wait([opening])
        self._drop_idle()
        # Unlike terminate(), close() cancels what the server is still running.
        closing = [conn.raw.close(timeout=QUICK_SECONDS) for conn in self._connections]
        if self._timer is not None:
            self._timer.cancel()
        await asyncio.gather(*closing, return_exceptions=True)

    def hang_up(self) -> None:
        """As `close`, for a loop that is ending or has ended."""
        self._closed = True
        if self._timer is not None:
            self._timer.cancel()
        ends: list[Callable[[], object]] = [conn.raw.terminate for conn in self._connections]
        for end in [*ends, self._opening.cancel] if self._opening else ends:
            with contextlib.suppress(RuntimeError):  # a closed loop; the server was told by then
                end()

    async def _prepare_retry(self, conn: Connection, error: Exception, writing: bool) -> bool:
        """Roll back, or close the connection. Gives whether another try could succeed."""
        was_slow_path, conn.slow_path = conn.slow_path, True
        alive = await conn.recover()
        demoted = isinstance(error, asyncpg.ReadOnlySQLTransactionError) and self._many_hosts
        if unprepared := isinstance(error, asyncpg.InvalidSQLStatementNameError):
            self._stop_preparing()
        if demoted or unprepared or not alive:  # the idle connections would fail likewise
            conn.raw.terminate()
            self._drop_idle()
        if isinstance(error, errors.MISSING_SCHEMA):  # dropped or upgraded since we looked
            conn.has_schema = False
            return True
        if isinstance(error, TimeoutError):
            return not was_slow_path
        if unprepared or (not writing and errors.is_recovery_conflict(error)):
            return True
        return demoted or (errors.is_lost(error) and not isinstance(error, errors.NoReplyError))

    def _take_idle(self) -> Connection | None:
        while self._idle:
            if not (conn := self._idle.pop()).raw.is_closed():
                return conn
            self._drop(conn)
        return None

    async def _wait_in_line(self, wait: bool) -> Connection:
        if self._closed:
            raise closed_error()
        if not wait and len(self._connections) >= self._share:
            raise self._exhausted()
        first = not self._has_waiters()
        waiter: asyncio.Future[Connection] = self._loop.create_future()
        self._waiters.append(waiter)
        if first:
            self._moved_at = time.monotonic()
            self._maintain()
        try:
            return await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled() and waiter.exception() is None:
                self._hand_over(waiter.result())
            raise

    def _has_waiters(self) -> bool:
        while self._waiters and self._waiters[0].done():
            self._waiters.popleft()
        return bool(self._waiters)

    def _hand_over(self, conn: Connection) -> None:
        if self._has_waiters():
            self._waiters.popleft().set_result(conn)
        else:
            self._idle.append(conn)

    def _maintain(self) -> None:
        """Close idle connections, open one for the waiters or fail them, and set the timer."""
        if self._timer is not None:
            self._timer.cancel()
        if self._closed:
            return
        now = time.monotonic()
        for conn in list(self._idle):
            most = _IDLE_SECONDS if len(self._connections) > 1 else _LAST_IDLE_SECONDS
            if now - max(conn.used_at, conn.opened_at) > min(most, conn.turn):
                self._idle.remove(conn)
                self._drop(conn)
        if self._has_waiters() and self._opening is None:
            stalled = now - self._moved_at
            recount = stalled > _STALL_SECONDS or now - self._counted_at > _RECOUNT_SECONDS
            if self._connections and stalled > self._reply_timeout + 3 * QUICK_SECONDS:
                self._fail_waiters(self._failure or self._exhausted())
            elif now >= self._open_after and (
                len(self._connections) < (self._size if recount else self._share)
            ):
                # Not create_task: with an eager factory it could end before it is assigned.
                self._opening = asyncio.Task(self._open(), loop=self._loop)
        if self._waiters or self._connections:
            pause = 0.02 if self._waiters else _SHORT_TURN_SECONDS
            self._timer = self._loop.call_later(pause, self._maintain)

    async def _open(self) -> None:
        try:
            conn = await self._connect(self._moved_at + self._reply_timeout)
        except asyncpg.InvalidSQLStatementNameError:
            self._stop_preparing()
        except Exception as error:
            self._note_failure(error)
        else:
            self._admit(conn)
        finally:
            self._opening = None
        self._maintain()

    async def _connect(self, deadline: float) -> Connection:
        raw = await self._connector.connect(deadline - time.monotonic())
        conn = Connection(raw, self._reply_timeout, self._connector.connect)
        conn.has_key = self._has_key
        try:
            await conn.identify(self._clock, max(deadline - time.monotonic(), QUICK_SECONDS))
        except BaseException:
            with contextlib.suppress(RuntimeError):  # the loop was closed under us
                raw.terminate()
            raise
        return conn

    def _admit(self, conn: Connection) -> None:
        """Decide our share of the server, and so how long we may keep this connection."""
        now = time.monotonic()
        crowded = conn.pooled or conn.share < max(2, len(self._connections) + 1)
        waited = crowded and (conn.queued or self._failure is not None)
        self._connections.add(conn)
        if crowded:
            turn = _SHORT_TURN_SECONDS if waited else _TURN_SECONDS
            self._limit_turns(max(turn, _TURN_ROUND_TRIPS * conn.round_trip))
        self._share = 1 if waited else max(1, int(min(conn.share, self._size)))
        self._failure, self._counted_at, self._moved_at = None, now, now
        self._hand_over(conn)

    def _note_failure(self, error: Exception) -> None:
        """Plan the next try, or fail the waiters if nothing else can serve them."""
        now = time.monotonic()
        waited = now - self._moved_at
        self._failure = errors.explain_connect_error(error, self._location)
        # Those who have waited longest try most often, and so get the next free slot.
        pause = _RETRY_SECONDS / (1 + 2 * waited) * _random.uniform(0.5, 1.5)
        if errors.is_full(error):
            patience = self._reply_timeout
            self._limit_turns(_TURN_SECONDS)
        else:  # a server that we have reached before may be restarting
            patience = self._timeout if self._counted_at and errors.is_transient(error) else 0
        if self._connections:
            self._share, self._counted_at = len(self._connections), now
            self._open_after = now + _TURN_SECONDS
        elif waited + pause < patience:
            self._open_after = now + pause
        else:
            self._fail_waiters(self._failure)

    def _stop_preparing(self) -> None:
        """A pooler in transaction mode gave us another session than the one with our statement."""
        self._connector.prepare_statements = False
        self._limit_turns(0)

    def _limit_turns(self, seconds: float) -> None:
        for conn in self._connections:
            conn.turn = min(conn.turn, seconds)

    def _fail_waiters(self, error: StoreError) -> None:
        while self._has_waiters():
            self._waiters.popleft().set_exception(type(error)(error.problem, error.hint))

    def _drop_idle(self) -> None:
        while self._idle:
            self._drop(self._idle.pop())

    def _drop(self, conn: Connection) -> None:
        conn.raw.terminate()
        self._connections.discard(conn)

    def _exhausted(self) -> BusyError:
        return BusyError(
            f"All {len(self._connections)} connections to {self._location} are busy",
            "Try again, or raise pool_size in the URL.",
        )
