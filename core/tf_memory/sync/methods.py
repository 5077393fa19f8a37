"""Blocking methods made from the async ones, with their signatures and docstrings."""

import functools
import types
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterable,
    Sequence,
)
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import Operation
from tf_memory.engine.thread_commits import NOT_HERE
from tf_memory.model.errors import StoreError
from tf_memory.model.query import Item
from tf_memory.model.rows import Ref, Row
from tf_memory.sync.bridge import Bridge

P = ParamSpec("P")
T = TypeVar("T")

Method: TypeAlias = Callable[Concatenate[Any, P], T]


def plain(method: Method[P, T]) -> Method[P, T]:
    """For one that does no I/O."""

    def call(self: Any, /, *arguments: P.args, **named: P.kwargs) -> T:
        return method(self._async, *arguments, **named)

    return functools.update_wrapper(call, method)


def on_loop(method: Method[P, Coroutine[Any, Any, T]]) -> Method[P, T]:
    """It runs on the store's event loop."""

    def call(self: Any, /, *arguments: P.args, **named: P.kwargs) -> Any:
        return self._bridge.call(method, self._async, *arguments, **named)

    return functools.update_wrapper(call, method)


def on_caller(method: Method[P, Coroutine[Any, Any, T]]) -> Method[P, T]:
    """It runs on the caller's thread. It may await only what `BlockingGateway` has."""

    def call(self: Any, /, *arguments: P.args, **named: P.kwargs) -> T:
        [result] = finished(method(self._direct, *arguments, **named))
        return result

    return functools.update_wrapper(call, method)


def iterating(
    method: Method[P, AsyncIterator[T]], *, endless: bool = False
) -> Method[P, Generator[T, None, None]]:
    """`endless` is for one whose next item may be long in coming."""

    def call(self: Any, /, *arguments: P.args, **named: P.kwargs) -> Any:
        return self._bridge.iterate(method(self._async, *arguments, **named), endless=endless)

    return functools.update_wrapper(call, method)


@types.coroutine
def _finished(coroutine: Any) -> Generator[Any, None, None]:
    yield (yield from coroutine)


finished: Callable[[Coroutine[Any, Any, T]], Iterable[T]] = _finished
"""For `[result] = finished(...)`, if it never suspends: quicker than catching StopIteration."""


class BlockingGateway(Gateway):
    """Its coroutines block rather than suspend, and so need no loop on their thread.

    A plain read or commit is made in place if the backend can. The rest goes to the store's loop.
    """

    def __init__(self, bridge: Bridge, gateway: Gateway) -> None:
        super().__init__(gateway, gateway.tenant, beside_host=gateway.beside_host)
        self._bridge = bridge
        self._gateway = gateway

    async def read(self, ref: Ref) -> Row | None:
        if (committer := self._bridge.committer()) is not None:
            row = committer.backend.read_from_thread(self.tenant, ref)
            if row is None or (row and type(row[0]) is str):  # a BLOB may be a sealed value
                return row
        return self._on_loop(self._gateway.read, ref)

    async def commit(self, operation: Operation[T]) -> T:
        committer = self._bridge.committer()
        if committer is not None and not self.remote and self._gateway.only_commits():
            outcome: Any = self._bridge.commits.commit(committer, self.tenant, operation)
            if isinstance(outcome, StoreError):
                raise outcome.at(self.tenant, operation.refs[0])
            if isinstance(outcome, Exception):
                raise outcome
            if outcome is not NOT_HERE:
                return outcome  # type: ignore[no-any-return]
        return self._on_loop(self._gateway.commit, operation)

    async def commit_each(self, steps: Sequence[Operation[T]], *, wait: bool = True) -> list[T]:
        return self._on_loop(self._gateway.commit_each, steps, wait=wait)

    async def read_together(self, refs: Sequence[Ref]) -> dict[Ref, Row | None]:
        return self._on_loop(self._gateway.read_together, refs)

    async def clean_up(self, expired: Sequence[Item], *, at_once: bool = False) -> None:
        if not self.closed:
            self._on_loop(self._gateway.clean_up, expired, at_once=at_once)

    async def synced_now(self) -> int:
        return self._on_loop(self._gateway.synced_now)

    def _on_loop(self, work: Callable[P, Awaitable[T]], *rest: P.args, **named: P.kwargs) -> T:
        def prepared() -> Awaitable[T]:
            self._gateway.prepare_for_threads()
            return work(*rest, **named)

        return self._bridge.call(prepared)
