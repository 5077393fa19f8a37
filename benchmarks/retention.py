"""Status and purge of a million linked records, and how long our writes hold Triggerfish's lock.

python -m benchmarks.retention [RECORDS]
"""

import asyncio
import contextlib
import gc
import hashlib
import json
import random
import sqlite3
import statistics
import sys
import tempfile
import time
import uuid
from functools import partial
from itertools import islice
from pathlib import Path
from timeit import timeit
from unittest import mock

import tf_memory
from benchmarks import bare
from benchmarks.support import in_own_process, peak_mib, print_table
from tf_memory import Address, Operator, Space, View, retention
from tf_memory.backends.sqlite import writes
from tf_memory.model.times import DAY, system_clock, to_iso

POLICY = retention.Policy()
MEMORIES = 2000
EDITS = 500
SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE kv (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE memory_meta (agent_id, classification, key, record_json,
        PRIMARY KEY (agent_id, classification, key));
    CREATE VIRTUAL TABLE memory_fts USING fts5(agent_id, classification, key, content, tags,
        tokenize = 'porter unicode61');
"""


def history():
    """Sessions of the last 200 days with all that they leave, beside one long main session."""
    chance, now = random.Random(1), system_clock()

    def new_id():
        return str(uuid.UUID(int=chance.getrandbits(128)))

    def message(session, number, at):
        fields = {"message_id": new_id(), "session_id": session, "role": "user"}
        fields |= {"content": "word " * chance.randint(5, 60), "timestamp": at}
        return f"conv:{session}:{number:012d}", json.dumps(fields)

    main = new_id()
    yield "main-session-id", json.dumps({"id": main})
    yield f"conv-session:{main}", '{"lastSequence":0}'
    for turn in range(sys.maxsize):
        session, at = new_id(), to_iso(now - chance.randrange(200 * DAY))
        messages = chance.randint(2, 24)
        yield f"sessions:{session}", json.dumps({"id": session, "createdAt": at, "history": []})
        yield f"taint:{session}", "INTERNAL"
        yield f"conv-session:{session}", json.dumps({"lastSequence": messages - 1})
        yield from (message(session, number, at) for number in range(messages))
        yield from (message(main, 3 * turn + number, at) for number in range(3))
        for _ in range(3):
            id = new_id()
            digest = hashlib.sha256(id.encode()).hexdigest()
            origin = {"source_type": "channel_message", "accessed_at": at}
            yield f"lineage:{id}", json.dumps({"content_hash": digest, "origin": origin})
            yield f"lineage-session:{session}:{id}", id
            yield f"lineage-hash:{digest}", id
            yield f"lineage-fwd:{new_id()}:{id}", id
        yield f"audit:{at}:{turn}", '{"decision":"allow"}'
        yield f"exec:{new_id()}", json.dumps({"completedAt": at, "exitCode": 0})


def memory(number):
    return json.dumps({"content": f"note {number} " + "word " * 30, "tags": [], "expired": False})


def build(path, records):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.executescript(SCHEMA)
        db.executemany("INSERT INTO kv VALUES (?, ?)", islice(history(), records - MEMORIES))
        for number in range(MEMORIES):
            row = ("main", "PUBLIC", f"note-{number}", memory(number))
            db.execute("INSERT INTO kv VALUES (?, ?)", (":".join(("memory", *row[:3])), row[3]))
            db.execute("INSERT INTO memory_meta VALUES (?, ?, ?, ?)", row)
            db.execute("INSERT INTO memory_fts VALUES (?, ?, ?, ?, '')", row)


async def timed(work):
    start = time.perf_counter()
    result = await work
    return time.perf_counter() - start, result


def bare_times(folder, keys):
    """To read and to write as many keys as there are records."""
    bare.fill(source := folder / "bare.db", keys)
    lines = source.with_suffix(".jsonl")
    jobs = partial(bare.read, source, lines), partial(bare.write, lines, folder / "written.db")
    return [timeit(job, number=1, setup=gc.enable) for job in jobs]


async def scale(path, records):
    read, write = in_own_process(bare_times, path.parent, records)
    async with tf_memory.open(path) as store:
        tenant, slowest = store.tenant("default"), 0
        for namespace in POLICY.namespaces:
            page = await tenant.page(View(Space.RECORDS, f"{namespace}:"))
            slowest = max(slowest, (await timed(retention.statuses(tenant, page, POLICY)))[0])
        surveying, _ = await timed(retention.survey(tenant, POLICY))
        planning, plan = await timed(retention.plan_purge(tenant, POLICY))
        purging, report = await timed(retention.purge(Operator(store), plan))
        assert (report.applied, report.failures) == (len(plan), [])
    seconds = [f"{spent:.1f} s, {spent / read:.1f} × bare read" for spent in (surveying, planning)]
    seconds.append(f"{purging:.1f} s, {purging / write:.1f} × bare write")
    figures = f"{slowest * 1000:.0f} ms", *seconds, f"{peak_mib():.0f} MiB"
    return [(f"{records:,}", f"{len(plan):,}", *figures)]


@contextlib.contextmanager
def lock_holds():
    """From the first write, which takes the lock on this file, to the end of COMMIT."""
    holds, apply, write, start = [], writes.apply, writes.write, 0.0

    def locking(*arguments, **named):
        nonlocal start
        start = time.perf_counter()
        write(*arguments, **named)

    def measured(*arguments):
        written = apply(*arguments)
        holds.append((time.perf_counter() - start) * 1000)
        return written

    with mock.patch.multiple(writes, apply=measured, write=locking):
        yield holds


def spread(work, holds):
    figures = statistics.median(holds), statistics.quantiles(holds, n=100)[-1], max(holds)
    return work, len(holds), *(f"{ms:.2f} ms" for ms in figures)


async def locks(path, _):
    rows = []
    async with tf_memory.open(path) as store:
        operator = Operator(store)
        for work, prefix in (("Edit a record", "todos:"), ("Edit a memory", "memory:main:PUBLIC:")):
            with lock_holds() as holds:
                for number in range(EDITS):
                    address = Address("default", None, f"{prefix}note-{number}")
                    await operator.set(address, memory(-1))
            rows.append(spread(work, holds))
        plan = await retention.plan_purge(store.tenant("default"), POLICY)
        with lock_holds() as holds:
            await retention.purge(operator, plan)
    return [*rows, spread("A batch of a purge", holds)]


def run(measure, path, records):
    return asyncio.run(measure(path, records))


def on_a_new_file(measure, records):
    """In a process of its own, whose peak memory is then that of the work."""
    with tempfile.TemporaryDirectory() as folder:
        build(path := Path(folder, "triggerfish.db"), records)
        return in_own_process(run, measure, path, records)


def main(records=1_000_000):
    print_table(
        "Retention on a Triggerfish file",
        ("Records", "Due", "Status of 100, slowest", "Survey", "Preview", "Purge", "Peak memory"),
        [row for size in (records // 10, records) for row in on_a_new_file(scale, size)],
    )
    print_table(
        f"The write lock on a Triggerfish file of {records // 10:,} records",
        ("Work", "Commits", "Median hold", "99th percentile", "Longest"),
        on_a_new_file(locks, records // 10),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
