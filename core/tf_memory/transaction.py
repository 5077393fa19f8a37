"""Transactions that hold no lock while the caller's code runs: they check at the end."""

import asyncio
import contextlib
import contextvars
import random
import time
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from typing import Any, Self, TypeVar

from tf_memory import operations, values
from tf_memory.errors import ClosedError, ConflictError, TooLargeError
from tf_memory.gateway import Gateway
from tf_memory.limits import MAX_TRANSACTION_KEYS
from tf_memory.operations import NOTHING, Operation
from tf_memory.rows import Ref, Row, Scope, live, to_text
from tf_memory.times import Expiry

T = TypeVar("T")

_RETRY_SECONDS = 30.0
_LONGEST_BACKOFF = 0.02
_jitter = random.Random()
_turns: weakref.WeakValueDictionary[Hashable, asyncio.Lock] = weakref.WeakValueDictionary()
_has_turn = contextvars.ContextVar("has_turn", default=False)


class Transaction:
    """Reads and writes that apply together when the `async with` block ends, or not at all.

    Raises ConflictError then if a key that was read has changed meanwhile.
    """

    def __init__(self, gateway: Gateway, scope: Scope) -> None:
        self._gateway = gateway
        self._scope = scope
        self._refs: set[Ref] = set()
        self._seen: dict[Ref, Row | None] = {}
        self._written: dict[Ref, str | None] = {}
        self._steps: list[Operation[Any]] = []
        self._open = False
        self.conflicted = False

    async def __aenter__(self) -> Self:
        self._open = not self._refs
        return self

    async def __aexit__(self, error_type: object, *_: object) -> None:
        self._open = False
        if error_type is not None or not self._refs:
            return
        checks = [
            operations.expecting(ref, row, Operation((ref,), lambda *_: (NOTHING, None)))
            for ref, row in self._seen.items()
        ]
        try:
            if self._steps:
                await self._gateway.commit(operations.together([*checks, *self._steps]))
            elif len(checks) > 1:
                await self._read_again(operations.together(checks))
        except ConflictError:
            self.conflicted = True
            raise

    async def get(self, key: str) -> str | None:
        """The key's text, with this transaction's own writes; None if it is absent."""
        ref = self._touch(key)
        if ref in self._written:
            return self._written[ref]
        if ref not in self._seen:
            row = live(await self._gateway.read(ref), self._gateway.now())
            self._seen.setdefault(ref, row)
        row = self._seen[ref]
        return None if row is None else to_text(row.value)

    async def get_json(self, key: str, default: Any = None, *, into: Any = None) -> Any:
        text = await self.get(key)
        with self._gateway.naming(Ref(self._scope, key)):
            return default if text is None else values.load_json(text, into)

    def set(self, key: str, value: object, ttl: Expiry = None) -> None:
        """As `WorkflowMemory.set`; `ttl=KEEP` keeps the key's expiry."""
        self._put(key, value, values.encode, ttl)

    def set_json(self, key: str, value: object, ttl: Expiry = None) -> None:
        self._put(key, value, values.dump_json, ttl)

    def delete(self, key: str) -> None:
        ref = self._touch(key)
        self._written[ref] = None
        self._steps.append(operations.delete(ref))

    def _put(self, key: str, value: object, encode: Callable[[object], str], ttl: Expiry) -> None:
        ref = self._touch(key)
        with self._gateway.naming(ref):
            text = self._written[ref] = encode(value)
        self._steps.append(operations.put(ref, text, ttl))

    def _touch(self, key: str) -> Ref:
        with self._gateway.naming():
            if not self._open:
                raise ClosedError(
                    "The transaction is not open", "Use a new one, inside `async with`."
                )
            operations.check_key(key)
            ref = Ref(self._scope, key)
            keys = len(self._refs) + (ref not in self._refs)
            if keys > MAX_TRANSACTION_KEYS:
                raise TooLargeError(
                    f"A transaction can have {MAX_TRANSACTION_KEYS:,} keys at most", "Split it."
                )
            self._gateway.committer.require_atomic(self._gateway.tenant, keys)
        self._refs.add(ref)
        return ref

    async def _read_again(self, checks: Operation[Any]) -> None:
        """Rows that are all still the same were there together. This takes no write lock."""
        rows = {ref: await self._gateway.read(ref) for ref in checks.refs}
        with self._gateway.naming():
            checks.decide(rows, self._gateway.now())


async def run_with_retries(
    gateway: Gateway, scope: Scope, work: Callable[[Transaction], Awaitable[T]], key: str | None
) -> T:
    """Run `work` in a transaction until it commits. `key` is the only one it uses, if known."""
    name = (id(gateway.committer), gateway.tenant, scope, key)
    lock = _turns.setdefault(name, asyncio.Lock())
    backoff, deadline = 0.001, None
    async with contextlib.AsyncExitStack() as turn:
        # Once a task has lost a race, the others queue behind it, or it could lose them all.
        if lock.locked():
            await turn.enter_async_context(_taking_turn(lock))
        while True:
            transaction = Transaction(gateway, scope)
            try:
                async with transaction:
                    return await work(transaction)
            except ConflictError:
                if not transaction.conflicted or time.monotonic() > (deadline or float("inf")):
                    raise
            if deadline is None:
                await turn.enter_async_context(_taking_turn(lock))
                deadline = time.monotonic() + _RETRY_SECONDS
            else:
                await asyncio.sleep(_jitter.uniform(0, backoff))
                backoff = min(backoff * 2, _LONGEST_BACKOFF)


@contextlib.asynccontextmanager
async def _taking_turn(lock: asyncio.Lock) -> AsyncIterator[None]:
    if _has_turn.get():  # a second lock, or this one again, could wait for itself
        yield
        return
    async with lock:
        token = _has_turn.set(True)
        try:
            yield
        finally:
            _has_turn.reset(token)
