"""Runs the benchmarks that are named, or all of them, each in a process of its own."""

import os
import platform
import sqlite3
import subprocess
import sys

ALL = [
    "changes",
    "throughput",
    "blocking",
    "journaled",
    "stalls",
    "collisions",
    "waiting",
    "console",
    "doctor",
    "listings",
    "large_record",
    "transfer",
    "retention",
    "encryption",
    "postgres",
]

print(
    f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, "
    f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}",
    flush=True,
)
runs = [
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]) for name in sys.argv[1:] or ALL
]
sys.exit(any(run.returncode for run in runs))
