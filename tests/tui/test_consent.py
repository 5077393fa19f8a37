"""Changes beside a running Triggerfish."""

import contextlib

import pytest

import tf_memory
from scripts.driver import drive
from tests.support import python, sql
from tf_memory.past import Recorder

RISK = "make it lose later writes"
CHANGES = {  # the keys that open a confirmation, and the one that confirms it
    "edit": (["e", "7"], "ctrl+s"),
    "new": (["n", "z", "enter", "1"], "ctrl+s"),
    "increment": (["+"], "enter"),
    "append": (["a", "x"], "enter"),
    "delete": (["d"], "enter"),
    "erase": (["d", "ctrl+x"], "enter"),
    "marked": (["ctrl+a", "d"], "enter"),
    "undo": (["u"], "enter"),
    "purge": (["r", "p"], "enter"),
}


@pytest.fixture
async def file(tmp_path, clock):
    path = tmp_path / "triggerfish.db"
    async with tf_memory.open(path, clock=clock) as store:
        records = store.tenant("default", actor="tester").storage
        await records.set("exec:old", '{"createdAt":"2020-01-01T00:00:00Z"}')
        await records.set("skills:a", "1")
        await records.set("skills:b", "1")
    return path


@pytest.fixture
def at_a(file, clock):
    return lambda **options: drive(file, key="skills:a", clock=clock, size=(80, 24), **options)


@contextlib.contextmanager
def host_on(file):
    script = """
        import sqlite3, sys
        db = sqlite3.connect(sys.argv[1])
        print(db.execute("SELECT count(*) FROM kv").fetchone(), flush=True)
        sys.stdin.read()
    """
    with python(script, file) as host:
        host.stdout.readline()
        yield


def rows(file):
    return dict(sql(file, "SELECT key, value FROM kv"))


async def test_putting_back_waits_for_consent(file, at_a, clock):
    async with tf_memory.open(file, clock=clock) as store, Recorder(store) as recorder:
        await recorder.once()
        clock.advance(60)
        await store.tenant("default").storage.set("skills:a", "2")
    with host_on(file):
        async with at_a() as console:
            await console.type(["@", *"-30s", "enter", "R"])
            assert RISK in console.words
            await console.press("enter")
            assert rows(file)["skills:a"] == "2"
            await console.press("f8", "enter")
    assert rows(file)["skills:a"] == "1"


@pytest.mark.parametrize("change", CHANGES)
async def test_every_change_says_the_risk_and_waits_for_consent(file, at_a, change):
    (opening, confirm), before = CHANGES[change], rows(file)
    with host_on(file):
        async with at_a() as console:
            await console.press(*opening)
            assert RISK in console.words
            await console.press(confirm, confirm)
            assert "Not saved" in console.words
            assert "F8 accepts that risk" in console.words
            assert rows(file) == before
            await console.press("f8", confirm)
            assert rows(file) != before


async def test_fixing_marked_findings_says_the_risk_before_the_first_try(file, at_a, clock):
    async with tf_memory.open(file, clock=clock) as store:
        await store.tenant("default").storage.set("skills:password", "FAKE-918273645")
    with host_on(file):
        async with at_a() as console:
            await console.press("!", "ctrl+a", "enter")
            assert "Fix the marked findings?" in console.words
            assert RISK in console.words


async def test_consent_cannot_be_typed_ahead_and_covers_one_change(file, at_a):
    with host_on(file):
        async with at_a() as console:
            await console.type(["+", "f8", "enter", "f8", "enter"])
            assert rows(file)["skills:a"] == "1"
            await console.press("f8", "enter", "+", "enter")
            assert rows(file)["skills:a"] == "2"
            await console.press("f8", "escape", "+", "enter")
    assert rows(file)["skills:a"] == "2"


async def test_a_host_that_starts_meanwhile_refuses_the_save_and_the_draft_stays(file, at_a):
    async with at_a() as console:
        await console.press("e", "7", "f8")
        with host_on(file):
            await console.type(["ctrl+s", "f8", "ctrl+s"])
            assert RISK in console.words
            assert (console.app.screen.text, rows(file)["skills:a"]) == ("17", "1")
        await console.press("ctrl+s")
    assert rows(file)["skills:a"] == "17"


async def test_live_needs_no_key_and_still_says_the_risk(file, at_a):
    with host_on(file):
        async with at_a(live=True) as console:
            await console.press("d")
            assert RISK in console.words
            await console.press("enter")
    assert "skills:a" not in rows(file)
