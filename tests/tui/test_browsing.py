import contextlib
import json
import sqlite3
from dataclasses import replace

import pytest

import tf_memory
from scripts.driver import drive
from tests.support import sql
from tf_memory.backends.memory import MemoryBackend
from tf_memory.backends.sqlite.backend import SqliteBackend
from tf_memory_console.tui import run_console, typeahead
from tf_memory_console.tui.keymap import KEYS, bound_on
from tf_memory_console.tui.widgets.key_list import REACH

MANY = 3000


def key_at(number):
    return f"alerted:incident:{number:05}"


@pytest.fixture
async def many(memory, acme_file):
    await memory.set("lock:sync", True)
    with contextlib.closing(sqlite3.connect(acme_file)) as db, db:
        rows = ((key_at(number), number) for number in range(MANY))
        db.executemany("INSERT INTO workflow_memory VALUES ('sync', ?, '1', ?, NULL)", rows)


async def test_expired_keys_are_counted_apart_and_browsing_changes_nothing(
    store, memory, clock, acme_file, open_console
):
    await memory.set("gone", 1, ttl=1)
    await memory.set("live", 1)
    await store.close()
    clock.advance(1.001)
    before = acme_file.read_bytes()
    async with open_console() as console:
        await console.press("left", "enter")
        assert "acme 1 1 1 0 0" in console.words
        await console.press("enter")
        assert "2 keys · 1 live · 1 expired" in console.words
        assert "✗ expired" in console.words
        await console.type("hsss!r")
    assert acme_file.read_bytes() == before
    assert [path.name for path in acme_file.parent.iterdir()] == ["acme.db"]


async def test_a_long_list_is_a_window_with_true_totals(many, at_key):
    async with at_key() as console:
        assert f"{MANY + 1:,} keys" in console.words
        await console.press("G")
        assert console.key == "lock:sync"
        assert f"{MANY + 1:,} of {MANY + 1:,}" in console.words
        page = console.app.browser.keys.page_size
        await console.type(["pageup"] * 30)
        assert console.key == key_at(MANY - 30 * page)
        assert f"{MANY + 1 - 30 * page:,} of" in console.words
        assert len(console.app.browser.keys.rows) <= 2 * REACH
        await console.type(["g", *["pagedown"] * 30, "j"])
        assert console.key == key_at(30 * page + 1)


async def test_the_filter_covers_rows_that_were_never_loaded(many, stored, at_key):
    async with at_key() as console:
        await console.type("/:02")
        assert "1,000 keys" in console.words
        await console.press("escape")
        await console.type(["/", *"lock:*", "enter", "d", "enter"])
    assert len(stored()) == MANY
    assert "lock:sync" not in stored()


async def test_mark_all_and_its_preview_go_past_the_window(many, stored, at_key):
    async with at_key() as console:
        await console.type(["/", *"al*:00*", "ctrl+a", "d", *["pagedown"] * 60])
        assert "Delete 1,000 keys?" in console.words
        assert key_at(600) in console.words
        await console.press("enter")
    assert min(stored()) == key_at(1000)


async def test_opened_at_a_key_the_cursor_follows_it_through_sorts_and_writes(
    many, memory, clock, at_key
):
    async with at_key(key_at(1500)) as console:
        assert console.app.focused is console.app.browser.keys
        assert "1,501 of" in console.words
        await console.press("s")
        clock.advance(1)
        await memory.set(key_at(1500), "newest")
        await console.until(lambda: console.app.browser.entry.text == "newest")
        assert console.key == key_at(1500)
        assert "· 1 of" in console.words


async def test_the_cursor_goes_to_the_next_key_when_its_own_is_deleted(memory, at_key):
    for key in "abc":
        await memory.set(key, 1)
    async with at_key("b") as console:
        await memory.delete("b")
        await console.until("2 keys")
        assert console.key == "c"


async def test_a_change_past_a_records_preview_is_seen(store, open_console):
    records = store.tenant("acme").storage
    await records.set_json("skills:a", ["x" * 300, "old"])
    async with open_console(tenant="acme", key="skills:a", size=(120, 50)) as console:
        assert '"old"' in console.words
        await records.set_json("skills:a", ["x" * 300, "new"])
        await console.until('"new"')


