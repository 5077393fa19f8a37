"""How soon a watch, a recorder and a follower see a host's write, and what they cost meanwhile.

python -m benchmarks.changes [KEYS] [TENANTS]

The peer is a bare pass over the same rows: SQLite's join with a copy of them.
"""

import asyncio
import contextlib
import multiprocessing
import os
import random
import shutil
import sqlite3
import sys
import tempfile
import time
import uuid
from pathlib import Path

import tf_memory
from benchmarks.support import in_own_process, peak_mib, print_table
from tf_memory import past, standby
from tf_memory.model.times import to_datetime

KEYS, TENANTS = 1_000_000, 2000
WRITES_PER_SECOND = 20
PUT = "INSERT OR REPLACE INTO workflow_memory VALUES ('sync', ?, ?, ?, NULL)"


async def seed(path, keys):
    """Random names, so that the order of the keys is not that of the rows."""
    async with tf_memory.open(path) as store:
        await store.tenant("default").workflow("sync").set("probe:a", 0)
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA cache_size = -200000")
        db.executemany(PUT, ((f"item:{uuid.uuid4()}", "x" * 200, n) for n in range(keys)))


def prepare(path, keys):
    """Gives the seconds of a bare pass."""
    asyncio.run(seed(path, keys))
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TEMP TABLE copy AS SELECT * FROM workflow_memory")
        differs = " OR ".join(f"a.{c} IS NOT b.{c}" for c in ("key", "value", "updated_at"))
        start = time.process_time()
        db.execute(
            f"SELECT 1 FROM workflow_memory a JOIN copy b ON a.rowid = b.rowid WHERE {differs}"
        ).fetchall()
        return time.process_time() - start


async def watch(store, pattern, seen):
    async for event in store.watch(pattern):
        if event.key == "probe:a":
            seen(event.value)


async def record(store, pattern, seen):
    """The probe is read back from the recording after each pass that has added to it."""
    async with past.Recorder(store) as recorder:
        async for done in recorder.run():
            if done.keys or done.changes:
                tenant = store.tenant((await store.sole_tenant()) or "0")
                async with contextlib.aclosing(past.history(tenant, "sync", "probe:a")) as history:
                    seen((await anext(history)).after.value)


async def follow(store, pattern, seen):
    """Into a folder. The probe is read back from it after each pass that has changed it."""
    async with (
        tf_memory.open(f"{store.location}-standby/") as target,
        standby.Follower(store, target) as follower,
    ):
        await follower.start()
        memory = target.tenant((await store.sole_tenant()) or "0").workflow("sync")
        async for done in follower.run():
            if done.changes:
                seen((await memory.get("probe:a")).value)


async def open_and_look(path, at):
    """What the console needs for its first screen of keys."""
    start = time.perf_counter()
    async with tf_memory.open(path, read_only=True, at=at) as store:
        await store.doubts("default")
        await store.tenant("default").summary()
        await store.tenant("default").page(tf_memory.View("sync"))
    return time.perf_counter() - start


async def compare_with_the_present(path):
    async with tf_memory.open(path, read_only=True) as store:
        extent = await past.extent(store)
    times = None, to_datetime((extent.start + extent.end) // 2)
    now, then = [min([await open_and_look(path, at) for _ in range(3)]) for at in times]
    size = sum(file.stat().st_size for file in extent.folder.iterdir()) / path.stat().st_size
    return f"{now * 1000:.0f} ms", f"{then * 1000:.0f} ms", f"{then / now:.1f}", f"{size:.1f}"


async def observe(job, location, pattern, pipe):
    """Reports each value of the probe, and its own cost whenever it is asked."""

    def answer():
        pipe.recv()
        pipe.send((time.process_time(), peak_mib()))

    asyncio.get_running_loop().add_reader(pipe, answer)
    async with tf_memory.open(location, read_only=True) as store:
        await job(store, pattern, pipe.send)


def run(*arguments):
    asyncio.run(observe(*arguments))


def measure(job, location, path, pattern=None, *, tenants=1, busy=True, probes=6):
    """Gives seconds to start, the longest wait for a change, the share of a core, and MiB."""

    def cost():
        pipe.send(None)
        while not isinstance(answer := pipe.recv(), tuple):
            pass
        return time.monotonic(), *answer

    def work_until(done):
        while not done():
            if busy:
                host.execute(
                    "UPDATE workflow_memory SET updated_at = updated_at + 1 WHERE rowid = ?",
                    (random.randint(2, rows),),
                )
            pipe.poll(1 / WRITES_PER_SECOND)

    def probe():
        host.execute(PUT, ("probe:a", value := str(random.random()), time.time_ns() // 10**6))
        start = time.monotonic()
        work_until(lambda: pipe.poll() and pipe.recv() == value)
        return time.monotonic() - start

    def wait(seconds):
        end = time.monotonic() + seconds
        work_until(lambda: time.monotonic() > end)

    spawn = multiprocessing.get_context("spawn")
    pipe, theirs = spawn.Pipe()
    child = spawn.Process(target=run, args=(job, location, pattern, theirs))
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as host:
        host.execute("PRAGMA synchronous = NORMAL")
        [(rows,)] = host.execute("SELECT max(rowid) FROM workflow_memory")
        launched = time.monotonic()
        child.start()
        try:
            for _ in range(tenants if job is watch else 1):
                pipe.recv()
            probe()
            start = time.monotonic() - launched
            wait(0 if busy else 2)
            first, waits = cost(), []
            wait(0 if busy else 10)
            last = cost()
            for _ in range(probes):
                waits.append(probe())
                wait(random.uniform(0, waits[-1] / 2))
            last = cost() if busy else last
        finally:
            child.kill()
    share = (last[1] - first[1]) / (last[0] - first[0])
    return f"{start:.1f} s", f"{max(waits):.2f} s", f"{share:.1%}", f"{last[2]:.0f}"


def main(keys=KEYS, tenants=TENANTS):
    rows, openings = [], []
    with tempfile.TemporaryDirectory() as name:
        os.environ["XDG_STATE_HOME"] = os.path.join(name, "state")
        os.environ.pop("TF_MEMORY_RECORDING", None)
        for size in (keys // 10, keys):
            path = Path(name, f"{size}.db")
            # Not in this process, whose memory would count in each child's peak.
            peer = f"{in_own_process(prepare, path, size):.3f} s"
            for job in JOBS:
                rows.append((f"{job.__name__} {size:,} keys", *measure(job, path, path), peer))
            openings.append((f"{size:,}", *asyncio.run(compare_with_the_present(path))))
            found = measure(watch, path, path, "probe:*", probes=30)
            rows.append((f"watch a prefix among {size:,}", *found, ""))
        asyncio.run(seed(small := Path(name, "small.db"), 50))
        for count in (tenants // 10, tenants):
            (folder := Path(name, f"tenants-{count}")).mkdir()
            for n in reversed(range(count)):
                path = shutil.copy(small, folder / f"{n}.db")
            time.sleep(2)
            for job in JOBS:
                found = measure(job, folder, path, tenants=count, busy=False)
                rows.append((f"{job.__name__} {count:,} idle tenants", *found, ""))
    print_table(
        f"Seeing changes, beside a host that writes {WRITES_PER_SECOND} times a second",
        ["Job", "Start", "Longest wait", "Of a core", "Peak MiB", "A bare pass"],
        rows,
    )
    heading = ["Keys", "The present", "The past", "Ratio", "The recording's size, to the store's"]
    print_table("Opening a store, with its counts and a page of keys", heading, openings)


JOBS = [watch, record, follow]

if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
