"""Background reads: one at a time for each purpose, and slow ones repeated less often."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from textual.dom import DOMNode
from textual.worker import Worker

from tf_memory import StoreError
from tf_memory_console.tui import typeahead

BUSY_SHARE = 0.25
"""The most of its time that the console spends on following a store that is being written."""
IDLE_SHARE = 0.002
"""The same for repeating work when nothing but the clock has moved."""

_LONGEST_BACK_OFF = 15.0


class Pace:
    """Remembers what some work cost, to say when it may be done again."""

    def __init__(self) -> None:
        self._failures = 0
        self._ended = self._cost = 0.0

    def allows(self, share: float) -> bool:
        """Whether doing it now keeps it within this share of the time. Failures back off."""
        back_off = min(2.0**self._failures / 2, _LONGEST_BACK_OFF)
        rest = back_off if self._failures else self._cost * (1 / share - 1)
        return time.monotonic() >= self._ended + rest

    def record(self, started: float, *, failed: bool = False) -> None:
        self._ended = time.monotonic()
        self._cost = self._ended - started
        self._failures = min(self._failures + 1, 10) if failed else 0


class Job:
    """A slot for a read. A newer read cancels the older one, so never give it a write."""

    def __init__(
        self, owner: DOMNode, failed: Callable[[StoreError], None] = lambda _: None
    ) -> None:
        """Leave out `failed` only where another read reports the same fault."""
        self._owner = owner
        self._failed = failed
        self._pace = Pace()
        self._started = 0.0
        self._worker: Worker[None] | None = None

    @property
    def running(self) -> bool:
        return self._worker is not None and not self._worker.is_finished

    @property
    def just_started(self) -> bool:
        """Whether it is running, and so briefly that typed keys should still wait for it."""
        return self.running and time.monotonic() - self._started < typeahead.PATIENCE_SECONDS

    def is_due(self, share: float = BUSY_SHARE) -> bool:
        return not self.running and self._pace.allows(share)

    def start(self, work: Callable[[], Awaitable[None]]) -> None:
        self.cancel()
        self._started = time.monotonic()
        self._worker = self._owner.run_worker(partial(self._run, work), description="read")

    def cancel(self) -> None:
        if self._worker is not None:
            self._worker.cancel()
            self._worker = None

    async def _run(self, work: Callable[[], Awaitable[None]]) -> None:
        started = time.monotonic()
        try:
            await work()
        except StoreError as error:
            self._pace.record(started, failed=True)
            self._failed(error)
        else:
            self._pace.record(started)
