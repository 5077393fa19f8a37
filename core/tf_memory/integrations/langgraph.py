"""LangGraph's long-term memory: `builder.compile(store=Store("tenants/"))`."""

import contextlib
import operator
import os
from collections.abc import AsyncIterator, Iterable
from datetime import datetime, timedelta
from typing import Any, Self
from urllib.parse import unquote

import msgspec

import tf_memory
from tf_memory import InputError, UnsupportedError
from tf_memory.engine.batches import all_of
from tf_memory.model import values
from tf_memory.model.checks import check_new_key
from tf_memory.model.errors import StoreError, quoted
from tf_memory.model.extras import needing_extra
from tf_memory.model.rows import to_bytes
from tf_memory.model.times import to_datetime
from tf_memory.sync import store as blocking
from tf_memory.sync.bridge import Bridge

with needing_extra("The LangGraph store"):
    from langgraph.store import base

WORKFLOW = "langgraph"
"""Its keys are an item's namespace and key, joined by slashes: `users/alice/language`."""

_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class _Stored(msgspec.Struct):
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    ttl_minutes: float | None = None


class Store(base.BaseStore):
    """A `BaseStore` in one tenant, for blocking and async graphs. It has no semantic search.

    `ttl` is LangGraph's `TTLConfig`, and other options go to `tf_memory.open`. Calls raise
    StoreError as those of workflow memory do.
    """

    supports_ttl = True

    def __init__(
        self,
        location: str | os.PathLike[str] | None = None,
        tenant: str = "default",
        *,
        ttl: base.TTLConfig | None = None,
        **options: Any,
    ) -> None:
        if options.pop("index", None):
            raise _no_semantic_search("index")
        self.ttl_config = ttl
        self._store = tf_memory.open(location, **options)
        self._bridge = Bridge(self._store)
        self._tenant = self._store.tenant(tenant)
        self._memory = self._tenant.workflow(WORKFLOW)

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """As `abatch`, blocking."""
        return self._bridge.call(self.abatch, list(ops))

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """Reads see the state before the batch. Of two puts of one item, the later counts."""
        ops = list(ops)
        puts = {_key(*op.namespace, op.key): op for op in ops if isinstance(op, base.PutOp)}
        for key, op in puts.items():  # so that a bad one stops the batch before it starts
            check_new_key(key)
            values.dump_json(op.value and dict(op.value))
        results = await all_of(map(self._read, ops))
        await all_of(self._put(key, op) for key, op in puts.items())
        return results

    def close(self) -> None:
        """Let go of the connections. A program need not."""
        blocking.Store(self._store, self._bridge).close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._store.close()
        self._bridge.stop()

    async def _read(self, op: base.Op) -> base.Result:
        match op:
            case base.GetOp():
                key = _key(*op.namespace, op.key)
                if (text := (await self._memory.get(key)).value) is None:
                    return None
                return base.Item(**await self._fields(key, text, op.refresh_ttl))
            case base.SearchOp():
                return await self._search(op)
            case base.ListNamespacesOp():
                return await self._namespaces(op)
            case base.PutOp():
                return None
        raise UnsupportedError(f"This store has no operation {type(op).__name__}")

    async def _put(self, key: str, op: base.PutOp) -> None:
        if (value := op.value) is None:
            await self._memory.delete(key)
            return

        async def put(keys: tf_memory.Transaction) -> None:
            text = await keys.get(key)
            created_at = now = to_datetime(self._store.now())
            with contextlib.suppress(InputError):  # what is damaged can still be replaced
                created_at = now if text is None else self._decode(key, text).created_at
            stored = {"value": dict(value), "created_at": created_at, "updated_at": now}
            if op.ttl is None:
                keys.set_json(key, stored)
            else:
                keys.set_json(key, stored | {"ttl_minutes": op.ttl}, timedelta(minutes=op.ttl))

        await self._memory.transact(put)

    async def _search(self, op: base.SearchOp) -> list[base.SearchItem]:
        if op.query:
            raise _no_semantic_search("query")
        found: list[tf_memory.Entry] = []
        async for entry in self._entries(op.namespace_prefix):
            if len(found) >= op.offset + op.limit:
                break
            value = self._decode(entry.key, entry.text).value if op.filter else {}
            if all(_fits(value.get(name), wanted) for name, wanted in (op.filter or {}).items()):
                found.append(entry)
        fields = (self._fields(e.key, e.text, op.refresh_ttl) for e in found[op.offset :])
        return [base.SearchItem(**each) for each in await all_of(fields)]

    async def _namespaces(self, op: base.ListNamespacesOp) -> list[tuple[str, ...]]:
        conditions = op.match_conditions or ()
        start = (*next((c.path for c in conditions if c.match_type == "prefix"), ()), "*")
        every = {_parts(e.key)[:-1] async for e in self._entries(start[: start.index("*")], 0)}
        found = {n[: op.max_depth] for n in every if all(_is_at(n, c) for c in conditions)}
        return sorted(found)[op.offset : op.offset + op.limit]

    def _entries(
        self, namespace: Iterable[str], preview: int | None = None
    ) -> AsyncIterator[tf_memory.Entry]:
        view = tf_memory.View(WORKFLOW, _key(*namespace, ""), state=tf_memory.State.LIVE)
        return self._tenant.entries(view, preview=preview)

    async def _fields(self, key: str, text: str, refresh: bool) -> dict[str, Any]:
        """Those of an `Item`. With `refresh` its TTL starts anew, unless it was just replaced."""
        fields = msgspec.structs.asdict(self._decode(key, text))
        if (minutes := fields.pop("ttl_minutes")) and refresh and not self._store.read_only:
            await self._memory.compare_and_set(key, text, text, timedelta(minutes=minutes))
        return fields | {"namespace": _parts(key)[:-1], "key": _parts(key)[-1]}

    def _decode(self, key: str, text: str) -> _Stored:
        try:
            return values.load_json(to_bytes(text), _Stored)  # type: ignore[no-any-return]
        except StoreError as error:
            raise error.at(self._tenant.name, tf_memory.Ref(WORKFLOW, key)) from None


