"""A user who may only read, beside an owner who comes, writes and goes."""

import contextlib
import os
import sqlite3
import tempfile
from pathlib import Path

import pytest

from tests.library.backends.sqlite.test_files import host_file
from tests.support import output_of, python

# It stops in the midst of its first scan, until the owner has been.
READER = """
    import asyncio, os, sys, tempfile, tf_memory
    from tf_memory.backends.sqlite import queries

    async def scan(location):
        async with tf_memory.open(location) as store:
            view = tf_memory.View("w")
            return await store.tenant("default").page(view, limit=500, preview=None)

    async def load_every_module(path):  # the next user may be unable to read Python's
        async with tf_memory.open(path) as store:
            await store.tenant("default").workflow("w").set("k", 1)
        await scan(path)

    def stop_once(scope, cursor, whole_items=queries._whole_items):
        queries._whole_items, items = whole_items, whole_items(scope, cursor)
        yield next(items)
        print(flush=True)
        input()
        yield from items

    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(load_every_module(f"{scratch}/own.db"))
    if os.geteuid() == 0:  # root may write anywhere
        os.setgid(65534), os.setuid(65534)
    queries._whole_items = stop_once
    entries = asyncio.run(scan(sys.argv[1]))
    print(len(entries), *{entry.text[0] for entry in entries})
"""


@pytest.mark.parametrize("checkpoints", [False, True])
def test_a_scan_that_is_overtaken_is_repeated(checkpoints):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = host_file(folder / "acme.db")

        def owner(count, value):
            path.chmod(0o644), folder.chmod(0o755)
            with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
                db.execute("DELETE FROM workflow_memory")
                rows = ((f"k{n:03}", value) for n in range(count))
                db.executemany("INSERT INTO workflow_memory VALUES ('w', ?, ?, 1, NULL)", rows)
                db.execute("VACUUM")
                if checkpoints:
                    db.execute("PRAGMA wal_checkpoint")
            path.chmod(0o444), folder.chmod(0o555)

        owner(400, "a" * 1000)
        reader = python(READER, path)
        assert reader.stdout.readline() == "\n", reader.stderr.read()
        owner(20, "b" * 100)
        assert Path(f"{path}-wal").exists()  # so that the next try reads under SQLite's locks
        print(file=reader.stdin, flush=True)
        assert output_of(reader) == "20 b\n"
        assert {file.stat().st_uid for file in folder.iterdir()} == {os.geteuid()}
