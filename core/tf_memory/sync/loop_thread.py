"""An event loop on a thread of its own, and the calls that other threads wait for."""

import asyncio
import contextlib
import contextvars
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, NamedTuple, TypeVar

from tf_memory.api.store import Store
from tf_memory.model.errors import InputError, UnsupportedError

T = TypeVar("T")

TIDYING_SECONDS = 2.0
"""How long a caller waits for a cancelled call, or for the loop, to end."""

_asking: contextvars.ContextVar[contextvars.Context | None] = contextvars.ContextVar(
    "asking", default=None
)
"""Within a caller's function, the context of the task that wants it: nested calls inherit that."""


class _Question(NamedTuple):
    """A function for the caller's thread."""

    function: Callable[[], Any]
    answer: asyncio.Future[tuple[Any, BaseException | None]] | None = None
    """None if the task does not wait for one."""
    context: contextvars.Context | None = None


class Call(Generic[T]):
    """One coroutine. The thread that waits for it can be interrupted at any point."""

    def __init__(self) -> None:
        self.thread: LoopThread | None = None
        self._inbox: SimpleQueue[_Question | None] = SimpleQueue()
        self._task: asyncio.Task[Any] | None = None
        self._outcome: tuple[Any, BaseException | None] | None = None

    async def run(self, work: Callable[[], Awaitable[T]]) -> None:
        if self._outcome is None:
            self._task = asyncio.current_task()
            try:
                self._end(await work(), None)
            except BaseException as error:  # a caller's SystemExit must not end the loop
                self._end(None, error)

    async def ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        """On the loop: what the function gives or raises on the caller's thread."""
        answer = asyncio.get_running_loop().create_future()
        self._inbox.put(
            _Question(partial(function, *arguments), answer, contextvars.copy_context())
        )
        result, error = await answer
        if error is not None:
            raise error
        return result

    def tell(self, function: Callable[..., Any], *arguments: object) -> None:
        """As `ask`, with no waiting. If the function raises, the call is cancelled."""
        self._inbox.put(_Question(partial(function, *arguments)))

    def is_inherited(self) -> bool:
        return self.thread is not None and self.thread.pid != os.getpid()

    def next_question(self) -> _Question | None:
        """None once the coroutine has ended."""
        if self.is_inherited():
            raise UnsupportedError(
                "The transaction began before this process was forked, and is its parent's",
                "Start a new one in the child.",
            )
        return self._inbox.get()

    def answer(self, question: _Question, result: object, error: BaseException | None) -> None:
        if (future := question.answer) is not None:
            self._post(lambda: None if future.done() else future.set_result((result, error)))
        elif error is not None:
            raise error

    def result(self) -> T:
        """Wait for it, and meanwhile run what it asks for."""
        while (question := self.next_question()) is not None:
            try:
                result = _within(question)
            except BaseException as error:
                self.answer(question, None, error)
            else:
                self.answer(question, result, None)
        return self.outcome()

    def outcome(self) -> T:
        assert self._outcome is not None
        (result, error), self._outcome = self._outcome, (None, None)
        if error is None:
            return result  # type: ignore[no-any-return]
        try:
            raise error
        finally:
            del error  # else it and this frame keep each other, and the store, alive

    def cancel(self) -> bool:
        return self._outcome is None and self._post(self._cancel)

    def cancel_and_wait(self) -> None:
        """Or the caller's next write could overtake this one."""
        if self.cancel():
            with contextlib.suppress(Empty):
                while self._outcome is None:
                    self._inbox.get(timeout=TIDYING_SECONDS)

    def _cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()
        elif self._outcome is None:
            self._end(None, asyncio.CancelledError())

    def _end(self, result: object, error: BaseException | None) -> None:
        # Freed on the caller's thread, the task would run a finalizer there, which ignores Ctrl-C.
        self._outcome, self._task = (result, error), None
        self._inbox.put(None)

    def _post(self, callback: Callable[[], object]) -> bool:
        return self.thread is not None and self.thread.post(callback)


def _within(question: _Question) -> object:
    outer = _asking.get()
    try:
        _asking.set(question.context)
        result = question.function()
    finally:
        _asking.set(outer)
    if inspect.iscoroutine(result):
        result.close()
        raise InputError("The function is async", "Define it with def, or use tf_memory.open.")
    return result


class LoopThread:
    """Serves calls until it is stopped. It then closes the store, and ends after the last call."""

    def __init__(self, store: Store) -> None:
        # On a green thread, the loop would never be woken.
        if not inspect.isbuiltin(threading.get_ident):
            raise UnsupportedError(
                "The blocking API needs real threads, which gevent or eventlet has replaced",
                "Use threads or processes: for gunicorn, the gthread or sync worker.",
            )
        self.loop = asyncio.new_event_loop()
        self.pid = os.getpid()
        self.tasks: set[asyncio.Task[None]] = set()
        self._stopped = asyncio.Event()
        self.thread = threading.Thread(
            target=self._run, args=[store], name="tf-memory", daemon=True
        )

    def post(self, callback: Callable[[], object]) -> bool:
        """False if the loop has ended, or is a parent's."""
        with contextlib.suppress(RuntimeError):
            return self.pid == os.getpid() and bool(self.loop.call_soon_threadsafe(callback))
        return False

    def submit(self, call: Call[T], work: Callable[[], Awaitable[T]]) -> None:
        if self.thread.ident == threading.get_ident():
            raise UnsupportedError(
                "A blocking call was made on the store's own thread, and would wait for itself",
                "Do not use the store in its clock, a validator or a handler of its log.",
            )
        context = (_asking.get() or contextvars.copy_context()).copy()
        call.thread = self
        self.post(partial(self._start_task, call, work, context))

    def _start_task(
        self, call: Call[T], work: Callable[[], Awaitable[T]], context: contextvars.Context
    ) -> None:
        self.tasks.add(task := asyncio.Task(call.run(work), loop=self.loop, context=context))
        task.add_done_callback(self.tasks.discard)

    def stop(self) -> None:
        self.post(self._stopped.set)

    def _run(self, store: Store) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._serve(store))

    async def _serve(self, store: Store) -> None:
        await self._stopped.wait()
        try:
            await store.close()
        finally:
            if self.tasks:  # not cancelled, which would hide that a write was applied
                await asyncio.wait(self.tasks)