async def test_new_tenants_and_counts_appear_by_themselves(store, memory, open_console):
    await memory.set("a", 1)
    async with open_console() as console:
        await store.tenant("globex").workflow("sync").set("a", 1)
        await console.until("ok globex sync")
        await console.press("left")
        await memory.set("b", 1)
        await console.until("acme 1 2 0")
        await console.until("globex 1 1 0")


@pytest.mark.parametrize(
    "text", ["[/", "[/oops]", "[B]", "[red]x[/red]", "[@click=app.quit]x", "\\["]
)
async def test_no_name_or_value_is_read_as_markup(text, clock):
    async with drive("memory://", clock=clock, size=(170, 30)) as console:
        await console.app.session.store.tenant(text).workflow(text).set(text, text)
        await console.press("ctrl+r")
        assert f"ok {text} {text}" in console.words
        await console.type(["left", "j", "enter"])
        assert f"{text} {text} {text}" in console.words
        await console.type(["d", *text])
        assert f"{text} › {text} › {text} {text}" in console.words
        await console.press("enter")
        assert f"Deleted {text}." in console.words
        await console.press("H")
        assert f"Reason: {text} {text} › {text} › {text} - {text}" in console.words
        await console.type(["u", "enter", "f", *text, "enter"])
        assert f"{text} {text} {text} {text}" in console.words
        await console.type(["ctrl+p", *text])
        assert f"{text} › {text}" in console.words


async def test_control_characters_and_edge_spaces_are_visible(memory, at_key):
    await memory.set("lock:sync", "a\rb\x1b[2J\x9b\u202e")
    await memory.set("lock:sync ", 1)
    await memory.set("title\x1b]0;x\x07", '{"a\\n":"\u2028"}')
    async with at_key() as console:
        assert r"a\rb\x1b[2J" in console.words
        assert "lock:sync␣" in console.words
        tour = ["e", "x", "ctrl+s", "h", "G", "d", "enter", "u", "enter", "H", "j", "j", "f", "l"]
        for key in tour:
            await console.press(key)
            assert console.text.replace("\n", "").isprintable(), key


async def test_a_huge_value_is_a_marked_preview_until_it_is_opened(memory, acme_file, at_key):
    await memory.set("a", 1)
    huge = json.dumps(["x" * 100] * 30_000 + ["the end"])
    sql(acme_file, "INSERT INTO workflow_memory VALUES ('sync', 'huge', ?, 1, NULL)", huge)
    async with at_key() as console:
        await console.press("j")
        assert "Preview: the first 64.0 kB of 3.1 MB" in console.words
        await console.press("enter", "G")
        assert '"the end" ]' in console.words


async def test_find_reaches_every_tenant_and_jumps_to_the_key(store, memory, open_console):
    await memory.set("a", "nothing")
    other = store.tenant("globex").workflow("billing")
    await other.set("a", 1)
    await other.set("b", {"order": "ORD-77"})
    async with open_console() as console:
        await console.type(["f", *"ord-77", "enter", "enter"])
        assert console.app.screen is console.app.browser
        assert console.app.browser.entry.address == tf_memory.Address("globex", "billing", "b")


async def test_keys_typed_for_a_result_that_is_gone_reach_no_other_row(
    memory, stored, open_console
):
    await memory.set("innocent", 1)
    await memory.set("wanted", 1)
    async with open_console() as console:
        await console.type(["f", *"wanted", "enter"])
        await memory.delete("wanted")
        await console.type(["enter", "d", "enter"])
        assert "no longer there" in console.words
    assert set(stored()) == {"innocent"}


async def test_the_palette_jumps_and_runs_actions(store, memory, open_console):
    await memory.set("a", 1)
    await store.tenant("globex").workflow("billing").set("invoice", 1)
    async with open_console() as console:
        await console.type(["ctrl+p", *"glob bill", "enter"])
        assert console.key == "invoice"
        await console.type(["ctrl+p", *"theme", "enter"])
        assert not console.app.current_theme.dark
        await console.type(["ctrl+p", *"delete", "enter"])
        assert "Delete this key?" in console.words


