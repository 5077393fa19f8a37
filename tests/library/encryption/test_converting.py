import asyncio
import json
import shutil

import pytest

import tf_memory
from tests.library.encryption.support import PLANTED, every_row, files_with, fill, rows_at, run
from tests.support import medea_file, sql
from tf_memory import (
    CorruptError,
    InputError,
    MasterKey,
    MasterKeyError,
    NotFoundError,
    Operator,
    Order,
    ReadOnlyError,
    UnsupportedError,
    View,
    encryption,
)
from tf_memory.api.store import gateway_to_all
from tf_memory.api.tenant import gateway_of
from tf_memory.model.query import Query
from tf_memory.model.sealed import is_sealed


class Stop(Exception):
    pass


def stop(done, total):
    raise Stop


async def test_enable_and_disable_keep_every_row_exactly(plain, master_key, clock):
    before = await rows_at(plain)
    report = await run("enable", plain, master_key)
    assert (report.applied, report.failures) == (len(before), [])
    assert await rows_at(plain, master_key) == before
    stored = await rows_at(plain, master_key, as_stored=True)
    assert all(is_sealed(row.value) for row in stored.values())
    status = await run("status", plain, MasterKey(None))
    assert status == encryption.StoreStatus(
        "encrypted", [encryption.TenantStatus("default", len(before), 0)]
    )
    assert (await run("enable", plain, master_key)).applied == 0

    assert (await run("disable", plain, master_key)).applied == len(before)
    assert await rows_at(plain) == before
    async with tf_memory.open(plain, clock=clock) as store:
        assert (await Operator(store, "on-call").undo("default")).applied == 1


async def test_a_missing_wrong_or_needless_key_is_an_error_in_every_call(
    plain, master_key, other_key
):
    async def check(key, message):
        store = tf_memory.open(plain, master_key=key)
        memory = store.tenant("default").workflow("sync")
        for call in (memory.get("flag"), memory.get("none"), memory.set("new", 1), memory.list()):
            with pytest.raises(MasterKeyError, match=message):
                await call
        await store.close()

    before = await rows_at(plain)
    await check(master_key, "is not encrypted")
    await run("enable", plain, master_key)
    await check(None, "no master key was given")
    await check(other_key, "OTHER_FAKE_KEY is not that of the store")
    for job in ("enable", "disable", "status"):
        with pytest.raises(MasterKeyError, match="is not that of the store"):
            await run(job, plain, other_key)
    assert await rows_at(plain, master_key) == before


async def test_a_new_store_is_encrypted_by_its_first_write_and_by_nothing_else(
    location, master_key
):
    async with tf_memory.open(location, master_key=master_key) as store:
        memory = store.tenant("default").workflow("sync")
        assert not await memory.get("cursor")
        assert not await memory.delete("cursor")
        assert not await store.exists()
        with pytest.raises(NotFoundError):
            await encryption.enable(store)
        await memory.set("cursor", PLANTED)
        assert await encryption.state_of(store) == "encrypted"
    assert PLANTED not in repr(await rows_at(location, master_key, as_stored=True))


async def test_a_program_without_the_key_is_refused_from_enable_on(plain, master_key):
    async with tf_memory.open(plain) as running:
        memory = running.tenant("default").workflow("sync")
        await memory.set("before", 1)
        await run("enable", plain, master_key)
        before = await rows_at(plain, master_key)
        calls = [memory.set("new", 1), memory.set("before", 2), memory.get("before")]
        for call in (*calls, memory.pop("before"), memory.get_many(["before"]), every_row(running)):
            with pytest.raises(MasterKeyError, match="no master key was given"):
                await call
        if not await running.sole_tenant():
            with pytest.raises(MasterKeyError):
                await running.tenant("newcomer").workflow("sync").set("new", 1)
    assert await rows_at(plain, master_key) == before


async def test_nor_does_its_search_in_values_find_nothing(plain, master_key):
    async with tf_memory.open(plain) as running:
        gateway, query = gateway_of(running.tenant("default")), Query("sync", mentions=PLANTED)
        assert (await gateway.count(query)).total == 3
        await run("enable", plain, master_key)
        for call in (gateway.scan(query), gateway.count(query)):
            with pytest.raises(MasterKeyError, match="no master key was given"):
                await call


async def test_a_program_with_the_key_seals_nothing_once_the_store_is_plain(plain, master_key):
    await run("enable", plain, master_key)
    async with tf_memory.open(plain, master_key=master_key) as running:
        memory = running.tenant("default").workflow("sync")
        await memory.set("before", 1)
        await run("disable", plain, master_key)
        before = await rows_at(plain)
        for call in (memory.set("new", 1), memory.get("before")):
            with pytest.raises(MasterKeyError, match="no longer encrypted"):
                await call
        assert await rows_at(plain) == before

        await run("enable", plain, master_key)  # under another data key
        assert await memory.increment("before") == 2


