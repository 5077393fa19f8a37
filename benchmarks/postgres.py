"""The PostgreSQL backend beside bare asyncpg, and a page of a large tenant beside a small one's.

Both sides use the same throwaway server, with fsync on, and ten connections each. The bare side
has a table of its own and an asyncpg pool that skips the reset on release. Each of its calls is
one prepared statement: GET, SET or INCREMENT below. It reports no old value and checks no limit.
"""

import argparse
import asyncio
import itertools
import random
import statistics
import time
from collections import Counter, defaultdict
from contextlib import asynccontextmanager

import asyncpg
import orjson

import tf_memory
from benchmarks.support import COUNTERS, KEYS, median_ratio, new_value, print_table
from tests.servers.postgres import Cluster, find_programs
from tf_memory import Space, View

CELLS = list(itertools.product(("get", "set", "increment"), (1, 64)))

TABLE = """
    CREATE TABLE bare (
        tenant text COLLATE "C", workflow text COLLATE "C", key text COLLATE "C",
        value text NOT NULL, updated_at bigint, expires_at bigint,
        PRIMARY KEY (tenant, workflow, key)) WITH (fillfactor = 90)"""
GET = """
    SELECT value FROM bare WHERE tenant = $1 AND workflow = $2 AND key = $3
    AND (expires_at IS NULL OR expires_at > $4)"""
SET = """
    INSERT INTO bare VALUES ($1, $2, $3, $4, $5, NULL) ON CONFLICT (tenant, workflow, key)
    DO UPDATE SET value = excluded.value, updated_at = excluded.updated_at, expires_at = NULL"""
INCREMENT = """
    INSERT INTO bare VALUES ($1, $2, $3, '1', $4, NULL) ON CONFLICT (tenant, workflow, key)
    DO UPDATE SET updated_at = $4,
        value = CASE WHEN bare.expires_at <= $4 THEN '1' ELSE (bare.value::numeric + 1)::text END,
        expires_at = CASE WHEN bare.expires_at > $4 THEN bare.expires_at END
    RETURNING value"""

# Half of the keys are in one workflow, and one in ten has expired.
FILL = """
    INSERT INTO tfm_rows (
        tenant, space, workflow, head, digest, tail, is_blob, updated_at, expires_at, value)
    SELECT $1, 0, convert_to('flow-' || n % 2 * (n % 20), 'UTF8'),
        convert_to('key:' || lpad(n::text, 7, '0'), 'UTF8'), '', '', false, n,
        CASE WHEN n / 20 % 10 = 0 THEN n END, $3
    FROM generate_series(1, $2) n"""


def now():
    return time.time_ns() // 1_000_000


@asynccontextmanager
async def bare(location, durable):
    async def no_reset(_):
        pass

    async def get(key):
        text = await pool.fetchval(GET, "acme", "sync", key, now())
        return None if text is None else orjson.loads(text)

    async def put(key, value):
        await pool.execute(SET, "acme", "sync", key, orjson.dumps(value).decode(), now())

    async def increment(key):
        return int(await pool.fetchval(INCREMENT, "acme", "sync", key, now()))

    settings = {"synchronous_commit": "on" if durable else "off"}
    async with asyncpg.create_pool(location, reset=no_reset, server_settings=settings) as pool:
        await pool.execute(TABLE)
        yield {"get": get, "set": put, "increment": increment}


@asynccontextmanager
async def library(location, durable):
    async with tf_memory.open(location, durable=durable) as store:
        memory = store.tenant("acme").workflow("sync")
        yield {"get": memory.get_json, "set": memory.set_json, "increment": memory.increment}


async def drive(calls, job, tasks, seconds):
    """How many calls were made, and in how many seconds."""
    call, keys = calls[job], COUNTERS if job == "increment" else KEYS
    done, start = 0, time.perf_counter()

    async def work():
        nonlocal done
        while time.perf_counter() - start < seconds:
            key = random.choice(keys)
            await (call(key, new_value()) if job == "set" else call(key))
            done += 1

    await asyncio.gather(*(work() for _ in range(tasks)))
    return done, time.perf_counter() - start


