"""Transactions that hold no lock while the caller's code runs: they check at the end."""

import asyncio
import contextlib
import contextvars
import inspect
import random
import time
from collections.abc import Awaitable, Callable, Generator, Iterable
from decimal import Decimal
from typing import Any, Generic, Self, TypeVar, overload

from tf_memory import log
from tf_memory.engine import operations
from tf_memory.engine.claims import NOTICE_SECONDS, Claimant
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import Operation
from tf_memory.model import values
from tf_memory.model.checks import check_key, check_key_count
from tf_memory.model.counters import Number, add, to_number
from tf_memory.model.errors import (
    OUTAGES,
    ClosedError,
    ConflictError,
    InputError,
    LimitError,
    StoreError,
)
from tf_memory.model.rows import Ref, Row, Scope, unless_expired
from tf_memory.model.sealed import opened_text
from tf_memory.model.times import Expiry, Ttl

T = TypeVar("T")

_RETRY_SECONDS = 30.0
_LONGEST_BACKOFF = 0.02
_PATIENCE_SECONDS = 0.05
"""A call that has lost twice, and for this long, claims its keys."""
_jitter = random.SystemRandom()  # forked workers must not all pause alike
_PURPOSE = "retry"
_outer_turn: contextvars.ContextVar["_Turn | None"] = contextvars.ContextVar("turn", default=None)


class Transaction:
    """Reads and writes that apply together when the `async with` block ends, or not at all.

    Raises ConflictError then if a key that was read has changed meanwhile, also in place of the
    block's own error, which a mix of old and new values may have caused.
    """

    def __init__(
        self,
        gateway: Gateway,
        scope: Scope,
        turn: "_Turn | None" = None,
        guard: Operation[Any] | None = None,
    ) -> None:
        self._guards = [] if guard is None else [guard]
        """A precondition of the commit, such as that a lock is held."""
        self._gateway = gateway
        self._scope = scope
        self._refs: set[Ref] = set()
        self._seen: dict[Ref, Row | None] = {}
        self._written: dict[Ref, str | None] = {}
        self._adding: dict[Ref, list[tuple[Number, Number | None]]] = {}
        """Amounts with their limits, of increments that nobody has asked the sum of."""
        self._steps: list[Operation[Any]] = []
        self._open = False
        self._turn = turn
        self._lost_on: Ref | None = None
        """The key that had changed, once the commit was refused for that."""

    async def __aenter__(self) -> Self:
        self._open = not self._refs
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._open = False
        checks = self._guards + [operations.require_unchanged(*seen) for seen in self._seen.items()]
        suspect = isinstance(error, Exception) and not isinstance(error, OUTAGES)
        try:
            if error is None and self._steps:
                await (self._turn or _Turn(self._gateway)).give_way({*self._written, *self._adding})
                await self._gateway.commit(operations.together([*checks, *self._steps]))
            elif (error is None and (len(checks) > 1 or self._guards)) or (suspect and checks):
                await self._read_again(operations.together(checks))
        except ConflictError as conflict:
            self._lost_on = Ref(self._scope, conflict.key or "")
            raise conflict from error
        except StoreError:
            if error is None:  # else the block's own error says more
                raise

    async def get(self, key: str) -> str | None:
        """The key's text, with this transaction's own writes; None if it is absent."""
        ref = self._touch(key)
        text = self._written[ref] if ref in self._written else await self._read(ref)
        if ref in self._adding:
            with self._gateway.error_context(ref):
                for by, limit in self._adding[ref]:
                    text = add("0" if text is None else text, by, limit)
            self._note(ref, text)
        return text

    @overload
    async def get_json(self, key: str, default: None = None, *, into: type[T]) -> T | None: ...
    @overload
    async def get_json(self, key: str, default: T, *, into: type[T]) -> T: ...
    @overload
    async def get_json(self, key: str, default: Any = None, *, into: Any = None) -> Any: ...
    async def get_json(self, key: str, default: Any = None, *, into: Any = None) -> Any:
        """As `get`, decoded, or `default`. Raises InputError if the key holds no JSON."""
        text = await self.get(key)
        with self._gateway.error_context(Ref(self._scope, key)):
            return default if text is None else values.load_json(text, into, to_rewrite=True)

    def set(self, key: str, value: object, ttl: Expiry = None) -> None:
        """As `WorkflowMemory.set`; `ttl=KEEP` keeps the key's expiry."""
        self._put(key, value, values.encode, ttl)

    def set_json(self, key: str, value: object, ttl: Expiry = None) -> None:
        """As `set`, but a string is stored as JSON too, in quotes."""
        self._put(key, value, values.dump_json, ttl)

    def delete(self, key: str) -> None:
        """Remove the key when the transaction commits."""
        ref = self._touch(key)
        self._note(ref, None)
        self._steps.append(operations.delete(ref))

    @overload
    def increment(
        self, key: str, by: int = 1, ttl: Ttl | None = None, *, limit: Number | None = None
    ) -> Awaitable[int]: ...
    @overload
    def increment(
        self, key: str, by: float, ttl: Ttl | None = None, *, limit: Number | None = None
    ) -> Awaitable[float]: ...
    @overload
    def increment(
        self, key: str, by: Decimal, ttl: Ttl | None = None, *, limit: Number | None = None
    ) -> Awaitable[Decimal]: ...
    def increment(
        self, key: str, by: Number = 1, ttl: Ttl | None = None, *, limit: Number | None = None
    ) -> Awaitable[Number]:
        """As `WorkflowMemory.increment`. Await it only to get the sum, as that reads the key.

        Otherwise it adds to whatever the key holds at the commit, and so causes no retry. Awaited,
        it raises LimitError at once and adds nothing; else the commit does.
        """
        ref = self._touch(key)
        step, amount = operations.increment(ref, by, ttl, limit), (by, limit)
        self._steps.append(step)
        self._adding.setdefault(ref, []).append(amount)

        async def total() -> Number:
            try:
                return to_number(await self.get(key) or "0", by)
            except (InputError, LimitError):
                self._steps.remove(step)
                self._adding[ref] = [other for other in self._adding[ref] if other is not amount]
                raise

        return _OnRequest(total)

    async def _read(self, ref: Ref) -> str | None:
        if ref not in self._seen:
            if self._turn is not None and self._gateway.has_key_lock(ref, _PURPOSE):
                await self._turn.take(ref)
            row = unless_expired(await self._gateway.read(ref), self._gateway.now())
            self._seen.setdefault(ref, row)
        row = self._seen[ref]
        with self._gateway.error_context(ref):
            return None if row is None else opened_text(row.value)

    def _note(self, ref: Ref, text: str | None) -> None:
        self._written[ref] = text
        self._adding.pop(ref, None)

    def _put(self, key: str, value: object, encode: Callable[[object], str], ttl: Expiry) -> None:
        ref = self._touch(key)
        with self._gateway.error_context(ref):
            self._note(ref, text := encode(value))
        self._steps.append(operations.put(ref, text, ttl))

    def _touch(self, key: str) -> Ref:
        with self._gateway.error_context():
            if not self._open:
                raise ClosedError("The transaction is not open", "Use a new one, inside its block.")
            check_key(key)
            ref = Ref(self._scope, key)
            keys = len(self._refs) + (ref not in self._refs)
            check_key_count(keys)
            self._gateway.require_atomic(keys)
        self._refs.add(ref)
        return ref

    async def _read_again(self, checks: Operation[Any]) -> None:
        """If no row has changed, all were read from one state. This takes no write lock."""
        rows = await self._gateway.read_together(checks.refs)
        with self._gateway.error_context():
            checks.decide(rows, self._gateway.now())


