"""The journal ages by itself, and no single wrong clock removes or hides any of it."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tf_memory
from tests.support import output_of, python, sql
from tf_memory import Address, Operator, Space, retention, transfer
from tf_memory.journal import elapsed, format
from tf_memory.journal.elapsed import Reading
from tf_memory.model.rows import Row
from tf_memory.model.times import DAY, HOUR
from tf_memory.testing import ManualClock
from tf_memory.testing.journal import FLAG, seen, stored

A_DAY = 86_400
OFFSETS = [730, 8, -8, -400, 40_000, -15_000]


async def history(store):
    return [entry async for entry in store.tenant("acme").journal.entries()]


async def edits(store, clock, count):
    for number in range(count):
        await Operator(store).set(FLAG, f"v{number}")
        clock.advance(3600)


def off_by(days, store, clock):
    return tf_memory.open(store.location, clock=lambda: clock.now + days * DAY)


async def an_edit(store):
    await Operator(store, "other").set(Address("acme", "other", "k"), str(store.now()))


async def a_write(store):
    await store.tenant("acme").workflow("other").increment("n")


async def a_purge(store):
    plan = await retention.plan_purge(store.tenant("acme"), retention.Policy())
    await retention.purge(Operator(store, "other"), plan)


async def a_compaction(store):
    await Operator(store).compact()


@pytest.mark.parametrize("days", OFFSETS)
@pytest.mark.parametrize("deed", [an_edit, a_write, a_purge, a_compaction])
async def test_a_wrong_clock_removes_and_hides_nothing(store, clock, days, deed):
    await edits(store, clock, 5)
    mine = await history(store)
    for _ in range(3):
        async with off_by(days, store, clock) as wrong:
            await deed(wrong)
            assert [entry for entry in await history(wrong) if entry.actor == "tester"] == mine
        clock.advance(A_DAY)
        await an_edit(store)
    for number in (3, 2, 1, 0):
        await Operator(store).undo("acme")
        assert (await seen(store)).text == f"v{number}"


@pytest.mark.parametrize("offsets", [*([days] for days in OFFSETS), [730, -400], [-400, 0, 730]])
async def test_undo_takes_the_last_edit_whatever_its_clock_and_it_ages(store, clock, offsets):
    await edits(store, clock, 2)
    clock.advance(A_DAY)
    for days in offsets:
        before = await seen(store)
        async with off_by(days, store, clock) as wrong:
            await Operator(wrong).set(FLAG, f"FAKE {days}")
    await an_edit(store)
    assert len(await history(store)) == 3 + len(offsets)
    await Operator(store).undo("acme")
    assert await seen(store) == before
    for _ in range(17):
        clock.advance(A_DAY)
        await an_edit(store)
    assert "FAKE" not in repr(await stored(store, Space.JOURNAL))


@given(
    st.integers(-800 * DAY, 800 * DAY),
    st.lists(st.tuples(st.integers(0, 5 * DAY), st.booleans()), max_size=60),
)
def test_nothing_is_called_old_that_is_not(offset, steps):
    readings, now = [], 1000 * DAY
    for step, wrong in steps:
        now += step
        shown = now + offset * wrong
        if newest := elapsed.horizon(readings, shown, 7 * DAY):
            assert now - int(newest) >= 7 * DAY - 12 * HOUR
        if elapsed.wants_reading(readings, shown):
            readings = elapsed.thinned([*readings, Reading(shown, str(now))])


@pytest.mark.parametrize("step", [1, 100])
@pytest.mark.parametrize("durable", [True, False])
async def test_an_applications_writes_remove_what_has_aged(tmp_path, clock, step, durable):
    async with tf_memory.open(tmp_path, clock=clock, durable=durable) as store:
        memory = store.tenant("acme").workflow("sync")
        await memory.set(FLAG.key, "FAKE-OLD")
        await Operator(store).delete(FLAG)
        for _ in range(400 // step):
            clock.advance(step * A_DAY)
            await memory.increment("runs")
    assert [b"FAKE" in path.read_bytes() for path in tmp_path.iterdir()] == [False]


async def test_programs_that_write_once_and_end_age_it_too(any_location, clock):
    async with tf_memory.open(any_location, clock=clock) as store:
        await Operator(store).set(FLAG, "FAKE-OLD")
        for _ in range(2):
            clock.advance(8 * A_DAY)
            brief = store if "memory:" in any_location else off_by(0, store, clock)
            await a_write(brief)
            await (brief._upkeep.finish() if brief is store else brief.close())
        assert "FAKE" not in repr(await stored(store, Space.JOURNAL))


async def test_a_write_beside_a_running_triggerfish_ages_nothing(tmp_path, clock):
    sql(path := tmp_path / "triggerfish.db", "PRAGMA journal_mode = WAL")
    sql(path, "CREATE TABLE kv (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
    async with tf_memory.open(path, clock=clock) as store:
        await Operator(store).set(Address("default", None, "k"), "FAKE")
    journal = sql(path, "SELECT * FROM tfm_journal")
    host = python(
        """
        import sqlite3, sys
        db = sqlite3.connect(sys.argv[1])
        print(db.execute("SELECT count(*) FROM kv").fetchall(), flush=True)
        sys.stdin.read()
        """,
        path,
    )
    host.stdout.readline()
    try:
        async with tf_memory.open(path, clock=clock, live=True) as store:
            for _ in range(3):
                clock.advance(8 * A_DAY)
                await store.tenant("default").storage.set("k", "1")
    finally:
        output_of(host)
    assert sql(path, "SELECT * FROM tfm_journal") == journal


async def test_aged_values_enter_no_backup_copy_or_restored_store(store, clock, tmp_path):
    await Operator(store).set(FLAG, "FAKE-OLD")
    await Operator(store).delete(FLAG)
    await transfer.backup(store, tmp_path / "early")
    clock.advance(8 * A_DAY)
    await Operator(store).set(FLAG, "recent")
    assert "FAKE" in repr(await stored(store, Space.JOURNAL))
    await transfer.backup(store, tmp_path / "late")
    saved = b"".join(path.read_bytes() for path in (tmp_path / "late").iterdir())
    assert (b"FAKE" in saved, saved.count(b"recent")) == (False, 2)
    for source in (store, tmp_path / "early"):
        async with tf_memory.open("memory://", clock=clock) as target:
            with await (
                transfer.plan_copy(store, target)
                if source is store
                else transfer.plan_restore(target, source)
            ) as plan:
                assert (await plan.apply(Operator(target))).failures == []
            assert "FAKE" not in repr(await stored(target, Space.JOURNAL))
            assert {"set", "delete"} <= {entry.action for entry in await history(target)}


async def test_two_copies_take_different_ids_at_the_same_instant():
    ids = []
    for _ in range(2):
        async with tf_memory.open("memory://", clock=ManualClock()) as store:
            for number in range(200):
                await store.tenant("acme", actor="app").workflow("sync").set("n", number)
            ids += [entry.id for entry in await history(store)]
    assert len(set(ids)) == 400


def test_a_loop_that_ends_with_the_store_open_ages_it_too(tmp_path, clock):
    store = tf_memory.open(tmp_path, clock=clock)
    asyncio.run(Operator(store).set(FLAG, "FAKE-OLD"))
    for _ in range(2):
        clock.advance(8 * A_DAY)
        asyncio.run(a_write(store))
    assert "FAKE" not in repr(asyncio.run(stored(store, Space.JOURNAL)))
    asyncio.run(store.close())


@pytest.mark.parametrize("by", [an_edit, "the workflow"])
async def test_values_age_after_a_write_from_a_clock_far_ahead(store, clock, tmp_path, by):
    async with off_by(730, store, clock) as wrong:
        if by is an_edit:
            await Operator(wrong).set(Address("acme", "other", "k"), "FAKE-AHEAD")
            await wrong.tenant("acme").workflow("other").delete("k")
        else:
            await wrong.tenant("acme").workflow("sync").set(FLAG.key, "FAKE-AHEAD")
    await Operator(store).set(FLAG, "FAKE-LATER")
    await Operator(store).delete(FLAG)
    journal = store.tenant("acme").journal

    async def shown():
        return repr([c for entry in await history(store) async for c in journal.changes(entry)])

    clock.advance(6 * A_DAY)
    assert "FAKE-AHEAD" in await shown()
    assert "FAKE-LATER" in await shown()
    clock.advance(2 * A_DAY)
    assert "FAKE" not in await shown() + repr([pair async for pair in journal.of_key("other", "k")])
    with pytest.raises(tf_memory.InputError, match="more than 7 days old"):
        await Operator(store).undo("acme")
    await transfer.backup(store, tmp_path / "backup")
    assert not any(b"FAKE" in path.read_bytes() for path in (tmp_path / "backup").iterdir())
    async with tf_memory.open("memory://", clock=clock) as target:
        with await transfer.plan_copy(store, target) as plan:
            await plan.apply(Operator(target))
        assert "FAKE" not in repr(await stored(target, Space.JOURNAL))


def test_the_ids_of_a_busy_writer_keep_to_the_clock():
    head, now = None, ManualClock().now
    for number in range(40_000):  # in one second
        id = format.next_id(head, now + number // 40, format.new_salt())
        assert head is None or id > head.value
        head = Row(id)
    assert format.id_time(id) - now < 2100
