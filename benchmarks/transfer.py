"""Time and peak memory of export, import, copy, backup and restore, each in its own process.

python -m benchmarks.transfer [KEYS]
"""

import asyncio
import contextlib
import multiprocessing
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tf_memory
from benchmarks.support import peak_mib, print_table
from tf_memory import Operator, transfer

KEYS = 1_000_000
BUDGET_MIB = 100
VALUE = '{"page": %d, "note": "' + "x" * 170 + '"}'


async def seed(folder, keys):
    """Half the keys in one workflow, a tenth as records, the rest over a hundred workflows."""
    async with tf_memory.open(folder / "source.db") as store:
        await store.tenant("default").storage.set("notes:0", VALUE % 0)
        now = store.now()
    records = keys // 10
    memory = (
        ("big" if n < keys // 2 else f"flow-{n % 100}", f"item:{n}", VALUE % n, now - n, expiry)
        for n in range(keys - records)
        for expiry in [now + 86_400_000 + n if n % 2 else None]
    )
    with contextlib.closing(sqlite3.connect(folder / "source.db")) as db, db:
        db.executemany("INSERT INTO workflow_memory VALUES (?, ?, ?, ?, ?)", memory)
        notes = ((f"notes:{n}", VALUE % n) for n in range(1, records))
        db.executemany("INSERT INTO kv VALUES (?, ?)", notes)
    return keys


async def export(folder, keys):
    count = 0
    async with tf_memory.open(folder / "source.db", read_only=True) as store:
        with open(folder / "keys.jsonl", "wb") as file:
            async for line in transfer.export_lines(store):
                file.write(line)
                count += 1
    return count


async def import_(folder, keys):
    async with tf_memory.open(folder / "imported.db") as store:
        return await applied(await transfer.plan_import(store, folder / "keys.jsonl"))


async def copy(folder, keys):
    async with (
        tf_memory.open(folder / "source.db", read_only=True) as source,
        tf_memory.open(folder / "copied.db") as target,
    ):
        return await applied(await transfer.plan_copy(source, target))


async def backup(folder, keys):
    async with tf_memory.open(folder / "source.db", read_only=True) as store:
        return (await transfer.backup(store, folder / "backup")).keys


async def restore(folder, keys):
    async with tf_memory.open(folder / "restored.db") as store:
        return await applied(await transfer.plan_restore(store, folder / "backup"))


async def applied(plan):
    with plan:
        report = await plan.apply(Operator(plan.store, "benchmark"))
    assert not report.failures, report.failures
    return report.applied + report.unchanged


JOBS = {
    "export": export,
    "import": import_,
    "copy": copy,
    "copy, run again": copy,
    "backup": backup,
    "restore": restore,
}


def measure(job, folder, keys):
    started = time.perf_counter()
    assert asyncio.run(job(folder, keys)) == keys
    return time.perf_counter() - started, peak_mib()


def in_own_process(job, folder, keys):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, job, folder, keys).result()


def rows(sizes):
    for keys in sizes:
        with tempfile.TemporaryDirectory() as folder:
            in_own_process(seed, Path(folder), keys)
            for name, job in JOBS.items():
                seconds, peak = in_own_process(job, Path(folder), keys)
                within = "yes" if peak <= BUDGET_MIB else "NO"
                per_key = f"{seconds / keys * 1e6:.0f}"
                yield name, f"{keys:,}", f"{seconds:.1f}", per_key, f"{peak:.0f}", within


def main(keys=KEYS):
    print_table(
        "Transfer on SQLite: 200-byte values, durable commits",
        ["Job", "Keys", "Seconds", "µs a key", "Peak MiB", f"Within {BUDGET_MIB} MiB"],
        rows((keys // 10, keys)),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
