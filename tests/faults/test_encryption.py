"""`enable`, `rotate` and `disable` are killed at random moments, beside a program that writes."""

import asyncio
import contextlib
import random
import signal

import pytest

import tf_memory
from tests.library.encryption.support import PLANTED, every_row, files_with, fill, run
from tests.library.past.support import record, values_at
from tests.support import LONG, python
from tf_memory import MasterKeyError

JOB = """
    import asyncio, sys, tf_memory
    from tf_memory import encryption
    from tf_memory.backends.s3 import marker

    async def main(job, location, key, *more):
        marker.TRUSTED_SECONDS = 0.2
        async with tf_memory.open(location, master_key=key) as store:
            await encryption.status(store)
            print(flush=True)
            await getattr(encryption, job)(store, *more)

    asyncio.run(main(*sys.argv[1:]))
"""
IN_THE_RECORDING = """
    import asyncio, os, signal, sys, tf_memory
    from tf_memory import encryption
    from tf_memory.recording import keys

    def reseal(db, to, reseal=keys.reseal):
        db.execute("PRAGMA cache_size = 10")  # so that pages reach the file ahead of the commit
        db.set_trace_callback(count)
        reseal(db, to)

    def count(sql, left=[int(sys.argv.pop())]):
        left[0] -= sql.startswith("UPDATE versions")
        if left[0] == 0 or sql == "VACUUM":
            os.kill(os.getpid(), signal.SIGKILL)

    async def main(job, location, key):
        async with tf_memory.open(location, master_key=key) as store:
            await getattr(encryption, job)(store)

    keys.reseal = reseal
    asyncio.run(main(*sys.argv[1:]))
"""
SECONDS = {"enable": 0.25, "rotate": 0.03, "disable": 0.2}


async def kill_during(job, chance, location, *keys):
    with python(JOB, job, location, *keys) as process:
        assert await asyncio.to_thread(process.stdout.readline), process.stderr.read()
        await asyncio.sleep(chance.uniform(0, SECONDS[job]) * (4 if "s3:" in location else 1))
        process.kill()
        assert process.stderr.read() == ""


async def keep_counting(location, keys, counted, clock):
    """As a program that is restarted with whichever key works."""
    while True:
        for key in keys:
            async with tf_memory.open(location, master_key=key, clock=clock) as store:
                with contextlib.suppress(MasterKeyError):
                    while True:
                        await asyncio.sleep(0.005)
                        if counted["stop"]:
                            return
                        await store.tenant("t0").workflow("live").increment("count")
                        counted["count"] += 1


async def rows_by_the_one_key(location, keys):
    found = []
    for key in keys:
        async with tf_memory.open(location, master_key=key) as store:
            with contextlib.suppress(MasterKeyError):
                found.append((key, await every_row(store)))
    [(key, rows)] = found
    return key, rows


@pytest.mark.parametrize("seed", range(40 if LONG else 2))
@pytest.mark.parametrize("backend", ["sqlite", "postgres", "s3"])
async def test_a_kill_loses_nothing(request, backend, seed, master_key, other_key, clock, tmp_path):
    location, chance = request.getfixturevalue(f"{backend}_location"), random.Random(seed)
    keys, counted = (None, master_key, other_key), {"count": 0, "stop": False}
    async with tf_memory.open(location, clock=clock) as store:
        for name in ("t0",) if backend == "s3" else ("t0", "t1", "t2"):
            await fill(store, name)
            many = {f"k{n}": PLANTED for n in range(5 if backend == "s3" else 600)}
            await store.tenant(name).workflow("many").set_many(many)
        before = await every_row(store)

    def is_kept(rows):
        return all(
            rows.get(place) == row for place, row in before.items() if "local." not in place[1].key
        )

    counting = asyncio.create_task(keep_counting(location, keys, counted, clock))
    for job, *given in (
        ("enable", master_key),
        ("rotate", master_key, other_key),
        ("disable", other_key),
    ):
        await kill_during(job, chance, location, *given)
        key, rows = await rows_by_the_one_key(location, keys)
        assert is_kept(rows)
        if (job, key) != ("disable", None):
            assert not (await run(job, location, *given)).failures
        key, rows = await rows_by_the_one_key(location, keys)
        assert (key, is_kept(rows)) == (None if job == "disable" else given[-1], True)
        if backend == "sqlite" and key:
            assert files_with(PLANTED, location) == []
    counted["stop"] = True
    await counting
    async with tf_memory.open(location) as store:
        assert await store.tenant("t0").workflow("live").get_json("count") == counted["count"]


@pytest.mark.parametrize(
    ("job", "versions"), [("enable", 500), ("enable", -1), ("disable", 500)], ids=str
)
async def test_a_kill_while_a_recording_is_converted_loses_nothing(
    sqlite_location, master_key, clock, tmp_path, job, versions
):
    """It comes after so many versions, or else between the commit and the rewrite of the file."""

    async def past(key):
        async with opening(key) as store:
            return [await values_at(store, time) for time in times]

    def opening(key):
        return tf_memory.open(sqlite_location, master_key=key, clock=clock, recording=folder)

    folder, times = tmp_path / "recording", []
    async with opening(first := master_key if job == "disable" else None) as store:
        for turn in range(2):
            many = {f"k{n}": f"{PLANTED} {turn} " * 20 for n in range(400)}
            await store.tenant("acme").workflow("sync").set_many(many)
            await record(store)
            times.append(clock())
            clock.advance(10)
    before = await past(first)
    assert [len(values) for values in before] == [400, 400]

    with python(IN_THE_RECORDING, job, sqlite_location, master_key, str(versions)) as process:
        assert await asyncio.to_thread(process.wait) == -signal.SIGKILL, process.stderr.read()
    assert (await run("status", sqlite_location, master_key)).unfinished
    assert await past(master_key) == before
    assert not (await run(job, sqlite_location, master_key)).failures
    assert await past(master_key if job == "enable" else None) == before
    assert bool(files_with(PLANTED, folder)) == (job == "disable")
