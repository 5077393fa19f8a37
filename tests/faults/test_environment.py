"""When the machine misbehaves, a call ends in a clear error or a recovery."""

import asyncio
import os
import shutil
import subprocess
import sys
import textwrap
import threading

import pytest

import tf_memory
from tests.support import LONG, output_of, python, require, sql, write_lock

FILL_THE_DISK = """
    import asyncio, os, sys, tf_memory

    async def main(folder, durable):
        with open(f"{folder}/ballast", "wb") as ballast:
            ballast.write(bytes(1_500_000))
        async with tf_memory.open(folder, durable=durable) as store:
            memory, written = store.tenant("acme").workflow("w"), []
            try:
                while True:
                    await memory.set(f"k{len(written):03}", "x" * 50_000)
                    written.append(f"k{len(written):03}")
            except tf_memory.StorageError as error:
                print(error)
            assert (await memory.list()).keys == tuple(written) != ()
            os.remove(f"{folder}/ballast")
            await memory.set("later", "x" * 50_000)
        async with tf_memory.open(folder) as store:
            assert (await store.tenant("acme").workflow("w").list()).keys == (*written, "later")

    asyncio.run(main(sys.argv[1], sys.argv[2] == "True"))
"""


@pytest.mark.parametrize("durable", [True, False])
def test_a_full_disk(tmp_path, durable):
    # A small disk in a mount namespace of its own, which ends with the process.
    mount = 'mount -t tmpfs -o size=2m none "$0" && exec "$@"'
    on_a_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    usable = shutil.which("unshare") and subprocess.run([*on_a_small_disk, "true"]).returncode == 0
    require(usable, "a mount namespace")
    script = [sys.executable, "-c", textwrap.dedent(FILL_THE_DISK), tmp_path, str(durable)]
    done = subprocess.run([*on_a_small_disk, *script], capture_output=True, text=True)
    assert done.stderr == ""
    assert "The disk is full" in done.stdout
    assert "'acme'" in done.stdout


@pytest.mark.parametrize("durable", [True, False])
async def test_a_lock_that_outlasts_the_timeout(sqlite_location, durable):
    timeout, rounds = (5, 12) if LONG else (0.05, 2)
    async with tf_memory.open(sqlite_location, durable=durable, timeout=timeout) as store:
        memory = store.tenant("acme").workflow("w")
        await memory.increment("n")
        with write_lock(f"{sqlite_location}/acme.db"):
            for _ in range(rounds):
                calls = [memory.increment("n") for _ in range(1000)]
                failures = await asyncio.gather(*calls, return_exceptions=True)
                assert {type(failure) for failure in failures} == {tf_memory.BusyError}
                assert await memory.get_json("n") == 1
                await store.tenant("other").workflow("w").increment("n")
        assert await memory.increment("n") == 2


@pytest.mark.parametrize("durable", [True, False])
@pytest.mark.parametrize("leftovers", ["", "-wal -shm"])
async def test_a_file_removed_while_open(tmp_path, durable, leftovers):
    async with tf_memory.open(tmp_path, durable=durable) as store:
        memory = store.tenant("acme").workflow("w")
        for _ in range(5):
            await memory.increment("old")
        for end in {"", "-wal", "-shm"} - set(leftovers.split()):
            os.remove(tmp_path / f"acme.db{end}")
        await memory.set("new", 1)
        assert (await memory.list()).keys == ("new",)
    assert sql(tmp_path / "acme.db", "SELECT key FROM workflow_memory") == [("new",)]


@pytest.mark.parametrize("durable", [True, False])
async def test_a_file_replaced_while_open(tmp_path, durable):
    async with tf_memory.open(tmp_path / "spare.db") as spare:
        for n in range(50):
            await spare.tenant("default").workflow("w").set(f"theirs{n}", "x" * 1000)
    path = tmp_path / "live.db"
    async with tf_memory.open(path, durable=durable) as store:
        memory = store.tenant("default").workflow("w")
        for _ in range(5):
            await memory.increment("old")
        os.replace(tmp_path / "spare.db", path)
        await memory.set("new", 1)
        assert not (await memory.get("old")).exists
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    assert sql(path, "SELECT count(*), sum(key = 'new') FROM workflow_memory") == [(51, 1)]


@pytest.mark.parametrize("wal_at_first", [False, True])
async def test_a_file_replaced_under_a_reader_does_not_inherit_the_old_wal(tmp_path, wal_at_first):
    live, spare = tmp_path / "live.db", tmp_path / "spare.db"
    for path in (live, spare):
        async with tf_memory.open(path) as store:
            await store.tenant("default").storage.set("k", path.stem)
    engine = """
        import os, sqlite3, sys
        db = sqlite3.connect(sys.argv[1], isolation_level=None)
        db.execute("UPDATE kv SET value = value || ' and stale'")
        os._exit(0)
    """
    if wal_at_first:
        output_of(python(engine, live))
    async with tf_memory.open(live, read_only=True) as store:
        storage = store.tenant("default").storage
        await storage.get("k")
        output_of(python(engine, live))
        os.replace(spare, live)
        await storage.list()
        assert await storage.get("k") == "spare"
    assert sql(live, "SELECT value FROM kv") == [("spare",)]


async def test_a_link_that_is_pointed_elsewhere_is_followed(tmp_path):
    for name in "ab":
        async with tf_memory.open(tmp_path / f"{name}.db") as store:
            await store.tenant("default").storage.set("k", name)
    link = tmp_path / "current.db"
    link.symlink_to("a.db")
    async with tf_memory.open(link) as store:
        await store.tenant("default").storage.set("k", "first")
        link.unlink(), link.symlink_to("b.db")
        await store.tenant("default").storage.set("k", "second")
    found = [sql(tmp_path / f"{name}.db", "SELECT value FROM kv") for name in "ab"]
    assert found == [[("first",)], [("second",)]]


@pytest.mark.parametrize("any_location", ["sqlite", "postgres", "s3"], indirect=True)
@pytest.mark.parametrize("in_flight", [False, True])
async def test_exit_without_close(any_location, in_flight):
    script = f"""
        import asyncio, sys, tf_memory

        async def main():
            memory = store.tenant("acme").workflow("w")
            await memory.set("k", "kept")
            await memory.list()
            if {in_flight}:
                main.tasks = [asyncio.ensure_future(memory.increment("n")) for _ in range(50)]
                await asyncio.sleep(0), await asyncio.sleep(0)

        store = tf_memory.open(sys.argv[1])
        asyncio.run(main())
    """
    assert output_of(python(script, any_location)) == ""
    async with tf_memory.open(any_location) as store:
        assert (await store.tenant("acme").workflow("w").get("k")).value == "kept"


async def test_close_ends_every_thread_and_file(tmp_path):
    def connection_threads():
        return {thread for thread in threading.enumerate() if thread.daemon}

    before = connection_threads()
    async with tf_memory.open(tmp_path) as store:
        memory = store.tenant("acme").workflow("w")
        await memory.increment("n")
        await asyncio.gather(*(memory.list() for _ in range(10)))
        ours = connection_threads() - before
    for thread in ours:
        thread.join(60)
    assert [thread.is_alive() for thread in ours] == [False] * 4
    assert os.listdir(tmp_path) == ["acme.db"]
