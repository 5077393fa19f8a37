"""Enabling, rotating and disabling beside each other, cut short, and as tenants come and go."""

import asyncio
import contextlib
import json
import os
import sqlite3

import pytest

import tf_memory
from tests.library.encryption.support import PLANTED, files_with, fill, rows_at, run
from tests.support import sql
from tf_memory import BusyError, ConflictError, MasterKeyError, UnknownOutcomeError, encryption
from tf_memory.backends.s3 import marker
from tf_memory.backends.s3.writer import Writer
from tf_memory.backends.sqlite import folder_records
from tf_memory.backends.sqlite.backend import SqliteBackend
from tf_memory.encryption import converting, elsewhere


class Stop(Exception):
    pass


@pytest.fixture
def before(monkeypatch):
    """Has something happen ahead of the next call of a function that `when` is true of."""

    def arrange(owner, name, event, when=lambda *_: True):
        function = getattr(owner, name)

        async def delayed(*arguments, **options):
            if when(*arguments):
                monkeypatch.setattr(owner, name, function)
                await event()
            return await function(*arguments, **options)

        monkeypatch.setattr(owner, name, delayed)

    return arrange


@pytest.fixture
def third_key(monkeypatch):
    monkeypatch.setenv("THIRD_FAKE_KEY", "c3" * 32)
    return "env:THIRD_FAKE_KEY"


async def stop():
    raise Stop


def of_file(name):
    return lambda backend, tenant, *_: tenant == name


def record_in(file):
    [(text,)] = sql(file, "SELECT value FROM tfm_meta WHERE key = 'encryption'")
    return json.loads(text)


async def test_disable_keeps_the_key_if_enable_has_run_meanwhile(plain, master_key, before):
    rows = await rows_at(plain)
    await run("enable", plain, master_key)
    before(elsewhere, "convert", lambda: run("enable", plain, master_key))
    with pytest.raises(ConflictError, match="Another enable or disable"):
        await run("disable", plain, master_key)
    assert await rows_at(plain, master_key) == rows


async def test_nor_if_another_disable_has_begun_after_that(plain, master_key, before):
    async def there_and_half_back():
        await run("enable", plain, master_key)
        before(converting, "_rewrite", stop)
        with pytest.raises(Stop):
            await run("disable", plain, master_key)

    rows = await rows_at(plain)
    await run("enable", plain, master_key)
    before(elsewhere, "convert", there_and_half_back)
    with pytest.raises(ConflictError):
        await run("disable", plain, master_key)
    assert await rows_at(plain, master_key) == rows


async def test_enable_does_not_claim_a_store_that_was_decrypted_meanwhile(
    plain, master_key, before
):
    rows = await rows_at(plain)
    before(elsewhere, "convert", lambda: run("disable", plain, master_key))
    with pytest.raises(ConflictError):
        await run("enable", plain, master_key)
    assert await rows_at(plain) == rows


@pytest.mark.parametrize("job", ["enable", "disable"])
async def test_the_same_job_twice_at_once_is_done(plain, master_key, before, job):
    rows = await rows_at(plain)
    if job == "disable":
        await run("enable", plain, master_key)
    before(converting, "_rewrite", lambda: run(job, plain, master_key))
    assert not (await run(job, plain, master_key)).failures
    assert await rows_at(plain, master_key if job == "enable" else None) == rows


async def test_an_overtaken_disable_leaves_the_other_files_encrypted(two, master_key, before):
    await run("enable", two, master_key)
    rows = await rows_at(two, master_key)
    before(converting, "_rewrite", lambda: run("enable", two, master_key))
    with pytest.raises(ConflictError):
        await run("disable", two, master_key)
    assert await rows_at(two, master_key) == rows
    assert files_with(PLANTED, two) == []


async def test_a_record_that_was_removed_is_not_put_back(two, master_key, before):
    def finishes(backend, tenant, seen, new):
        return not tenant and new.state == "encrypted"

    rows = await rows_at(two)
    before(SqliteBackend, "swap_encryption", lambda: run("disable", two, master_key), finishes)
    with pytest.raises(ConflictError):
        await run("enable", two, master_key)
    assert await rows_at(two) == rows


@pytest.mark.parametrize("access", ["mode=rw", "mode=rwc"])
async def test_a_folders_record_may_go_just_as_it_is_opened(two, master_key, monkeypatch, access):
    def connect(path, how, connect=folder_records.connect):
        if how != access:
            return connect(path, how)
        monkeypatch.setattr(folder_records, "connect", connect)
        if how == "mode=rw":
            path.unlink()
        db = connect(path, how)
        db.set_trace_callback(lambda sql: "BEGIN" in sql and path.unlink())
        return db

    rows = await rows_at(two)
    await run("enable", two, master_key)
    monkeypatch.setattr(folder_records, "connect", connect)
    assert not (await run("disable", two, master_key)).failures
    assert await rows_at(two) == rows


async def test_a_second_disable_on_s3_waits_for_writers_too(s3_location, master_key, monkeypatch):
    async with tf_memory.open(s3_location, master_key=master_key) as running:
        memory = running.tenant("default").workflow("sync")
        await memory.set("first", 1)
        monkeypatch.setattr(marker, "TRUSTED_SECONDS", 2)
        await encryption.state_of(running)
        first = asyncio.create_task(run("disable", s3_location, master_key))
        async with tf_memory.open(s3_location, master_key=master_key) as looking:
            while await encryption.state_of(looking) != "disabling":
                await asyncio.sleep(0.01)
        first.cancel()
        await run("disable", s3_location, master_key)
        with pytest.raises(MasterKeyError, match="no longer encrypted"):
            await memory.set("second", 2)


