"""Calls a second beside the peers, interleaved in one run."""

import argparse
import asyncio
import contextlib
import itertools
import random
import statistics
import time
from collections import Counter, defaultdict

from benchmarks.peers import BASELINE, OURS, STORES
from benchmarks.support import COUNTERS, KEYS, folder_on_disk, median_ratio, new_value, print_table

CELLS = list(itertools.product(("get_json", "set_json", "increment"), (1, 64)))


async def drive(calls, name, tasks, seconds):
    """Call as fast as possible from some tasks. Gives the calls made and the time taken."""
    call = getattr(calls, name)
    keys = COUNTERS if name == "increment" else KEYS
    start = time.perf_counter()

    async def work():
        made = 0
        while time.perf_counter() - start < seconds:
            key = keys[int(random.random() * len(keys))]
            await (call(key, new_value()) if name == "set_json" else call(key))
            made += 1
        return made

    made = sum(await asyncio.gather(*(work() for _ in range(tasks))))
    return made, time.perf_counter() - start


@contextlib.asynccontextmanager
async def filled(name, durable):
    with folder_on_disk() as folder:
        async with STORES[name](folder, durable) as calls:
            for start in range(0, len(KEYS), 100):
                await asyncio.gather(*(calls.set_json(k, new_value()) for k in KEYS[start:][:100]))
            yield calls


async def race(names, durable, rounds, seconds):
    """Each store's rate in each cell, round by round."""
    rates, added = defaultdict(list), Counter()
    async with contextlib.AsyncExitStack() as stack:
        stores = {name: await stack.enter_async_context(filled(name, durable)) for name in names}
        for _, (call, tasks) in itertools.product(range(rounds), CELLS):
            for name in random.sample(names, len(names)):
                if getattr(stores[name], call):
                    made, took = await drive(stores[name], call, tasks, seconds)
                    rates[name, call, tasks].append(made / took)
                    added[name] += made if call == "increment" else 0
        for name in +added:
            total = sum([await stores[name].get_json(key) or 0 for key in COUNTERS])
            assert total == added[name], f"{name} lost increments"
    return rates


def ratios(rates, baseline=BASELINE):
    return {
        (name, *cell): median_ratio(own, rates[baseline, *cell])
        for (name, *cell), own in rates.items()
    }


def report(title, names, rates):
    ratio = ratios(rates)

    def cell(*key):
        if key not in rates:
            return "none"
        return f"{ratio[key]:.2f} ({statistics.median(rates[key]) / 1000:.1f}k)"

    heading = ["Store", *(f"`{call}` × {tasks}" for call, tasks in CELLS)]
    print_table(title, heading, [[name, *(cell(name, *c) for c in CELLS)] for name in names])


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.3)
    parser.add_argument("--alone", action="store_true", help="leave out the async peers")
    parser.add_argument("--chart", metavar="SVG", help="draw the ratios into this file")
    options = parser.parse_args(arguments)
    names = [BASELINE, OURS] if options.alone else list(STORES)
    panels = {}
    for title, durable in (("durable=False", False), ("durable=True, the default", True)):
        rates = asyncio.run(race(names, durable, options.rounds, options.seconds))
        report(f"Throughput, {title}", names, rates)
        panels[title] = ratios(rates)
    if options.chart:
        from benchmarks.chart import draw

        draw(panels, names, CELLS, options.chart)


if __name__ == "__main__":
    main(None)
