"""Recording a store, and reading it as it was."""

import asyncio
import contextlib
import os
import shutil
import stat
import warnings
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import tf_memory
from tests.library.past.support import bytes_in, record, rows_at, values_at
from tests.support import sql
from tf_memory import Address, Operator, Order, Space, View, doctor, past
from tf_memory.engine.changes import Finder
from tf_memory.model.times import DAY, HOUR, YEAR, to_datetime
from tf_memory.past import Gap, Recorder
from tf_memory.past import recorder as recorder_module
from tf_memory.testing.rows import awkward_rows, plant


async def test_every_backend_is_recorded_exactly(any_location, clock, folder):
    async with tf_memory.open(any_location, clock=clock, recording=folder) as store:
        await plant(store, rows := awkward_rows(clock.now))
        assert (await record(store)).keys == len(rows)
        then, views = clock.now, [View(Space.WORKFLOWS, order=order) for order in Order]
        views += [View(Space.RECORDS, "a", reverse=True), View("w", mentions="OK")]

        async def seen_in(tenant):
            listed = [[entry async for entry in tenant.entries(view)] for view in views]
            return listed, replace(await tenant.summary(), writable=False)

        expected = await seen_in(store.tenant("acme"))
        clock.advance(60)
        await store.tenant("acme").storage.delete("a")
        await store.tenant("acme").workflow("w").set("", "new")
        assert (await record(store)).changes == 2
        assert await rows_at(store, then) == (rows, [])
        async with store.at(to_datetime(then)) as earlier:
            assert await seen_in(earlier.tenant("acme")) == expected


async def test_the_past_is_read_only_and_its_time_is_now(store, memory, recorder, clock, folder):
    await memory.set("flag", 1, ttl=30)
    await recorder.once()
    then = to_datetime(clock.now)
    clock.advance(60)
    await memory.get("flag")
    await recorder.once()
    async with tf_memory.open(store.location, at=then, recording=folder, clock=clock) as earlier:
        assert (earlier.now(), earlier.read_only) == (clock.now - 60_000, True)
        assert (await earlier.tenant("acme").workflow("sync").get("flag")).value == "1"
        with pytest.raises(tf_memory.ReadOnlyError, match="as it was at"):
            await earlier.tenant("acme").storage.set("k", "1")
    with pytest.raises(tf_memory.ClosedError):
        await earlier.present.tenants()
    with pytest.raises(tf_memory.InputError, match="in the future"):
        store.at(to_datetime(clock.now + HOUR))
    with pytest.raises(tf_memory.InputError, match="no time zone"):
        store.at(datetime(2026, 1, 1))  # noqa: DTZ001


async def test_a_rows_own_time_places_it_between_two_passes(store, memory, recorder, clock):
    await memory.set("cursor", 1)
    await store.tenant("acme").storage.set("note", "a")
    await recorder.once()
    clock.advance(20)
    written = clock.now
    await memory.set("cursor", 2)
    await store.tenant("acme").storage.set("note", "b")
    clock.advance(20)
    await recorder.once()
    assert await values_at(store, written - 1) == {"cursor": "1", "note": "a"}
    assert await values_at(store, written) == {"cursor": "2", "note": "a"}
    assert await values_at(store, clock.now) == {"cursor": "2", "note": "b"}
    [doubt] = (await rows_at(store, written))[1]
    assert "between 2026-12-30T12:00:00.000Z and 2026-12-30T12:00:40.000Z" in doubt


async def test_a_gap_and_the_time_before_the_start_never_pass_for_exact(store, memory, clock):
    await memory.set("cursor", 1)
    await record(store)
    start = clock.now
    clock.advance(3600)
    await record(store)
    assert (await past.extent(store)).gaps == [Gap(start, start + HOUR)]
    for time, words in ((start + 1, "none again until"), (start + HOUR + 1, "none since")):
        async with store.at(to_datetime(time)) as earlier:
            with pytest.warns(tf_memory.InexactWarning, match=f"in a gap.*{words}") as warned:
                await earlier.tenant("acme").summary()
            assert len(warned) == 1
    with warnings.catch_warnings(action="error"):
        async with store.at(to_datetime(start)) as earlier:
            await earlier.tenant("acme").workflow("sync").get("cursor")
    with pytest.raises(tf_memory.NotFoundError, match=r"before the start.*back to 2026-12-30T12"):
        await values_at(store, start - 1)


