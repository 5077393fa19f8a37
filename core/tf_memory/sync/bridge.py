"""Runs a store's coroutines for threads that wait for them.

In each process a store has one event loop, on a thread of its own, and so one set of connections
for any number of callers. The caller's functions are handed back to the caller's thread.
"""

import asyncio
import atexit
import contextlib
import os
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, TypeVar

from tf_memory.api.store import Store, let_go
from tf_memory.backends import forks
from tf_memory.engine.committer import Committer
from tf_memory.engine.thread_commits import ThreadCommits
from tf_memory.model.errors import ClosedError, closed_error
from tf_memory.sync.loop_thread import TIDYING_SECONDS, Call, LoopThread

T = TypeVar("T")

_SLICE_SECONDS, _MOST_AHEAD = 0.002, 500

_bridges: "weakref.WeakSet[Bridge]" = weakref.WeakSet()
_inherited: list[object] = []
"""A parent's loops and tasks, kept from the garbage collector, which would disturb them."""


class Bridge:
    """The way from any thread to a store. When it is dropped, the store is closed."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._loops = store._loops
        self._closed = False
        self._thread: LoopThread | None = None
        self._start_afresh()
        with forks.this_thread.no_fork:
            _bridges.add(self)

    def committer(self) -> Committer | None:
        """That of the loop. None until a call of this process has come, and once it is closed."""
        thread = self._thread
        if thread is None or thread.pid != os.getpid():
            return None
        return self._loops.committer_of(thread.loop)

    def call(self, work: Callable[..., Awaitable[T]], /, *arguments: Any, **named: Any) -> T:
        """Call it on the loop, and wait. Interrupted, it is cancelled as a task would be."""
        return self._wait(Call(), partial(work, *arguments, **named))

    def call_back(self, work: Callable[[Call[T]], Awaitable[T]]) -> T:
        """As `call`. `work` gets the `Call`, through which it can run functions on this thread."""
        call = Call[T]()
        return self._wait(call, partial(work, call))

    def iterate(
        self, items: AsyncIterator[T], *, endless: bool = False
    ) -> Generator[T, None, None]:
        """Unless it is `endless`, several are fetched at once. The loop closes it when dropped."""
        while True:
            some, end = self.call(_take, items, 1 if endless else _MOST_AHEAD)
            yield from some
            if isinstance(end, StopAsyncIteration):
                return
            if end is not None:
                raise end

    def stop(self) -> None:
        """End the thread, once the store is closed."""
        with self._lock:
            self._closed, thread = True, self._thread
            if thread is not None:
                thread.stop()
        if thread is not None:
            thread.thread.join(0.1 if thread.tasks else TIDYING_SECONDS)

    def start(self, call: Call[T], work: Callable[[], Awaitable[T]]) -> None:
        forks.catch_up()
        if forks.this_thread.abandon_commit is not None:  # this is a signal's handler
            forks.this_thread.abandon_commit()
        forks.holding(self._lock, self._submit, call, work)

    def _submit(self, call: Call[T], work: Callable[[], Awaitable[T]]) -> None:
        if self._closed:
            raise closed_error()
        (self._thread or self._start_thread()).submit(call, work)

    def _wait(self, call: Call[T], work: Callable[[], Awaitable[T]]) -> T:
        try:
            self.start(call, work)
            return call.result()
        except BaseException:
            call.cancel_and_wait()
            raise

    def _start_thread(self) -> LoopThread:
        thread = LoopThread(self.store)
        weakref.finalize(self, thread.stop).atexit = False
        thread.thread.start()
        self._thread = thread
        return thread

    def _start_afresh(self) -> None:
        if self._thread is not None:
            _inherited.append(self._thread)
        self._thread, self._lock, self.commits = None, threading.RLock(), ThreadCommits()

    def _before_exit(self) -> None:
        """Leave the files as `close` does. The store stays open for a later `atexit` handler."""
        if self.committer() and self._thread:
            tasks = self._thread.tasks
            with contextlib.suppress(ClosedError):
                self.call(lambda: let_go(self.store) if len(tasks) == 1 else asyncio.sleep(0))


class Block:
    """An `async with` that is held on the loop while a thread is within its `with`."""

    def __init__(self, bridge: Bridge, manager: AbstractAsyncContextManager[Any]) -> None:
        call = self._call = Call[None]()
        self._bridge = bridge  # which keeps the store open

        async def hold() -> None:
            async with manager:
                await call.ask(bool)

        # If Ctrl-C comes just before `leave`, a lock must not be renewed for ever.
        self._if_dropped = weakref.finalize(self, call.cancel)
        self._if_dropped.atexit = False
        try:
            bridge.start(call, hold)
            if (question := call.next_question()) is None:
                call.outcome()
        except BaseException:
            self._end()
            raise
        self._question = question

    def is_inherited(self) -> bool:
        return self._call.is_inherited()

    def leave(self, error: BaseException | None) -> None:
        """End it with the error of the thread's block. Raises what else comes of that."""
        assert self._question is not None
        try:
            self._call.answer(self._question, None, error)
            self._call.result()
        except BaseException as raised:
            # A coroutine turns StopIteration into a RuntimeError.
            if error not in (raised, isinstance(error, StopIteration) and raised.__cause__):
                raise
        finally:
            self._end()

    def _end(self) -> None:
        self._call.cancel_and_wait()
        self._if_dropped.detach()  # Python ignores a Ctrl-C that comes within a finalizer


async def _take(items: AsyncIterator[T], most: int) -> tuple[list[T], Exception | None]:
    """For a moment at most, which also bounds the memory. An error comes after the items."""
    loop, some = asyncio.get_running_loop(), list[T]()
    try:
        some.append(await anext(items))
        until = loop.time() + _SLICE_SECONDS
        while len(some) < most and loop.time() < until:
            some.append(await anext(items))
    except Exception as end:
        return some, end
    return some, None


def _start_afresh(bridges: list[Bridge]) -> None:
    for bridge in bridges:
        bridge._start_afresh()


@atexit.register
def _before_exit() -> None:
    for bridge in list(_bridges):
        bridge._before_exit()


forks.in_child(_bridges, _start_afresh)
