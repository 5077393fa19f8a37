import asyncio
import contextlib
import os
from pathlib import Path

import pytest

import tf_memory
from tests.support import sql, write_lock
from tf_memory import Event, Row, Trouble
from tf_memory.api import watching
from tf_memory.api.store import gateway_to_all
from tf_memory.backends.sqlite.backend import SqliteBackend
from tf_memory.engine import scanner
from tf_memory.testing.changes import following


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    monkeypatch.setattr(watching, "_EVERY_SECONDS", 0.001)
    monkeypatch.setattr(scanner, "_LISTING_SHARE", 1000)
    monkeypatch.setattr(scanner, "_IDLE_SHARE", 1)


@pytest.fixture
def memory(store):
    return store.tenant("acme").workflow("sync")


def rounds_of(store, pattern=None, **options):
    return contextlib.aclosing(
        watching.watch(gateway_to_all(store), None, ["sync"], pattern, **options)
    )


async def one_round(watched):
    items = []
    while (item := await anext(watched)) is not None:
        items.append(item)
    return items


async def kinds(watched):
    return [
        (item.kind, item.key) if isinstance(item, Event) else (item.tenant, type(item.error))
        for item in await one_round(watched)
    ]


async def test_one_key_is_watched_without_those_that_start_with_its_name(memory):
    await memory.set("cursor:other", 1)
    await memory.set("cursor", 1)
    async with contextlib.aclosing(memory.watch("cursor")) as events:
        assert await following(events, 1) == [("set", "cursor", "1")]
        await memory.set("cursor:other", 2)
        await memory.delete("cursor")
        assert await following(events, 1) == [("delete", "cursor", None)]


async def test_an_event_says_what_was_replaced_and_when(store, memory, clock):
    start = clock.now
    await memory.set("n", 1)
    async with rounds_of(store, initial=False) as watched:
        assert await one_round(watched) == []
        clock.advance(2)
        await memory.set("n", 2)
        clock.advance(3)
        [event] = await one_round(watched)
        assert (event.before, event.value) == (Row("1", start), "2")
        assert (event.after, event.at, event.seen) == (start, start + 2000, start + 5000)

        sql(f"{store.location}/acme.db", "UPDATE workflow_memory SET value = 3, updated_at = 9")
        clock.advance(1)
        [event] = await one_round(watched)
        assert event.at == event.seen == start + 6000


async def test_a_key_expires_once_and_only_if_it_was_not_renewed(store, memory, clock):
    for key in ("cleaned", "left", "renewed", "reused"):
        await memory.set(key, 1, ttl=10)
    async with rounds_of(store, initial=False) as watched:
        await one_round(watched)
        await memory.expire("renewed", 60)
        clock.advance(10)
        await memory.get("cleaned")
        await memory.set("reused", 2)
        assert await kinds(watched) == [
            ("expire", "cleaned"),
            ("set", "renewed"),
            ("expire", "reused"),
            ("set", "reused"),
            ("expire", "left"),
        ]
        await memory.get("left")
        assert await kinds(watched) == []


async def test_new_tenants_are_picked_up(store):
    async with rounds_of(store, initial=False) as watched:
        assert await one_round(watched) == []
        await store.tenant("globex").workflow("sync").set("k", 1)
        [event] = await one_round(watched)
        assert event.address == tf_memory.Address("globex", "sync", "k")


