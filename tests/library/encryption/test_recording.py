import asyncio
import contextlib
import json
import sqlite3
from datetime import timedelta

import pytest

import tf_memory
from tests.library.encryption.support import PLANTED, files_with, fill, run
from tests.library.past.support import record, rows_at, values_at
from tests.support import medea_file, sql
from tf_memory import (
    Address,
    BusyError,
    InexactWarning,
    InputError,
    MasterKey,
    MasterKeyError,
    NotFoundError,
    Operator,
    Order,
    Space,
    View,
    doctor,
    encryption,
    erasing,
    find,
    past,
    transfer,
)
from tf_memory.editing.rescue import Rescue
from tf_memory.model.sealed import is_damaged
from tf_memory.model.times import to_datetime
from tf_memory.past import Recorder

FIELD = "field-in-the-clear"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "recording"


@pytest.fixture
def opening(sqlite_location, clock, folder):
    def opening(key=None, location=sqlite_location):
        return tf_memory.open(location, master_key=key, clock=clock, recording=folder)

    return opening


async def live(store, clock, **options):
    """Records a cursor that rises, then falls. Gives the time of each step."""
    await fill(store, "acme")
    memory, times = store.tenant("acme").workflow("sync"), []
    async with Recorder(store, every=timedelta(minutes=1), **options) as recorder:
        for page in (1, 2, 3, 4, 5, 0):
            clock.advance(10)
            await memory.set("page", {FIELD: page, "who": PLANTED})
            await recorder.once()
            times.append(clock())
    return times


async def page_at(store, time):
    return json.loads((await values_at(store, time))["page"])[FIELD]


def in_the_clear(folder):
    return files_with(PLANTED, folder) + files_with(FIELD, folder)


async def test_the_recording_of_an_encrypted_store_is_encrypted(
    opening, master_key, clock, tmp_path, folder
):
    async with opening(master_key) as store:
        times = await live(store, clock)
        assert [await page_at(store, time) for time in times] == [1, 2, 3, 4, 5, 0]
        assert (await record(store)).changes == 0
    assert in_the_clear(tmp_path) == []
    assert sql(folder / "recording.tfm", "PRAGMA user_version") == [(2,)]


async def test_enable_rotate_and_disable_reach_the_recording(
    opening, sqlite_location, master_key, other_key, clock, tmp_path, folder
):
    async with opening() as store:
        times = await live(store, clock)
        before = [await rows_at(store, time) for time in times]
    assert in_the_clear(folder)

    async def check(key, *, encrypted):
        async with opening(key) as store:
            assert [await rows_at(store, time) for time in times] == before
        found = await run("status", sqlite_location, key or MasterKey(None))
        assert found.recordings == [encryption.RecordingStatus(folder, encrypted, True)]

    await run("enable", sqlite_location, master_key)  # it is not told of the folder
    assert in_the_clear(tmp_path) == []
    await check(master_key, encrypted=True)
    wrapped = sql(folder / "recording.tfm", "SELECT value FROM meta WHERE name = 'encryption'")
    await run("rotate", sqlite_location, master_key, other_key)
    assert files_with(json.loads(wrapped[0][0])["wrapped"], folder) == []
    await check(other_key, encrypted=True)
    await run("disable", sqlite_location, other_key)
    await check(None, encrypted=False)
    assert sql(folder / "recording.tfm", "PRAGMA user_version") == [(1,)]


async def all_that_reads_it(store, times):
    tenant, found = store.tenant("acme"), []
    async with store.at(to_datetime(times[2])) as earlier:
        for scope in ("sync", Space.WORKFLOWS, Space.RECORDS):
            for view in (
                View(scope, order=Order.SIZE),
                View(scope, order=Order.SIZE, reverse=True),
                View(scope, mentions=PLANTED.upper()),
            ):
                then = earlier.tenant("acme")
                found.append(([each async for each in then.entries(view)], await then.count(view)))
    found.append([each async for each in past.history(tenant, "sync", "page")])
    found.append([each async for each in past.revisions(tenant)])
    found.append([each async for each in find.traces(tenant, where=lambda e: ":3" in str(e.value))])
    found.append([each.evidence for each in await doctor.examine(tenant) if "back" in each.kind])
    with await past.plan_rewind(store, to_datetime(times[2])) as rewind:
        found.append(list(rewind.steps()))
    assert all(found)
    return found


async def test_it_reads_as_a_plain_one(opening, sqlite_location, master_key, clock):
    async with opening() as store:
        times = await live(store, clock)
        for page in (7, 8, 9, 4):
            clock.advance(1)
            await store.tenant("acme").workflow("sync").set("offset", page)
            await record(store)
        plain = await all_that_reads_it(store, times)
    await run("enable", sqlite_location, master_key)
    async with opening(master_key) as store:
        assert await all_that_reads_it(store, times) == plain
        with await past.plan_rewind(store, to_datetime(times[2]), "page") as rewind:
            assert (await rewind.apply(Operator(store))).applied == 1
        assert (await store.tenant("acme").workflow("sync").get_json("page"))[FIELD] == 3


