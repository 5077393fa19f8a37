"""What naming an actor, and so an entry in the journal for each write, adds to an increment."""

import asyncio
import statistics

import tf_memory
from benchmarks.support import folder_on_disk, print_table
from benchmarks.throughput import drive

TASKS, ROUNDS, SECONDS = 32, 9, 0.5
BUDGET = 6


async def microseconds(actor):
    with folder_on_disk() as folder:
        async with tf_memory.open(f"{folder}/state.db", durable=False) as store:
            memory = store.tenant("default", actor=actor).workflow("w")
            await memory.increment("first")
            made, took = await drive(memory, "increment", TASKS, SECONDS)
    return took / made * 1e6


def main():
    rounds = [[asyncio.run(microseconds(a)) for a in (None, "benchmark")] for _ in range(ROUNDS)]
    ratio = statistics.median(named / plain for plain, named in rounds)
    medians = (f"{statistics.median(each):.1f}" for each in zip(*rounds, strict=True))
    print_table(
        f"An increment from {TASKS} tasks, durable=False",
        ["No actor, µs", "With `actor=`, µs", "Ratio", f"Within {BUDGET}"],
        [[*medians, f"{ratio:.1f}", "yes" if ratio <= BUDGET else "NO"]],
    )


if __name__ == "__main__":
    main()