@pytest.mark.parametrize("in_its_place", ["nothing", "no bytes", "no rows", "damage", "no folder"])
async def test_a_lost_file_is_not_taken_for_deleted_keys(tmp_path, in_its_place):
    (folder := tmp_path / "tenants").mkdir()
    table = "CREATE TABLE workflow_memory (workflow_id, key, value, updated_at, expires_at)"
    sql(path := folder / "acme.db", table)
    sql(path, "INSERT INTO workflow_memory VALUES ('sync', 'a', '', 1, NULL)")
    sql(path, "INSERT INTO workflow_memory VALUES ('sync', 'b', '', 1, NULL)")
    async with tf_memory.open(folder, read_only=True) as store, rounds_of(store) as watched:
        await one_round(watched)
        away = path.rename(tmp_path / "away.db")
        match in_its_place:
            case "no bytes":
                path.touch()
            case "no rows":
                sql(path, table)
            case "damage":
                path.write_bytes(b"nonsense" * 1000)
            case "no folder":
                folder.rmdir()
        error = tf_memory.CorruptError if in_its_place == "damage" else tf_memory.NotFoundError
        assert await kinds(watched) == [("acme", error)]
        assert await kinds(watched) == []

        sql(away, "DELETE FROM workflow_memory WHERE key = 'b'")
        folder.mkdir(exist_ok=True)
        away.replace(path)
        assert await kinds(watched) == [("acme", type(None)), ("delete", "b")]


async def test_a_workflows_watch_raises_when_trouble_lasts(store, memory, monkeypatch):
    monkeypatch.setattr(watching, "_PATIENCE_SECONDS", 0)
    await memory.set("k", 1)
    await following(events := memory.watch(), 1)
    Path(store.location).rename(f"{store.location}.away")
    with pytest.raises(tf_memory.NotFoundError, match=r"gone missing.*'acme'"):
        await anext(events)


async def test_a_broken_tenant_holds_up_no_other(store):
    await store.tenant("globex").storage.set("k", "1")
    Path(store.location, "acme.db").write_bytes(b"nonsense" * 1000)
    async with contextlib.aclosing(store.watch()) as watched:
        trouble, event = await anext(watched), await anext(watched)
    assert (type(trouble), trouble.tenant, event.key) == (Trouble, "acme", "k")
    with pytest.raises(tf_memory.CorruptError):
        await anext(store.tenant("acme").workflow("sync").watch())


async def test_closing_the_store_ends_a_watch(store, memory):
    waiting = asyncio.ensure_future(anext(memory.watch()))
    await asyncio.sleep(0)
    await store.close()
    with pytest.raises(tf_memory.ClosedError):
        await waiting


async def test_a_bad_pattern_is_refused_at_once(memory):
    with pytest.raises(tf_memory.InputError, match="pattern cannot be 7"):
        memory.watch(7)


async def test_a_file_is_read_only_when_it_has_changed_and_never_locked(tmp_path, monkeypatch):
    async with tf_memory.open(path := tmp_path / "host.db") as store:
        await store.tenant("default").workflow("sync").set("k", 1)
    os.utime(path, (1, 1))
    before, sweeps, real = path.read_bytes(), [], SqliteBackend.sweep
    monkeypatch.setattr(SqliteBackend, "sweep", lambda *all: sweeps.append(1) or real(*all))
    async with tf_memory.open(path, timeout=0) as store, rounds_of(store) as watched:
        with write_lock(path):
            assert [await kinds(watched) for _ in range(3)] == [[("set", "k")], [], []]
    assert (len(sweeps), path.read_bytes() == before) == (1, True)


async def test_many_tenants_on_postgres(postgres_location):
    async with tf_memory.open(postgres_location) as store:
        for n in range(25):
            await store.tenant(f"t{n}").workflow("sync").set("k", n)
        async with contextlib.aclosing(store.watch()) as watched:
            assert len(await following(watched, 25)) == 25
            await store.tenant("t7").workflow("sync").delete("k")
            assert await following(watched, 1) == [("delete", "k", None)]


async def test_an_idle_file_is_let_go_of(tmp_path, monkeypatch):
    monkeypatch.setattr(scanner, "_OPEN_SECONDS", 0)
    async with tf_memory.open(path := tmp_path / "host.db") as store:
        await store.tenant("default").workflow("sync").set("k", 1)
    async with tf_memory.open(path, read_only=True) as store, rounds_of(store) as watched:
        assert await kinds(watched) == [("set", "k")]
        sql(path, "DELETE FROM workflow_memory")
        assert not os.path.exists(f"{path}-wal")  # which the last connection takes away
        assert await kinds(watched) == [("delete", "k")]
