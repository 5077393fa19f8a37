"""The protocol of Medea's `memory_note` node, oddities included, over our own operations."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from tf_memory.engine import operations
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import Outcome
from tf_memory.hosts import javascript
from tf_memory.model.errors import InputError, quoted
from tf_memory.model.globs import Glob
from tf_memory.model.limits import MAX_TIME_MS
from tf_memory.model.query import Query, whole_item
from tf_memory.model.rows import Ref
from tf_memory.model.sealed import is_damaged, opened_text
from tf_memory.model.times import to_datetime

_OPERATIONS = ("get", "set", "append", "delete", "list")
_LONGEST_TTL = 7000 * 365 * 86400  # the node takes any; past this we stop at the year 9999


async def execute(gateway: Gateway, workflow: str, request: Mapping[str, Any]) -> dict[str, Any]:
    with gateway.error_context():
        if not isinstance(request, Mapping):
            raise InputError("A request must be an object", 'Try {"operation": "list"}.')
        name = _text(request, "operation", "get")
        if name not in _OPERATIONS:
            raise InputError(
                f"There is no operation {quoted(name)}", f"Use one of: {', '.join(_OPERATIONS)}."
            )
        if name == "list":
            return await _list(gateway, workflow, request) | {"operation": name}
        ref = Ref(workflow, javascript.trim(_text(request, "key")))
        if not ref.key:
            raise InputError(f"The operation {name} needs a key", 'Give "key" some text.')
    answer = {"get": _get, "set": _set, "append": _append, "delete": _delete}[name]
    with gateway.error_context(ref):
        return await answer(gateway, ref, request) | {"operation": name}


async def _get(gateway: Gateway, ref: Ref, request: Mapping[str, Any]) -> dict[str, Any]:
    row = await gateway.read(ref)
    if row is not None and not row.expired(gateway.now()):
        return {
            "exists": True,
            "value": opened_text(row.value),
            "updatedAt": row.updated_at,
            "expiresAt": row.expires_at,
            "usedDefault": False,
        }
    if row is not None:
        # At once, because a later delete reports whether the row is there.
        await gateway.clean_up([whole_item(ref, row)], at_once=True)
    default = _text(request, "default")
    return {"exists": False, "value": default or None, "usedDefault": bool(default)}


async def _set(gateway: Gateway, ref: Ref, request: Mapping[str, Any]) -> dict[str, Any]:
    outcome = await gateway.commit(operations.put(ref, _value(request), _ttl(request)))
    answer = _written(outcome)
    before = outcome.before
    old = None if before is None or is_damaged(before.value) else before.text
    expires_at = outcome.stored.expires_at
    return answer | {"oldValue": old, "changed": old != answer["value"], "expiresAt": expires_at}


async def _append(gateway: Gateway, ref: Ref, request: Mapping[str, Any]) -> dict[str, Any]:
    separator = _text(request, "appendSeparator", "\n")
    operation = operations.append(ref, _value(request), separator, _ttl(request))
    return _written(await gateway.commit(operation))


async def _delete(gateway: Gateway, ref: Ref, request: Mapping[str, Any]) -> dict[str, Any]:
    return {"exists": (await gateway.commit(operations.delete(ref))).written, "value": None}


async def _list(gateway: Gateway, workflow: str, request: Mapping[str, Any]) -> dict[str, Any]:
    pattern = javascript.trim(_text(request, "pattern"))
    glob = Glob(pattern or "*", ignore_case=True, escapes=False, only_ascii=True)
    now = await gateway.synced_now()
    found, expired = [], []
    async for items in gateway.pages(Query(workflow, preview=0, limit=2000)):
        for item in items:
            if item.row.expired(now):
                expired.append(item)
            elif glob.matches(item.ref.key):
                found.append((item.ref.key, item.row.updated_at or 0))
    await gateway.clean_up(expired, at_once=True)
    keys = [key for key, _ in sorted(found, key=lambda pair: -pair[1])]
    return {"keys": keys, "count": len(keys), "pattern": pattern or None}


def _written(outcome: Outcome) -> dict[str, Any]:
    row = outcome.stored
    return {"exists": True, "value": row.value, "updatedAt": row.updated_at}


def _text(request: Mapping[str, Any], field: str, absent: str = "") -> str:
    return absent if request.get(field) is None else javascript.to_text(request[field])


def _value(request: Mapping[str, Any]) -> str:
    if request.get("value") is None:
        raise InputError("The request has no value", 'Give "value" anything but null.')
    return javascript.to_text(request["value"])


def _ttl(request: Mapping[str, Any]) -> int | datetime | None:
    seconds = javascript.to_number(request.get("ttlSeconds"))
    if not 1 <= seconds < math.inf:
        return None
    return math.floor(seconds) if seconds < _LONGEST_TTL else to_datetime(MAX_TIME_MS)
