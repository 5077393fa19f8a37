"""What bulk work is measured against: scripts with only sqlite3 and orjson, and their input."""

import asyncio
import contextlib
import sqlite3

import orjson

import tf_memory
from tf_memory.hosts import HOSTS

VALUE = '{"page": %6d, "note": "' + "x" * 172 + '"}'  # 200 bytes
_INSERT = "INSERT INTO workflow_memory VALUES (?, ?, ?, ?, ?)"


def fill(path, keys):
    """A new store: half the keys in one workflow, the rest over a hundred, every other with a TTL.

    It runs an event loop of its own.
    """

    async def create():
        async with tf_memory.open(path) as store:
            await store.tenant("default").workflow("big").set("item:0", VALUE % 0)
            return store.now()

    now = asyncio.run(create())
    rows = (
        ("big" if n < keys // 2 else f"flow-{n % 100}", f"item:{n}", VALUE % n, now - n, expiry)
        for n in range(1, keys)
        for expiry in [now + 86_400_000 + n if n % 2 else None]
    )
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.executemany(_INSERT, rows)


def read(path, lines):
    """One SELECT, written out as JSON Lines. Gives the number of keys."""
    select = "SELECT workflow_id, key, value, updated_at, expires_at FROM workflow_memory"
    count = 0
    with contextlib.closing(sqlite3.connect(path)) as db, open(lines, "wb") as file:
        for workflow, key, value, updated_at, expires_at in db.execute(select):
            fields = {
                "workflow": workflow,
                "key": key,
                "value": value,
                "updated_at": updated_at,
                "expires_at": expires_at,
            }
            file.write(orjson.dumps(fields) + b"\n")
            count += 1
    return count


def write(lines, path):
    """One executemany of what `read` wrote, into a new file of the same schema. Gives as `read`."""
    with contextlib.closing(sqlite3.connect(path)) as db, open(lines, "rb") as file:
        db.execute("PRAGMA journal_mode = WAL")
        for statement in HOSTS["medea"].schema:
            db.execute(statement)
        rows = (
            (line["workflow"], line["key"], line["value"], line["updated_at"], line["expires_at"])
            for line in map(orjson.loads, file)
        )
        with db:
            return db.executemany(_INSERT, rows).rowcount