async def test_on_each_backend(location, master_key, clock, folder):
    async with tf_memory.open(location, master_key=master_key, recording=folder) as store:
        await fill(store)
        await record(store)
        values = await values_at(store, (await past.extent(store)).end, "default")
    assert (values["sessions:1"], values["blob"]) == (PLANTED, b"\0\xff")
    assert in_the_clear(folder) == []


@pytest.fixture
async def hosted(tmp_path, clock, opening, master_key):
    """A host's file, whose recording was plain at first. Its first value is only there."""
    path = tmp_path / "host" / "medea.sqlite"
    medea_file(path, [("sync", "Sync", None)], [("sync", "cursor", PLANTED)])
    async with opening(location=path) as store:
        await record(store)
        clock.advance(1)
        sql(path, "UPDATE workflow_memory SET value = 'later'")
        await record(store, encrypt_with=master_key)
    return path


async def first_value(store, clock):
    return (await values_at(store, clock() - 1000, *await store.tenants()))["cursor"]


async def test_the_recording_of_a_hosts_file(hosted, opening, master_key, other_key, clock, folder):
    assert in_the_clear(folder) == []
    async with opening(master_key, hosted) as store:
        assert await first_value(store, clock) == PLANTED
    for key, words in ((None, "no master key was given"), (other_key, "not that of the recording")):
        async with opening(key, hosted) as store:
            with pytest.raises(MasterKeyError, match=words):
                await first_value(store, clock)
            with pytest.raises(MasterKeyError, match=words):
                await record(store)
    found = await run("status", hosted, MasterKey(None))
    assert found.state is None
    assert found.recordings == [encryption.RecordingStatus(folder, encrypted=True, opens=False)]


async def test_rotating_and_decrypting_it(hosted, opening, master_key, other_key, clock):
    for job, *more in (("rotate", other_key), ("disable",)):
        with pytest.raises(MasterKeyError, match="not that of the recording"):
            await run(job, hosted, other_key, *more)
    assert [(await run("rotate", hosted, master_key, other_key)).applied for _ in "12"] == [1, 0]
    async with opening(master_key, hosted) as store:
        with pytest.raises(MasterKeyError, match="not that of the recording"):
            await first_value(store, clock)
    assert (await run("disable", hosted, other_key)).applied == 1
    async with opening(None, hosted) as store:
        assert await first_value(store, clock) == PLANTED
    with pytest.raises(InputError, match="not encrypted"):
        await run("disable", hosted, other_key)


async def test_without_the_key_the_rest_works_and_says_so(hosted, opening, folder):
    async with opening(None, hosted) as store:
        tenant = store.tenant(*await store.tenants())
        with pytest.warns(InexactWarning, match="is encrypted, and no master key"):
            await doctor.examine(tenant)
        found = await past.timeline(store, Address(tenant.name, "sync", "cursor"))
        assert isinstance(found.failure, MasterKeyError)
        plan = await erasing.plan_erase(store, "cursor")
        assert any("were not searched" in note for note in plan.notes)
        assert (await plan.apply(Operator(store))).applied == 1
    assert files_with("cursor", folder) == []


async def test_a_backup_of_its_past_is_encrypted(hosted, opening, master_key, clock, tmp_path):
    async with opening(master_key, hosted) as store, store.at(to_datetime(clock() - 1000)) as then:
        await transfer.backup(then, tmp_path / "backup")
        [name] = await store.tenants()
    async with tf_memory.open(tmp_path / "backup", master_key=master_key) as saved:
        assert await encryption.state_of(saved) == "encrypted"
        assert (await saved.tenant(name).entry("sync", "cursor")).value == PLANTED


async def test_a_running_recorder_without_the_key_adds_nothing(opening, master_key, clock, folder):
    async def keep_recording():
        async with Recorder(store, every=timedelta(milliseconds=10)) as recorder:
            async for _ in recorder.run():
                started.set()

    started = asyncio.Event()
    async with opening() as store:
        await fill(store, "acme")
        running = asyncio.create_task(keep_recording())
        await started.wait()
        second = Recorder(store, encrypt_with=master_key)
        async with second, contextlib.aclosing(second.run()) as passes:
            assert (await anext(passes)).standing_by
        clock.advance(1)
        await store.tenant("acme").workflow("sync").set("page", PLANTED)
        with pytest.raises(MasterKeyError, match="no master key was given"):
            await asyncio.wait_for(running, 10)
    assert in_the_clear(folder) == []


