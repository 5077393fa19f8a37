"""The doctor on many keys, and beside a large table of runs: python -m benchmarks.doctor --help

Each time is the best of several, taken in turn with what it is held against.
"""

import argparse
import asyncio
import contextlib
import gc
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path
from timeit import timeit

import tf_memory
from benchmarks import bare
from benchmarks.support import in_own_process, peak_mib, print_table
from tests.medea import Medea
from tf_memory.doctor import examine
from tf_memory.model.times import DAY, HOUR, MINUTE
from tf_memory.testing import ManualClock

TURNS = 5
PERIODS = (MINUTE, MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY)
WORDS = asyncio.__doc__.split() + argparse.__doc__.split() + random.__doc__.split()
KINDS = {
    "JSON, 101 workflows": "",
    "JSON, one workflow": "workflow_id = 'big'",
    "JSON, 3,000 workflows": "workflow_id = 'flow-' || (rowid % 3000)",
    "JSON of orders, with URLs": "value = py_order(rowid)",
    "Plain text": "value = py_prose(rowid)",
    "UUIDs in the keys": "key = 'item:' || py_some_uuid(rowid)",
    "A tenth lack their TTL": "expires_at = iif(rowid % 10, updated_at + 86400000, NULL)",
}


def make(folder, tenant, keys, runs, newest_first=False):
    """Nine workflows, of which the first stopped a day ago."""
    now = time.time_ns() // 10**6
    medea = Medea(folder, tenant, ManualClock(now))
    span = round(runs / sum(1 / period for period in PERIODS))
    past = []
    for number, period in enumerate(PERIODS):
        medea.workflow(f"w{number}")
        last = now - (period // 2 if number else DAY)
        past += [(at, f"w{number}", "success") for at in range(last, last - span, -period)]
    medea.record(sorted(past, reverse=newest_first), steps="x" * 12_000)
    with medea.connected() as db:
        rows = ((f"w{n % len(PERIODS)}", f"seen:{n}", "true", now - 2 * DAY) for n in range(keys))
        db.executemany("INSERT INTO workflow_memory VALUES (?, ?, ?, ?, NULL)", rows)


def command(folder, tenant):
    words = [sys.executable, "-m", "tf_memory_console", "doctor", "-s", folder, "-t", tenant]
    assert subprocess.run(words, capture_output=True).returncode in (0, 1)


def call(folder, tenant):
    async def run():
        async with tf_memory.open(folder, read_only=True) as store:
            await examine(store.tenant(tenant))

    asyncio.run(run())


def beside_runs(folder, keys, runs):
    make(folder, "none", keys, 0)
    for tenant, newest_first in (("as Medea adds them", False), ("newest first", True)):
        make(folder, tenant, keys, runs, newest_first)
        for what, work in (("`tf-memory doctor`", command), ("`examine`", call)):
            none, many = best_of(partial(work, folder, "none"), partial(work, folder, tenant))
            yield (
                what,
                tenant,
                f"{none * 1000:.0f} ms",
                f"{many * 1000:.0f} ms",
                f"{many / none:.2f}",
            )
        (folder / tenant / "medea.sqlite").unlink()


def best_of(*jobs, turns=TURNS):
    times = [[timeit(job, number=1, setup=gc.enable) for job in jobs] for _ in range(turns)]
    return [min(each) for each in zip(*times, strict=True)]


def prose(number):
    return " ".join(random.Random(number).choices(WORDS, k=50))[:200]


def order(number):
    fields = {"id": some_uuid(number), "status": "shipped", "idempotency_key": f"order-{number}"}
    fields |= {"url": f"https://shop.example/orders/{number}", "email": f"user{number}@example.com"}
    return json.dumps(fields, separators=(",", ":")).ljust(200)


def some_uuid(number):
    return str(uuid.UUID(int=random.Random(number).getrandbits(128)))


def rewrite(path, keys, change):
    """The keys of the other bulk jobs' figures, changed by the assignments of an UPDATE."""
    bare.fill(path, keys)
    with contextlib.closing(sqlite3.connect(path)) as db:
        for function in (prose, order, some_uuid):
            db.create_function(f"py_{function.__name__}", 1, function)
        if change:
            db.executescript(f"UPDATE workflow_memory SET {change}; VACUUM")


def against_bare_read(path):
    return *best_of(
        partial(bare.read, path, path.with_suffix(".jsonl")),
        partial(call, path, "default"),
        turns=3,
    ), peak_mib()


def on_many_keys(keys):
    for what, change in KINDS.items():
        with tempfile.TemporaryDirectory() as folder:
            in_own_process(rewrite, path := Path(folder, "keys.db"), keys, change)
            read, doctor, peak = in_own_process(against_bare_read, path)
        yield what, f"{read:.2f} s", f"{doctor:.2f} s", f"{doctor / read:.1f}", f"{peak:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=300_000, help="of 200 bytes; 0 for none")
    parser.add_argument("--runs", type=int, default=100_000, help="of 12 kB each; 0 for none")
    parser.add_argument("--keys-beside-runs", type=int, default=10_000)
    options = parser.parse_args()
    if options.keys:
        print_table(
            f"The doctor: {options.keys:,} keys of 200 bytes",
            ["Keys", "Bare read", "`examine`", "Ratio (goal: 4)", "Peak MiB"],
            on_many_keys(options.keys),
        )
    if options.runs:
        with tempfile.TemporaryDirectory(prefix="tf-memory-bench-") as folder:
            print_table(
                f"The doctor: {options.keys_beside_runs:,} keys beside Medea's runs",
                ["", "Stored", "No runs", f"{options.runs:,} runs", "Ratio (goal: 1.5)"],
                beside_runs(Path(folder), options.keys_beside_runs, options.runs),
            )


if __name__ == "__main__":
    main()
