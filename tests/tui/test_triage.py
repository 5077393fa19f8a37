"""The first screen, and the doctor's. The jobs count their keys; typed text is not counted."""

import re
import subprocess
import sys
from functools import partial

import pytest

import tf_memory
from scripts.driver import drive
from tests.medea import Medea, estate
from tests.support import copy_shared, output_of, python, sql
from tf_memory.model.times import DAY, HOUR, MINUTE, SECOND

KEEPS_THE_LOCK = """
    import sqlite3, sys
    db = sqlite3.connect(sys.argv[1], isolation_level=None)
    db.execute("BEGIN IMMEDIATE")
    print("locked", flush=True)
    sys.stdin.read()
"""
TOKEN = "ghp_" + "FAKE" * 9


@pytest.fixture
def tenants(tmp_path, clock):
    return estate(tmp_path / "tenants", clock)


@pytest.fixture
def small(open_console):
    return partial(open_console, size=(80, 24))


def listed(console):
    """The first three columns of the table's rows."""
    rows = re.findall(r"^│[▌ ] (\S+) +(\S+) +(.*?)  ", console.text, re.M)
    return [row for row in rows if row[0] not in ("Health", "Finding")]


def keys(medea, workflow):
    found = sql(medea.path, "SELECT key FROM workflow_memory WHERE workflow_id = ?", workflow)
    return sorted(key for (key,) in found)


async def test_the_jobs_among_forty_tenants(tmp_path):
    script, folder = copy_shared("estate.py", tmp_path / "estate.py"), tmp_path / "estate"
    subprocess.run([sys.executable, script, folder], check=True)

    def rows(tenant, where):
        select = f"SELECT key, value, updated_at, expires_at FROM workflow_memory WHERE {where}"
        return sql(folder / tenant / "data/medea.sqlite", f"{select} ORDER BY key")

    def untimed_alerts():
        where = "key LIKE 'alerted:%' AND expires_at IS NULL"
        return sum(len(rows(tenant.name, where)) for tenant in folder.iterdir())

    async def job(most_keys, *steps):
        before = console.pressed
        for step in steps:
            await (console.type(*step) if isinstance(step, list) else console.press(step))
        typed = sum(len(step[0]) for step in steps if isinstance(step, list))
        assert console.pressed - before - typed <= most_keys

    async with drive(folder, size=(80, 24), timeout=100) as console:
        assert [row[:2] for row in listed(console)[:6]] == [
            ("stuck", "oak-labs"),
            ("failing", "elm-foods"),
            ("stalled", "larch-retail"),
            ("disabled", "hazel-freight"),
            ("gone", "cedar-labs"),
            ("ok", "alder-foods"),
        ]
        assert ("5 need you" in console.text, console.pressed) == (True, 0)

        await job(3, "!", "enter", "enter")
        assert rows("oak-labs", "key = 'lock:sync'") == []
        assert len(lock := rows("willow-foods", "key = 'import_lock'")) == 1

        await job(2, "/", ["import_lock"], "enter")
        await job(2, "i", ["legal hold"], "enter")
        assert ("import_lock" in console.text.split("╭")[1], "1 acknowledged" in console.text) == (
            False,
            True,
        )
        assert rows("willow-foods", "key = 'import_lock'") == lock

        gone = rows("cedar-labs", "workflow_id NOT IN (SELECT id FROM workflows)")
        await console.press("escape")
        await job(2, "/", ["orphaned"], "enter")
        await job(5, "enter", "enter")
        in_sync = "workflow_id = (SELECT id FROM workflows WHERE name = 'Order sync')"
        assert (rows("cedar-labs", in_sync), len(gone)) == (gone, 3)

        await console.press("w")
        assert untimed_alerts() == 10
        await job(6, "!", "/", ["missing-ttl"], "ctrl+a", "enter", "enter")
        assert untimed_alerts() == 0
        await job(2, "u", "enter")
        assert untimed_alerts() == 10


@pytest.mark.parametrize(
    "typed", [["x", "enter"], ["enter", "d", "enter"], ["!", "enter", "enter"]]
)
async def test_keys_typed_ahead_clear_the_right_flag(tenants, small, typed):
    async with small() as console:
        console.send("ctrl+r", *typed)
        await console.settle()
    assert keys(tenants["oak"], "sync") == ["config", "cursor:orders"]
    assert "import_lock" in keys(tenants["willow"], "crm")


