"""Export, backup, import, copy and restore, as multiples of the time of a bare script.

python -m benchmarks.transfer [KEYS]
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

import tf_memory
from benchmarks import bare
from benchmarks.support import in_own_process, peak_mib, print_table
from tf_memory import Operator, transfer

KEYS = 300_000
READ, WRITE = "bare read", "bare write"


async def bare_read(folder):
    return bare.read(folder / "source.db", folder / "bare.jsonl")


async def bare_write(folder):
    return bare.write(folder / "bare.jsonl", folder / "bare.db")


async def export(folder):
    count = 0
    async with tf_memory.open(folder / "source.db", read_only=True) as store:
        with open(folder / "keys.jsonl", "wb") as file:
            async for line in transfer.export_lines(store):
                file.write(line)
                count += 1
    return count


async def import_(folder):
    async with tf_memory.open(folder / "imported.db") as store:
        return await applied(await transfer.plan_import(store, folder / "keys.jsonl"))


async def copy(folder):
    async with (
        tf_memory.open(folder / "source.db", read_only=True) as source,
        tf_memory.open(folder / "copied.db") as target,
    ):
        return await applied(await transfer.plan_copy(source, target))


async def backup(folder):
    async with tf_memory.open(folder / "source.db", read_only=True) as store:
        return (await transfer.backup(store, folder / "backup")).keys


async def restore(folder):
    async with tf_memory.open(folder / "restored.db") as store:
        return await applied(await transfer.plan_restore(store, folder / "backup"))


async def undo(folder):
    async with tf_memory.open(folder / "imported.db") as store:
        return (await Operator(store, "benchmark").undo("default")).applied


async def applied(plan):
    with plan:
        report = await plan.apply(Operator(plan.store, "benchmark"))
    assert not report.failures, report.failures
    return report.applied + report.unchanged


JOBS = [  # each with the script that it is held against, and the multiple that it should stay under
    (READ, bare_read, READ, ""),
    ("export", export, READ, 2.5),
    ("backup, verified", backup, READ, 4),
    (WRITE, bare_write, WRITE, ""),
    ("import, undoable", import_, WRITE, 6),
    ("undo of the import", undo, WRITE, ""),
    ("copy, verified", copy, WRITE, 5),
    ("copy, run again", copy, WRITE, ""),
    ("restore, undoable", restore, WRITE, ""),
]


def measure(job, folder, keys):
    started, processor = time.perf_counter(), time.process_time()
    assert asyncio.run(job(folder)) == keys
    return time.perf_counter() - started, time.process_time() - processor, peak_mib()


def rows(keys):
    took = {}
    with tempfile.TemporaryDirectory() as folder:
        in_own_process(bare.fill, Path(folder, "source.db"), keys)
        for name, job, against, goal in JOBS:
            took[name], processor, peak = in_own_process(measure, job, Path(folder), keys)
            ratio = f"{took[name] / took[against]:.1f}"
            per_key = f"{processor / keys * 1e6:.1f}"
            yield name, f"{took[name]:.1f}", against, ratio, goal, per_key, f"{peak:.0f}"


def main(keys=KEYS):
    print_table(
        f"Transfer on SQLite: {keys:,} keys of 200 bytes, durable commits",
        ["Job", "Seconds", "Against", "Ratio", "Goal", "CPU µs a key", "Peak MiB"],
        rows(keys),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
