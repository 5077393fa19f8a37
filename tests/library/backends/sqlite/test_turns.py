"""A program that waits for the lock gets its turn beside our busy writers."""

import asyncio
import bisect
import contextlib
import itertools
import random
import sqlite3

import pytest

import tf_memory
import tf_memory.sync
from tests.library.backends.sqlite.test_files import host_file
from tests.library.backends.sqlite.test_other_processes import running
from tests.library.backends.sqlite.test_wal import IDLE_HOST
from tf_memory.backends.sqlite import turns, writes

TRIES_MS = (0, 1, 3, 8, 18, 33, 53, 78)
"""Those of SQLite's busy handler within 100 ms."""


class Time:
    now = 1000.0

    def __call__(self):
        return self.now

    def pass_(self, seconds):
        self.now += seconds


@pytest.fixture
def time(monkeypatch):
    monkeypatch.setattr(turns, "monotonic", clock := Time())
    return clock


def holds(time, lengths, *, host, company=True, apart=0.00005):
    """When a writer has the lock, over five seconds."""
    writer, spans, end = turns.Turns(lambda: host, lambda: company), [], time.now + 5
    while time.now < end:
        while seconds := writer.rest():
            time.pass_(seconds)
        start = time.now
        writer.hold(time.pass_, lengths())
        spans.append((start, time.now))
        time.pass_(apart)
    return spans


def gaps(spans):
    return [later[0] - earlier[1] for earlier, later in itertools.pairwise(spans)]


def is_free(spans, at):
    """With a margin, for a sleep that takes longer."""
    place = bisect.bisect(spans, (at + 0.0005,))
    return place == 0 or spans[place - 1][1] < at


@pytest.mark.parametrize(
    ("least", "most"), [(0.0001, 0.0001), (0.001, 0.015), (0.03, 0.03), (0.07,) * 2]
)
def test_whenever_a_host_comes_one_of_its_tries_finds_the_lock_free(time, least, most):
    chance = random.Random(1)
    spans = holds(time, lambda: chance.uniform(least, most), host=True)
    for arrival in (spans[0][0] + ms / 1000 for ms in range(4800)):
        assert any(is_free(spans, arrival + ms / 1000) for ms in TRIES_MS)
    assert sum(end - start for start, end in spans) > 0.4 * 5


def test_a_writer_that_is_alone_never_rests(time):
    assert max(gaps(holds(time, lambda: 0.005, host=False, company=False))) < 0.0001


def test_nor_does_one_that_seldom_has_the_lock(time):
    assert max(gaps(holds(time, lambda: 0.0001, host=True, apart=0.001))) < 0.0011


def test_our_own_processes_get_a_short_rest(time):
    rests = [gap for gap in gaps(holds(time, lambda: 0.005, host=False)) if gap > 0.005]
    assert len(rests) > 50
    assert sum(rests) < 0.1 * 5


def test_one_that_is_kept_out_by_our_other_writers_rests_with_them(time):
    writer, rests = turns.Turns(lambda: True, lambda: True), []

    def refused():
        raise sqlite3.OperationalError("database is locked")

    for _ in range(100):
        if seconds := writer.rest():
            rests.append(seconds)
        with contextlib.suppress(sqlite3.OperationalError):
            writer.hold(refused)
        time.pass_(seconds + 0.003)
    assert len(rests) >= 3


@pytest.mark.parametrize("durable", [True, False])
@pytest.mark.parametrize("with_host", [True, False])
def test_every_way_to_commit_takes_turns(tmp_path, monkeypatch, time, durable, with_host):
    """Each commit takes 5 ms, and other time passes only in a rest."""
    spans, apply, rest = [], writes.apply, turns.Turns.rest

    def slowly(*arguments):
        spans.append((time.now, time.now + 0.005))
        time.pass_(0.005)
        return apply(*arguments)

    def resting(self):
        time.pass_(seconds := rest(self))
        return seconds

    monkeypatch.setattr(writes, "apply", slowly)
    monkeypatch.setattr(turns.Turns, "rest", resting)
    path = host_file(tmp_path / "medea.sqlite")

    async def on_the_loop():
        async with tf_memory.open(path, durable=durable) as store:
            for _ in range(50):
                await store.tenant("default").workflow("w").increment("n")

    with running(IDLE_HOST, path) if with_host else contextlib.nullcontext():
        asyncio.run(on_the_loop())
        with tf_memory.sync.open(path, durable=durable) as store:
            for _ in range(50):
                store.tenant("default").workflow("w").increment("n")
    for some in (spans[:50], spans[-50:]):
        assert sum(gap > 0.025 for gap in gaps(some)) in ((3, 4, 5) if with_host else (0,))


@pytest.mark.parametrize("actor", [None, "support"])
async def test_a_commit_takes_as_many_calls_with_a_journal_as_without(tmp_path, monkeypatch, actor):
    keys, apply = [], writes.apply

    def counting(db, commit, *arguments):
        if ours := [ref for ref in commit.refs if ref.workflow]:
            keys.append(len(ours))
        return apply(db, commit, *arguments)

    async with tf_memory.open(tmp_path / "state.db", durable=False) as store:
        memory = store.tenant("default", actor=actor).workflow("sync")
        await memory.increment("first")
        monkeypatch.setattr(writes, "apply", counting)
        await asyncio.gather(*(memory.increment(f"k{n}") for n in range(70)))
    assert keys == [32, 32, 6]
