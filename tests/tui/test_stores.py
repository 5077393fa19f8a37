"""Named stores in the console: knowing which is open, switching, and copying the way here."""

import shlex
import subprocess

import pytest

import tf_memory
from benchmarks.terminal import Terminal
from scripts.driver import drive
from tests.support import sql
from tf_memory_console.cli.program import run

RED = "#d70000"


@pytest.fixture
async def stores(name_stores, memory, sqlite_location, tmp_path):
    await memory.set("lock", "true")
    async with tf_memory.open(tmp_path / "staging") as staging:
        await staging.tenant("trial").workflow("sync").set("lock", "true")
    return name_stores(f"""
        [stores.prod]
        location = "{sqlite_location}"
        colour = "red"
        read_only = true
        [stores.staging]
        location = "{tmp_path / "staging"}"
        [stores."[red]away"]
        location = "{tmp_path / "missing"}"
    """)


def on_red(console):
    rows = console.app.screen._compositor.render_strips()
    grounds = ((each.text, each.style and each.style.bgcolor) for row in rows for each in row)
    return "".join(text for text, ground in grounds if ground and ground.name == RED)


@pytest.mark.parametrize("dark", [True, False])
async def test_the_header_and_every_confirmation_have_its_name_on_its_colour(stores, dark):
    at = {"tenant": "acme", "workflow": "sync", "size": (80, 24), "dark": dark}
    async with drive("@prod", **at) as console:
        assert "@prod  · ⊘ READ-ONLY" in console.text.splitlines()[0]
        assert on_red(console) == " @prod "
    async with drive("@prod", writable=True, **at) as console:
        for keys in ("d", "e", "t", "a", "n", ["d", "ctrl+x"], ["ctrl+a", "d"]):
            await console.press(*keys)
            assert "@prod" in console.words.partition("╮")[0]
            assert on_red(console) == " @prod "
            while console.app.screen is not console.app.browser:
                await console.press("escape")


def test_the_palette_switches_stores_and_consent_stays_behind(stores, tmp_path, stored):
    start = ("console", "-s", "@prod", "--write", "-w", "sync")
    with Terminal("-m", "tf_memory_console", *start) as terminal:
        terminal.until("1 key")
        terminal.press("edraft").until("draft")
        # Esc in kitty's form: a bare one and a key within 100 ms would be read as Alt and that key.
        terminal.press("\x1b[27u").until("Filter")
        terminal.press("\x10@staging\r").until("trial")
        terminal.press("\r").until("1 key")
        terminal.press("d\r").until("Store: @staging")
        terminal.press("\x10@prod\r").until("READ-ONLY")
        assert terminal.press("q").exit_status() == 0
    assert sql(tmp_path / "staging/trial.db", "SELECT * FROM workflow_memory") == []
    assert stored()["lock"][0] == "true"
    with Terminal("-m", "tf_memory_console", *start) as terminal:
        terminal.until("Your draft of lock was kept")


async def test_a_store_that_cannot_be_opened_leaves_you_where_you_are(stores):
    async with drive("@prod") as console:
        await console.type(["ctrl+p", *"away"])
        assert "@[red]away" in console.words
        await console.press("enter")
        assert "There is no store at" in console.words
        assert console.app.next_session is None


async def test_a_mistake_in_the_file_is_named_in_the_palette(stores, open_console):
    stores.write_text("[stores.prod]\nlocaton = 'a'")
    async with open_console() as console:
        await console.press("ctrl+p")
        assert "line 2" in console.words
        assert "acme" in console.words


@pytest.mark.parametrize("key", ["a b'$(echo x)", "--live", "--", "k\n\x1b[2J!", "[red]é"])
async def test_the_copied_command_opens_this_very_place(stores, store, key, monkeypatch):
    await store.tenant("-o'x").workflow("-w $HOME").set(key, "1")
    async with drive("@prod", tenant="-o'x", workflow="-w $HOME", writable=True) as console:
        await console.press("y")
        command = console.app.clipboard
    script = "tf-memory() { printf '%s\\0' \"$@\"; }; " + command
    words = subprocess.check_output(["bash", "-c", script]).decode().split("\0")[:-1]
    opened = []
    monkeypatch.setattr("tf_memory_console.cli.stdin.is_terminal", lambda: True)
    monkeypatch.setattr("tf_memory_console.cli.stdin.require_terminal", lambda: None)
    monkeypatch.setattr("tf_memory_console.tui.run_console", lambda *a, **k: opened.append((*a, k)))
    assert run(words) == 0
    [(choice, options)] = opened
    assert (choice.name, options["writable"]) == ("prod", False)
    assert [options[name] for name in ("tenant", "workflow", "key")] == ["-o'x", "-w $HOME", key]


async def test_it_goes_as_deep_as_the_place_and_holds_no_secret(store, open_console):
    await store.tenant("acme").storage.set("pairing:web:481516", "{}")
    where = ["-s", store.location]
    async with open_console() as console:
        await console.press("w", "y")
        assert shlex.split(console.app.clipboard) == ["tf-memory", "console", *where]
    async with open_console(key="pairing:web:481516") as console:
        await console.press("y")
        assert shlex.split(console.app.clipboard)[2:] == ["-t", "acme", *where]


async def test_it_holds_no_password(postgres_location):
    address = postgres_location + ("&" if "?" in postgres_location else "?") + "sslpassword=FAKE"
    async with drive(address) as console:
        await console.press("y")
        assert "-s postgresql://" in console.app.clipboard.replace("'", "")
        assert "FAKE" not in console.app.clipboard + console.text


def test_the_retention_screen_says_when_the_rules_are_unknown(stores, tmp_path, monkeypatch):
    monkeypatch.setenv("TRIGGERFISH_DATA_DIR", str(tmp_path))
    (tmp_path / "triggerfish.yaml").symlink_to("not mounted")
    with Terminal("-m", "tf_memory_console", "-s", "@prod") as terminal:
        terminal.until("acme")
        terminal.press("r").until("--config")
        assert terminal.press("q").exit_status() == 0
