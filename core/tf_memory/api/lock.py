"""A lock for `async with`: its lease is kept in the background, and its loss cancels the block."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, Self, TypeVar

from tf_memory.api.transaction import Transaction, run_with_retries
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.lease import Duration, Lease
from tf_memory.model.errors import InputError, LockHeldError, LockLostError

T = TypeVar("T")


class Lock:
    """What `WorkflowMemory.lock` gives. It is held within `async with`, by one block at a time."""

    def __init__(
        self, gateway: Gateway, workflow: str, name: str, ttl: Duration, wait: Duration
    ) -> None:
        self._new_lease = partial(Lease, gateway, workflow, name, ttl, wait)
        self._lease = self._new_lease()
        self._gateway = gateway
        self._workflow = workflow
        self._block: _Block | None = None
        self.name = name

    @property
    def token(self) -> int:
        """Greater than that of every earlier holder. Raises InputError before the lock is taken."""
        if self._lease.token is None:
            raise InputError("The lock has no token until it is taken", "Use it inside its block.")
        return self._lease.token

    async def transact(self, work: Callable[[Transaction], Awaitable[T]]) -> T:
        """As `WorkflowMemory.transact`, but the same commit checks that the lock is still held.

        Raises LockLostError, with nothing written, if it is not, and UnsupportedError on S3.
        """
        return await run_with_retries(self._gateway, self._workflow, work, self._lease.guard())

    async def __aenter__(self) -> Self:
        return await self._enter(None)

    @contextlib.asynccontextmanager
    async def _held_for(self, thread: object) -> AsyncIterator[None]:
        """For the blocking API: a task holds it for a thread, which cannot be cancelled."""
        await self._enter(thread)
        async with contextlib.AsyncExitStack() as held:
            held.push_async_exit(self.__aexit__)
            yield

    async def _enter(self, thread: object) -> Self:
        task = asyncio.current_task()
        assert task is not None
        # If two blocks shared this object, one that had lost the lock could use the other's lease.
        if self._block is not None:
            raise LockHeldError(
                "This lock object is in use already, and a lock is not reentrant",
                "Call lock() for each block.",
            )
        self._lease = self._new_lease()
        self._block = _Block(self._lease, task, interrupts=thread is None)
        try:
            await self._lease.acquire(thread or task)
        except BaseException:
            self._block = None
            raise
        self._block.start()
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        block, self._block, lease = self._block, None, self._lease
        assert block is not None
        interrupted = block.end() and isinstance(error, asyncio.CancelledError)
        if isinstance(error, GeneratorExit) and not _is_in_a_task():
            return  # its coroutine is being collected, and cannot wait
        try:
            await lease.release()
        except LockLostError:
            if error is None or interrupted:  # else the block's own error says more
                raise
        if interrupted and (loss := lease.loss):
            raise loss

    def __repr__(self) -> str:
        return f"<Lock {self.name!r} of workflow {self._workflow!r}>"


class _Block:
    """Keeps a lease for a task, and cancels the task at the moment when the lease is lost."""

    def __init__(self, lease: Lease, task: asyncio.Task[Any], *, interrupts: bool) -> None:
        self._interrupts = interrupts
        self._lease = lease
        self._task = task
        self._earlier_cancels = task.cancelling()
        self._cancelled = self._ended = False

    def start(self) -> None:
        self._keeper = asyncio.create_task(self._lease.keep())
        self._keeper.add_done_callback(self._check)
        self._timer = self._task.get_loop().call_later(self._lease.seconds_left, self._check)

    def end(self) -> bool:
        """Whether the task was cancelled for the lock, and for no other reason."""
        self._ended = True
        self._timer.cancel()
        if not self._task.get_loop().is_closed():
            self._keeper.cancel()
        return self._cancelled and self._task.uncancel() <= self._earlier_cancels

    def _check(self, _: object = None) -> None:
        """A timer of its own, as the keeper may be waiting for a server that does not answer."""
        self._timer.cancel()
        if self._ended or self._cancelled:
            return
        if self._lease.loss:
            self._keeper.cancel()
            self._cancelled = self._interrupts and self._task.cancel()
        else:
            self._timer = self._task.get_loop().call_later(self._lease.seconds_left, self._check)


def _is_in_a_task() -> bool:
    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False