async def test_opening_a_workflow_and_the_ways_back(tenants, small):
    async with small() as console:
        await console.press("j", "enter")
        assert ("elm › Order sync" in console.text, console.key) == (True, "cursor:orders")
        await console.press("escape")
        assert "▌ failing" in console.text
        await console.press("left")
        assert ("Overview" in console.text, console.app.main_screen.tenant) == (True, "elm")
        await console.press("enter", "enter", "escape")
        assert "7 tenants" in console.text
        await console.press("escape")
        assert "▌ failing" in console.text
    async with small(tenant="oak") as console:
        await console.press("w")
        assert listed(console)[0] == ("stuck", "oak", "Order sync")


async def test_sorting_and_filtering(tenants, small):
    async with small() as console:
        tops = []
        for _ in range(5):
            await console.press("s")
            tops.append(listed(console)[0][1:])
        assert tops == [
            *[("alder", "CRM enrichment")] * 2,
            *[("hazel", "Order sync")] * 2,
            ("oak", "Order sync"),
        ]
        await console.type("/stall")
        assert listed(console) == [("stalled", "larch", "Order sync")]
        assert "5 need you" in console.text


async def test_it_follows_the_engine_and_the_clock_also_out_of_view(tmp_path, clock, small):
    tenants = estate(tmp_path / "tenants", clock, healthy=[f"z{n:02}" for n in range(8)])
    async with small() as console:
        assert "z07" not in console.text
        tenants["z07"].runs("sync", "error", [SECOND, 2 * SECOND, 3 * SECOND])
        await console.until(lambda: ("failing", "z07", "Order sync") in listed(console))
        clock.now += DAY
        await console.until(lambda: ("stalled", "z00", "Order sync") in listed(console))


async def test_after_a_trouble_is_dealt_with_the_cursor_is_on_the_next(tenants, small):
    async with small() as console:
        await console.press("j", "i", "enter")
        assert ("▌ stalled" in console.text, "4 need you" in console.text) == (True, True)
        assert "acknowledged: " in console.text
        await console.press("u", "enter")
        assert "5 need you" in console.text


async def test_a_tenant_that_cannot_be_read_is_a_row(tenants, small):
    tenants["alder"].path.write_text("no database" * 100)
    async with small() as console:
        assert [row[:2] for row in listed(console)[2:5]] == [
            ("stalled", "larch"),
            ("unreadable", "alder"),
            ("disabled", "hazel"),
        ]
        assert "6 need you" in console.text


async def test_a_store_with_only_records_opens_on_those(store, small):
    await store.tenant("acme").storage.set("sessions:1", "{}")
    async with small() as console:
        assert console.key == "sessions:1"
        await console.press("w")
        assert listed(console) == [("-", "acme", "(records)")]


