"""The stores that the throughput benchmark compares, each behind the same three calls.

All use SQLite in WAL mode, with `synchronous=FULL` when durable and `NORMAL` when not.
"""

import asyncio
import contextlib
import os
import sqlite3
import time
from collections.abc import Callable
from typing import NamedTuple

import aiosqlite
import orjson

import tf_memory
from tf_memory.hosts import medea

os.environ["LANGSMITH_TRACING"] = "false"

READ = (
    "SELECT value FROM workflow_memory"
    " WHERE workflow_id = 'w' AND key = ? AND coalesce(expires_at > ?, 1)"
)
WRITE = (
    "INSERT INTO workflow_memory VALUES ('w', ?, ?, ?, NULL) ON CONFLICT DO UPDATE"
    " SET value = excluded.value, updated_at = excluded.updated_at, expires_at = NULL"
)


class Calls(NamedTuple):
    get_json: Callable
    set_json: Callable
    increment: Callable | None = None


def now():
    return time.time_ns() // 1_000_000


def settings(durable):
    return f"PRAGMA journal_mode = WAL; PRAGMA synchronous = {'FULL' if durable else 'NORMAL'};"


def disk_cache(folder, durable):
    import diskcache

    return diskcache.Cache(
        folder, eviction_policy="none", sqlite_journal_mode="wal", sqlite_synchronous=1 + durable
    )


@contextlib.asynccontextmanager
async def ours(folder, durable, **options):
    async with tf_memory.open(f"{folder}/state.db", durable=durable, **options) as store:
        memory = store.tenant("default").workflow("w")
        yield Calls(memory.get_json, memory.set_json, memory.increment)


@contextlib.asynccontextmanager
async def plain_sqlite3(folder, durable):
    """Blocks the event loop: the floor for what any wrapper costs."""
    with contextlib.closing(sqlite3.connect(f"{folder}/state.db", isolation_level=None)) as db:
        db.executescript(settings(durable) + ";".join(medea.MEDEA.schema))

        async def get_json(key):
            found = db.execute(READ, (key, now())).fetchall()
            return orjson.loads(found[0][0]) if found else None

        async def set_json(key, value):
            db.execute(WRITE, (key, orjson.dumps(value).decode(), now()))

        async def increment(key):
            db.execute("BEGIN IMMEDIATE")
            await set_json(key, (await get_json(key) or 0) + 1)
            db.execute("COMMIT")

        yield Calls(get_json, set_json, increment)


@contextlib.asynccontextmanager
async def plain_aiosqlite(folder, durable):
    """One statement, and so one hop to its thread, for each call."""
    add_one = (
        "INSERT INTO workflow_memory VALUES ('w', ?, 1, ?, NULL) ON CONFLICT DO UPDATE"
        " SET value = value + 1, updated_at = excluded.updated_at RETURNING value"
    )
    async with aiosqlite.connect(f"{folder}/state.db", isolation_level=None) as db:
        await db.executescript(settings(durable) + ";".join(medea.MEDEA.schema))

        async def get_json(key):
            found = await db.execute_fetchall(READ, (key, now()))
            return orjson.loads(found[0][0]) if found else None

        yield Calls(
            get_json,
            lambda key, value: db.execute_fetchall(
                WRITE, (key, orjson.dumps(value).decode(), now())
            ),
            lambda key: db.execute_fetchall(add_one, (key, now())),
        )


@contextlib.asynccontextmanager
async def diskcache_in_a_thread(folder, durable):
    with disk_cache(folder, durable) as cache:
        yield Calls(
            lambda key: asyncio.to_thread(cache.get, key),
            lambda key, value: asyncio.to_thread(cache.set, key, value),
            lambda key: asyncio.to_thread(cache.incr, key),
        )


@contextlib.asynccontextmanager
async def langgraph_store(folder, durable):
    from langgraph.store.sqlite.aio import AsyncSqliteStore

    async with AsyncSqliteStore.from_conn_string(f"{folder}/state.db") as store:
        await store.conn.executescript(settings(durable))
        await store.setup()

        async def get_json(key):
            return (await store.aget(("w",), key)).value

        yield Calls(get_json, lambda key, value: store.aput(("w",), key, value))


@contextlib.asynccontextmanager
async def py_key_value(folder, durable):
    """Its async calls run diskcache on the event loop."""
    from key_value.aio.stores.disk import DiskStore

    with disk_cache(folder, durable) as cache:
        async with DiskStore(disk_cache=cache) as store:
            yield Calls(store.get, store.put)


BASELINE, OURS = "sqlite3 (blocking)", "tf-memory"
STORES = {
    BASELINE: plain_sqlite3,
    OURS: ours,
    "aiosqlite": plain_aiosqlite,
    "diskcache in a thread": diskcache_in_a_thread,
    "LangGraph store": langgraph_store,
    "py-key-value": py_key_value,
}
