"""Workflow memory: the keys that are private to one workflow."""

from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any, TypeVar, overload

from tf_memory.api import medea_node, watching
from tf_memory.api.clearing import delete_all
from tf_memory.api.keys import Keys
from tf_memory.api.lock import Lock
from tf_memory.api.results import GetResult, ListResult, SetResult
from tf_memory.engine import lock_operations, operations
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.lease import Duration
from tf_memory.model import values
from tf_memory.model.arguments import conform
from tf_memory.model.checks import check_key_count
from tf_memory.model.counters import Number, to_number
from tf_memory.model.errors import InputError, StoreError
from tf_memory.model.globs import Glob
from tf_memory.model.query import Item, Query
from tf_memory.model.rows import Ref, Row, to_text, unless_expired
from tf_memory.model.sealed import opened
from tf_memory.model.times import KEEP, Expiry, Ttl

T = TypeVar("T")

_ANYTHING = object()
_SPARE_ROWS = 16


class WorkflowMemory(Keys):
    """The keys of one workflow. Every call is atomic, across tasks and processes.

    An expired key is absent to all. A `ttl` is seconds, a timedelta, text such as "5m", or the
    datetime when it ends. Any call can raise InputError for a bad key or TTL, and another
    StoreError if the store is busy, unreachable, read-only or damaged.
    """

    def __init__(self, gateway: Gateway, workflow: str) -> None:
        super().__init__(gateway, workflow)
        self.id = workflow

    async def get(self, key: str, default: object = None) -> GetResult:
        """The key's text and times. If there is no such key, `.value` is `default` as text."""
        ref = self._ref(key)
        row = await self._gateway.read(ref)
        if row is not None and (row.expires_at is None or not await self._has_expired(ref, row)):
            return GetResult(self._text(ref, row), row)
        if default is None:
            return GetResult(None, None)
        return GetResult(self._convert(ref, values.encode, default), None)

    @overload
    async def get_many(self, keys: Iterable[str], *, into: None = None) -> dict[str, str]: ...
    @overload
    async def get_many(self, keys: Iterable[str], *, into: type[T]) -> dict[str, T]: ...
    @overload
    async def get_many(self, keys: Iterable[str], *, into: object) -> dict[str, Any]: ...
    async def get_many(self, keys: Iterable[str], *, into: Any = None) -> dict[str, Any]:
        """The text of those keys that are live, in the order given; with `into`, as `get_json`.

        They are read at one moment, except on S3.
        """
        with self._gateway.error_context():
            refs = list(dict.fromkeys(map(self._ref, conform(keys, Iterable[Any], "keys"))))
        rows = await self._gateway.read_together(refs)
        now = self._gateway.now()
        live = ((ref, unless_expired(rows[ref], now)) for ref in refs)
        return {ref.key: self._value(ref, row, into) for ref, row in live if row is not None}

    async def set(
        self, key: str, value: object, ttl: Expiry = None, if_absent: bool = False
    ) -> SetResult:
        """Store a string as it is and anything else as JSON. The old TTL is replaced.

        Gives what the key holds and held. With `if_absent`, a key that exists is left alone, and
        the result is false. Raises InputError if JSON cannot hold the value, and TooLargeError past
        1,000,000 bytes.
        """
        put = self._put(key, value, values.encode, ttl, if_absent)
        return SetResult(await self._gateway.commit(put))

    async def set_json(
        self, key: str, value: object, ttl: Expiry = None, if_absent: bool = False
    ) -> SetResult:
        """As `set`, but a string is stored as JSON too, in quotes."""
        put = self._put(key, value, values.dump_json, ttl, if_absent)
        return SetResult(await self._gateway.commit(put))

    async def set_many(self, mapping: Mapping[str, object], ttl: Expiry = None) -> None:
        """As `set` for up to 10,000 keys: all of them or none.

        S3 checks all, then writes them one by one. Raises as `set` does.
        """
        gateway = self._gateway
        with gateway.error_context():
            check_key_count(len(conform(mapping, Mapping, "mapping")))
        pairs = ((self._ref(key), value) for key, value in mapping.items())
        puts = [operations.put(ref, self._convert(ref, values.encode, v), ttl) for ref, v in pairs]
        if not puts:
            return
        whole = operations.together(puts)
        if gateway.atomic:
            await gateway.commit(whole)
        else:
            with gateway.error_context():
                whole.decide(dict.fromkeys(whole.refs), await gateway.synced_now())
            await gateway.commit_each(puts)

    async def append(
        self,
        key: str,
        value: object,
        separator: str = "\n",
        ttl: Ttl | None = None,
        *,
        keep: int | None = None,
    ) -> SetResult:
        """Add to the end of the text, or create the key. With no `ttl` its expiry stays.

        With `keep`, only that many of the last parts between separators stay. Gives and raises as
        `set` does.
        """
        ref = self._ref(key)
        text = self._convert(ref, values.encode, value)
        self._convert(ref, values.require_unicode, separator, "separator")
        operation = operations.append(ref, text, separator, KEEP if ttl is None else ttl, keep)
        return SetResult(await self._gateway.commit(operation))

    @overload
    async def increment(
        self, key: str, by: int = 1, ttl: Ttl | None = None, *, limit: Number | None = None
    ) -> int: ...
    @overload
    async def increment(
        self, key: str, by: float, ttl: Ttl | None = None, *, limit: Number | None = None
    ) -> float: ...
    @overload
    async def increment(
        self, key: str, by: Decimal, ttl: Ttl | None = None, *, limit: Number | None = None
    ) -> Decimal: ...
    async def increment(
        self, key: str, by: Number = 1, ttl: Ttl | None = None, *, limit: Number | None = None
    ) -> Number:
        """Add exactly, starting from 0, and give the sum. `ttl` applies only if this creates the
        key.

        Raises LimitError if that would take the sum above `limit`, and InputError if the key holds
        no JSON number.
        """
        outcome = await self._gateway.commit(operations.increment(self._ref(key), by, ttl, limit))
        return to_number(to_text(outcome.stored.value), by)

    async def compare_and_set(
        self, key: str, expected: object, value: object, ttl: Expiry = KEEP
    ) -> bool:
        """Store `value` only if the key's text is that of `expected`; None expects no key.

        Gives whether it stored. Raises as `set` does, and InputError if `value` is None.
        """
        ref = self._ref(key)
        if value is None:
            raise InputError(
                "compare_and_set cannot store None",
                "To remove the key, call delete with expected=. For JSON's null, give 'null'.",
            ).at(self._gateway.tenant, ref)
        old, new = self._expected_text(ref, expected), self._convert(ref, values.encode, value)
        return await self._gateway.commit(operations.compare_and_set(ref, old, new, ttl))

    async def expire(self, key: str, ttl: Ttl | None) -> bool:
        """Change the TTL alone; None removes it. Gives whether there is such a key."""
        outcome = await self._gateway.commit(operations.set_expiry(self._ref(key), ttl))
        return outcome.before is not None

    async def delete(self, key: str, *, expected: object = _ANYTHING) -> bool:
        """Remove the key; with `expected`, only if it holds that, as for `compare_and_set`.

        Gives whether a live key was removed.
        """
        operation = operations.delete(ref := self._ref(key))
        if expected is not _ANYTHING:
            text = self._expected_text(ref, expected)
            operation = operations.delete_if(
                ref, lambda row: row is None or opened(row.value) == text
            )
        outcome = await self._gateway.commit(operation)
        return outcome.written and outcome.before is not None

    async def pop(self, key: str, default: object = None) -> GetResult:
        """As `get`, and the key is removed in the same step: of many callers, one gets it."""
        ref = self._ref(key)
        fallback = None if default is None else self._convert(ref, values.encode, default)
        readable = operations.delete_if(ref, lambda row: not row or opened(row.value) is not None)
        row = (await self._gateway.commit(readable)).before
        return GetResult(fallback if row is None else row.text, row)

    async def clear(self, pattern: str | None = None) -> int:
        """Remove all keys, or those that match a glob. Gives how many live ones went.

        A lock that is held stays. It works in short batches: if it raises, earlier ones stay
        deleted, and the error says so.
        """
        delete = lock_operations.delete_unless_held
        return await delete_all(self._gateway, [self.id], self._glob(pattern), delete=delete)

    @overload
    def items(
        self,
        pattern: str | None = None,
        after: str | None = None,
        limit: int | None = None,
        *,
        into: None = None,
    ) -> AsyncGenerator[tuple[str, str], None]: ...
    @overload
    def items(
        self,
        pattern: str | None = None,
        after: str | None = None,
        limit: int | None = None,
        *,
        into: type[T],
    ) -> AsyncGenerator[tuple[str, T], None]: ...
    @overload
    def items(
        self,
        pattern: str | None = None,
        after: str | None = None,
        limit: int | None = None,
        *,
        into: object,
    ) -> AsyncGenerator[tuple[str, Any], None]: ...
    async def items(
        self,
        pattern: str | None = None,
        after: str | None = None,
        limit: int | None = None,
        *,
        into: Any = None,
    ) -> AsyncGenerator[tuple[str, Any], None]:
        """Live keys with their whole text, in key order; with `into`, decoded as by `get_json`.

        It starts behind the key `after`, and gives `limit` of them at most. It reads by the page,
        and holds nothing open in between.
        """
        glob = self._glob(pattern)
        with self._gateway.error_context():
            if (left := conform(limit, int | None, "limit")) == 0:
                return
        edge = None if after is None else Item(self._ref(after), Row(""), 0)
        query = Query(self.id, glob.prefix, glob.needle, after=edge)
        # The first page has room for a few that have expired or do not match; later ones for many.
        size = query.limit if left is None else min(left + _SPARE_ROWS, query.limit)
        while True:
            page, now = await self._gateway.scan(replace(query, limit=size)), self._gateway.now()
            for ref, row, _ in page.items:
                if glob.matches(ref.key) and not row.expired(now):
                    yield ref.key, self._value(ref, row, into)
                    if left is not None and (left := left - 1) == 0:
                        return
            if not page.more:
                return
            query, size = query.following(page), query.limit

    async def list(self, pattern: str | None = None) -> ListResult:
        """The live keys that match a glob: `*` is any text and `?` one character."""
        glob, now = self._glob(pattern), await self._gateway.synced_now()
        keys, expired = [], []
        query = Query(self.id, glob.prefix, glob.needle, preview=0, limit=2000)
        async for items in self._gateway.pages(query):
            for item in items:
                if item.row.expired(now):
                    expired.append(item)
                elif glob.matches(item.ref.key):
                    keys.append(item.ref.key)
        await self._gateway.clean_up(expired)
        return ListResult(tuple(keys), pattern)

    def lock(self, name: str, ttl: Duration = 30, wait: Duration = 0) -> Lock:
        """For `async with`: one holder at a time, under the key `lock:NAME`.

        It is renewed while the block runs, and lapses `ttl` after its holder dies. Entering raises
        LockHeldError if it is not free within `wait`. If it is lost, the block is cancelled and
        LockLostError is raised.
        """
        return Lock(self._gateway, self.id, name, ttl, wait)

    def watch(self, pattern: str | None = None) -> AsyncGenerator[watching.Event, None]:
        """A `set` event for each live key that matches a glob, then each change, without end.

        It sees other programs' writes too. It gives the latest state, not every state: of several
        quick writes it may see only the last. If the store fails or goes missing it waits, and
        raises that StoreError after a minute; at its start, at once.
        """
        gateway = self._gateway
        with gateway.error_context():
            glob = None if pattern is None else Glob(pattern)
        return watching.patiently(watching.watch(gateway, [gateway.tenant], [self.id], glob))

    async def execute(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Answer a request as Medea's `memory_note` node does, by that node's looser rules.

        Raises InputError where the node fails.
        """
        return await medea_node.execute(self._gateway, self.id, request)

    def _glob(self, pattern: str | None) -> Glob:
        with self._gateway.error_context():
            return Glob("*" if pattern is None else pattern)

    def _value(self, ref: Ref, row: Row, into: Any) -> Any:
        if into is None:
            return self._text(ref, row)
        return self._convert(ref, values.load_json, row.value, into)

    def _expected_text(self, ref: Ref, expected: object) -> str | None:
        if isinstance(expected, GetResult):
            expected = expected.value if expected else None
        return None if expected is None else self._convert(ref, values.encode, expected)

    def _put(
        self, key: str, value: object, encode: Callable[[object], str], ttl: Expiry, if_absent: bool
    ) -> operations.Operation[operations.Outcome]:
        ref = self._ref(key)
        if type(if_absent) is not bool:
            if_absent = self._convert(ref, conform, if_absent, bool, "if_absent")
        try:
            return operations.put(ref, encode(value), ttl, if_absent=if_absent)
        except StoreError as error:
            raise error.at(self._gateway.tenant, ref) from None

    def __repr__(self) -> str:
        return f"<WorkflowMemory {self.id!r} of tenant {self._gateway.tenant!r}>"
