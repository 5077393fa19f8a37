"""Which file is a tenant's, in a folder that holds other things too."""

import os

import pytest

import tf_memory
from tests.library.backends.sqlite.test_files import files_in, host_file
from tests.support import sql
from tf_memory.backends.sqlite import layout

DECOYS = {
    "no bytes": lambda path: path.touch(),
    "no tables": lambda path: sql(path, "PRAGMA journal_mode = WAL"),
    "other tables": lambda path: sql(path, "CREATE TABLE janitor_runs (id)"),
}


@pytest.mark.parametrize("decoy", DECOYS)
@pytest.mark.parametrize("name", ["flowforge.db", "data/flowforge.db", "data/medea.sqlite"])
async def test_a_file_with_none_of_a_hosts_tables_is_passed_over(tmp_path, decoy, name):
    path = host_file(tmp_path / "acme/medea.sqlite")
    (tmp_path / "acme/data").mkdir()
    DECOYS[decoy](tmp_path / "acme" / name)
    before = files_in(tmp_path)
    async with tf_memory.open(tmp_path) as store:
        assert await store.tenants() == ["acme"]
        await store.tenant("acme").workflow("w").append("k", "more")
    assert sql(path, "SELECT value FROM workflow_memory") == [("v\nmore",)]
    assert files_in(tmp_path) | {path: b""} == before | {path: b""}


async def test_the_mail_database_of_the_desktop_app_is_never_written(tmp_path):
    path = host_file(tmp_path / "medea.sqlite")
    sql(mail := tmp_path / "medea.db", "CREATE TABLE messages (id)")
    async with tf_memory.open(tmp_path) as store:
        memory = store.tenant("medea").workflow("w")
        assert (await memory.get("k")).exists
        path.rename(tmp_path / "away")
        with pytest.raises(tf_memory.StorageError):
            await memory.set("new", 1)
    assert sql(mail, "SELECT name FROM sqlite_master") == [("messages",)]


async def test_polling_does_not_read_files_that_stay_as_they_are(tmp_path, monkeypatch):
    host_file(tmp_path / "acme/medea.sqlite")
    DECOYS["other tables"](tmp_path / "acme/flowforge.db")
    async with tf_memory.open(tmp_path) as store:
        await store.tenant("acme").version()
        monkeypatch.setattr(layout, "connect", None)
        assert await store.tenants() == ["acme"]
        await store.tenant("acme").version()


@pytest.mark.parametrize("decoy", [None, *DECOYS])
@pytest.mark.parametrize("seen_before", [False, True])
async def test_a_write_while_the_hosts_file_is_away_makes_no_second(tmp_path, decoy, seen_before):
    path = host_file(tmp_path / "acme/medea.sqlite")
    if decoy:
        DECOYS[decoy](path.with_name("flowforge.db"))
    async with tf_memory.open(tmp_path) as store:
        memory = store.tenant("acme").workflow("w")
        if seen_before:
            await memory.get("k")
        path.rename(away := path.with_name("away"))
        with pytest.raises(tf_memory.StorageError, match="acme"):
            await memory.set("new", 1)
        away.rename(path)
        await memory.set("new", 1)
    assert os.listdir(tmp_path) == ["acme"]
    assert sql(path, "SELECT count(*) FROM workflow_memory") == [(2,)]


@pytest.mark.parametrize(
    ("location", "file", "moved"),
    [
        ("", "default/medea.sqlite", "default"),
        ("", "default.sqlite", "default.sqlite"),
        ("medea.sqlite", "medea.sqlite", "medea.sqlite"),
    ],
)
async def test_nor_does_one_to_any_tenant_that_was_elsewhere(tmp_path, location, file, moved):
    host_file(tmp_path / file)
    async with tf_memory.open(tmp_path / location) as store:
        memory = store.tenant("default").workflow("w")
        await memory.get("k")
        (tmp_path / moved).rename(tmp_path / ".away")
        with pytest.raises(tf_memory.StorageError, match=file):
            await memory.set("new", 1)
    assert not list(tmp_path.glob("*.db")) + list(tmp_path.glob("*.sqlite"))


@pytest.mark.parametrize("link", ["bad", "bad.db", "bad/medea.sqlite", "bad/data"])
async def test_a_looping_link_is_named_and_the_others_are_served(tmp_path, link):
    host_file(tmp_path / "good/medea.sqlite")
    (tmp_path / link).parent.mkdir(exist_ok=True)
    (tmp_path / link).symlink_to(tmp_path / link)
    async with tf_memory.open(tmp_path) as store:
        assert await store.tenants() == ["bad", "good"]
        assert (await store.tenant("good").workflow("w").get("k")).exists
        bad = store.tenant("bad")
        for call in (bad.summary(), bad.version(), bad.workflow("w").set("k", 1)):
            with pytest.raises(tf_memory.StorageError, match=f"{link}.*symbolic links"):
                await call


async def test_a_tenant_behind_a_broken_link_is_not_made_anew(tmp_path):
    (tmp_path / "acme").symlink_to(tmp_path / "unmounted/acme")
    async with tf_memory.open(tmp_path) as store:
        with pytest.raises(tf_memory.StorageError, match="acme"):
            await store.tenant("acme").storage.set("k", "v")
    assert os.listdir(tmp_path) == ["acme"]


async def test_a_tenants_first_use_does_not_list_the_folder(tmp_path, monkeypatch):
    names = {"a": "a.db", "b": "b.SQLite3", "c": "c/data/medea.sqlite", "é": "é.sqlite"}
    for name in names.values():
        host_file(tmp_path / name)
    looked_at, listed = [], []
    look, listdir = layout._tenants_files, os.listdir
    monkeypatch.setattr(layout, "_tenants_files", lambda e: looked_at.append(e) or look(e))
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(str(path)) or listdir(path))
    async with tf_memory.open(tmp_path) as store:
        for name in names:
            assert (await (await store.find_tenant(name)).workflow("w").get("k")).exists
        assert not (await store.tenant("new").workflow("w").get("k")).exists
        await store.tenant("new").workflow("w").set("k", "v")
    assert str(tmp_path) not in listed
    assert sum(isinstance(entry, os.DirEntry) for entry in looked_at) == 1  # it is no backup


@pytest.mark.parametrize("typed", ["", "A", "a.db", "c/data", "c/medea", "../x", "\0", "x" * 300])
async def test_only_the_very_name_finds_a_tenant(tmp_path, typed):
    for name in ("x.db", "in/a.db", "in/c/medea.sqlite"):
        host_file(tmp_path / name)
    async with tf_memory.open(tmp_path / "in") as store:
        with pytest.raises(tf_memory.NotFoundError):
            await store.find_tenant(typed)


async def test_a_folder_that_ignores_case_gives_no_tenant_the_file_of_another(
    tmp_path, monkeypatch
):
    host_file(tmp_path / "acme.db")

    def ignoring_case(call):
        def folded(path, *arguments, **named):
            if os.path.dirname(path) == str(tmp_path):
                path = tmp_path / os.path.basename(path).lower()
            return call(path, *arguments, **named)

        return folded

    for name in ("stat", "lstat", "open"):
        monkeypatch.setattr(os, name, ignoring_case(getattr(os, name)))
    async with tf_memory.open(tmp_path) as store:
        assert (await store.tenant("acme").workflow("w").get("k")).exists
        assert not (await store.tenant("Acme").workflow("w").get("k")).exists
        with pytest.raises(tf_memory.StorageError, match="another letter case"):
            await store.tenant("Acme").workflow("w").set("k", "v")
