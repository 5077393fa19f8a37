"""Getting a master key from a file, a variable or a command, and making one."""

import asyncio
import base64
import errno
import os
import pickle
import shlex
import signal
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tf_memory
from tests.support import output_of, python
from tf_memory import InputError, MasterKey, MasterKeyError, UnsupportedError, encryption
from tf_memory.sealing import sources

KEY = b"\xfb\xffan obviously fake master key.."
TEXT = base64.b64encode(KEY).decode()
FORMS = [TEXT, TEXT.rstrip("="), base64.urlsafe_b64encode(KEY).decode(), KEY.hex()]


def shell(script):
    return f"command:sh -c {shlex.quote(script)}"


async def refusal(source, kind=MasterKeyError):
    """The message, after a look for the key in it and in every exception behind it."""
    with pytest.raises(kind) as caught:
        await MasterKey(source).secret()
    whole = "".join(traceback.format_exception(caught.value)) + repr(vars(caught.value))
    assert not any(form[2:20] in whole for form in FORMS)
    return str(caught.value)


@pytest.fixture
def counting(tmp_path):
    """A command that is slow to give the key, and how often it has run."""
    runs = tmp_path / "runs"
    return shell(f"echo >> {runs}; sleep 0.05; echo {TEXT}"), lambda: len(runs.read_text())


@pytest.mark.parametrize("form", [*FORMS, KEY.hex().upper()])
@pytest.mark.parametrize("around", ["{}", "{}\n", "\ufeff{}\r\n", "\n  {} \t\n\n"])
async def test_a_key_file_is_read_as_people_save_it(tmp_path, form, around):
    (tmp_path / "key").write_bytes(around.format(form).encode())
    assert await MasterKey(f"file:{tmp_path}/key").secret() == KEY


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"\n", "is empty"),
        (TEXT[:-4].encode(), "not 32 bytes"),
        (f"{TEXT}\n{TEXT}\n".encode(), "not 32 bytes"),
        (f"KEY={TEXT}".encode(), "not 32 bytes"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (KEY, "not 32 bytes"),
    ],
)
async def test_a_file_that_holds_no_one_key_is_refused(tmp_path, data, said):
    (tmp_path / "key").write_bytes(data)
    assert said in await refusal(f"file:{tmp_path}/key")


async def test_a_file_that_cannot_be_read_says_why(tmp_path, monkeypatch):
    assert "no such file" in await refusal(f"file:{tmp_path}/key")
    assert "is a directory" in await refusal(f"file:{tmp_path}")
    monkeypatch.setattr(sources, "WAIT_SECONDS", 0)
    os.mkfifo(tmp_path / "key")
    assert "no answer" in await refusal(f"file:{tmp_path}/key")
    (tmp_path / "key").write_text("")  # lets the reader go


async def test_a_relative_file_stays_the_same_in_another_folder(tmp_path, monkeypatch):
    (tmp_path / "key").write_text(TEXT)
    monkeypatch.chdir(tmp_path)
    key = MasterKey("file:key")
    monkeypatch.chdir(tmp_path.parent)
    assert await key.secret() == KEY


async def test_a_variable(monkeypatch):
    assert "env:FAKE_KEY: the variable is not set" in await refusal("env:FAKE_KEY")
    monkeypatch.setenv("FAKE_KEY", "")
    assert "is empty" in await refusal("env:FAKE_KEY")
    monkeypatch.setenv("FAKE_KEY", TEXT)
    assert await MasterKey("env:FAKE_KEY").secret() == KEY


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "source", ["{}", "file:{}", "env:{}", "env:KEY={}", "keychain:'{}'", "command:{}", "key:{}"]
)
async def test_a_key_in_place_of_its_source_is_refused_and_not_repeated(source, form):
    await refusal(source.format(form), InputError)


def test_a_name_of_the_length_of_a_key_is_a_name():
    for source in ("file:/srv/keys/tf-memory/production/master-key-1", f"keychain:{'k' * 43}"):
        assert str(MasterKey(source).source) == source


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (shell(f"echo {TEXT}; exit 3"), "command:sh …: it ended with status 3"),
        (shell(f"echo {TEXT} >&2"), "is empty"),
        (shell(f"echo {TEXT} >&2; exit 1"), "status 1"),
        (shell(f"trap '' PIPE; while :; do echo {TEXT}; done"), "not 32 bytes"),
        (shell("read line"), "status 1"),
        (f"command:no-such-program --token {TEXT}", "no such file"),
        (f"command:/dev/null {TEXT}", "permission denied"),
    ],
    ids=["fails", "stderr", "fails to stderr", "endless", "reads", "missing", "no program"],
)
async def test_a_command_that_gives_no_key_says_why(source, said, capfd):
    assert said in await refusal(source)
    assert capfd.readouterr() == ("", "")


async def test_a_line_for_a_shell_is_refused():
    assert "sh -c" in await refusal(f"command:echo {TEXT} | head -1", InputError)
    assert "quotation" in await refusal(f"command:echo '{TEXT}", InputError)


async def test_a_command_that_hangs_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "WAIT_SECONDS", 0.5)
    said = await refusal(shell(f"echo $$ > {tmp_path}/pid; echo {TEXT}; exec sleep 100"))
    assert "no answer in 0.5 seconds" in said
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


