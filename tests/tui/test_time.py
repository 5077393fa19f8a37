"""A key's history, the past, putting back, and what moves on the screen."""

import re
import time
from datetime import timedelta

import pytest

from tf_memory import Address, Operator, Store
from tf_memory.model.times import DAY, HOUR, to_datetime
from tf_memory.past import Recorder, change_log

CURSOR = Address("acme", "sync", "cursor")


@pytest.fixture
async def night(store, memory, clock):
    """At 01:30 the cursor is 110, at 02:30 it is 120, at 03:30 it is 7. Now it is 04:30."""
    clock.advance((DAY - clock() % DAY + HOUR // 2) / 1000)
    async with Recorder(store, every=timedelta(hours=1)) as recorder:
        await memory.set("other", "old")
        for page in (100, 110, 120, 7):
            await memory.set("cursor", page)
            if page == 110:
                await memory.set("lease", "mine", ttl=3600)
            if page == 7:
                await memory.set_many({"other": "new", "born": "late"})
            await recorder.once()
            clock.advance(3600)
        await recorder.once()
    return recorder.folder


def values(stored):
    return {key: row[0] for key, row in stored().items() if key != "lease"}


async def go(console, typed="02:00"):
    await console.type(["@", *typed, "enter"])


async def watching(console):
    seen = console.app.session.seen
    await console.until(lambda: seen.everything and seen.everything.since is not None)


async def test_see_what_a_cursor_held_in_two_keys_and_put_it_back_in_two_more(
    night, at_key, stored, history
):
    before = stored()
    async with at_key("cursor", size=(80, 24)) as console:
        await go(console)
        assert console.pressed - len("02:00") == 2
        assert "THE PAST" in console.text
        assert "02:00:00 UTC" in console.text
        assert "NOT EXACT" not in console.text
        assert console.app.main_screen.entry.value == "110"
        await console.press("R")
        assert "- 7 + 110" in console.words
        assert stored() == before
        await console.press("enter")
        assert values(stored) == {"cursor": "110", "other": "new", "born": "late"}
        assert "THE PAST" not in console.text
        assert console.app.main_screen.entry.value == "110"
        await console.press("u", "enter")
    assert stored() == before
    assert [entry.action for entry in await history()] == ["undo", "rewind"]


async def test_the_doctor_leads_to_the_moment_before_the_jump(night, open_console, stored):
    async with open_console() as console:
        await console.press("!", "x")
        assert "just before it went back" in console.words
        await console.press("enter", "R", "enter")
    assert values(stored)["cursor"] == "120"


async def test_the_first_screen_has_a_past_and_puts_a_workflow_back(night, open_console, stored):
    async with open_console() as console:
        await go(console, "01:00")
        assert "Workflows" in console.text.splitlines()[0]
        await console.press("R", "enter")
    assert values(stored) == {"cursor": "100", "other": "old"}


async def test_typed_ahead_it_does_the_same(night, at_key, stored):
    async with at_key("cursor") as console:
        await console.type(["@", *"02:00", "enter", "R", "enter"])
    assert values(stored)["cursor"] == "110"


async def test_the_past_offers_no_other_change(night, at_key, stored):
    before = stored()
    async with at_key("cursor") as console:
        await go(console)
        for marks in ([], ["ctrl+a"]):
            await console.press(*marks)
            for key in "edt+anmMXu":
                await console.press(key)
                assert not console.app.screen.is_modal, key
        await console.press("escape", "escape")
        assert "THE PAST" not in console.text
    assert stored() == before


async def test_steps_go_from_change_to_change_and_end_in_the_present(night, at_key):
    async with at_key("cursor") as console:
        held = []
        for key in "[[[[]]]]":
            await console.press(key)
            screen = console.app.main_screen
            held.append((screen.entry.value, screen.session.is_past))
        assert [value for value, _ in held] == ["120", "110", "100", "100", "110", "120", "7", "7"]
        assert [is_past for _, is_past in held] == [True] * 7 + [False]
        assert len(console.app.screen_stack) == 1


async def test_a_step_keeps_to_a_key_that_was_not_there(night, at_key):
    async with at_key("born") as console:
        await console.press("[")
        assert "The key was not there at that time" in console.words
        await console.press("]")
        assert console.key == "born"


async def test_marked_keys_are_put_back_and_nothing_else(night, at_key, stored):
    async with at_key("cursor") as console:
        await go(console)
        await console.press("ctrl+a", "R")
        assert "Rewind 2 keys" in console.words
        assert "Not put back, as expired by now: 1 key" in console.words
        lease = stored()["lease"]
        await console.press("enter")
    assert values(stored) == {"cursor": "110", "other": "old", "born": "late"}
    assert stored()["lease"] == lease


async def test_a_workflow_is_one_change_and_revives_only_when_asked(night, at_key, stored, clock):
    before = stored()
    async with at_key("cursor") as console:
        await go(console)
        await console.press("R", "ctrl+l", "ctrl+o", "enter")
        assert values(stored) == {"cursor": "110", "other": "old"}
        assert stored()["lease"][2] == clock() + HOUR // 2
        await console.press("u", "enter")
    assert values(stored) == {key: row[0] for key, row in before.items() if key != "lease"}


async def test_a_key_written_after_the_preview_is_previewed_again(night, at_key, memory, stored):
    async with at_key("cursor") as console:
        await go(console)
        await console.press("R")
        await memory.set("cursor", 8)
        await console.press("enter")
        assert "Conflict, not saved" in console.words
        assert "- 8 + 110" in console.words
        assert values(stored)["cursor"] == "8"
        await console.press("enter")
    assert values(stored)["cursor"] == "110"


async def test_read_only_looks_back_and_puts_nothing_back(night, at_key, clock):
    async with at_key("cursor", read_only=True, at=to_datetime(clock() - 2 * HOUR)) as console:
        assert console.app.main_screen.entry.value == "120"
        await console.press("R")
        assert not console.app.screen.is_modal
        await console.press("y")
        assert "--at" in console.app.clipboard
        await console.press("P")
        assert "THE PAST" not in console.text


async def test_a_time_is_read_in_the_zone_that_is_shown(night, at_key, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "CET-1")
            time.tzset()
            async with at_key("cursor") as console:
                await console.press("Z")
                await go(console)
                assert "02:00:00 CET" in console.text
                assert console.app.main_screen.entry.value == "100"
    finally:
        time.tzset()


@pytest.mark.parametrize(
    ("typed", "said"),
    [("soon", "is not a time"), ("-9d", "before the start"), ("2999-01-01", "in the future")],
)
async def test_a_wrong_time_keeps_the_question_open(night, at_key, typed, said):
    async with at_key("cursor") as console:
        await go(console, typed)
        assert said in console.words
        assert console.app.screen.is_modal


async def test_a_gap_is_shown_in_the_history_and_on_the_banner(night, at_key, store, memory, clock):
    clock.advance(7200)
    await memory.set("cursor", 9)
    async with Recorder(store) as recorder:
        await recorder.once()
    async with at_key("cursor", size=(120, 60)) as console:
        await console.press("h")
        assert "no recorder ran" in console.words
        assert "▼ 120 → 7" in console.words
        assert "120 │" in console.text
        await go(console, "-1h")
        assert "NOT EXACT" in console.text
        assert "is in a gap of the recording" in console.words


async def test_the_moment_between_two_recorders_is_not_listed_as_a_gap(night, at_key, store, clock):
    clock.advance(1)
    async with Recorder(store) as recorder:
        await recorder.once()
    clock.advance(1)
    async with at_key("cursor", size=(120, 60)) as console:
        await console.press("h")
        assert "▼ 120 → 7" in console.words
        assert "no recorder ran" not in console.words


async def test_a_secret_is_masked_in_its_history_the_past_and_the_preview(
    at_key, store, memory, clock
):
    async with Recorder(store, every=timedelta(hours=1)) as recorder:
        for secret in (918273645, 192837465, 546372819):
            await memory.set("password", secret)
            await recorder.once()
            clock.advance(60)
    async with at_key("password") as console:
        for key in "h[R":
            await console.press(key)
            assert not re.search("918273|192837|546372", console.text)
        await console.press("escape", "v")
        assert "▼ 918273645 → 192837465" in console.words


@pytest.mark.filterwarnings("ignore:No cursor was checked")
async def test_a_damaged_recording_is_named_and_hides_no_operator(night, at_key, store):
    await Operator(store, "ann").set(CURSOR, "50")
    (night / "recording.tfm").write_bytes(b"not a database" * 100)
    async with at_key("cursor") as console:
        for key in "@[":
            await console.press(key)
            assert "damaged" in console.app.main_screen.said
        await console.press("h")
        assert "set by ann" in console.words


async def test_without_a_recording_the_history_has_what_was_seen(at_key, store, memory, clock):
    await memory.set_many({"cursor": 1, "other": "x"})
    async with at_key("other", size=(120, 60)) as console:
        await watching(console)
        log = console.app.session.seen.everything
        clock.advance(5)
        await memory.set("cursor", 2)
        await console.until(lambda: log.count == 1)
        clock.advance(5)
        await Operator(store, "ann").set(CURSOR, "3")
        await console.until(lambda: log.count == 2)
        await console.press("k", "h")
        assert console.words.index("set by ann") < console.words.index("- 1 + 2")
        assert console.words.count("- 2 + 3") == 1
        assert "run: tf-memory record" in console.words
        await console.press("@")
        assert "This store has no recording" in console.words
    assert not list(Recorder(store).folder.glob("*"))


async def test_of_a_large_store_only_the_open_key_is_watched(at_key, memory, monkeypatch):
    monkeypatch.setattr(change_log, "_FEW_KEYS", 0)
    await memory.set("cursor", 1)
    async with at_key("cursor") as console:
        await console.press("h")
        log = await console.app.session.seen.watch(CURSOR)
        await console.until(lambda: log.since is not None)
        await memory.set("cursor", 2)
        await console.until("- 1 + 2")
        assert console.app.session.seen.everything is None


async def test_a_value_flashes_and_a_counter_has_a_rate(at_key, memory, clock):
    await memory.set("count", 0)
    async with at_key("count") as console:
        keys = console.app.main_screen.keys

        def flashing():
            return "flash" in {role for cell in keys._cells_of(keys.current) for _, role in cell}

        assert not flashing()
        clock.advance(2)
        await memory.increment("count", 24)
        await console.until("24 +12/s")
        assert flashing()
        clock.advance(60)
        await console.until(lambda: "+12/s" not in console.text)
        assert not flashing()


async def test_activity_is_tailed_paused_filtered_and_masked(open_console, store, memory):
    await memory.set("cursor", 1)
    async with open_console() as console:
        await console.press("L")
        await watching(console)
        await store.tenant("globex").workflow("w").set("api_token", "FAKE-SECRET-1")
        await console.until("api_token")
        assert "FAKE-SECRET" not in console.text
        await console.press("v")
        assert "FAKE-SECRET-1" in console.text
        await console.press("v", "space")
        await memory.set("cursor", 2)
        await console.until("paused, 1 new")
        assert "cursor" not in console.text
        await console.press("space")
        assert "- 1 + 2" in console.words
        await console.type(["/", *"globex", "enter"])
        assert "cursor" not in console.text
        await console.press("enter")
        assert console.key == "api_token"


async def test_an_erase_by_anyone_leaves_a_paused_activity(open_console, store, memory):
    await memory.set("cursor", 1)
    async with open_console() as console:
        await console.press("L")
        await watching(console)
        await memory.set("cursor", "ann@example.com")
        await console.until("ann@example.com")
        await console.press("space")
        await Operator(store).delete(CURSOR, erase=True)
        await console.until(lambda: "ann@example.com" not in console.text)
        await console.press("space")
        assert "ann@example.com" not in console.text


async def test_where_requests_cost_money_it_watches_only_on_request(at_key, memory, monkeypatch):
    monkeypatch.setattr(Store, "metered", True)
    await memory.set("cursor", 1)
    async with at_key("cursor") as console:
        seen = console.app.session.seen
        console.app.poll()
        await console.press("h", "L")
        assert "cost money" in console.words
        assert await seen.watch(CURSOR) is None
        await console.press("ctrl+r")
        assert seen.everything.running
        await console.press("escape")
        await console.until(lambda: not seen.everything.running)
