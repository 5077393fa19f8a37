"""An encrypted store beside a plain one: calls a second, and the console's first paint."""

import argparse
import asyncio
import functools
import os
import shutil
import statistics
from pathlib import Path

import tf_memory
from benchmarks import console, peers, throughput
from benchmarks.support import folder_on_disk, print_table
from tf_memory import encryption

KEY = "env:BENCHMARK_KEY"
ENCRYPTED = "encrypted"


def calls(rounds):
    peers.STORES[ENCRYPTED] = functools.partial(peers.ours, master_key=KEY)
    rows = []
    for durable in (False, True):
        rates = asyncio.run(throughput.race([peers.OURS, ENCRYPTED], durable, rounds, 0.1))
        ratios = throughput.ratios(rates, peers.OURS)
        rows.append([durable, *(f"{ratios[ENCRYPTED, *cell]:.2f}" for cell in throughput.CELLS)])
    heading = ["`durable`", *(f"`{call}` × {tasks}" for call, tasks in throughput.CELLS)]
    print_table("Encrypted calls, as a ratio to plain ones", heading, rows)


async def enable(location):
    async with tf_memory.open(location, master_key=KEY) as store:
        assert not (await encryption.enable(store)).failures


def first_paint(plain, text, *arguments):
    sealed = shutil.copytree(plain, f"{plain}-encrypted")
    asyncio.run(enable(sealed))
    took = {(plain,): [], (sealed, "--master-key", KEY): []}
    for _ in range(10):
        for store, times in took.items():
            with console.console(*store, *arguments) as terminal:
                times.append(terminal.until(text))
    before, after = (statistics.median(times[1:]) for times in took.values())
    return f"{before:.0f} ms", f"{after:.0f} ms", f"{after / before:.2f}"


def paints(folder, keys, tenants):
    (one := folder / "one").mkdir()
    console.make_tenant(one / "default.db", console.events(keys))
    yield f"{keys:,} keys", *first_paint(one, "event:0", "-w", "big")
    (many := folder / "many").mkdir()
    model = console.make_tenant(folder / "model.db", console.events(50))
    for n in range(tenants):
        shutil.copyfile(model, many / f"tenant-{n:04}.db")
    yield f"{tenants:,} tenants", *first_paint(many, "tenant-0010")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--keys", type=int, default=100_000, help="0 leaves the console out")
    parser.add_argument("--tenants", type=int, default=2000)
    options = parser.parse_args()
    os.environ["BENCHMARK_KEY"] = os.urandom(32).hex()
    calls(options.rounds)
    if options.keys:
        with folder_on_disk() as folder:
            rows = list(paints(Path(folder), options.keys, options.tenants))
        print_table("First paint", ["Store", "Plain", "Encrypted", "Ratio"], rows)


if __name__ == "__main__":
    main()
