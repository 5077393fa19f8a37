import json
import os
import sqlite3

import pytest

import tf_memory
from tests.library.encryption.support import PLANTED, fill, rows_at, run
from tests.support import sql
from tf_memory import CorruptError, Operator, View, transfer
from tf_memory.standby import Follower

_OF = "SELECT value FROM workflow_memory WHERE workflow_id = 'sync' AND key = ?"


@pytest.fixture
async def store(sqlite_location, master_key, clock):
    async with tf_memory.open(sqlite_location, master_key=master_key, clock=clock) as store:
        for name in ("acme", "globex"):
            await fill(store, name)
            await store.tenant(name).workflow("other").set("flag", 1)
        yield store


@pytest.fixture(params=["changed", "cut", "key", "workflow", "tenant"])
def damaged(request, store):
    """The workflow whose key `flag` has a value that was changed, or is from another place."""
    file = f"{store.location}/acme.db"
    [(value,)] = sql(file, _OF, "flag")
    [[value]] = {
        "changed": [[value[:-20] + bytes([value[-20] ^ 1]) + value[-19:]]],
        "cut": [[value[:10]]],
        "key": sql(file, _OF, "cursor"),
        "workflow": sql(file, _OF.replace("sync", "other"), "flag"),
        "tenant": sql(f"{store.location}/globex.db", _OF, "flag"),
    }[request.param]
    sql(
        file,
        "UPDATE workflow_memory SET value = ? WHERE workflow_id = 'sync' AND key = 'flag'",
        value,
    )
    return store.tenant("acme").workflow("sync")


async def test_no_call_acts_on_a_value_that_fails_to_open(damaged, store):
    async def items():
        return [each async for each in damaged.items()]

    before = await rows_at(store.location, store.master_key, as_stored=True)
    for call in (
        damaged.get("flag"),
        damaged.get_json("flag"),
        damaged.get_many(["flag"]),
        items(),
        damaged.pop("flag"),
        damaged.increment("flag"),
        damaged.append("flag", "x"),
        damaged.compare_and_set("flag", PLANTED, "x"),
        damaged.delete("flag", expected=PLANTED),
        damaged.update("flag", str),
        damaged.execute({"operation": "get", "key": "flag"}),
    ):
        with pytest.raises(CorruptError, match=r"cannot be decrypted.*key 'flag'"):
            await call
    assert await rows_at(store.location, store.master_key, as_stored=True) == before


async def test_it_is_marked_can_be_deleted_and_stops_nothing_else(damaged, store):
    tenant, operator = store.tenant("acme"), Operator(store, "on-call")
    marks = {entry.key: entry.is_damaged async for entry in tenant.entries(View("sync"))}
    assert marks == {"cursor": False, "empty": False, "flag": True, "long": False}
    found = [entry.key async for entry in tenant.entries(View("sync", mentions="PLANTED"))]
    assert found == ["cursor", "long"]

    await operator.delete(await tenant.entry("sync", "flag"))
    assert not await damaged.get("flag")
    await operator.undo("acme")
    assert (await tenant.entry("sync", "flag")).is_damaged
    report = await run("disable", store.location, store.master_key)
    assert [address.key for address in report.skipped_keys] == ["flag"]
    async with tf_memory.open(store.location, clock=store.now) as plain:
        assert await plain.tenant("acme").workflow("sync").delete("flag")


async def test_set_replaces_it(damaged):
    assert await damaged.set("flag", "new")
    assert (await damaged.get("flag")).value == "new"


async def test_a_value_that_was_just_read_does_not_open_in_another_place(store):
    memory = store.tenant("acme").workflow("sync")
    assert (await memory.get("flag")).value == PLANTED
    assert await memory.get("cursor")
    damage_flag(store)
    with pytest.raises(CorruptError):
        await memory.get("flag")


async def test_no_program_can_put_a_plain_value_in(store):
    for statement in ("UPDATE kv SET value = 'x'", "INSERT INTO kv VALUES ('new', x'00')"):
        with pytest.raises(sqlite3.IntegrityError, match="encrypted"):
            sql(f"{store.location}/acme.db", statement)


async def test_a_plain_file_in_an_encrypted_folder_is_not_trusted_until_enabled(store, master_key):
    async with tf_memory.open(f"{store.location}.db") as stray:
        await stray.tenant("default").storage.set("k", "v")
    os.rename(f"{store.location}.db", f"{store.location}/stray.db")
    with pytest.raises(CorruptError, match=r"stored plain.*encryption enable"):
        await store.tenant("stray").storage.get("k")
    await run("enable", store.location, master_key)
    assert await store.tenant("stray").storage.get("k") == "v"


