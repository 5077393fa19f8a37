"""What the benchmarks share."""

import itertools
import multiprocessing
import resource
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

KEYS = [f"key:{n:06}" for n in range(10_000)]
COUNTERS = [f"counter:{n}" for n in range(16)]

_serial = itertools.count(10**9)


def new_value():
    """200 bytes of JSON. Each differs, because SQLite does not write an unchanged page."""
    return {"n": next(_serial), "status": "running", "tags": ["a", "b"], "note": "x" * 138}


def folder_on_disk():
    """Beside the project, because /tmp may be memory, where a sync costs nothing."""
    return tempfile.TemporaryDirectory(dir=".", prefix=".bench-")


def median_ratio(own, peer):
    """The median, over the rounds, of one figure divided by the other in the same round."""
    return statistics.median(a / b for a, b in zip(own, peer, strict=True))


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