class _OnRequest(Generic[T]):
    """Unlike a coroutine, it need not be awaited."""

    def __init__(self, work: Callable[[], Awaitable[T]]) -> None:
        self._work = work

    def __await__(self) -> Generator[Any, None, T]:
        return self._work().__await__()


class _Turn:
    """How a call that loses races gets to win: others queue behind it.

    The tasks of its own event loop do so at its first loss, and those of other loops and processes
    once it has lost for a while.
    """

    def __init__(self, gateway: Gateway) -> None:
        self.held = contextlib.AsyncExitStack()
        self.claimant = Claimant(gateway)
        self._gateway = gateway
        self._outer = _outer_turn.get()
        self._taken: bool = self._outer is not None and self._outer._taken  # noqa: SLF001

    async def take(self, ref: Ref) -> None:
        if not self._taken:  # a second turn, also in a nested call, could wait for the first
            self._taken = True
            await self.held.enter_async_context(self._gateway.key_lock(ref, _PURPOSE).held())

    async def give_way(self, refs: Iterable[Ref]) -> None:
        outer = self._outer
        while outer is not None and not outer.claimant.has_claim:
            outer = outer._outer  # noqa: SLF001
        # No giving way within a transaction that has a claim: the others may be waiting for it.
        if outer is None:
            await self.claimant.give_way(refs)


async def run_with_retries(
    gateway: Gateway,
    scope: Scope,
    work: Callable[[Transaction], Awaitable[T]],
    guard: Operation[Any] | None = None,
) -> T:
    """Run `work` in a transaction until it commits."""
    turn = _Turn(gateway)
    losses, lost_seconds, deadline = 0, 0.0, 0.0
    async with turn.held:
        turn.held.callback(_outer_turn.reset, _outer_turn.set(turn))
        while True:
            transaction = Transaction(gateway, scope, turn, guard)
            started = time.monotonic() - turn.claimant.waited
            try:
                async with transaction:
                    if not inspect.isawaitable(working := work(transaction)):
                        raise InputError("The function is not async", "Define it with async def.")
                    return await working
            except ConflictError as error:
                contended = transaction._lost_on  # noqa: SLF001
                if contended is None:
                    raise
                if losses and time.monotonic() > deadline:
                    error.hint = (
                        f"Another writer came first in each of {losses + 1} attempts. Calls such "
                        "as set and increment wait for no transaction: do the slow work before "
                        "it, or write this key only with update or transact."
                    )
                    raise
            log.retry("conflict", gateway.tenant, scope)
            if (losses := losses + 1) == 1:
                await turn.take(contended)
                turn.held.push_async_callback(turn.claimant.withdraw)
                deadline = time.monotonic() + _RETRY_SECONDS
                continue
            seconds = time.monotonic() - turn.claimant.waited - started
            pause = _jitter.uniform(0, min(0.001 * 2 ** min(losses - 2, 10), _LONGEST_BACKOFF))
            if (lost_seconds := lost_seconds + seconds + pause) > _PATIENCE_SECONDS:
                await turn.claimant.claim(transaction._seen, seconds)  # noqa: SLF001
                if turn.claimant.has_claim:  # until the others notice, a long attempt would be lost
                    pause = min(seconds, NOTICE_SECONDS)
            await asyncio.sleep(pause)