@pytest.mark.parametrize("job", ["enable", "disable"])
async def test_a_store_that_is_half_done_works_and_is_finished_by_the_next_run(
    plain, master_key, job
):
    async with tf_memory.open(plain) as store:
        many = {f"k{n:03d}": "x" * (n % 50) for n in range(30 if "s3:" in plain else 1500)}
        await store.tenant("default").workflow("many").set_many(many)
    if job == "disable":
        await run("enable", plain, master_key)
    with pytest.raises(Stop):
        await run(job, plain, master_key, progress=stop)
    status = await run("status", plain, master_key)
    assert (status.state, status.unfinished) == (f"{job[:-1]}ing", True)

    async with tf_memory.open(plain, master_key=master_key) as store:
        tenant = store.tenant("default")
        await tenant.workflow("many").set("k000", many["k000"])
        assert {key: text async for key, text in tenant.workflow("many").items()} == many
        by_size = [entry.key async for entry in tenant.entries(View("many", order=Order.SIZE))]
        assert by_size == sorted(many, key=lambda key: (len(many[key]), key))
        before = await every_row(store)
    await run(job, plain, master_key)
    assert await rows_at(plain, master_key if job == "enable" else None) == before


async def test_no_increment_is_lost_to_enable_or_rotate(plain, master_key, other_key):
    async def count(key, going):
        done = 0
        async with tf_memory.open(plain, master_key=key) as store:
            while not going.done():
                try:
                    await store.tenant("default").workflow("sync").increment("count")
                    done += 1
                except MasterKeyError:
                    await asyncio.sleep(0.005)
        return done

    async def change():
        await asyncio.sleep(0.05)
        await run("enable", plain, master_key)
        await asyncio.sleep(0.1)
        await run("rotate", plain, master_key, other_key)
        await asyncio.sleep(0.05)

    going = asyncio.create_task(change())
    counts = await asyncio.gather(count(None, going), count(master_key, going))
    await going
    async with tf_memory.open(plain, master_key=other_key) as store:
        assert await store.tenant("default").workflow("sync").get_json("count") == sum(counts)


async def test_rotate_rewrites_no_value_and_retires_the_old_key(plain, master_key, other_key):
    await run("enable", plain, master_key)
    stored = await rows_at(plain, master_key, as_stored=True)
    async with tf_memory.open(plain, master_key=master_key) as running:
        assert await running.tenant("default").workflow("sync").get("long")
        assert await run("rotate", plain, master_key, other_key)
        assert await rows_at(plain, other_key, as_stored=True) == stored
        with pytest.raises(MasterKeyError):
            await rows_at(plain, master_key)
        name = await running.sole_tenant() or "newcomer"
        await running.tenant(name).workflow("sync").set("new", 1)
    for key in (master_key, other_key):  # as after a kill
        assert (await run("rotate", plain, key, other_key)).applied == 0
    async with tf_memory.open(plain, master_key=other_key) as store:
        assert await store.tenant(name).workflow("sync").get_json("new") == 1


async def test_read_only_mode_and_a_plain_store_refuse(plain, master_key, other_key):
    for job, *arguments in (["disable"], ["rotate", other_key]):
        with pytest.raises(InputError, match="is not encrypted"):
            await run(job, plain, master_key, *arguments)
    await run("enable", plain, master_key)
    store = tf_memory.open(plain, master_key=master_key, read_only=True)
    async with store:
        for job in (encryption.disable(store), encryption.rotate(store, other_key)):
            with pytest.raises(ReadOnlyError):
                await job
        assert await encryption.state_of(store) == "encrypted"


@pytest.fixture
def folder(two):
    return two


async def test_no_file_keeps_a_plain_value_or_the_old_wrapping(folder, master_key, other_key):
    async with tf_memory.open(folder) as running:
        await running.tenant("acme").storage.set("in the WAL", PLANTED)
        await run("enable", folder, master_key)
        assert files_with("planted", folder) == []
        [(record,)] = sql(
            f"{folder}/acme.db", "SELECT value FROM tfm_meta WHERE key = 'encryption'"
        )
        await run("rotate", folder, master_key, other_key)
        assert files_with(json.loads(record)["wrapped"], folder) == []
    await run("disable", folder, other_key)
    assert sql(f"{folder}/acme.db", "SELECT name FROM sqlite_master WHERE type = 'trigger'") == []
    assert sql(f"{folder}/acme.db", "SELECT * FROM tfm_meta ORDER BY 1") == [
        ("created_by", "tf-memory"),
        ("format", "1"),
    ]