async def test_the_tree_leads_to_workflows_and_namespaces(store, memory, open_console):
    await memory.set("cursor", 1)
    await store.tenant("acme").storage.set("skills:a", "1")
    async with open_console() as console:
        await console.type(["left", "j", "right", "j", "j"])
        assert console.key == "cursor"
        await console.type(["G", "enter"])
        assert console.key == "skills:a"
        assert console.app.focused is console.app.browser.keys
        await console.press("escape")
        assert console.app.focused is console.app.browser.overview


async def test_the_mouse_selects_opens_and_presses_keys(memory, open_console):
    for key in "abc":
        await memory.set(key, 1)
    async with open_console() as console:
        browser = console.app.browser
        await console.pilot.click(browser.workflows.table, offset=(5, 2), times=2)
        await console.until("3 keys")
        await console.pilot.click(browser.keys, offset=(5, 4))
        await console.until(lambda: console.key == "c")
        await console.pilot.click(offset=(console.text.splitlines()[-1].index("Delete"), 35))
        await console.until("acme › sync › c")


@pytest.mark.parametrize("size", [(80, 24), (120, 24)])
async def test_help_has_every_key_of_every_screen_on_one_page(store, memory, at_key, size):
    await memory.set("a", 1)
    await store.tenant("globex").workflow("sync").set("a", 2)
    named = set()
    async with at_key(size=size) as console:
        for way in ([], ["=", "enter"], ["H"], ["!"], ["r"], ["A"], ["L"]):
            await console.press(*way, "?")
            for action in bound_on(console.app.main_screen):
                key = KEYS[action]
                assert key.label + f" {key.more}" * (size[0] == 120) in console.words
                named.add(action)
            await console.press("escape", *["escape"] * bool(way))
    assert named == set(KEYS)


async def test_a_corrupt_tenant_is_marked_and_the_others_work(memory, acme_file, open_console):
    await memory.set("a", "needle")
    acme_file.with_name("broken.db").write_text("not a database " * 100)
    async with open_console() as console:
        await console.press("left", "enter")
        assert "✗ broken" in console.words
        await console.press("G", "enter")
        assert "cannot be read" in console.words
        for keys in ("!", "r", ["f", *"needle", "enter"]):
            await console.type(keys)
            assert "broken" in console.words
        await console.press("enter")
        assert console.key == "a"


async def test_a_file_with_an_impossible_name_is_no_crash(memory, acme_file, open_console):
    await memory.set("a", 1)
    sql(acme_file.with_name("z" * 230 + ".db"), "CREATE TABLE kv (key, value)")
    async with open_console() as console:
        await console.type(["G", "enter", "s", "n", "H", "escape", "!", "r", "escape"])
        await console.type(["ctrl+p", *"acme", "enter"])
        assert console.key == "a"