@pytest.mark.parametrize("was_deleted", [False, True])
async def test_a_put_that_disable_overtakes_is_not_confirmed(
    s3_location, master_key, before, monkeypatch, was_deleted
):
    async def disable():
        await run("disable", s3_location, master_key)
        monkeypatch.setattr(marker, "TRUSTED_SECONDS", 0.3)
        await encryption.state_of(running)  # the marker is fresh again, but not for this put

    async with tf_memory.open(s3_location, master_key=master_key) as running:
        memory = running.tenant("default").workflow("sync")
        await memory.set("slow" if was_deleted else "other", 1)
        await memory.delete("slow")
        before(Writer, "replace", disable)
        with pytest.raises(UnknownOutcomeError, match="encryption changed"):
            await memory.set("slow", 2)


async def test_a_rotation_that_was_cut_short_shows_and_the_next_one_finishes_it(
    two, master_key, other_key, third_key, before
):
    await run("enable", two, master_key)
    before(SqliteBackend, "swap_encryption", stop, of_file("globex"))
    with pytest.raises(Stop):
        await run("rotate", two, master_key, other_key)
    failures = (await run("status", two, other_key)).failures
    assert "globex" in [each.tenant for each in failures if "earlier master" in each.problem]

    assert not (await run("rotate", two, other_key, third_key)).failures
    assert not (await run("status", two, third_key)).failures
    for key in (master_key, other_key):
        with pytest.raises(MasterKeyError):
            await rows_at(f"{two}/globex.db", key)


@pytest.mark.parametrize("name", ["", "/acme.db"])
async def test_rotate_is_unfinished_while_a_reader_keeps_the_old_wrapping(
    sqlite_location, master_key, other_key, name
):
    async def rotate():
        async with tf_memory.open(location, master_key=master_key, timeout=0.05) as store:
            return await encryption.rotate(store, other_key)

    location, file = sqlite_location + name, f"{sqlite_location}/acme.db"
    async with tf_memory.open(location, master_key=master_key) as store:
        await fill(store, "default" if name else "acme")
    wrapped = record_in(file)["wrapped"]
    with contextlib.closing(sqlite3.connect(file, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM kv").fetchall()
        assert list(map(type, (await rotate()).failures)) == [BusyError]
        reader.execute("COMMIT")
        assert not (await rotate()).failures
        assert files_with(wrapped, sqlite_location) == []


async def test_the_file_of_a_dropped_tenant_is_reached_too(two, master_key, other_key):
    file = f"{two}/globex.db"
    async with tf_memory.open(two) as running, tf_memory.open(two) as store:
        await running.tenant("globex").storage.get("keeps the file open")
        await store.drop_tenant("globex")
        await run("enable", two, master_key)
        with pytest.raises(MasterKeyError):
            await running.tenant("globex").storage.set("k", PLANTED)
    wrapped = record_in(file)["wrapped"]
    await run("rotate", two, master_key, other_key)
    assert files_with(wrapped, two) == []
    await run("disable", two, other_key)
    async with tf_memory.open(two) as store:
        assert await store.tenants() == ["acme"]
        await store.tenant("globex").storage.set("k", "v")


async def test_enable_does_not_bring_back_a_tenant_that_is_dropped_meanwhile(
    two, master_key, before
):
    async def drop():
        async with tf_memory.open(two, master_key=master_key) as store:
            for name in await store.tenants():
                await store.drop_tenant(name)

    before(converting, "_rewrite", drop)
    assert not (await run("enable", two, master_key)).failures
    async with tf_memory.open(two, master_key=master_key) as store:
        assert await store.tenants() == []


async def add_newcomer(location, key):
    async with tf_memory.open(location, master_key=key) as store:
        await store.tenant("newcomer").storage.set("k", PLANTED)


async def test_a_tenant_that_appears_during_enable_is_encrypted(two, master_key, before):
    before(converting, "_rewrite", lambda: add_newcomer(two, master_key))
    await run("enable", two, master_key)
    assert record_in(f"{two}/newcomer.db")["state"] == "encrypted"


async def test_a_tenant_that_appears_during_rotate_has_the_new_key(
    two, master_key, other_key, before
):
    await run("enable", two, master_key)
    rotate = lambda: run("rotate", two, master_key, other_key)  # noqa: E731
    before(SqliteBackend, "swap_encryption", rotate, of_file("newcomer"))
    await add_newcomer(two, master_key)
    assert await rows_at(f"{two}/newcomer.db", other_key)


async def test_a_tenant_that_appears_during_disable_is_not_left_encrypted(two, master_key, before):
    await run("enable", two, master_key)
    disable = lambda: run("disable", two, master_key)  # noqa: E731
    before(SqliteBackend, "swap_encryption", disable, of_file("newcomer"))
    with pytest.raises(MasterKeyError, match="no longer encrypted"):
        await add_newcomer(two, master_key)
    await add_newcomer(two, None)


async def test_a_new_store_refuses_a_key_that_is_inside_it(sqlite_location):
    key = await encryption.new_key(f"file:{sqlite_location}/master.key")
    with pytest.raises(tf_memory.InputError, match="inside the store"):
        await add_newcomer(sqlite_location, key)
    assert os.listdir(sqlite_location) == ["master.key"]
