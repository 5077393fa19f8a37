"""One store in many event loops: each has a committer and a backend object of its own.

Loops share nothing but the stored rows, so to each other they are as separate processes. A loop
that ends leaves its backend to the next one, if the backend allows it. A forked child starts
afresh, and never uses or closes what it inherited.
"""

import asyncio
import contextlib
import threading
import time
import weakref
from asyncio import AbstractEventLoop, _get_running_loop
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tf_memory.backends import forks
from tf_memory.backends.protocol import Backend
from tf_memory.engine.committer import Committer
from tf_memory.model.errors import StoreError, UnsupportedError, closed_error
from tf_memory.model.times import Clock

T = TypeVar("T")

_OTHER_LOOP_SECONDS = 2.0
"""How long `close` waits for another loop, which may be blocked in waiting for this very thread."""

_lock = forks.Lock()
_every_store: "weakref.WeakSet[Loops]" = weakref.WeakSet()
_inherited: list[object] = []
"""The parent's backends, kept from the garbage collector, which would end their connections."""
_inherited_loops: set[AbstractEventLoop] = set()


class _Visit(NamedTuple):
    """One loop's use of a store. Whoever takes it from `Loops._visits` owns its backend."""

    committer: Committer
    thread: threading.Thread
    end_watch: AsyncGenerator[None, None]


class Loops:
    """The committers of one store."""

    def __init__(
        self, backend: Backend, clock: Clock, *, read_only: bool, recording: Path | None = None
    ) -> None:
        self.recording = recording
        """The folder that was named for the store's recording."""
        self.first_backend = backend
        """For what all objects of the backend have in common, such as the location."""
        self.read_only = read_only = read_only or bool(backend.frozen)
        self.closed = False
        self._clock = clock
        self._visits: dict[Any, _Visit] = {}
        """By event loop."""
        self._leaving: set[AbstractEventLoop] = set()
        self._spares = [backend]
        self._latest = Committer(backend, clock, read_only=read_only)
        self._closing: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def committer(self) -> Committer:
        """That of the running loop."""
        visit = self._visits.get(_get_running_loop())
        return self._arrive() if visit is None or self.closed else visit.committer

    def committer_of(self, loop: AbstractEventLoop | None) -> Committer | None:
        """For another thread than the loop's. None if it has none yet, or the store is closed."""
        visit = self._visits.get(loop)
        return None if visit is None or self.closed else visit.committer

    async def let_go(self) -> None:
        """Close the running loop's backend, but not the store: a later call gets another."""
        with _lock:
            visit = self._visits.pop(_get_running_loop(), None)
        if visit is not None:
            _advance(visit.end_watch)
            await visit.committer.finish()
            await visit.committer.backend.close()

    def now(self) -> int:
        """The store's time, also where no loop runs."""
        visit = self._visits.get(_get_running_loop())
        return int((self._latest if visit is None else visit.committer).clock())

    def require_open(self) -> None:
        if self.closed:
            raise closed_error()

    async def close(self) -> None:
        """Finish what was submitted, in every loop, then close the backends."""
        forks.catch_up()
        with _lock:
            was_open, self.closed = not self.closed, True
        if (loop := _own_loop()) is None:  # a child is leaving its parent's `async with`
            return
        if was_open:
            self._closing = asyncio.Task(self._close(loop), loop=loop)
        if self._closing is not None and self._closing.get_loop() is loop:
            await asyncio.shield(self._closing)

    def _arrive(self) -> Committer:
        forks.catch_up()
        with _lock:
            self.require_open()
            if (loop := _own_loop()) is None:
                raise UnsupportedError(
                    "No asyncio event loop that this process started is running",
                    "Start one, as asyncio.run does: a forked child cannot use its parent's.",
                )
            _every_store.add(self)
            self._reclaim(loop)
            backend = self._spares.pop() if self._spares else self.first_backend.for_another_loop()
            self._latest = committer = Committer(backend, self._clock, read_only=self.read_only)
            watch = self._watch_for_end(loop)
            _advance(watch)
            self._visits[loop] = _Visit(committer, threading.current_thread(), watch)
        return committer

    async def _watch_for_end(self, loop: AbstractEventLoop) -> AsyncGenerator[None, None]:
        """A loop tells of its end only by closing the generators that are suspended in it."""
        try:
            yield
        except GeneratorExit:
            await self._leave(loop)

    async def _leave(self, loop: AbstractEventLoop) -> None:
        """On that loop, when it ends or the store is closed."""
        if (visit := self._visits.get(loop)) is None:
            return
        await visit.committer.finish()
        with _lock:
            if self._visits.pop(loop, None) is None:
                return
            _advance(visit.end_watch)
            backend = visit.committer.backend
            if not self.closed and not self._spares and backend.leave_loop():
                self._spares.append(backend)
                return
            self._leaving.add(loop)
        try:
            await backend.close()
        finally:
            with _lock:
                self._leaving.discard(loop)

    def _reclaim(self, here: AbstractEventLoop) -> None:
        """Take back the backends of loops that were closed, or left, without telling us."""
        for loop, visit in list(self._visits.items()):
            finished = self.closed or loop.is_closed()
            left = visit.thread is threading.current_thread() or not visit.thread.is_alive()
            if loop.is_running() or not (finished or left):
                continue
            del self._visits[loop]  # before the second look, so that no call can slip in after it
            backend = visit.committer.backend
            # A remote backend may have tasks of its own, and a read that resumes just fails.
            paused = not visit.committer.idle if backend.remote else asyncio.all_tasks(loop)
            idle = loop.is_closed() or not (loop.is_running() or paused)
            if idle and backend.leave_loop():
                self._spares.append(backend)
            elif idle and (finished or backend.remote):
                self._start(here, _close_out_of_its_loop, backend)
            else:
                self._visits[loop] = visit
                continue
            _advance(visit.end_watch)

    async def _close(self, here: AbstractEventLoop) -> None:
        with _lock:
            self._reclaim(here)
            for loop in self._visits.keys() - {here}:
                with contextlib.suppress(RuntimeError):  # it has just been closed
                    loop.call_soon_threadsafe(self._start, loop, self._leave, loop)
        await self._leave(here)
        deadline = time.monotonic() + _OTHER_LOOP_SECONDS
        while self._spares:
            await self._spares.pop().close()
        while self._is_closing() and time.monotonic() < deadline:  # noqa: ASYNC110 - other threads
            await asyncio.sleep(0.002)

    def _is_closing(self) -> bool:
        with _lock:
            loops = {
                *self._visits,
                *self._leaving,
                *(task.get_loop() for task in list(self._tasks)),
            }
        return any(loop.is_running() for loop in loops)

    def _start(self, loop: AbstractEventLoop, work: Callable[[T], Any], argument: T) -> None:
        self._tasks.add(task := asyncio.Task(work(argument), loop=loop))
        task.add_done_callback(self._tasks.discard)

    def drop_executors(self) -> None:
        for loop in list(self._visits):
            loop.set_default_executor(_NoThreads())

    def start_afresh(self) -> None:
        """In a forked child."""
        _inherited.append((self._visits, self._spares))
        _inherited_loops.update(self._visits)
        for visit in self._visits.values():
            visit.committer.drop_queued()
            _advance(visit.end_watch)
        self._visits, self._leaving, self._spares, self._tasks = {}, set(), [], set()


