"""Listing keys in each order, and a tenant's first use among many.

python -m benchmarks.listings [KEYS] [TENANTS]
"""

import asyncio
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import tf_memory
from benchmarks import bare
from benchmarks.support import in_own_process, peak_mib, print_table
from tf_memory import Order, Space, View

USES = 50


async def list_all(path, order, reverse):
    async with tf_memory.open(path, read_only=True) as store:
        count, view = 0, View(Space.WORKFLOWS, order=order, reverse=reverse)
        async for _ in store.tenant("default").entries(view):
            count += 1
    return count


def listing(path, keys, order, reverse):
    started = time.perf_counter()
    assert asyncio.run(list_all(path, order, reverse)) == keys
    return time.perf_counter() - started, peak_mib()


def orders(folder, keys):
    in_own_process(bare.fill, path := folder / "keys.db", keys)
    by_key = None
    for order, reverse in [*((order, False) for order in Order), (Order.UPDATED, True)]:
        seconds, peak = in_own_process(listing, path, keys, order, reverse)
        by_key = by_key or seconds
        name = order.value + ", reversed" * reverse
        yield name, f"{seconds:.1f}", f"{seconds / by_key:.1f}", f"{peak:.0f}"


async def first_use(folder, tenant, *, writes):
    """In a store that was just opened, which knows nothing of its folder."""
    started = time.perf_counter()
    async with tf_memory.open(folder, durable=False) as store:
        memory = store.tenant(tenant).workflow("w")
        await (memory.set("k", "v") if writes else memory.get("k"))
        return time.perf_counter() - started


async def first_uses(folder, sizes):
    for size in sizes:
        await first_use(place := folder / str(size), "t0", writes=True)
        for number in range(1, size):  # those that are used are files of their own
            copy = shutil.copy if number < USES else os.link
            copy(place / ("t0.db" if number <= USES else f"t{USES}.db"), place / f"t{number}.db")
    for what, name, writes in (("Read, existing", "t", False), ("Write, new", "new", True)):
        turns = [
            [await first_use(folder / str(size), f"{name}{n}", writes=writes) for size in sizes]
            for n in range(1, USES)
        ]
        few, many = (statistics.median(times) * 1000 for times in zip(*turns, strict=True))
        yield what, f"{few:.1f} ms", f"{many:.1f} ms", f"{many / few:.2f}"


async def collect(rows):
    return [row async for row in rows]


def main(keys=300_000, tenants=20_000):
    with tempfile.TemporaryDirectory() as name:
        print_table(
            f"`entries()` of {keys:,} keys of 200 bytes",
            ["Order", "Seconds", "Times key order (goal: 3)", "Peak MiB"],
            orders(Path(name), keys),
        )
        print_table(
            f"A tenant's first use: the median of {USES - 1}",
            ["", "Among 200", f"Among {tenants:,}", "Ratio"],
            asyncio.run(collect(first_uses(Path(name), (200, tenants)))),
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