async def test_a_recorder_that_was_held_up_notes_a_gap(store, memory, recorder, clock):
    await memory.set("cursor", 1)
    for seconds in (0, 60, 600, 60):
        clock.advance(seconds)
        await recorder.once()
    assert (await past.extent(store)).gaps == [Gap(clock.now - 660_000, clock.now - 60_000)]


async def test_so_does_one_that_was_held_up_within_a_pass(
    store, memory, recorder, clock, monkeypatch
):
    async def slept(self, **options):
        await look(self, **options)
        clock.advance(599)
        await memory.set("cursor", 3)
        clock.advance(1)

    await memory.set("cursor", 1)
    await recorder.once()
    start, look = clock.now, Finder.look
    clock.advance(1)
    await memory.set("cursor", 2)
    with monkeypatch.context() as patch:
        patch.setattr(Finder, "look", slept)
        await recorder.once()
    await recorder.once()
    _, [doubt] = await rows_at(store, start + 300_000)
    assert "in a gap" in doubt
    latest = await anext(past.history(store.tenant("acme"), "sync", "cursor"))
    assert (latest.after.value, latest.in_gap) == ("3", True)


async def test_a_new_tenant_is_picked_up(store, memory, recorder, clock):
    await memory.set("cursor", 1)
    await recorder.once()
    clock.advance(10)
    await store.tenant("globex").workflow("sync").set("cursor", 7)
    clock.advance(10)
    assert (await recorder.once()).changes == 1
    for ago, names in ((10_001, ["acme"]), (10_000, ["acme", "globex"])):
        async with store.at(to_datetime(clock.now - ago)) as earlier:
            assert await earlier.tenants() == names


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("whole_store", [False, True])
async def test_what_goes_missing_is_a_gap_and_no_deletion(
    tmp_path, folder, clock, restarts, whole_store
):
    async with tf_memory.open(root := tmp_path / "tenants", clock=clock) as writer:
        await writer.tenant("acme").workflow("sync").set("cursor", 1)
    store = tf_memory.open(root, clock=clock, recording=folder)
    async with store, Recorder(store, every=timedelta(minutes=1)) as recorder:
        await recorder.once()
        if restarts:
            await recorder.close()
        (gone := root if whole_store else root / "acme.db").rename(tmp_path / "away")
        clock.advance(10)
        done = await recorder.once()
        assert (done.changes, [trouble.tenant for trouble in done.troubles]) == (0, ["acme"])
        rows, [doubt] = await rows_at(store, clock.now)
        assert (len(rows), "gone missing" in doubt) == (1, True)

        (tmp_path / "away").rename(gone)
        clock.advance(10)
        done = await recorder.once()
        assert (done.changes, done.troubles) == (0, [("acme", None)])
        assert (await rows_at(store, clock.now))[1] == []


@pytest.mark.filterwarnings("ignore:The journal of")
async def test_a_tenant_that_was_never_read_is_not_taken_for_empty(store, memory, clock):
    await memory.set("cursor", 1)
    Path(store.location, "broken.db").write_bytes(b"nonsense" * 1000)
    assert [trouble.tenant for trouble in (await record(store)).troubles] == ["broken"]
    with pytest.raises(tf_memory.NotFoundError, match=r"nothing of this tenant.*not a SQLite"):
        await values_at(store, clock.now, "broken")


async def test_the_past_outlives_the_store(tmp_path, folder, clock):
    async with tf_memory.open(root := tmp_path / "s.db", clock=clock, recording=folder) as store:
        await store.tenant("default").storage.set("k", "1")
        await record(store)
    root.write_bytes(b"nonsense" * 1000)
    async with tf_memory.open(
        root, at=to_datetime(clock.now), recording=folder, clock=clock
    ) as then:
        with pytest.warns(tf_memory.InexactWarning, match="journal of 'default' is left out"):
            assert await then.tenant("default").storage.get("k") == "1"


async def test_the_journal_is_as_it_was(store, recorder, clock):
    operator, address = Operator(store), Address("acme", "sync", "cursor")
    first = await operator.set(address, "1")
    await recorder.once()
    clock.advance(10)
    await operator.undo("acme")
    async with store.at(to_datetime(clock.now - 10_000)) as earlier:
        entries = [entry async for entry in earlier.tenant("acme").journal.entries()]
    assert [(entry.id, entry.undone_by) for entry in entries] == [(first.id, None)]