def _key(*parts: str) -> str:
    """No part holds a slash, so a prefix that ends in one takes in no other namespace."""
    if not all(isinstance(part, str) for part in parts):
        raise base.InvalidNamespaceError(f"A label or key is not a string in {quoted(parts)}")
    return "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)


def _parts(key: str) -> tuple[str, ...]:
    return tuple(map(unquote, key.split("/")))


def _is_at(namespace: tuple[str, ...], condition: base.MatchCondition) -> bool:
    step = {"prefix": 1, "suffix": -1}[condition.match_type]
    pairs = zip(namespace[::step], condition.path[::step], strict=False)
    return len(namespace) >= len(condition.path) and all(b in ("*", a) for a, b in pairs)


def _fits(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and any(name.startswith("$") for name in wanted):
        return all(_compares(value, *test) for test in wanted.items())
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(_fits(value.get(k), v) for k, v in wanted.items())
    if isinstance(wanted, list | tuple):
        same_size = isinstance(value, list) and len(value) == len(wanted)
        return same_size and all(map(_fits, value, wanted))
    return bool(value == wanted)


def _compares(value: Any, test: str, other: Any) -> bool:
    """Order is that of numbers, else of text, as for ISO dates. Anything else does not match."""
    if test in ("$eq", "$ne"):
        return bool(value == other) == (test == "$eq")
    if test not in _ORDERS:
        known = ", ".join(["$eq", "$ne", *_ORDERS])
        raise UnsupportedError(f"This store has no filter {quoted(test)}", f"It has {known}.")
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        return bool(_ORDERS[test](float(value), float(other)))
    return isinstance(value, str) and isinstance(other, str) and _ORDERS[test](value, other)


def _no_semantic_search(argument: str) -> UnsupportedError:
    return UnsupportedError(
        f"This store has no semantic search, so it takes no {argument}",
        "Search by namespace and filter, or use a store with a vector index.",
    )
