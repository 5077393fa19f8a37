"""What the benchmarks share."""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor


def peak_mib():
    """The most memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2**20 if sys.platform == "darwin" else peak / 2**10


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def print_table(title, heading, rows):
    """A Markdown table, as docs/performance.md shows it."""
    print(f"\n## {title}\n")
    for cells in (heading, ["---"] * len(heading), *rows):
        print("|", " | ".join(map(str, cells)), "|", flush=True)
