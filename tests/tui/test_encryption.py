"""An encrypted store in the console: its badge, its key, a damaged value, and the editor's file."""

import subprocess
from pathlib import Path

import pytest

import tf_memory
from benchmarks.terminal import Terminal
from tests.library.encryption.support import run
from tests.support import sql
from tf_memory import MasterKeyError, config
from tf_memory.model.times import to_iso
from tf_memory.past import Recorder
from tf_memory_console.master_keys import MasterKeys
from tf_memory_console.tui import external_editor
from tf_memory_console.tui.stores import Stores


@pytest.fixture
async def store(sqlite_location, clock, master_key):
    async with tf_memory.open(sqlite_location, clock=clock, master_key=master_key) as store:
        for key in ("cursor", "note"):
            await store.tenant("acme").workflow("sync").set(key, f"plain {key}")
        yield store


@pytest.fixture
async def plain(tmp_path, clock):
    async with tf_memory.open(tmp_path / "plain", clock=clock) as plain:
        await plain.tenant("acme").workflow("sync").set("cursor", "another cursor")
    return plain.location


def console_on(location, *options):
    return Terminal("-m", "tf_memory_console", "console", "-s", location, "-w", "sync", *options)


async def test_the_header_says_that_it_is_encrypted(store, at_key, master_key):
    async with at_key("cursor", master_key=master_key, size=(80, 24)) as console:
        assert "· encrypted ·" in console.text.splitlines()[0]
        assert "plain cursor" in console.words


def test_without_its_key_it_says_so_and_takes_a_source(store, master_key, other_key):
    with console_on(store.location) as terminal:
        terminal.until("This store is encrypted")
        terminal.press("a1" * 32 + "\r").until("not the source")
        terminal.press(f"{other_key}\r").until("is not that of")
        terminal.press(f"{master_key}\r").until("plain cursor")
        assert terminal.press("q").exit_status() == 0


def test_a_source_that_failed_can_be_tried_again(store, tmp_path):
    with console_on(store.location, "--master-key", f"command:cat {tmp_path}/key") as terminal:
        terminal.until("status 1")
        (tmp_path / "key").write_text("a1" * 32)
        terminal.press("\r").until("plain cursor")


def test_giving_up_is_an_error(store):
    with console_on(store.location) as terminal:
        terminal.until("--master-key")
        assert terminal.press("\x03").exit_status() == 3


def test_a_plain_store_is_not_called_encrypted(plain, master_key):
    with console_on(plain, "--master-key", master_key) as terminal:
        terminal.until("is not encrypted")
        assert terminal.exit_status() == 3


async def test_the_key_goes_along_only_to_a_store_that_needs_it(store, plain, master_key):
    encrypted, other = map(config.choose_store, (store.location, plain))
    session = await Stores(encrypted, keys=MasterKeys(master_key)).open(other)
    assert (session.store.master_key, session.encryption) == (None, None)
    await session.close()
    with pytest.raises(MasterKeyError):
        await Stores(other).open(encrypted)


async def test_it_is_compared_with_a_plain_store(store, plain, at_key, master_key, monkeypatch):
    monkeypatch.setenv("TF_MEMORY_MASTER_KEY", master_key)
    async with at_key("cursor") as console:
        await console.press("=")
        await console.type(plain)
        await console.press("enter")
        assert "another cursor" in console.words


async def test_a_damaged_value_is_marked_and_can_be_deleted(
    store, at_key, master_key, acme_file, stored
):
    sql(acme_file, "UPDATE workflow_memory SET value = ?", stored()["note"][0])
    async with at_key("cursor", master_key=master_key) as console:
        assert console.words.count("‹cannot be decrypted›") == 2
        assert "plain note" in console.words
        for key in "ec":
            await console.press(key)
            assert "cannot be decrypted" in console.app.main_screen.said
        await console.press("d")
        assert "‹cannot be decrypted›" in console.words
        await console.press("enter")
        assert list(stored()) == ["note"]


@pytest.fixture
def editor(tmp_path, monkeypatch):
    """It notes the path of its file."""
    monkeypatch.setenv("EDITOR", f"""sh -c 'printf %s "$0" > {tmp_path}/path; printf new > "$0"'""")
    return tmp_path / "path"


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="needs a folder in memory")
async def test_the_editors_file_is_in_memory(store, memory, at_key, master_key, editor):
    async with at_key("note", master_key=master_key) as console:
        await console.press("e", "ctrl+e", "ctrl+s")
    assert (await memory.get("note")).value == "new"
    assert not (folder := Path(editor.read_text()).parent).exists()
    assert file_system_of(folder.parent) == "tmpfs"


def file_system_of(folder):
    return subprocess.check_output(["stat", "-f", "-c", "%T", folder], text=True).strip()


async def test_with_only_disks_the_editor_is_refused(
    store, at_key, master_key, editor, tmp_path, monkeypatch
):
    (mounts := tmp_path / "mounts").write_text("/dev/sda1 / ext4 rw 0 0\n")
    monkeypatch.setattr(external_editor, "_MOUNTS", mounts)
    async with at_key("note", master_key=master_key) as console:
        await console.press("e", "ctrl+e")
        assert "on a disk" in console.words
    assert not editor.exists()


async def test_the_past_asks_for_the_key_too(store, master_key):
    async with Recorder(store) as recorder:
        await recorder.once()
    with console_on(store.location, "--at", to_iso(store.now())) as terminal:
        terminal.until("This store is encrypted")
        terminal.press(f"{master_key}\r").until("plain cursor")


async def test_it_asks_for_the_key_if_the_store_is_encrypted_meanwhile(plain, master_key):
    with console_on(plain) as terminal:
        terminal.until("another cursor")
        await run("enable", plain, master_key)
        terminal.until("This store is encrypted")
        terminal.press(f"{master_key}\r").until("· encrypted ·")
        assert terminal.press("q").exit_status() == 0
