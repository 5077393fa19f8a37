"""One large record: examined, shown in history and undone, each in a process of its own.

python -m benchmarks.large_record [MB]
"""

import asyncio
import contextlib
import io
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import tf_memory
from benchmarks.support import in_own_process, peak_mib, print_table
from benchmarks.terminal import Terminal
from tf_memory import Address, Operator
from tf_memory.doctor import examine
from tf_memory_console.cli import main as command_line

MEGABYTES = 64
RECORD = Address("default", None, "archive:2026")
MESSAGE = '{"id":%7d,"role":"user","content":"Where is my order? See https://shop.example/a"},'


def value(size, last):
    count = (size - 100) // len(MESSAGE % 0)
    return f'[{"".join(MESSAGE % n for n in range(count))}"{last}"]'


async def create(store, size):
    await Operator(store).set(RECORD, value(size, "new"))


async def delete(store, size):
    await store.tenant("default").storage.set(RECORD.key, value(size, "old"))
    await Operator(store).delete(RECORD)


async def overwrite(store, size):
    await store.tenant("default").storage.set(RECORD.key, value(size, "old"))
    await create(store, size)


async def doctor(store):
    assert len(await examine(store.tenant("default"))) <= 1


async def history(store):
    [(_, change)] = [
        each async for each in store.tenant("default").journal.of_key(None, RECORD.key)
    ]
    assert change.has_values


async def undo(store):
    assert (await Operator(store).undo("default")).applied == 1


def in_library(job, path, *arguments):
    async def run():
        async with tf_memory.open(path) as store:
            await job(store, *arguments)

    asyncio.run(run())


def command(words, path):
    sys.argv = ["tf-memory", *words.split(), "-s", str(path)]
    with (
        contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())),
        contextlib.suppress(SystemExit),
    ):
        command_line()
        sys.stdout.flush()
        assert RECORD.key.encode() in sys.stdout.buffer.getvalue()


def measure(how, job, path):
    before, started = peak_mib(), time.perf_counter()
    how(job, path)
    return time.perf_counter() - started, peak_mib() - before


def in_console(path):
    with Terminal("-m", "tf_memory_console", "console", "-s", path) as terminal:
        terminal.until("default")
        terminal.watch(3)
        before = terminal.mib("VmRSS")
        Path(f"/proc/{terminal.pid}/clear_refs").write_text("5")  # the peak starts anew
        return terminal.press("H").until("─ Change") / 1000, terminal.mib() - before


JOBS = {
    "`examine`": (in_library, doctor),
    "`journal.of_key`": (in_library, history),
    "`tf-memory history`": (command, "history"),
    "`Operator.undo`": (in_library, undo),
    "`tf-memory undo`": (command, "undo --yes"),
}


def rows(folder, size):
    for change in (create, delete, overwrite):
        (made := folder / change.__name__).mkdir()
        in_own_process(in_library, change, made / "store.db", size)
        for name, job in [*JOBS.items(), ("The console's history", None)]:
            path = shutil.copytree(made, folder / "copy") / "store.db"
            os.sync()
            seconds, mib = in_own_process(measure, *job, path) if job else in_console(path)
            yield change.__name__, name, f"{seconds:.1f}", f"{mib:.0f}", f"{mib * 2**20 / size:.1f}"
            shutil.rmtree(path.parent)


def main(megabytes=MEGABYTES):
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            f"A record of {megabytes} MB of JSON",
            ["After a", "Job", "Seconds (goal: 2)", "Added MiB", "Times its size (goal: 4)"],
            rows(Path(folder), megabytes * 1_000_000),
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
