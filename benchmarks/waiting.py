"""How long a host that waits for the write lock has to wait beside our work.

python -m benchmarks.waiting [KEYS]
"""

import asyncio
import contextlib
import multiprocessing
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tf_memory
from benchmarks.support import print_table
from tf_memory import Operator, retention, transfer
from tf_memory.hosts.medea import MEDEA

KEYS = 100_000
BUDGET_MS = 100
WRITING_SECONDS = 5
VALUE = '{"decision": "allow", "note": "' + "x" * 167 + '"}'

# As Medea: SQLite's own busy handler, for 30 s. Only the wait for the lock is timed.
# One that "arrives" opens the file for each write, and so meets the commits of a job that is alone.
HOST = """
import random, select, sqlite3, sys, time
path, arrives = sys.argv[1], sys.argv[2] == "True"
def connect():
    db = sqlite3.connect(path, timeout=30, isolation_level=None)
    db.execute("PRAGMA synchronous = NORMAL")
    return db
db = connect()
db.execute("CREATE TABLE IF NOT EXISTS runs (id)")
print(flush=True)
waits = []
while not waits or not select.select([sys.stdin], [], [], random.uniform(0, 0.1))[0]:
    db = db or connect()
    start = time.perf_counter()
    db.execute("BEGIN IMMEDIATE")
    waits.append(time.perf_counter() - start)
    db.execute("INSERT INTO runs VALUES (NULL)")
    db.execute("COMMIT")
    if arrives:
        db = db.close()
print(*waits)
"""


@contextlib.contextmanager
def waiting_host(path, arrives=False):
    """Gives a list that ends up with its waits, in milliseconds."""
    waits, pipes = [], dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HOST, path, str(arrives)], **pipes) as host:
        host.stdout.readline()
        yield waits
        waits += [float(seconds) * 1000 for seconds in host.communicate()[0].split()]


def medea_file(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(";".join(["PRAGMA journal_mode = WAL", *MEDEA.schema]))
        db.executescript("CREATE TABLE workflows (id, name); CREATE TABLE runs (id)")
    return path


async def prepare(folder, keys):
    """A source of workflow keys; and, as Medea has no records, another file to purge."""
    rows = [(n, VALUE) for n in range(1, keys)]
    for name, statement in {
        "due.db": "INSERT INTO kv VALUES ('audit:2001-01-01T00:00:00.000Z:' || ?, ?)",
        "source.db": "INSERT INTO workflow_memory VALUES ('w', 'item:' || ?, ?, 1, NULL)",
    }.items():
        async with tf_memory.open(folder / name) as store:
            await store.tenant("default").workflow("w").set("item:0", VALUE)
        with contextlib.closing(sqlite3.connect(folder / name)) as db, db:
            db.executemany(statement, rows)
    async with tf_memory.open(folder / "source.db") as store:
        await transfer.backup(store, folder / "backup")
        lines = [line async for line in transfer.export_lines(store)]
    (folder / "keys.jsonl").write_bytes(b"".join(lines))


async def applied(planning):
    with await planning as plan:
        return await plan.apply(Operator(plan.store))


async def import_(store, folder):
    return await applied(transfer.plan_import(store, folder / "keys.jsonl"))


async def undo(store, folder):
    operator = Operator(store)
    return await operator.undo_all(await operator.latest_changeset(["default"]))


async def restore(store, folder):
    return await applied(transfer.plan_restore(store, folder / "backup"))


async def purge(store, folder):
    plan = await retention.plan_purge(store.tenant("default"), retention.Policy())
    return await retention.purge(Operator(store), plan)


async def clear(store, folder):
    return await store.tenant("default").workflow("w").clear()


async def copy(store, folder):
    async with tf_memory.open(folder / "source.db", read_only=True) as source:
        return await applied(transfer.plan_copy(source, store))


async def bulk(job, path):
    async with tf_memory.open(path) as store:
        assert await job(store, path.parent), job


async def write_journaled(path, durable):
    until = time.monotonic() + WRITING_SECONDS
    async with tf_memory.open(path, durable=durable) as store:
        memory = store.tenant("default", actor="benchmark").workflow("counters")

        async def work(key):
            while time.monotonic() < until:
                await memory.increment(key)

        await asyncio.gather(*(work(f"counter:{n}") for n in range(32)))


def writer(path, durable):
    asyncio.run(write_journaled(path, durable))


def row(name, waits):
    longest, within = max(waits), "yes" if max(waits) <= BUDGET_MS else "NO"
    return name, len(waits), f"{statistics.median(waits):.1f}", f"{longest:.0f}", within


def rows(folder):
    files = {name: medea_file(folder / f"{name}.sqlite") for name in "abcdf"} | {
        "e": folder / "due.db"
    }
    for job, name in zip((import_, undo, restore, purge, clear, copy), "aabebc", strict=True):
        with waiting_host(files[name]) as waits:
            asyncio.run(bulk(job, files[name]))
        yield row(job.__name__.rstrip("_"), waits)
    for job in (import_, undo):
        with waiting_host(files["f"], arrives=True) as waits:
            asyncio.run(bulk(job, files["f"]))
        yield row(f"{job.__name__.rstrip('_')}, and the host opens the file amid it", waits)
    for count, durable in ((1, False), (1, True), (3, False)):
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))
        with pool, waiting_host(files["d"]) as waits:
            list(pool.map(writer, [files["d"]] * count, [durable] * count))
        yield row(f"{count} × 32 journaled writers, `durable={durable}`", waits)


def main(keys=KEYS):
    heading = ["Our work", "Host writes", "Median, ms", "Longest, ms", f"Within {BUDGET_MS} ms"]
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(prepare(Path(folder), keys))
        print_table("A host's wait for the lock", heading, list(rows(Path(folder))))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