async def test_the_doctor_sees_what_it_saw(sample_tenants, folder, clock):
    async with tf_memory.open(sample_tenants, clock=clock, recording=folder) as store:
        await record(store)
        expected, then = await doctor.checkup(store.tenant("acme")), to_datetime(clock.now)
        clock.advance(3600)
        for statement in ("DELETE FROM runs", "UPDATE workflows SET name = 'x', enabled = 0"):
            sql(sample_tenants / "acme/medea.sqlite", statement)
        await record(store)
        async with store.at(then) as earlier:
            assert await doctor.checkup(earlier.tenant("acme")) == expected
        assert expected.findings


async def test_it_grows_with_the_changes_and_not_with_the_passes(memory, recorder, clock, folder):
    await memory.set("large", "x" * 100_000)
    await recorder.once()
    size = len(bytes_in(folder))
    for n in range(30):
        clock.advance(60)
        await (memory.set("n", n) if n < 3 else asyncio.sleep(0))
        await recorder.once()
    assert len(bytes_in(folder)) == size


async def test_history_ages_out(store, memory, clock, folder):
    await memory.set("lasting", "as ever")
    await memory.set("early-name", "early value")
    await store.tenant("dropped").storage.set("k", "its value")
    start = clock.now
    async with Recorder(store, keep=timedelta(hours=2), every=timedelta(hours=1)) as recorder:
        for hour in range(5):
            await memory.set("cursor", f"hour {hour}")
            await recorder.once()
            await memory.delete("early-name")
            Path(store.location, "dropped.db").unlink(missing_ok=True)
            clock.advance(3600)
    assert await values_at(store, start + 2 * HOUR) == {"lasting": "as ever", "cursor": "hour 2"}
    with pytest.raises(tf_memory.NotFoundError, match="before the start"):
        await values_at(store, start + 2 * HOUR - 1)
    assert [text for text in (b"early", b"hour 1", b"its value") if text in bytes_in(folder)] == []


async def test_an_open_past_notices_that_it_has_aged_out(store, memory, clock):
    await memory.set("cursor", 1)
    await record(store)
    async with store.at(to_datetime(clock.now)) as earlier:
        await earlier.tenant("acme").entry("sync", "cursor")
        clock.advance(60)
        await record(store, keep=timedelta(seconds=10))
        with pytest.raises(tf_memory.NotFoundError, match="before the start"):
            await earlier.tenant("acme").entry("sync", "cursor")


@pytest.mark.parametrize("error", [YEAR, -YEAR, 30 * DAY, -50 * YEAR])
async def test_a_wrong_clock_neither_destroys_nor_hides_it(store, memory, clock, error):
    times = []
    for n, wrong_by in enumerate((0, 0, error, error, 0, error, 0)):
        clock.now += 60_000 + wrong_by
        await memory.set("cursor", n)
        await memory.set(f"only:{n}", n)
        await record(store)
        clock.now -= wrong_by
        times += [] if wrong_by else [(n, clock.now)]
    for n, time in times:
        rows, doubts = await rows_at(store, time)
        assert (rows[("sync", "cursor")].value, len(rows), doubts) == (str(n), n + 2, [])


async def test_a_second_recorder_stands_by_and_takes_over(store, memory, recorder, monkeypatch):
    monkeypatch.setattr(recorder_module, "_LOCK_RETRY_SECONDS", 0.001)
    await memory.set("cursor", 1)
    await recorder.once()
    assert (await record(store)).standing_by
    async with Recorder(store) as second, contextlib.aclosing(second.run()) as passes:
        assert (await anext(passes)).standing_by
        await memory.set("cursor", 2)
        await recorder.close()
        done = await anext(passes)
        assert (done.standing_by, done.changes) == (False, 1)