async def test_an_agent_that_a_command_leaves_behind_does_not_hold_up_the_key(tmp_path):
    key = MasterKey(shell(f"sleep 100 & echo $! > {tmp_path}/pid; echo {TEXT}"))
    try:
        assert await key.secret() == KEY
    finally:
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)


def test_it_is_fetched_once_for_all_tenants_threads_and_loops(counting, sqlite_location):
    source, runs = counting
    store = tf_memory.open(sqlite_location, master_key=source, durable=False, timeout=60)

    async def write(thread):
        tenants = [store.tenant(f"t{thread}-{n}") for n in range(3)]
        await asyncio.gather(*(each.workflow("sync").set("k", 1) for each in tenants))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: asyncio.run(write(n)), range(4)))
    asyncio.run(store.close())
    assert runs() == 1


@pytest.mark.parametrize(("first", "fetches"), [("key.secret()", 1), ("begin()", 2)])
def test_a_forked_child_has_the_key_or_else_fetches_it_itself(counting, tmp_path, first, fetches):
    source, runs = counting
    slow = source.replace("0.05", "0.05" if fetches == 1 else "1")
    script = f"""
        import asyncio, os, tf_memory

        async def begin():
            asyncio.ensure_future(key.secret())
            while not os.path.exists("{tmp_path}/runs"):
                await asyncio.sleep(0.001)

        key = tf_memory.MasterKey({slow!r})
        asyncio.run({first})
        if os.fork():
            os.wait()
        print(len(asyncio.run(key.secret())), flush=True)
    """
    assert output_of(python(script)).split() == ["32", "32"]
    assert runs() == fetches


async def test_a_failure_is_shared_for_a_moment_and_then_tried_again(tmp_path, monkeypatch):
    key = MasterKey(shell(f"echo >> {tmp_path}/runs; cat {tmp_path}/key"))
    monkeypatch.setattr("tf_memory.sealing.master_key._FAILURE_KEPT_SECONDS", 100)
    for _ in range(3):
        with pytest.raises(MasterKeyError):
            await key.secret()
    assert (tmp_path / "runs").read_text() == "\n"
    (tmp_path / "key").write_text(TEXT)
    monkeypatch.setattr("tf_memory.sealing.master_key._FAILURE_KEPT_SECONDS", 0)
    assert await key.secret() == KEY
    assert TEXT not in repr(key)


async def test_a_new_key_is_private_and_never_replaces_anything(tmp_path):
    file = tmp_path / "keys/prod"
    made = await (await encryption.new_key(f"file:{file}")).secret()
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    (tmp_path / "link").symlink_to(tmp_path / "unmounted")
    for taken in (file, tmp_path / "link", tmp_path):
        with pytest.raises(InputError, match="exists already"):
            await encryption.new_key(f"file:{taken}")
    assert base64.b64decode(file.read_text()) == made


async def test_of_two_who_make_the_same_key_one_is_refused(tmp_path):
    both = (encryption.new_key(f"file:{tmp_path}/key") for _ in range(2))
    made = await asyncio.gather(*both, return_exceptions=True)
    assert {type(each) for each in made} == {MasterKey, InputError}


async def test_a_full_disk_leaves_no_half_key(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(sources, "sync_fully", full)
    with pytest.raises(MasterKeyError, match="No space"):
        await encryption.new_key(f"file:{tmp_path}/key")
    assert not (tmp_path / "key").exists()


@pytest.mark.parametrize("source", ["env:FAKE_KEY", "command:true"])
async def test_a_new_key_needs_a_place_that_keeps_it(source):
    with pytest.raises(InputError, match="never printed"):
        await encryption.new_key(source)


async def test_a_keychain_that_keeps_nothing_is_found_out(monkeypatch):
    from keyring.backends import null

    monkeypatch.setattr("keyring.core._keyring_backend", null.Keyring())
    with pytest.raises(MasterKeyError, match="did not keep the new key"):
        await encryption.new_key("keychain:prod")


async def test_no_test_reaches_the_developers_keychain():
    assert "this login has no keychain" in await refusal("keychain:prod")


async def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "keyring", None)
    assert "tf-memory[encryption]" in await refusal("keychain:prod", UnsupportedError)
    script = """
        import sys
        sys.modules["cryptography"] = None
        import tf_memory
        tf_memory.open("memory://")
        try:
            tf_memory.open("memory://", master_key="env:FAKE_KEY")
        except tf_memory.UnsupportedError as error:
            print(error)
    """
    assert "tf-memory[encryption]" in output_of(python(script))


@pytest.mark.parametrize("given", [b"a1" * 16, Path("prod.key"), True])
def test_what_is_no_text_is_refused_and_not_shown(given, tmp_path):
    with pytest.raises(InputError, match=r"master_key cannot be .* or False or None") as caught:
        tf_memory.open(tmp_path, master_key=given)
    assert "a1a1" not in str(caught.value)


async def test_a_pickle_has_the_source_and_not_the_key(master_key):
    secret = await (key := MasterKey(master_key)).secret()
    assert secret not in (pickled := pickle.dumps(key))
    assert await pickle.loads(pickled).secret() == secret