def _own_loop() -> AbstractEventLoop | None:
    loop: AbstractEventLoop | None = _get_running_loop()
    if loop is None or loop in _inherited_loops:
        return None
    if not threading.main_thread().is_alive():
        loop.set_default_executor(_NoThreads())
    return loop


class _NoThreads(ThreadPoolExecutor):
    """For `atexit` handlers, which run when Python's own executors have stopped taking work."""

    def submit(self, work: Callable[..., T], /, *arguments: Any, **named: Any) -> Future[T]:
        future: Future[T] = Future()
        try:
            future.set_result(work(*arguments, **named))
        except Exception as error:
            future.set_exception(error)
        return future


def _advance(watch: AsyncGenerator[None, None]) -> None:
    """Start the watch, or end it quietly. One that is running refuses, and ends by itself."""
    with contextlib.suppress(StopIteration, StopAsyncIteration, RuntimeError):
        watch.asend(None).send(None)


async def _close_out_of_its_loop(backend: Backend) -> None:
    """It may well fail. The garbage collector then closes what is left."""
    with contextlib.suppress(StoreError, RuntimeError, TimeoutError):
        async with asyncio.timeout(_OTHER_LOOP_SECONDS):
            await backend.close()


def _start_afresh(stores: list[Loops]) -> None:
    for loops in stores:
        loops.start_afresh()


def _drop_executors() -> None:
    with _lock:
        for loops in _every_store:
            loops.drop_executors()


forks.in_child(_every_store, _start_afresh)
with contextlib.suppress(RuntimeError):  # imported in an atexit handler
    # The hook by which executors stop. A handler of `atexit` would run after the program's own.
    threading._register_atexit(_drop_executors)  # type: ignore[attr-defined]  # noqa: SLF001
