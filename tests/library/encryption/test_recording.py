import json
from datetime import timedelta

import pytest

import tf_memory
from tests.library.encryption.support import PLANTED, files_with, fill, run
from tests.library.past.support import record, rows_at, values_at
from tests.support import sql
from tf_memory import MasterKey, encryption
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
