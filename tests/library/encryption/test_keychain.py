"""Keys in a real gnome-keyring, on a session bus and in a home folder of the test's own."""

import os
import shutil
import subprocess
import sys
import tempfile
import textwrap

import pytest

_START = """
import asyncio, contextlib, subprocess, time, secretstorage, tf_memory
from tf_memory import MasterKey, encryption

def tell(call):
    try:
        print(len(asyncio.run(call)))
    except tf_memory.StoreError as error:
        print(error)

@contextlib.contextmanager
def keychain():
    line = ["gnome-keyring-daemon", "--unlock", "--foreground", "--components=secrets"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as daemon:
        try:
            daemon.stdin.write(b"fake password")
            daemon.stdin.close()
            bus = secretstorage.dbus_init()
            while not is_running(bus):
                assert daemon.poll() is None
                time.sleep(0.01)
            yield bus
        finally:
            daemon.kill()

def is_running(bus):
    from jeepney.bus_messages import message_bus
    return bus.send_and_get_reply(message_bus.NameHasOwner("org.freedesktop.secrets")).body[0]
"""

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not all(map(shutil.which, ["gnome-keyring-daemon", "dbus-daemon"])),
    reason="needs gnome-keyring and dbus-daemon",
)


@pytest.fixture
def login():
    """Runs a script as a user who has nothing else, and gives its lines."""
    with tempfile.TemporaryDirectory() as home:  # a socket's path must be short
        env = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        env |= {"HOME": home, "XDG_RUNTIME_DIR": home}

        def run(script, *, bus=True):
            line = [sys.executable, "-c", _START + textwrap.dedent(script)]
            line = ["dbus-run-session", "--"] * bus + line
            done = subprocess.run(line, env=env, capture_output=True, text=True, timeout=120)
            assert done.returncode == 0, done.stderr
            return done.stdout.splitlines()

        yield run


def test_a_key_is_kept_until_the_next_login_and_never_replaced(login, tmp_path):
    missing, taken = login(f"""
        async def write():
            key = await encryption.new_key("keychain:prod")
            async with tf_memory.open("{tmp_path}", master_key=key) as store:
                await store.tenant("acme").workflow("sync").set("cursor", "page 7")

        with keychain():
            tell(MasterKey("keychain:prod").secret())
            asyncio.run(write())
            tell(encryption.new_key("keychain:prod"))
    """)
    assert "keychain:prod: the keychain has no such key" in missing
    assert "keychain:prod exists already" in taken
    assert login(f"""
        with keychain(), tf_memory.sync.open("{tmp_path}", master_key="keychain:prod") as store:
            print(store.tenant("acme").workflow("sync").get("cursor").value)
    """) == ["page 7"]


def test_a_locked_keychain_is_not_taken_for_an_empty_one(login):
    said = login("""
        with keychain() as bus:
            asyncio.run(encryption.new_key("keychain:prod"))
            secretstorage.get_default_collection(bus).lock()
            tell(MasterKey("keychain:prod").secret())
            tell(encryption.new_key("keychain:prod"))
    """)
    assert ["the keychain is locked" in line for line in said] == [True, True], said


def test_a_login_without_a_bus_is_told_of_the_other_sources(login):
    [said] = login("tell(MasterKey('keychain:prod').secret())", bus=False)
    assert "has no keychain" in said
    assert "file:" in said
