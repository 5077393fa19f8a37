import asyncio
import errno
import json
import os
import stat

import msgspec
import pytest

import tf_memory
from tests.library.transfer.support import (
    AWKWARD,
    EXPIRED,
    NOW,
    CutShortError,
    apply,
    everything,
    history,
    interrupt_after,
    keys,
    numbered,
    put,
)
from tests.support import python
from tf_memory import (
    Address,
    CorruptError,
    InputError,
    NewerFormatError,
    NotFoundError,
    Operator,
    Ref,
    Row,
    StorageError,
)
from tf_memory.transfer import ConsentError, Effect, Tally, backup, manifest, plan_restore

CURSOR = Address("acme", "sync", "cursor")

BANKER = """
    import asyncio, random, sys, tf_memory

    async def main():
        async with tf_memory.open(sys.argv[1], durable=False, timeout=60) as store:
            bank = store.tenant("acme").workflow("bank")

            async def move(accounts):
                for key, by in (("0000", 1), (f"{random.randrange(1, 1500):04}", -1)):
                    accounts.set_json(key, await accounts.get_json(key) + by)

            while True:
                await bank.transact(move)
                print(flush=True)

    asyncio.run(main())
"""


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "backups" / "monday"


@pytest.fixture
async def saved(store, folder):
    """A backup of two tenants, one of them with a journal."""
    await Operator(store).set(CURSOR, "1")
    await put(store, numbered(3), "globex")
    await backup(store, folder)
    return folder


async def test_a_backup_restores_exactly_on_every_backend(any_store, other, folder, clock):
    await put(any_store, AWKWARD | EXPIRED)
    await Operator(any_store).set(CURSOR, "1")
    before = await keys(any_store)
    result = await backup(any_store, folder)
    assert (result.complete, result.tenants) == (True, {"acme": len(before)})

    clock.advance(1)
    await apply(await plan_restore(other, folder))
    assert await keys(other) == before
    assert [entry.action for entry in await history(other)] == ["restore", "set"]

    await put(any_store, {CURSOR.ref: Row("2", NOW), Ref("sync", "blob"): None} | numbered(2))
    later = await keys(any_store)
    plan = await plan_restore(any_store, folder)
    assert plan.total == Tally(create=1, replace=1, remove=2, unchanged=len(before) - 2)
    await apply(plan, replace=True)
    assert await keys(any_store) == before
    await Operator(any_store).undo("acme")
    assert await keys(any_store) == later


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
async def test_a_backup_under_load_is_one_instant(request, backend, other, folder):
    location = request.getfixturevalue(f"{backend}_location")
    async with tf_memory.open(location, timeout=60) as store:
        await put(store, {Ref("bank", f"{n:04}"): Row("0", NOW) for n in range(1500)})
        with python(BANKER, location) as banker:

            def let_it_write(done, total):
                """Between any two pages, it makes moves that are newer than the backup."""
                os.set_blocking(banker.stdout.fileno(), False)
                banker.stdout.buffer.read()
                os.set_blocking(banker.stdout.fileno(), True)
                assert len(banker.stdout.buffer.read(10)) == 10

            try:
                let_it_write(0, 0)
                await backup(store, folder, progress=let_it_write)
            finally:
                banker.kill()
        await apply(await plan_restore(other, folder))
        instant = await keys(other)
        balances = [int(row.value) for row in instant.values()]
        assert (len(balances), sum(balances)) == (1500, 0)
        assert balances[0] >= 10
        assert await keys(store) != instant
        await apply(await plan_restore(store, folder), replace=True)
        assert await keys(store) == instant


async def test_a_backup_is_private_whatever_the_umask_and_the_names(folder, clock):
    names = ["../../up", "a/b", "A", "a", ".", "manifest.json", "é" * 100, "nul\0", "broken\udcff"]
    async with tf_memory.open("memory://") as source, tf_memory.open("memory://") as target:
        for name in names:
            await put(source, {CURSOR.ref: Row(name, NOW)}, name)
        umask = os.umask(0)
        try:
            await backup(source, folder)
        finally:
            os.umask(umask)
        await apply(await plan_restore(target, folder))
        for name in names:
            assert await keys(target, name) == {CURSOR.ref: Row(name, NOW)}
    assert list(folder.parent.iterdir()) == [folder]
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {path.stat().st_mode for path in folder.iterdir()} == {stat.S_IFREG | 0o600}


