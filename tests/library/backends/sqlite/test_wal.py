"""Checkpoints: who makes them, and that no writer can start the WAL anew under one."""

import asyncio
import contextlib
import operator
import os
import sqlite3
import sys
from pathlib import Path
from unittest import mock

import pytest

import tf_memory
from tests.library.backends.sqlite.test_files import host_file
from tests.library.backends.sqlite.test_other_processes import running
from tests.support import sql
from tf_memory import Ref, Row, Space, disk
from tf_memory.api.tenant import gateway_of
from tf_memory.backends.sqlite import room, wal, writer
from tf_memory.engine.operations import Operation, write_exactly
from tf_memory.hosts.medea import MEDEA
from tf_memory.hosts.triggerfish import TRIGGERFISH

LIMIT = 200_000
IDLE_HOST = """
    import os, sqlite3, sys
    db = sqlite3.connect(sys.argv[1])
    db.execute("SELECT * FROM sqlite_master").fetchall()
    print(flush=True)
    sys.stdin.read()
    os._exit(0)
"""


@pytest.fixture(autouse=True)
def _small_wal(monkeypatch):
    monkeypatch.setattr(room, "_WAL_BYTES", LIMIT)
    monkeypatch.setattr(writer, "_WAL_KNOWN_SECONDS", 0)


@pytest.fixture(params=["medea.sqlite", "triggerfish.db"])
def hosts_file(request, tmp_path):
    path = host_file(tmp_path / request.param)
    if request.param == "triggerfish.db":
        sql(path, *TRIGGERFISH.schema)
    return path


async def largest_wal_while_writing(path, **options):
    sizes = []
    async with tf_memory.open(path, **options) as store:
        for n in range(50):
            await store.tenant("default").workflow("w").set(f"k{n}", "x" * 100_000)
            sizes.append(os.path.getsize(f"{path}-wal"))
    return max(sizes)


@pytest.mark.parametrize("durable", [True, False])
async def test_our_own_wal_stays_small(tmp_path, durable):
    assert await largest_wal_while_writing(tmp_path / "own.db", durable=durable) < 8 * LIMIT


async def test_so_does_that_of_a_stopped_host(hosts_file):
    assert await largest_wal_while_writing(hosts_file) < 2 * LIMIT
    assert os.listdir(hosts_file.parent) == [hosts_file.name]


async def test_a_running_host_makes_its_own_checkpoints(hosts_file):
    before = hosts_file.stat()
    with running(IDLE_HOST, hosts_file):
        assert await largest_wal_while_writing(hosts_file, live=True) > 5_000_000
        assert hosts_file.stat().st_mtime_ns == before.st_mtime_ns


async def test_but_one_that_never_does_cannot_fill_the_disk(hosts_file, monkeypatch):
    monkeypatch.setattr(writer, "_OVERGROWN_BYTES", 5 * LIMIT)
    with running(IDLE_HOST, hosts_file):
        assert await largest_wal_while_writing(hosts_file, live=True) < 6 * LIMIT


@pytest.mark.parametrize("copied_already", [False, True])
@pytest.mark.parametrize("mode", ["PASSIVE", "TRUNCATE"])
def test_no_checkpoint_copies_from_a_wal_that_was_started_anew(tmp_path, copied_already, mode):
    """Just as it begins, another connection completes one and writes, as the bug requires."""
    path = host_file(tmp_path / "acme.db")
    salts, copied = [], []

    def write():
        other.execute("UPDATE workflow_memory SET value = value || 'x'")
        salts.append(Path(f"{path}-wal").read_bytes()[16:24])

    def interfere(statement):
        if "wal_checkpoint" in statement:
            other.execute("PRAGMA wal_checkpoint").fetchall()
            write()
            copied.append(path.stat().st_mtime_ns)

    with contextlib.ExitStack() as opened:
        connections = (sqlite3.connect(path, timeout=0, isolation_level=None) for _ in range(3))
        db, pin, other = (opened.enter_context(contextlib.closing(c)) for c in connections)
        write()
        if copied_already:
            other.execute("PRAGMA wal_checkpoint").fetchall()
        os.utime(path, ns=(0, 0))
        db.set_trace_callback(interfere)
        wal.checkpoint(db, pin, mode=mode)
        # Either the WAL stays the one that it was, or nothing is copied from it.
        assert (salts[0] != salts[1]) is copied_already
        assert (path.stat().st_mtime_ns == 0) is copied_already


async def test_sqlite_makes_no_checkpoint_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "checkpoint", lambda *_, **__: None)
    async with tf_memory.open(path := tmp_path / "own.db", durable=False) as store:
        for n in range(2):
            await store.tenant("default").storage.set(f"k{n}", "x" * 17_000_000)
        assert path.stat().st_size == 4096


def test_a_sqlite_that_is_too_old_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(tf_memory.UnsupportedError, match=r"3\.25 or later"):
        tf_memory.open(tmp_path)