async def test_it_is_private_and_by_default_in_the_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(state := tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    os.symlink("tenants", "link")
    async with tf_memory.open("tenants") as store:
        await store.tenant("acme").storage.set("k", "1")
        await record(store)
    made = [state, *state.rglob("*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in made} == {0o700, 0o600}
    async with tf_memory.open(f"{tmp_path}/link/") as same:
        assert (await past.extent(same)).folder in made


async def test_where_it_is_can_be_named(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("TF_MEMORY_RECORDING", str(tmp_path / "by-variable"))
    (tmp_path / "tf-memory").mkdir()
    named = '[stores.a]\nlocation = "a.db"\nrecording = "own"\n[stores.b]\nlocation = "b.db"'
    (tmp_path / "tf-memory/config.toml").write_text(named)
    stores = [tf_memory.open("@a"), tf_memory.open("@b"), tf_memory.open("@a", recording="/given")]
    assert [Recorder(store).folder for store in stores] == [
        tmp_path / "tf-memory/own",
        tmp_path / "by-variable",
        Path("/given"),
    ]


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        ("missing", tf_memory.NotFoundError, "no recording of"),
        ("empty", tf_memory.CorruptError, "is damaged"),
        ("nonsense", tf_memory.CorruptError, "is damaged"),
        ("cut short", tf_memory.CorruptError, "is damaged"),
        ("newer", tf_memory.NewerFormatError, "recording in .* has format version 3"),
        ("foreign", tf_memory.InputError, "is of another store: .*other.db"),
    ],
)
async def test_a_bad_recording_names_its_fault(store, memory, clock, folder, fault, error, words):
    await memory.set("cursor", 1)
    await record(store)
    file = folder / "recording.tfm"
    if fault in ("missing", "foreign"):
        shutil.rmtree(folder)
    if fault == "foreign":
        async with tf_memory.open(folder.with_name("other.db"), recording=folder) as other:
            await other.tenant("default").storage.set("k", "1")
            await record(other)
    elif fault == "newer":
        sql(file, "PRAGMA user_version = 3")
    elif fault != "missing":
        kept = {"empty": b"", "nonsense": b"nonsense" * 1000, "cut short": file.read_bytes()[:9000]}
        file.write_bytes(kept[fault])
    with pytest.raises(error, match=words):
        await values_at(store, clock.now)
    with pytest.raises(error, match=words):
        await anext(past.history(store.tenant("acme"), "sync", "cursor"))
    if fault != "missing":
        before = file.read_bytes()
        with pytest.raises(error, match=words):
            await record(store)
        assert file.read_bytes() == before


async def test_a_recorder_refuses_a_wrong_place(store, memory, tmp_path, folder):
    with pytest.raises(tf_memory.NotFoundError, match="no store"):
        await record(store)
    assert not folder.exists()
    await memory.set("cursor", 1)
    for place, words in ((f"{store.location}/r", "inside the store"), (tmp_path, "other files")):
        async with tf_memory.open(store.location, recording=place) as same:
            with pytest.raises(tf_memory.InputError, match=words):
                await record(same)


async def test_a_recorder_ends_if_its_recording_is_removed(store, memory, folder):
    await memory.set("cursor", 1)
    async with Recorder(store, every=timedelta(milliseconds=1)) as recorder:
        await anext(passes := recorder.run())
        shutil.rmtree(folder)
        await memory.set("cursor", 2)
        with pytest.raises(tf_memory.NotFoundError, match="was removed"):
            await anext(passes)


@pytest.mark.parametrize("under", ["the recording", "the temporary file"])
async def test_a_full_disk_leaves_a_gap_and_harms_nothing(store, memory, clock, monkeypatch, under):
    async def limit(pages):
        if under == "the temporary file" and recorder._session:
            scratch = recorder._session.scanner.shadow.scratch
            list(scratch.select(f"PRAGMA max_page_count = {pages}", ()))
        await recorder._recording.read(lambda db: db.execute(f"PRAGMA max_page_count = {pages}"))

    monkeypatch.setattr(recorder_module, "_RESTART_SECONDS", 0)
    await memory.set("cursor", 1)
    start = clock.now
    async with Recorder(store, every=timedelta(milliseconds=1)) as recorder:
        await anext(passes := recorder.run())
        await limit(1)
        clock.advance(1)
        await memory.set("cursor", large := "x" * 100_000)
        [trouble] = (await anext(passes)).troubles
        assert (trouble.tenant, "disk is full" in trouble.error.problem) == (None, True)
        assert await rows_at(store, start) == ({("sync", "cursor"): ("1", start, None)}, [])
        await limit(100_000)
        clock.advance(1)
        assert (await anext(passes)).troubles == [(None, None)]
    assert await values_at(store, start + 1000) == {"cursor": large}
    assert (await past.extent(store)).gaps == [Gap(start, clock.now)]


@pytest.mark.parametrize("year", [1, 1969, 1972, 2000])
async def test_a_time_long_ago_is_before_the_start(store, memory, year):
    await memory.set("cursor", 1)
    await record(store)
    with pytest.raises(tf_memory.NotFoundError, match="before the start"):
        async with store.at(datetime(year, 6, 1, tzinfo=UTC)) as earlier:
            await earlier.tenant("acme").workflow("sync").get("cursor")