async def test_a_host_that_keeps_the_write_lock_is_the_first_row(
    tenants, tmp_path, small, monkeypatch
):
    monkeypatch.setattr("tf_memory.backends.sqlite.host_watch._KEPT_LOOK_SECONDS", 0.01)
    path = tmp_path / "tenants/agent/triggerfish.db"
    path.parent.mkdir()
    sql(path, "PRAGMA journal_mode = WAL")
    sql(path, "CREATE TABLE kv (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
    host = python(KEEPS_THE_LOCK, path)
    assert host.stdout.readline() == "locked\n"
    async with small() as console:
        assert listed(console)[0][:2] == ("host-stuck", "agent")
        await console.press("!")
        assert f"(pid {host.pid}), which commits nothing" in console.words
    output_of(host)


async def test_on_s3_workflows_are_read_only_on_request(s3_location, clock):
    async with tf_memory.open(s3_location, clock=clock) as store:
        await store.tenant("acme").workflow("sync").set("lock", True)
    clock.now += 2 * HOUR
    async with drive(s3_location, clock=clock) as console:
        console.app.poll()
        await console.settle()
        assert "1 tenant not read" in console.text
        await console.press("ctrl+r")
        assert listed(console) == [("stuck", "acme", "sync")]


async def test_read_only_mode_offers_no_change(tenants, small):
    async with small(read_only=True) as console:
        for key in ("x", "i", "!", "x", "i", "space", "ctrl+a", "j", "j", "j", "d", "x"):
            await console.press(key)
            assert console.app.screen is console.app.main_screen
            assert not re.search("Acknowledge |x Fix|marked", console.text)


async def test_secrets_are_masked_and_names_stay_text(tmp_path, clock, open_console):
    medea = Medea(tmp_path / "tenants", "[red]t", clock)
    medea.workflow("sync", "[/oops]\x1b[2J")
    medea.workflow("new", "[b]new")
    medea.put("sync", f"lock:{TOKEN}", ago=2 * HOUR)
    medea.runs("sync", "error", [2 * HOUR + SECOND])
    medea.put("old", "db_password", "FAKE-1", HOUR)
    async with open_console() as console:
        assert "[/oops]\\x1b[2J" in console.text
        steps = "x escape i escape j x escape ! ctrl+a i escape enter escape escape j d"
        for key in steps.split():
            await console.press(key)
            assert ("FAKE" in console.text, "\x1b" in console.text) == (False, False), key


async def test_a_marked_key_that_changes_is_skipped(tenants, small):
    tenants["alder"].put("crm", "is_running", ago=2 * HOUR)
    tenants["alder"].runs("crm", "error", [2 * HOUR + SECOND])
    async with small() as console:
        await console.press("!", "space", "space", "enter")
        tenants["oak"].put("sync", "lock:sync", ago=0)
        await console.press("enter")
        assert "Skipped 1 key that changed meanwhile: oak › lock:sync" in console.words
    assert keys(tenants["alder"], "crm") == ["api_calls"]
    assert "lock:sync" in keys(tenants["oak"], "sync")


async def test_marked_secrets_are_not_erased_by_enter(store, small):
    for tenant in ("acme", "globex"):
        await store.tenant(tenant).storage.set("password", "FAKE")
    async with small() as console:
        await console.press("!", "ctrl+a", "enter", "enter")
        assert await store.tenant("acme").entry(None, "password")
        await console.press("ctrl+x")
        assert "Erased 2 keys" in console.words


async def test_no_key_of_a_failing_workflow_or_a_deliberate_lock_is_offered(tenants, small):
    async with small() as console:
        await console.press("!", "j", "d", "x", "e")
        assert console.app.screen is console.app.main_screen
        await console.press("G", "enter")
        assert console.app.screen is console.app.browser
        assert console.key == "import_lock"


async def test_a_workflow_with_no_key_has_its_evidence_and_opens(tmp_path, clock, small):
    medea = Medea(tmp_path / "tenants", "acme", clock)
    medea.workflow("sync", "Order sync")
    medea.runs("sync", "error", [MINUTE, 2 * MINUTE, 3 * MINUTE])
    async with small() as console:
        await console.press("!")
        assert "Its last 3 runs failed" in console.words
        await console.press("i", "enter")
        assert "Nothing looks wrong" in console.words
        await console.press("I", "enter")
        assert "acme › Order sync" in console.text.splitlines()[0]


async def test_with_no_clear_successor_the_operator_chooses(tenants, small):
    cedar = tenants["cedar"]
    cedar.workflow("twin", "Order sync 2")
    async with small() as console:
        await console.press("!", "j", "j", "j", "enter", "enter")
        assert "Choose a workflow" in console.words
        console.send("down", "down", "enter")
        await console.settle()
    assert (keys(cedar, "twin"), keys(cedar, "old")) == (["config", "cursor:orders"], [])


async def test_the_successors_own_cursor_is_replaced_only_on_request(tenants, small, store):
    tenants["cedar"].put("sync", "cursor:orders", '{"page":1}')
    async with small() as console:
        await console.press("!", "j", "j", "j", "enter")
        assert "Move 1 key to Order sync" in console.words
        await console.press("ctrl+o")
        assert 'replaces {"page":1}' in console.words
        await console.press("enter")
    assert (await store.tenant("cedar").entry("sync", "cursor:orders")).text == '{"page":400}'


async def test_a_deleted_workflows_keys_can_be_deleted_together(tenants, small):
    async with small() as console:
        await console.press("!", "j", "j", "j", "d", "enter")
    assert keys(tenants["cedar"], "old") == []


def test_the_first_paint_waits_for_no_rules_and_no_dialog():
    script = """
        import sys, tf_memory, tf_memory_console.tui.app
        tf_memory.config.load()
        later = ("tf_memory.doctor.", "tf_memory.retention", "tf_memory_console.tui.dialogs")
        print(sorted(name for name in sys.modules if name.startswith(later)))
    """
    assert output_of(python(script)) == "['tf_memory.doctor.findings', 'tf_memory.doctor.health']\n"