async def fill(calls):
    for start in range(0, len(KEYS), 100):
        await asyncio.gather(*(calls["set"](k, new_value()) for k in KEYS[start : start + 100]))


async def throughput(location, durable, rounds, seconds):
    rates, increments = defaultdict(list), Counter()
    async with bare(location, durable) as theirs, library(location, durable) as ours:
        sides = {"bare": theirs, "ours": ours}
        for calls in sides.values():
            await fill(calls)
            assert len(orjson.dumps(await calls["get"](KEYS[-1]))) == 200
        for _, (job, tasks) in itertools.product(range(rounds), CELLS):
            for side in random.sample(list(sides), 2):
                done, elapsed = await drive(sides[side], job, tasks, seconds)
                rates[side, job, tasks].append(done / elapsed)
                increments[side] += done * (job == "increment")
        for side, calls in sides.items():
            assert sum([await calls["get"](key) or 0 for key in COUNTERS]) == increments[side]
        # Our worst case: it has never seen the row that it replaces.
        for _ in range(rounds):
            async with library(location, durable) as stranger:
                await stranger["increment"]("warm-up")
                for side, calls in random.sample([("bare", theirs), ("ours", stranger)], 2):
                    done, elapsed = await drive(calls, "set", 1, seconds / 2)
                    rates[side, "set of a key not seen before", 1].append(done / elapsed)
    rows = []
    for cell in dict.fromkeys(name[1:] for name in rates if name[0] == "ours"):
        our_rates, bare_rates = rates["ours", *cell], rates["bare", *cell]
        ratio = median_ratio(our_rates, bare_rates)
        medians = (f"{statistics.median(each):,.0f}" for each in (our_rates, bare_rates))
        rows.append([*cell, *medians, f"{ratio:.2f}"])
    heading = ["Call", "Tasks", "tf-memory, calls/s", "asyncpg, calls/s", "Ratio"]
    print_table(f"PostgreSQL with durable={durable} (target: 0.7)", heading, rows)


async def pages(location, large):
    sizes = {"large": large, "small": 1000}
    async with tf_memory.open(location) as store:
        db = await asyncpg.connect(location)
        for name, size in sizes.items():
            await store.tenant(name).storage.set("created", "")
            await db.execute(FILL, name.encode(), size, orjson.dumps(new_value()))
        await db.close()
        rows = []
        for view, where in itertools.product(
            (View("flow-0"), View(Space.WORKFLOWS)), ("first", "middle", "last")
        ):
            times = defaultdict(list)
            for _, name in itertools.product(range(100), sizes):
                tenant = store.tenant(name)
                middle = await tenant.entry("flow-0", f"key:{sizes[name] // 4 * 2:07}")
                start = time.perf_counter()
                page = await tenant.page(
                    view, after=middle if where == "middle" else None, backwards=where == "last"
                )
                times[name].append((time.perf_counter() - start) * 1000)
                assert len(page) == 100
            slow, quick = (statistics.median(times[name]) for name in sizes)
            scope = "one workflow" if view.scope == "flow-0" else "all workflows"
            rows.append([scope, where, f"{slow:.2f}", f"{quick:.2f}", f"{slow / quick:.2f}"])
    heading = ["Scope", "Page", f"{large:,} keys, ms", "1,000 keys, ms", "Ratio"]
    print_table("PostgreSQL, a page of 100 keys (target: at most 2)", heading, rows)


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each measurement")
    parser.add_argument("--keys", type=int, default=1_000_000, help="in the large tenant")
    options = parser.parse_args(arguments)
    if not find_programs():
        print("Skipped: PostgreSQL is not installed.")
        return
    with Cluster(fsync=True) as cluster:
        for durable in (True, False):
            with cluster.database() as location:
                asyncio.run(throughput(location, durable, options.rounds, options.seconds))
        with cluster.database() as location:
            asyncio.run(pages(location, options.keys))


if __name__ == "__main__":
    main(None)
