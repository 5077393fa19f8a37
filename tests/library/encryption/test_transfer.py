import io
import os
from pathlib import Path

import pytest

import tf_memory
from tests.library.encryption.support import PLANTED, every_row, files_with, fill, rows_at, run
from tests.library.past.support import record
from tests.support import sql
from tf_memory import CorruptError, InputError, MasterKeyError, Operator, ReadOnlyError, transfer
from tf_memory.engine.scratch import Scratch
from tf_memory.model.rows import Ref, Space
from tf_memory.standby import Follower, promote
from tf_memory.transfer import manifest


def keys_of(rows):
    return {place: row for place, row in rows.items() if place[1].scope is not Space.JOURNAL}


async def apply(planning, store):
    with await planning as plan:
        report = await plan.apply(Operator(store, "on-call"), replace=True)
    assert not report.failures


@pytest.fixture
async def source(tmp_path, master_key, clock):
    async with tf_memory.open(tmp_path / "source", master_key=master_key, clock=clock) as store:
        await fill(store)
        yield store


@pytest.fixture
async def saved(source, tmp_path):
    assert (await transfer.backup(source, tmp_path / "backup")).encrypted
    return tmp_path / "backup"


async def test_a_backup_is_encrypted_as_its_store_is(source, saved, master_key, other_key, clock):
    assert files_with(PLANTED, saved) == []
    assert transfer.is_encrypted_backup(saved)
    assert keys_of(await rows_at(saved, master_key)) == keys_of(await every_row(source))
    for key, message in ((None, "backup is encrypted"), (other_key, "is not that of")):
        with pytest.raises(MasterKeyError, match=message):
            await rows_at(saved, key)
        async with tf_memory.open("memory://") as plain:
            with pytest.raises(MasterKeyError, match=message):
                await transfer.plan_restore(plain, saved, master_key=key)

    before = keys_of(await every_row(source))
    await source.tenant("default").workflow("sync").clear()
    await apply(transfer.plan_restore(source, saved), source)
    assert keys_of(await every_row(source)) == before


async def test_a_backup_is_rotated_by_itself_and_never_decrypted(saved, master_key, other_key):
    before = await rows_at(saved, master_key)
    with pytest.raises(ReadOnlyError):
        await run("disable", saved, master_key)
    await run("rotate", saved, master_key, other_key)
    assert await rows_at(saved, other_key) == before
    with pytest.raises(MasterKeyError):
        await rows_at(saved, master_key)


async def test_a_value_that_was_moved_within_a_backup_restores_nothing(source, saved):
    listed = manifest.decode((saved / manifest.NAME).read_bytes(), saved)
    file = saved / listed.tenants[0].keys.name
    file.write_bytes(data := file.read_bytes().replace(b'"flag"', b'"flog"'))
    text = (saved / manifest.NAME).read_text()
    text = text.replace(listed.tenants[0].keys.sha256, manifest.hashlib.sha256(data).hexdigest())
    summed = manifest.msgspec.json.decode(text, type=manifest.Manifest)
    (saved / manifest.NAME).write_bytes(manifest.encode(summed))
    with pytest.raises(CorruptError, match="'flog' was changed or moved"):
        await transfer.plan_restore(source, saved)


async def test_the_lines_of_an_encrypted_backup_are_not_imported(source, saved):
    assert '"value_type":"blob"' not in (saved / "0001-default.jsonl").read_text()  # for 0.1.0
    with pytest.raises(InputError, match="encrypted"):
        await transfer.plan_import(source, saved / "0001-default.jsonl")


async def test_an_export_is_plain(source):
    text = b"".join([chunk async for chunk in transfer.export_lines(source)])
    assert PLANTED.encode() in text
    async with tf_memory.open("memory://", clock=source.now) as plain:
        await apply(transfer.plan_import(plain, io.BytesIO(text)), plain)
        assert keys_of(await every_row(plain)) == keys_of(await every_row(source))


async def test_a_host_is_backed_up_encrypted_and_restored(sample_triggerfish, master_key, tmp_path):
    search_rows = "SELECT * FROM memory_meta ORDER BY 1, 2, 3"
    indexed = sql(sample_triggerfish, search_rows)
    async with tf_memory.open(sample_triggerfish) as store:
        before = keys_of(await every_row(store))
        await transfer.backup(store, tmp_path / "backup", encrypt_with=master_key)
        assert files_with("agentId", tmp_path / "backup") == []
        await store.tenant("default").storage.clear()
        await apply(transfer.plan_restore(store, tmp_path / "backup", master_key=master_key), store)
        assert keys_of(await every_row(store)) == before
    assert sql(sample_triggerfish, search_rows) == indexed