async def test_a_durable_write_asks_macos_for_a_full_sync(hosts_file, monkeypatch):
    monkeypatch.setattr(disk, "sys", mock.Mock(wraps=sys, platform="darwin"))
    monkeypatch.setattr(disk, "fcntl", system := mock.Mock())
    async with tf_memory.open(hosts_file) as store:
        await store.tenant("default").workflow("w").set("k", 1)
        db = store._backend._pool.open["default"].writer._worker.db
        [(level,)], [(full,)] = db.execute("PRAGMA synchronous"), db.execute("PRAGMA fullfsync")
    by_us = [call.args[1] for call in system.fcntl.call_args_list]
    in_commit = hosts_file.name == "medea.sqlite"
    assert (level, full, by_us) == ((2, 1, []) if in_commit else (1, 1, [system.F_FULLFSYNC]))


def large_commit(decided=lambda: None):
    refs = [Ref(Space.JOURNAL, f"c:{n:04}") for n in range(room.LARGE_COMMIT_ROWS + 50)]

    def decide(rows, now):
        decided()
        return {ref: Row("new") for ref in refs}, None

    return Operation(refs, decide)


async def test_a_large_commit_has_the_lock_only_while_it_writes(tmp_path, monkeypatch):
    path, events = tmp_path / "own.db", []

    def write_elsewhere(when):
        if when not in events:
            with contextlib.closing(sqlite3.connect(path, timeout=0)) as db, db:
                db.execute("INSERT INTO kv VALUES (?, 'v')", (when,))
        events.append(when)

    async with tf_memory.open(path) as store:
        await store.tenant("default").storage.set("k", "v")
        monkeypatch.setattr(wal.Wal, "sync", lambda _: write_elsewhere("sync"))
        operation = large_commit(lambda: write_elsewhere("decision"))
        await gateway_of(store.tenant("default")).commit(operation)
    assert events == ["decision", "decision", "sync"]


async def test_a_large_commit_that_keeps_losing_takes_the_lock_first(tmp_path):
    path, got_in = tmp_path / "own.db", []

    def write_elsewhere():
        db = sqlite3.connect(path, timeout=0)
        with contextlib.suppress(sqlite3.OperationalError), contextlib.closing(db), db:
            got_in.append(db.execute("UPDATE kv SET value = value || 'x'").rowcount)

    async with tf_memory.open(path) as store:
        await store.tenant("default").storage.set("k", "v")
        await gateway_of(store.tenant("default")).commit(large_commit(write_elsewhere))
    assert got_in == [1, 1, 1, 1]


async def test_a_late_lock_notices_a_table_that_was_made_meanwhile(tmp_path):
    sql(path := tmp_path / "triggerfish.db", "PRAGMA journal_mode = WAL")
    sql(path, *TRIGGERFISH.schema)
    ref, seen = Ref("w", "count"), []

    def increment(rows, now):
        if not seen:
            sql(path, MEDEA.schema[0])
            sql(path, "INSERT INTO workflow_memory VALUES ('w', 'count', 1, 1, NULL)")
        seen.append(rows[ref])
        return {ref: Row(str(int(rows[ref].value) + 1 if rows[ref] else 1), now)}, None

    async with tf_memory.open(path) as store:
        await gateway_of(store.tenant("default")).commit(Operation([ref], increment))
    assert sql(path, "SELECT value FROM workflow_memory") == [("2",)]


async def test_a_large_commit_replaces_rows_of_the_journal_among_new_ones(tmp_path):
    async with tf_memory.open(tmp_path / "own.db") as store:
        gateway, operation = gateway_of(store.tenant("default")), large_commit()
        for ref in (operation.refs[150], operation.refs[-1]):
            await gateway.commit(write_exactly(ref, Row("old")))
        await gateway.commit(operation)
        assert set((await gateway.read_together(operation.refs)).values()) == {Row("new")}


async def test_the_room_for_a_long_job_is_given_back_after_it(tmp_path, monkeypatch):
    monkeypatch.setattr(room, "_PAUSE_SECONDS", 0.01)
    async with tf_memory.open(tmp_path / "own.db") as store:
        await store.tenant("default").storage.set("k", "v")
        db = store._backend._pool.open["default"].writer._worker.db

        def sizes():
            pragmas = "PRAGMA cache_size", "PRAGMA journal_size_limit"
            return [abs(db.execute(pragma).fetchone()[0]) for pragma in pragmas]

        usual, during = sizes(), []
        await gateway_of(store.tenant("default")).commit(
            large_commit(lambda: during.extend(sizes()))
        )
        await asyncio.sleep(0.03)
        assert min(map(operator.sub, during, usual)) > 0
        assert sizes() == usual


async def test_a_read_of_broken_text_leaves_no_snapshot_open(tmp_path):
    path = host_file(tmp_path / "acme.db")
    sql(path, "INSERT INTO workflow_memory VALUES ('w', 'broken', CAST(x'ff' AS TEXT), 1, NULL)")
    async with tf_memory.open(path) as store:
        memory = store.tenant("default").workflow("w")
        await memory.set("k", "v")
        for _ in range(5):
            assert (await memory.get("broken")).value == "\udcff"
        assert await memory.get_many(["k", "broken"]) == {"k": "v", "broken": "\udcff"}
        assert sql(path, "PRAGMA wal_checkpoint(TRUNCATE)") == [(0, 0, 0)]
