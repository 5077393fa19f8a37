"""The blocking API beside diskcache called directly, from one thread and from eight."""

import argparse
import contextlib
import itertools
import random
import statistics
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import tf_memory.sync
from benchmarks.peers import disk_cache
from benchmarks.support import COUNTERS, KEYS, folder_on_disk, median_ratio, new_value, print_table

CELLS = list(itertools.product(("get", "set", "increment"), (1, 8)))
PEER, OURS = "diskcache", "tf_memory.sync"


@contextlib.contextmanager
def ours(folder, durable):
    with tf_memory.sync.open(f"{folder}/state.db", durable=durable) as store:
        memory = store.tenant("default").workflow("w")
        yield {"get": memory.get_json, "set": memory.set_json, "increment": memory.increment}


@contextlib.contextmanager
def peer(folder, durable):
    with disk_cache(folder, durable) as cache:
        yield {"get": cache.get, "set": cache.set, "increment": cache.incr}


def drive(calls, name, threads, pool, options):
    """Call as fast as possible. Gives the calls made and the time taken."""
    call, keys = calls[name], COUNTERS if name == "increment" else KEYS
    timer = time.process_time if options.cpu else time.perf_counter
    start, end = timer(), time.perf_counter() + options.seconds

    def work(_=None):
        made = 0
        while time.perf_counter() < end:
            key = keys[int(random.random() * len(keys))]
            call(key, new_value()) if name == "set" else call(key)
            made += 1
        return made

    made = work() if threads == 1 else sum(pool.map(work, range(threads)))
    return made, timer() - start


def race(durable, options):
    """Each store's rate in each cell, round by round."""
    rates, added, stores = defaultdict(list), Counter(), {}
    with contextlib.ExitStack() as stack:
        for name, opener in {PEER: peer, OURS: ours}.items():
            folder = stack.enter_context(folder_on_disk())
            stores[name] = calls = stack.enter_context(opener(folder, durable))
            for key in KEYS:
                calls["set"](key, new_value())
        pool = stack.enter_context(ThreadPoolExecutor(8))  # diskcache connects once in each thread
        for _, (call, threads) in itertools.product(range(options.rounds), CELLS):
            for name in random.sample(list(stores), len(stores)):
                made, took = drive(stores[name], call, threads, pool, options)
                rates[name, call, threads].append(made / took)
                added[name] += made if call == "increment" else 0
        for name, calls in stores.items():
            assert sum(calls["get"](key) or 0 for key in COUNTERS) == added[name], name
    return rates


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument("--cpu", action="store_true", help="by CPU time, for a busy machine")
    options = parser.parse_args(arguments)
    for title, durable in (("durable=False", False), ("durable=True, the default", True)):
        rates = race(durable, options)

        def cell(name, *key, rates=rates):
            ratio = median_ratio(own := rates[name, *key], rates[PEER, *key])
            return f"{ratio:.2f} ({statistics.median(own) / 1000:.1f}k)"

        heading = ["Store", *(f"`{call}` × {threads}" for call, threads in CELLS)]
        rows = [[name, *(cell(name, *key) for key in CELLS)] for name in (PEER, OURS)]
        print_table(f"Blocking calls, {title}", heading, rows)


if __name__ == "__main__":
    main(None)
