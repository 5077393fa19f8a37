"""One connection. Every wait has a timeout, and every setting is local to a transaction."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Final, TypeAlias

import asyncpg

from tf_memory.backends.postgres.errors import DB_ERRORS, NoReplyError, NoSlotError, is_full
from tf_memory.backends.server_clock import ServerClock
from tf_memory.model.errors import StoreError

RawConnection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"
Records: TypeAlias = list[asyncpg.Record]

QUICK_SECONDS: Final = 1.0
"""How long a trivial statement may take before an idle connection is taken for dead."""

_RECENT_SECONDS = 0.02
_MAX_STATEMENT_SECONDS = 900.0
_MAX_WAIT_MS = 2**31 - 1
_QUEUED_SECONDS = 0.1
_SLOW_REPLY_SECONDS = 0.02
_FREE_SLOTS_PER_CONNECTION = 8
# The limit with the fewest free slots: the server's, the role's or the database's.
_IDENTITY = """
    WITH sessions AS (
        SELECT usename, datname FROM pg_stat_activity WHERE datid <> 0 AND usesysid <> 0
    ), limits(most, used) AS (
        SELECT current_setting('max_connections')::int
            - current_setting('superuser_reserved_connections')::int
            - coalesce(current_setting('reserved_connections', true)::int, 0), count(*)
        FROM sessions
        UNION ALL SELECT rolconnlimit, (SELECT count(*) FROM sessions WHERE usename = rolname)
        FROM pg_roles WHERE rolname = session_user
        UNION ALL SELECT datconnlimit, (SELECT count(*) FROM sessions WHERE datname = d.datname)
        FROM pg_database d WHERE datname = current_database()
    ) SELECT pg_backend_pid(), pg_postmaster_start_time(), most, most - used AS free
    FROM limits WHERE most > 0 ORDER BY free LIMIT 1"""
_CLOCK = "SELECT extract(epoch FROM clock_timestamp())::float8"
_IS_RUNNING = """
    SELECT pg_postmaster_start_time() <> $2
        OR EXISTS (
            SELECT FROM pg_stat_activity  -- the state is hidden after SET ROLE
            WHERE pid = $1 AND coalesce(state, '') NOT LIKE 'idle%')"""


def milliseconds(wait: float) -> int:
    """For `lock_timeout`, to which 0 would mean for ever."""
    return max(1, min(round(wait * 1000), _MAX_WAIT_MS))


class Connection:
    def __init__(
        self,
        raw: RawConnection,
        reply_timeout: float,
        connect: Callable[[], Awaitable[RawConnection]],
    ) -> None:
        self.raw = raw
        self.reply_timeout = reply_timeout
        """Seconds to wait for a server that says nothing."""
        self.has_schema = self.has_key = False
        self.slow_path = True
        """On a new connection or a retry: use the full timeouts, and a transaction for reads."""
        self.opened_at = self.used_at = 0.0
        self.pooled = False
        """Whether it leads to a pooler, such as PgBouncer."""
        self.round_trip = 0.0
        self.queued = False
        """Whether its first statement had to wait, as for a pooler's slot."""
        self.took_last_slot = False
        self.share = float("inf")
        """How many connections the server could spare one process when this one was opened."""
        self.turn = float("inf")
        """Seconds until the pool gives its slot back, for other processes to have."""
        self._connect = connect
        self._identity: tuple[Any, ...] | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._aborted = False
        self._deadline: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def recently_used(self) -> bool:
        """Whether it answered so recently that the server cannot have restarted since."""
        return time.monotonic() - self.used_at < _RECENT_SECONDS

    async def identify(self, clock: ServerClock, seconds: float) -> None:
        """Learn what is at the other end. A pooler answers only once it has a free slot."""
        asked_at = time.monotonic()
        try:
            pid, started, most, free = (await self.raw.fetch(_IDENTITY, timeout=seconds))[0]
        except TimeoutError:
            raise NoSlotError from None
        self.opened_at = time.monotonic()
        await self.read_clock(clock)
        self.pooled = pid != self.raw.get_server_pid()  # it reports a made-up pid
        if self.pooled:
            self.queued = self.opened_at - asked_at > _QUEUED_SECONDS + 3 * self.round_trip
        else:
            self._identity = pid, started
            self.took_last_slot = free <= 0
            self.share = free / min(_FREE_SLOTS_PER_CONNECTION, most / 4)

    async def read_clock(self, clock: ServerClock) -> None:
        for _ in range(2):  # once more if the reply was slow, as it then tells little
            asked_at = time.monotonic()
            clock.note((await self.fetch_quickly(_CLOCK))[0][0], asked_at)
            self.round_trip = time.monotonic() - asked_at
            if self.round_trip < _SLOW_REPLY_SECONDS:
                break

    async def begin(self, wait: float, mode: str = "READ COMMITTED", settings: str = "") -> None:
        """Start a transaction that waits this many seconds for a lock."""
        await self.raw.execute(
            f"BEGIN ISOLATION LEVEL {mode};"
            f" SET LOCAL lock_timeout = {milliseconds(wait)}; {settings}",
            timeout=self.reply_timeout if self.slow_path else QUICK_SECONDS,
        )

    async def rollback(self) -> None:
        await self.execute("ROLLBACK")

    async def execute(self, statements: str) -> None:
        await self.raw.execute(statements, timeout=self.reply_timeout)

    def fetch_quickly(self, sql: str, *arguments: Any) -> Awaitable[Records]:
        """For a statement that should be answered at once."""
        timeout = self.reply_timeout if self.slow_path else QUICK_SECONDS
        return self.raw.fetch(sql, *arguments, timeout=timeout)

    async def fetch_commit(self, sql: str, arguments: Sequence[Any], extra: float) -> Records:
        """Commits share one timer, as the driver's timer per call costs 10% of throughput."""
        self._deadline = time.monotonic() + self.reply_timeout + extra
        if self._timer is None:
            self._check_deadline()
        try:
            return await self.raw.fetch(sql, *arguments)
        except DB_ERRORS:
            if self._aborted:
                raise NoReplyError from None
            raise
        finally:
            self._deadline = None

    async def fetch(self, sql: str, *arguments: Any) -> Records:
        """For a statement that may be slow: wait as long as the server is seen to work on it."""
        timer = asyncio.get_running_loop().call_later(QUICK_SECONDS, self._start_watching)
        try:
            return await self.raw.fetch(sql, *arguments, timeout=_MAX_STATEMENT_SECONDS)
        except DB_ERRORS as error:
            if self._aborted or isinstance(error, TimeoutError):
                raise NoReplyError from None
            raise
        finally:
            timer.cancel()
            if self._watcher is not None:
                self._watcher.cancel()
                self._watcher = None

    async def recover(self) -> bool:
        """Wait for a cancelled statement to stop, and roll back. If that fails, disconnect."""
        if self.raw.is_closed():
            return False
        recovered = False
        try:
            async with asyncio.timeout(QUICK_SECONDS):
                await self.raw.execute("ROLLBACK" if self.raw.is_in_transaction() else "SELECT")
                if self.raw.is_in_transaction():  # it was BEGIN that was cancelled
                    await self.raw.execute("ROLLBACK")
            recovered = True
        except DB_ERRORS:
            pass
        finally:
            if not recovered:
                self.raw.terminate()
        return recovered

    def _check_deadline(self) -> None:
        self._timer = None
        if self._deadline is None:
            return
        if (left := self._deadline - time.monotonic()) > 0:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(min(left, self.reply_timeout), self._check_deadline)
        else:
            self._abort()

    def _abort(self) -> None:
        self._aborted = True
        self.raw.terminate()

    def _start_watching(self) -> None:
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        # Twice, since an answer may be on its way when the session is first seen idle.
        idle = 0
        with contextlib.suppress(*DB_ERRORS, StoreError):
            while True:
                idle = 0 if await self._is_running() else idle + 1
                if idle == 2:
                    break
                await asyncio.sleep(2 * QUICK_SECONDS)
        self._abort()

    async def _is_running(self) -> bool:
        """Whether the server is still running our statement, asked over a new connection."""
        try:
            async with asyncio.timeout(self.reply_timeout):
                other = await self._connect()
                try:
                    return not self._identity or await other.fetchval(_IS_RUNNING, *self._identity)
                finally:
                    other.terminate()
        except asyncpg.PostgresError as error:  # a refusal shows that the server is alive
            return is_full(error) or not isinstance(error, asyncpg.PostgresConnectionError)