async def test_a_locked_tenant_is_marked_and_comes_back(store, memory, acme_file, open_console):
    await memory.set("precious", 1)
    await store.close()
    with contextlib.closing(sqlite3.connect(acme_file, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = DELETE")
        db.execute("BEGIN EXCLUSIVE")
        async with open_console(timeout=0.2) as console:
            assert "unreadable acme" in console.words
            await console.press("enter")
            assert "reconnecting" in console.words
            db.execute("ROLLBACK")
            await console.until("precious")
            assert "● live" in console.words


async def test_it_outlives_its_server_and_reconnects(postgres_server, postgres_location, clock):
    async def write(key):
        async with tf_memory.open(postgres_location, clock=clock, timeout=100) as store:
            await store.tenant("acme").workflow("sync").set(key, 1)

    await write("before")
    async with drive(postgres_location, clock=clock, timeout=1) as console:
        await console.until("1 workflow")
        await console.press("enter")
        await console.until("before")
        postgres_server.stop()
        try:
            await console.until("not current: reconnecting")
            assert console.key == "before"
        finally:
            postgres_server.start()
        await write("written after")
        await console.until("written after")
        await console.until("● live")


async def test_esc_gives_up_on_a_tenant_that_does_not_answer(
    store, memory, acme_file, stored, open_console, monkeypatch
):
    await memory.set("precious", 1)
    await store.close()
    monkeypatch.setattr(typeahead, "PATIENCE_SECONDS", 0)
    with contextlib.closing(sqlite3.connect(acme_file, isolation_level=None)) as db:
        db.execute("PRAGMA journal_mode = DELETE")
        async with open_console() as console:
            db.execute("BEGIN EXCLUSIVE")
            console.send("enter", "d", "enter", "escape")
            while not (console.app.typeahead.idle and not console.app.message_queue_size):
                await console.app.typeahead.settle()
            db.execute("ROLLBACK")
            await console.settle()
            assert console.app.focused is console.app.browser.workflows.table
    assert "precious" in stored()


async def test_a_tenant_that_cannot_be_written_is_read_only(memory, at_key, monkeypatch):
    catalog = SqliteBackend.catalog

    async def unwritable(*arguments, **options):
        return replace(await catalog(*arguments, **options), writable=False)

    await memory.set("a", 1)
    monkeypatch.setattr(SqliteBackend, "catalog", unwritable)
    async with at_key() as console:
        await console.press("d")
        assert "READ-ONLY" in console.words
        assert "Delete" not in console.words


async def test_a_metered_store_is_read_only_where_the_operator_looks(clock, monkeypatch):
    monkeypatch.setattr(MemoryBackend, "metered", True)
    async with drive("memory://", clock=clock) as console:
        store, stats = console.app.session.store, console.app.browser.stats
        for name in ("acme", "globex"):
            await store.tenant(name).workflow("sync").set("a", 1)
        stats.start()
        await console.settle()
        await console.press("enter")
        clock.advance(600)
        console.app.poll()
        await console.settle()
        assert stats.of("acme").summary is not None
        assert (stats.of("globex").summary, stats.of("acme").findings) == (None, None)
        await console.press("escape", "left", "ctrl+r")
        assert "globex 1 1 0 0 0" in console.words


async def test_with_no_store_it_says_how_to_get_one(tmp_path):
    async with drive(tmp_path / "missing.db", size=(80, 24)) as console:
        assert "tf-memory demo" in console.words
        await console.type([*"jhund!r", "escape", "enter"])
    assert list(tmp_path.iterdir()) == []


def test_a_wrong_start_is_an_error_before_the_screen_opens(tmp_path):
    text, good = tmp_path / "notes.db", tmp_path / "good.db"
    text.write_text("not a database " * 100)
    sql(good, "CREATE TABLE kv (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
    for location, named, cause in [
        (tmp_path / "god.db", {}, "Did you mean"),
        (text, {}, "notes.db"),
        (good, {"tenant": "acme"}, "no tenant 'acme'"),
        (good, {"workflow": "sync"}, "no workflow 'sync'"),
        (good, {"key": "lock"}, "no such key"),
    ]:
        with pytest.raises(tf_memory.StoreError, match=cause):
            run_console(location, **named)
    assert sorted(tmp_path.iterdir()) == [good, text]


@pytest.mark.parametrize(
    ("typed", "key"),
    [([*"lock", "enter"], "lock:sync"), ([*"lock"], "lock:sync"), ([*"?no"], "cursor")],
)
async def test_the_cursor_stays_when_the_filter_is_cleared(memory, at_key, typed, key):
    for name in ("a", "cursor", "lock:sync", "z"):
        await memory.set(name, 1)
    async with at_key("cursor") as console:
        await console.type(["/", *typed, "escape"])
        assert (console.key, "4 keys" in console.words) == (key, True)


async def test_a_volume_that_goes_away_is_not_shown_as_empty(open_console, memory, acme_file):
    await memory.set("k", "1")
    async with open_console() as console:
        acme_file.parent.rename(acme_file.parent.with_name("away"))
        acme_file.parent.mkdir()
        await console.press("ctrl+r")
        await console.until("There is no store")
        for key in "!r":
            await console.press(key)
            assert "There is no store" in console.words
            assert "No records" not in console.words
            assert "Nothing looks wrong" not in console.words