async def test_a_record_that_was_changed_is_refused(store):
    file = f"{store.location}/acme.db"
    [(text,)] = sql(file, "SELECT value FROM tfm_meta WHERE key = 'encryption'")
    changed = json.dumps(json.loads(text) | {"state": "disabling"})
    sql(file, "UPDATE tfm_meta SET value = ? WHERE key = 'encryption'", changed)
    with pytest.raises(CorruptError, match="record of the encryption was changed"):
        await rows_at(store.location, store.master_key)


async def good_flag_in(target):
    return (await target.tenant("acme").workflow("sync").get("flag")).value == PLANTED


def damage_flag(store):
    sql(
        f"{store.location}/acme.db",
        f"UPDATE workflow_memory SET value = ({_OF}) WHERE workflow_id = 'sync' AND key = 'flag'",
        "cursor",
    )


@pytest.fixture
async def target(store, tmp_path):
    async with tf_memory.open(tmp_path / "to", master_key=store.master_key, clock=store.now) as to:
        yield to


async def carry(planning, target):
    with await planning as plan:
        report = await plan.apply(Operator(target, "on-call"), replace=True)
        assert (report.failures, report.skipped) == ([], 0)
        return plan.total


@pytest.mark.parametrize("job", ["copy", "restore"])
async def test_it_replaces_no_good_value_elsewhere(store, target, tmp_path, job):
    await carry(transfer.plan_copy(store, target), target)
    damage_flag(store)
    await store.tenant("acme").workflow("sync").set("empty", "newer")
    saved = await transfer.backup(store, tmp_path / "backup")
    assert (saved.damaged, [each.key for each in saved.damaged_keys]) == (1, ["flag"])
    if job == "copy":
        total = await carry(transfer.plan_copy(store, target), target)
    else:
        total = await carry(transfer.plan_restore(target, saved.folder), target)
    assert (total.damaged, total.replace, total.remove) == (1, 1, 0)
    assert await good_flag_in(target)


async def test_its_removal_still_reaches_a_copy(store, target):
    await carry(transfer.plan_copy(store, target), target)
    damage_flag(store)
    await carry(transfer.plan_copy(store, target), target)
    await store.tenant("acme").workflow("sync").delete("flag")
    assert (await carry(transfer.plan_copy(store, target), target)).remove == 1


async def test_a_standby_keeps_its_good_value(store, target):
    memory = store.tenant("acme").workflow("sync")
    async with Follower(store, target) as follower:
        await follower.start()
        await follower.once()
        damage_flag(store)
        assert not (await follower.once()).troubles
        assert await good_flag_in(target)
        await memory.set("flag", "mended")
        await follower.once()
    assert (await target.tenant("acme").workflow("sync").get("flag")).value == "mended"


@pytest.mark.parametrize("kind", ["e:", "c:", "k:", "due:", "head"])
async def test_a_damaged_row_of_the_journal_stops_nothing_else(store, target, tmp_path, kind):
    tenant, operator = store.tenant("acme"), Operator(store, "on-call")
    await carry(transfer.plan_copy(store, target), target)
    damage = "UPDATE tfm_journal SET value = substr(value, 1, 10) WHERE key LIKE ?"
    sql(f"{store.location}/acme.db", damage, f"{kind}%")

    await operator.set(await tenant.entry("sync", "cursor"), "later")
    journal = tenant.journal
    new, old = [entry async for entry in journal.entries()]
    assert (new.action, old.action) == ("set", "damaged" if kind == "e:" else "set")
    assert len([change async for change in journal.changes(old)]) == 1

    saved = await transfer.backup(store, tmp_path / "backup")
    async with tf_memory.open("memory://", clock=store.now) as empty:
        for to in (store, target, empty):
            await carry(transfer.plan_restore(to, saved.folder, master_key=store.master_key), to)
            assert (await to.tenant("acme").workflow("sync").get("cursor")).value == "later"
    await carry(transfer.plan_copy(store, target), target)
    await carry(transfer.plan_copy(target, store), store)
    await operator.delete(await tenant.entry("sync", "cursor"), erase=True)
    assert await tenant.entry("sync", "cursor") is None