@pytest.mark.parametrize("has_key", [False, True])
async def test_a_recorder_never_takes_sealed_values_for_changes(
    sqlite_location, opening, master_key, clock, tmp_path, folder, monkeypatch, has_key
):
    key = master_key if has_key else None
    async with opening() as store:
        await store.tenant("default").workflow("sync").set("cursor", PLANTED)
        await record(store, encrypt_with=key)
    async with (
        opening(key) as store,
        Recorder(store, every=timedelta(milliseconds=1)) as recorder,
        contextlib.aclosing(recorder.run()) as passes,
    ):
        await anext(passes)
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another-user"))
        await run("enable", sqlite_location, master_key)
        done = await anext(passes)
        assert done.changes == 0
        assert [type(each.error) for each in done.troubles] == [MasterKeyError] * (not has_key)
    async with opening(master_key) as store:
        await record(store)
        assert [each async for each in past.revisions(store.tenant("default"))] == []
    assert in_the_clear(folder) == []


async def test_a_recorder_outlives_a_rotation(
    opening, sqlite_location, master_key, other_key, clock
):
    async with opening(master_key) as store, Recorder(store) as recorder:
        await fill(store, "acme")
        await recorder.once()
        await run("rotate", sqlite_location, master_key, other_key)
        clock.advance(1)
        await store.tenant("acme").workflow("sync").set("page", {FIELD: 7})
        assert (await recorder.once()).changes == 1
    async with opening(other_key) as store:
        assert await page_at(store, clock()) == 7


async def test_a_locked_recording_leaves_each_job_unfinished(
    opening, sqlite_location, master_key, other_key, clock, folder, monkeypatch
):
    monkeypatch.setattr("tf_memory.recording.file._WAIT_MS", 1)
    async with opening() as store:
        times = await live(store, clock)
    jobs = ("enable", master_key), ("rotate", master_key, other_key), ("disable", other_key)
    for (job, *keys), key in zip(jobs, (master_key, other_key, None), strict=True):
        with contextlib.closing(sqlite3.connect(folder / "recording.tfm")) as db:
            db.execute("BEGIN IMMEDIATE")
            [failure] = (await run(job, sqlite_location, *keys)).failures
        assert isinstance(failure, BusyError)
        assert (await run(job, sqlite_location, *keys)).failures == []
        async with opening(key) as store:
            assert await page_at(store, times[1]) == 2
        assert bool(in_the_clear(folder)) == (key is None)


async def test_a_damaged_value_stops_nothing_else(
    opening, sqlite_location, master_key, clock, folder
):
    async with opening(master_key) as store:
        times = await live(store, clock)
        moved = "(SELECT value FROM versions WHERE id = (SELECT id FROM keys WHERE key = 'flag'))"
        page = "key = (SELECT id FROM keys WHERE key = 'page') AND updated_at = ?"
        sql(folder / "recording.tfm", f"UPDATE versions SET value = {moved} WHERE {page}", times[2])
        values = await values_at(store, times[2])
        assert [key for key, value in values.items() if is_damaged(value)] == ["page"]
        assert len([each async for each in past.history(store.tenant("acme"), "sync", "page")]) == 6
        with await past.plan_rewind(store, to_datetime(times[2]), "page") as rewind:
            assert (rewind.writes, "cannot be decrypted" in rewind.notes[-1]) == (0, True)
    await run("disable", sqlite_location, master_key)
    async with opening() as store:
        assert is_damaged((await values_at(store, times[2]))["page"])
        assert await page_at(store, times[3]) == 4


async def test_erasing_and_ageing(opening, master_key, clock, folder):
    async with opening(master_key) as store:
        memory = store.tenant("acme").workflow("sync")
        await memory.set("last", "paid by cus_8841")
        await record(store)
        await memory.set("last", "nobody")
        times = await live(store, clock)
        plan = await erasing.plan_erase(store, "cus_8841", values=True)
        assert (await plan.apply(Operator(store))).failures == []
        assert not (await plan.mentions()).found
        assert "last" not in await values_at(store, times[0] - 10_000)
        await record(store, keep=timedelta(seconds=15))
        assert await page_at(store, times[4]) == 5
        with pytest.raises(NotFoundError, match="before the start"):
            await page_at(store, times[0])


async def test_kept_drafts(opening, sqlite_location, master_key, other_key, tmp_path):
    drafts = {Address("acme", "sync", "cursor"): f"{PLANTED} ü"}

    async def taken_and_kept_again(key):
        async with opening(key) as store:
            await store.tenants()
            rescue = Rescue(store)
            assert rescue.take() == drafts
            assert rescue.keep(drafts) == {}
        return bool(files_with(PLANTED, rescue.folder))

    async with opening() as store:
        await fill(store, "acme")
        rescue = Rescue(store)
        rescue.keep(drafts)
        await run("enable", sqlite_location, master_key)
        assert files_with(PLANTED, rescue.folder) == []
        [cause] = Rescue(store).keep(drafts).values()
        assert "encrypted" in cause
    assert not await taken_and_kept_again(master_key)
    await run("rotate", sqlite_location, master_key, other_key)
    assert not await taken_and_kept_again(other_key)
    await run("disable", sqlite_location, other_key)
    assert await taken_and_kept_again(None)