async def test_a_tenants_file_opens_by_itself_and_under_another_name(folder, master_key, tmp_path):
    await run("enable", folder, master_key)
    (moved := tmp_path / "moved").mkdir()
    shutil.copy(f"{folder}/acme.db", moved / "renamed.db")
    for location, name in ((f"{folder}/acme.db", "default"), (moved, "renamed")):
        async with tf_memory.open(location, master_key=master_key) as store:
            assert await store.tenant(name).storage.get("sessions:1") == PLANTED
        with pytest.raises(MasterKeyError):
            await rows_at(location)
    with pytest.raises(InputError, match="one tenant of an encrypted store"):
        await run("disable", f"{folder}/acme.db", master_key)
    async with tf_memory.open(moved, master_key=master_key) as store:
        await fill(store, "newcomer")
    assert files_with(PLANTED, moved) == []
    await run("disable", moved, master_key)
    assert {name for name, _ in await rows_at(moved)} == {"newcomer", "renamed"}


async def test_a_file_of_another_store_keeps_its_own_key(folder, master_key, other_key, tmp_path):
    async with tf_memory.open(other := tmp_path / "other", master_key=master_key) as store:
        await fill(store, "guest")
    await run("enable", folder, master_key)
    shutil.copy(other / "guest.db", folder)
    assert not (await run("rotate", folder, master_key, other_key)).failures
    async with tf_memory.open(folder, master_key=other_key) as store:
        await store.exists()
        for_drafts = gateway_to_all(store).data_key()
        assert await store.tenant("guest").storage.get("sessions:1") == PLANTED
        assert gateway_to_all(store).data_key() is for_drafts


async def test_a_tenant_that_is_dropped_and_made_anew_is_readable(folder, master_key):
    await run("enable", folder, master_key)
    one, other = (tf_memory.open(folder, master_key=master_key) for _ in "ab")
    async with one, other:
        await one.tenant("acme").storage.set("a", "1")
        await other.drop_tenant("acme")
        await other.tenant("acme").storage.set("b", "2")
        await one.tenant("acme").storage.set("c", "3")
    rows = await rows_at(folder, master_key)
    assert {ref.key: row.value for (t, ref), row in rows.items() if t == "acme"} == {
        "b": "2",
        "c": "3",
    }


async def test_a_plain_file_that_joins_the_folder_is_found_and_encrypted(
    folder, master_key, tmp_path
):
    shutil.move(f"{folder}/globex.db", tmp_path)
    await run("enable", folder, master_key)
    shutil.move(tmp_path / "globex.db", folder)
    assert (await run("status", folder, master_key)).unfinished
    async with tf_memory.open(folder, master_key=master_key) as store:
        with pytest.raises(CorruptError, match="written without the key"):
            await store.tenant("globex").storage.get("sessions:1")
        await encryption.enable(store)
        assert await store.tenant("globex").storage.get("sessions:1") == PLANTED
    assert files_with(PLANTED, folder) == []


async def test_a_damaged_file_leaves_enable_unfinished_and_stops_no_other(
    folder, master_key, tmp_path
):
    (broken := tmp_path / "tenants/broken.db").write_text("not a database" * 100)
    report = await run("enable", folder, master_key)
    assert [failure.tenant for failure in report.failures] == ["broken"]
    assert (await run("status", folder, master_key)).state == "enabling"
    assert files_with(PLANTED, folder) == []
    broken.unlink()
    await run("enable", folder, master_key)
    assert not (await run("status", folder, master_key)).unfinished


async def test_a_hosts_file_is_refused_by_name_and_nothing_changes(folder, master_key, tmp_path):
    medea_file(
        path := tmp_path / "tenants/zeta/medea.sqlite", [("w", "Sync", "t")], [("w", "k", "v")]
    )
    before, rows = path.read_bytes(), await rows_at(folder)
    for location in (folder, path):
        with pytest.raises(UnsupportedError, match="Medea's own file, which is never encrypted"):
            await run("enable", location, master_key)
    assert (path.read_bytes(), await rows_at(folder)) == (before, rows)

    async with tf_memory.open(new := tmp_path / "triggerfish.db", master_key=master_key) as store:
        with pytest.raises(UnsupportedError, match="Triggerfish's own file"):
            await store.tenant("default").storage.set("a", "1")
    assert not new.exists()


async def test_a_key_inside_the_store_is_refused(folder):
    key = await encryption.new_key(f"file:{folder}/master.key")
    with pytest.raises(InputError, match="inside the store"):
        await run("enable", folder, key)