async def test_a_host_is_copied_into_an_encrypted_store(sample_triggerfish, master_key, location):
    host, target = (
        tf_memory.open(sample_triggerfish),
        tf_memory.open(location, master_key=master_key),
    )
    if "s3:" in location:
        sql(sample_triggerfish, "DELETE FROM kv WHERE key NOT LIKE 'memory:%'")
    async with host, target:
        await apply(transfer.plan_copy(host, target), target)
        assert keys_of(await every_row(target)) == keys_of(await every_row(host))
        assert "agentId" not in repr(await every_row(target, as_stored=True))
        with await transfer.plan_copy(host, target) as again:
            assert not (await again.apply(Operator(target))).applied


async def test_an_encrypted_store_is_never_copied_or_followed_into_plain(source, tmp_path):
    async with tf_memory.open(tmp_path / "plain") as target:
        for call in (transfer.plan_copy(source, target), Follower(source, target).start()):
            with pytest.raises(MasterKeyError, match="would hold its values in plain"):
                await call
    assert not (tmp_path / "plain").exists()


async def test_a_standby_is_encrypted_and_outlives_a_rotation(
    source, location, master_key, other_key
):
    memory = source.tenant("default").workflow("sync")
    target = tf_memory.open(location, master_key=source.master_key, clock=source.now)
    async with target, Follower(source, target) as follower:
        await follower.start()
        assert not (await follower.once()).troubles
        await run("rotate", location, master_key, other_key)
        await memory.set("later", PLANTED)
        await memory.delete("flag")
        assert not (await follower.once()).troubles
    async with tf_memory.open(location, master_key=other_key) as target:
        assert PLANTED not in repr(await every_row(target, as_stored=True))
        with pytest.raises(tf_memory.StandbyError):
            await target.tenant("default").storage.set("k", "v")
        await promote(Operator(target))
        assert keys_of(await every_row(target)) == keys_of(await every_row(source))
        await target.tenant("default").storage.set("k", "v")


async def test_a_hosts_standby_is_encrypted_in_place(sample_triggerfish, master_key, tmp_path):
    standby, search_rows = tmp_path / "standby/tf.db", "SELECT count(*) FROM memory_meta"
    async with tf_memory.open(sample_triggerfish) as host:
        async with tf_memory.open(standby) as target, Follower(host, target) as follower:
            await follower.start()
            await follower.once()
            [(indexed,)] = sql(standby, search_rows)
            assert not (await run("enable", standby, master_key)).failures
            assert files_with("agentId", standby.parent) == []
            await host.tenant("default").storage.set("later", PLANTED)
            assert (await follower.once()).troubles
        target = tf_memory.open(standby, master_key=master_key)
        async with target, Follower(host, target) as follower:
            await follower.start()
            assert not (await follower.once()).troubles
        assert files_with(PLANTED, standby.parent) == []
        await run("disable", standby, master_key)
        assert keys_of(await rows_at(standby)) == keys_of(await every_row(host))
    assert sql(standby, search_rows)[0][0] >= indexed > 0


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc to read unlinked files")
async def test_a_temporary_file_holds_no_plain_value(source):
    keys = Scratch().new_list()
    keys.extend((Ref("w", str(n)), (PLANTED * 500,)) for n in range(3000))
    opened = [path for path in Path("/proc/self/fd").iterdir() if "etilqs" in str(path.resolve())]
    assert max(path.stat().st_size for path in opened) > 1_000_000
    assert [path for path in opened if PLANTED.encode() in path.read_bytes()] == []
    assert keys.get(Ref("w", "7")) == (PLANTED * 500,)


async def test_nor_a_digest_by_which_a_value_could_be_guessed(source, tmp_path, monkeypatch):
    def change(scratch, sql, arguments, change=Scratch.change):
        written.extend(arguments := list(arguments))
        return change(scratch, sql, arguments)

    written = []
    monkeypatch.setattr(Scratch, "change", change)
    async with tf_memory.open(tmp_path / "copy", master_key=source.master_key) as target:
        for _ in range(2):
            await apply(transfer.plan_copy(source, target), target)
        [noted] = [
            row.value for (_, ref), row in (await every_row(target)).items() if "from." in ref.key
        ]
    await record(source)
    cells = {cell for row in written for cell in row}
    guesses = {row.fingerprint() for row in (await every_row(source)).values()}
    guesses |= {noted[at : at + 16].encode() for at in range(0, len(noted), 16)}
    assert b"cursor" in cells
    assert not cells & guesses