async def test_a_backup_overwrites_nothing(store, saved, tmp_path):
    before = {path: path.read_bytes() for path in saved.iterdir()}
    for taken, message in [
        (saved, "holds a backup already"),
        (saved.parent, "not an empty folder"),
        (saved / "manifest.json", "not an empty folder"),
        ("", "not a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            await backup(store, taken)
    assert {path: path.read_bytes() for path in saved.iterdir()} == before
    (tmp_path / "empty").mkdir()
    assert (await backup(store, tmp_path / "empty", tenant="globex")).tenants == {"globex": 3}


async def test_a_mistyped_store_or_tenant_gives_no_backup(store, folder):
    with pytest.raises(NotFoundError, match="no store"):
        await backup(store, folder)
    await put(store, numbered(1))
    with pytest.raises(NotFoundError, match="Did you mean 'acme'"):
        await backup(store, folder, tenant="acne")
    assert not folder.parent.exists()


async def test_a_backup_that_fails_leaves_nothing(store, folder, monkeypatch):
    def disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    await put(store, numbered(3))
    with pytest.raises(asyncio.CancelledError):
        await (
            task := asyncio.create_task(backup(store, folder, progress=lambda *_: task.cancel()))
        )
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(StorageError, match="No space"):
        await backup(store, folder)
    assert not folder.parent.exists()


async def test_a_backup_whose_process_died_is_refused(store, sqlite_location, folder):
    await put(store, numbered(3))
    script = """
        import asyncio, os, sys, tf_memory, tf_memory.transfer

        def die_while_reading_back(done, total):
            if total:
                os._exit(9)

        store = tf_memory.open(sys.argv[1])
        asyncio.run(tf_memory.transfer.backup(store, sys.argv[2], progress=die_while_reading_back))
    """
    with python(script, sqlite_location, folder) as process:
        assert process.wait() == 9
    with pytest.raises(CorruptError, match="unfinished"):
        await plan_restore(store, folder)


async def test_a_backup_is_read_back_before_it_is_done(store, folder):
    def lose_a_write(done, total):
        if done == 2:
            (folder / "0001-acme.jsonl").write_bytes(b"")

    await put(store, numbered(1))
    await put(store, numbered(1), "globex")
    with pytest.raises(CorruptError, match="has 0 bytes"):
        await backup(store, folder, progress=lose_a_write)
    assert not folder.exists()


async def test_an_unreadable_tenant_is_named_in_the_backup_and_the_restore(
    store, other, folder, tmp_path
):
    await put(store, numbered(2), "zeta")
    (tmp_path / "tenants" / "acme.db").write_bytes(b"not a database" * 100)
    with pytest.raises(CorruptError, match="acme"):
        await backup(store, folder, tenant="acme")
    result = await backup(store, folder)
    assert (result.complete, result.tenants) == (False, {"zeta": 2})
    assert json.loads((folder / "manifest.json").read_text())["complete"] is False

    await put(other, numbered(1))
    report = await apply(await plan_restore(other, folder), replace=True)
    assert (report.applied, [error.tenant for error in report.failures]) == (2, ["acme"])
    assert await keys(other) == numbered(1)


def edit(name, old, new):
    def damage(folder):
        data = (folder / name).read_bytes()
        assert old in data
        (folder / name).write_bytes(data.replace(old, new))

    return damage


def reseal(**changes):
    """A manifest that is valid in itself, but wrong about the last tenant's keys."""

    def damage(folder):
        old = manifest.decode((folder / "manifest.json").read_bytes(), folder)
        file = msgspec.structs.replace(old.tenants[-1].keys, **changes)
        tenants = [old.tenants[0], msgspec.structs.replace(old.tenants[-1], keys=file)]
        (folder / "manifest.json").write_bytes(
            manifest.encode(manifest.new("", "", tenants, [], None))
        )

    return damage


def link_outside(folder):
    moved = (folder / "0002-globex.jsonl").rename(folder.parent / "moved")
    (folder / "0002-globex.jsonl").symlink_to(moved)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edit("0002-globex.jsonl", b"v2", b"v3"), "checksum"),
        (edit("0001-acme.journal.jsonl", b"tester", b"tasted"), "checksum"),
        (lambda folder: os.truncate(folder / "0002-globex.jsonl", 100), "has 100 bytes"),
        (lambda folder: (folder / "0002-globex.journal.jsonl").unlink(), "is missing"),
        (lambda folder: (folder / "manifest.json").unlink(), "unfinished"),
        (lambda folder: os.truncate(folder / "manifest.json", 100), "not valid"),
        (lambda folder: (folder / "manifest.json").write_bytes(b"\xff[" * 9999), "not valid"),
        (edit("manifest.json", b'"globex"', b'"globey"'), "checksum"),
        (reseal(name="../0002-globex.jsonl"), "not valid"),
        (reseal(rows=4), "has 3 rows, not 4"),
        (link_outside, "is a link"),
    ],
)
async def test_a_damaged_backup_is_refused_before_anything_changes(saved, other, damage, message):
    damage(saved)
    with pytest.raises(CorruptError, match=message):
        await plan_restore(other, saved)
    assert not await other.exists()


