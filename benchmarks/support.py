"""What the benchmarks share."""

import resource
import sys


def peak_mib():
    """The most memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 2**20 if sys.platform == "darwin" else peak / 2**10


def print_table(title, heading, rows):
    """A Markdown table, as docs/performance.md shows it."""
    print(f"\n## {title}\n")
    for cells in (heading, ["---"] * len(heading), *rows):
        print("|", " | ".join(map(str, cells)), "|", flush=True)