async def test_a_newer_backup_and_a_wrong_folder_are_refused(store, saved):
    edit("manifest.json", b'"format": 1', b'"format": 2')(saved)
    with pytest.raises(NewerFormatError):
        await plan_restore(store, saved)
    for wrong in (saved.parent, saved / "absent", saved / "manifest.json"):
        with pytest.raises(NotFoundError):
            await plan_restore(store, wrong)


async def test_a_damaged_tenant_is_restored_once_its_file_is_moved_away(saved, other, tmp_path):
    (tmp_path / "other").mkdir()
    (damaged := tmp_path / "other" / "globex.db").write_bytes(b"not a database" * 100)
    [failure] = (await apply(await plan_restore(other, saved))).failures
    assert (failure.tenant, "move it away" in failure.hint) == ("globex", True)
    assert damaged.read_bytes() == b"not a database" * 100
    damaged.unlink()
    await apply(await plan_restore(other, saved))
    assert await keys(other, "globex") == numbered(3)


async def test_removing_newer_keys_needs_consent(store, saved):
    await put(store, numbered(1))
    await put(store, numbered(1), "newer")
    before = await everything(store)
    plan = await plan_restore(store, saved)
    assert [(s.effect, s.entry.value) async for s in plan.steps()] == [(Effect.REMOVE, "v0")]
    assert plan.notes == ["Tenants that are not in the backup stay as they are: 1."]
    with pytest.raises(ConsentError, match="would remove 1 key "):
        await apply(plan)
    assert await everything(store) == before


async def test_one_tenant_can_be_restored_alone_or_under_another_name(store, saved):
    for tenant in ("acme", "globex"):
        await put(store, numbered(5), tenant)
    with pytest.raises(NotFoundError, match="Did you mean 'globex'"):
        await plan_restore(store, saved, tenant="globx")
    await apply(await plan_restore(store, saved, tenant="globex"), replace=True)
    await apply(await plan_restore(store, saved, tenant="globex", into="look"))
    assert await keys(store, "globex") == await keys(store, "look") == numbered(3)
    assert len(await keys(store)) == 6


async def test_writes_made_after_the_plan_survive_a_restore(store, saved):
    await put(store, numbered(2))
    plan = await plan_restore(store, saved)
    newer = {Ref("sync", key): Row("newer", NOW) for key in ("item:00000", "brand new")}
    await put(store, newer)
    report = await apply(plan, replace=True)
    assert (report.applied, report.skipped) == (1, 2)
    assert await keys(store) == newer | {CURSOR.ref: Row("1", NOW)}


async def test_an_interrupted_restore_is_finished_by_running_it_again(store, folder):
    await put(store, numbered(300))
    await backup(store, folder)
    await put(store, numbered(800, "later"))
    with pytest.raises(CutShortError):
        await apply(await plan_restore(store, folder), replace=True, progress=interrupt_after(400))
    await apply(await plan_restore(store, folder), replace=True)
    assert await keys(store) == numbered(300)


async def test_newer_history_stays_and_erased_values_stay_out_of_it(store, saved, clock):
    clock.advance(1)
    await Operator(store).delete(CURSOR, erase=True)
    await apply(await plan_restore(store, saved))
    changes = store.tenant("acme").journal.of_key("sync", "cursor")
    assert [(entry.action, change.has_values) async for entry, change in changes] == [
        ("restore", True),
        ("erase", False),
        ("set", False),
    ]
