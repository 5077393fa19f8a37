"""Keys travel many at a time, and come out as they would one by one."""

import contextlib
import json
import random
import sqlite3
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.library.transfer.support import (
    AWKWARD,
    NOW,
    apply,
    imported,
    keys,
    line,
    numbered,
    planned,
    put,
)
from tf_memory import InputError, Operator, Ref, Row, Space
from tf_memory.api.tenant import gateway_of
from tf_memory.backends.protocol import Backend
from tf_memory.engine import batches, gateway
from tf_memory.journal import format
from tf_memory.model.catalog import Catalog
from tf_memory.model.columns import Columns
from tf_memory.model.query import Item, Query, whole_item
from tf_memory.model.times import from_iso, parse_time, to_datetime, to_iso, to_isos, to_ms
from tf_memory.transfer import (
    Tally,
    backup,
    files,
    line_batches,
    lines,
    plan_copy,
    plan_restore,
    provenance,
    sorted_keys,
    target,
)

CATALOGS = [Catalog(), Catalog(names={"sync": "Order sync"}, owners={"sync": "ann"})]
TIMES = [None, NOW, NOW // 1000, 5, True, to_iso(NOW + 1), "2027-01-31", "soon"]
CHOICES = {
    "tenant": ["acme", "globex", "", None],
    "workflow": ["sync", "", None, "w" * 201],
    "key": ["k", "", 'a"b', "é", "\ud800"],
    "value": ["", "v", '"key":"', "\\", None, 1],
    "updated_at": TIMES,
    "expires_at": TIMES,
    "workflow_name": ["Order sync", "Other", None],
    "workflow_owner": ["ann", None],
    "retention": ["kept"],
    "masked": [True],
}
FIELD = st.sampled_from([(name, value) for name, some in CHOICES.items() for value in some])


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(files, "_PER_HOP", 400)
    monkeypatch.setattr(sorted_keys, "_PAGE_ROWS", 3)
    monkeypatch.setattr(target, "_ROWS_PER_PAGE", 5)
    monkeypatch.setattr(provenance, "_DIGESTS_HELD", 7)


@st.composite
def texts(draw):
    fields = [("tenant", "acme"), ("workflow", "sync"), ("key", "k"), ("value", "v")]
    fields = list((dict(fields) | dict(draw(st.lists(FIELD, max_size=2)))).items())
    fields = fields[draw(st.integers(0, 2)) :] + draw(st.lists(FIELD, max_size=1))
    colon, quote = draw(st.sampled_from([":", ": "])), draw(st.sampled_from(['\\"', "\\u0022"]))
    pairs = (f'"{name}"{colon}{json.dumps(value)}' for name, value in fields)
    return "{" + ",".join(pairs).replace('\\"k', f"{quote}k").replace('\\":', f"{quote}:") + "}"


def plain(batch):
    return batch.tenant, list(zip(*batch.columns, strict=True)), list(batch.exported), batch.titles


@given(st.lists(texts(), min_size=1, max_size=2))
def test_lines_that_are_read_together_are_read_as_one_by_one(some):
    if batch := line_batches.parse_ordinary(some, 7):
        [expected] = line_batches.by_tenant(enumerate(map(lines.parse, some), 7))
        assert plain(batch) == plain(expected)


@pytest.mark.parametrize(
    "text",
    [
        '{"key":"a","value":"1","key":"b"}',
        '{"key":"a","value":"\\u0022\\u0022","updated_at":null,"updated_at":null}',
        '{"key":"a","value":"1"}{"key":"b","value":"1"}',
    ],
)
def test_a_line_that_says_something_twice_is_not_ordinary(text):
    assert line_batches.parse_ordinary([text], 1) is None


@pytest.mark.parametrize("catalog", CATALOGS)
def test_keys_that_are_written_together_are_written_as_one_by_one(catalog):
    usual = numbered(2) | {
        Ref("gone", "k"): Row("\0\x7f\u2028", 1, 2),
        Ref(Space.RECORDS, "k"): Row(""),
    }
    for rows in (usual, *(usual | {ref: row} for ref, row in AWKWARD.items())):
        columns = Columns.of_items([whole_item(*pair) for pair in rows.items()])
        data = line_batches.encode("acme", columns, catalog)
        assert data == b"".join(
            lines.encode(
                lines.row_fields("acme", ref, row) | lines.title_fields(catalog, ref.workflow)
            )
            for ref, row in rows.items()
        )
        if rows is usual:
            assert line_batches.parse_ordinary(data.decode().split("\n")[:-1], 1)


@given(st.integers(-(2**63), 2**63) | st.integers(-2 * NOW, 2 * NOW))
def test_any_time_is_spelled_as_datetime_spells_it(ms):
    assert to_iso(ms) == to_datetime(ms).isoformat(timespec="milliseconds")[:-6] + "Z"
    assert from_iso([to_iso(ms), to_iso(0)]) == [to_ms(parse_time(to_iso(ms))), 0]
    if ms == to_ms(to_datetime(ms)):
        assert to_isos([ms, None]) == [to_iso(ms), None]
    else:
        with pytest.raises(OverflowError):
            to_isos([ms])


@pytest.mark.usefixtures("small_pages")
async def test_lines_may_leave_key_order_at_any_point(store):
    names = [f"item:{n:02}" for n in range(30)]
    data = [line(name, name) for name in [*names[10:], *names[:12]]]
    with pytest.raises(InputError, match=r"line 33 of.*Line 5 gives the same key"):
        await planned(store, b"".join([*data, line(names[14], "other")]))
    assert (await imported(store, b"".join(data))).applied == 30
    assert [(ref.key, row.value) for ref, row in (await keys(store)).items()] == [
        (name, name) for name in names
    ]


def scattered(chance, share):
    names = ["a", "é", "\udcc3", "\uffff", "😀", "\udcff"]  # not alike in order as text and bytes
    refs = [Ref(s, f"{name}{n}") for s in ("a", "b", Space.RECORDS) for name in names for n in "12"]
    return {
        ref: Row(chance.choice("xy"), NOW if ref.workflow else None)
        for ref in refs
        if chance.random() < share
    }


@pytest.mark.usefixtures("small_pages")
@pytest.mark.parametrize(("ours", "theirs"), [(0.6, 0.6), (0.1, 1), (1, 0.1)])
async def test_pages_of_source_and_target_need_not_line_up(store, other, tmp_path, ours, theirs):
    chance = random.Random(1)
    source, there = scattered(chance, ours), scattered(chance, theirs)
    await put(store, source)
    await put(other, there)
    same, both = len(source.items() & there.items()), len(source.keys() & there.keys())
    plan = await plan_copy(store, other)
    assert plan.total == Tally(create=len(source) - both, replace=both - same, unchanged=same)
    assert not (await apply(plan, replace=True)).failures
    assert await keys(other) == there | source

    await backup(store, tmp_path / "backup")
    plan = await plan_restore(other, tmp_path / "backup")
    assert plan.total == Tally(remove=len(there) - both, unchanged=len(source))
    assert (await apply(plan, replace=True)).skipped == 0
    assert await keys(other) == source

    gone = list(source)[::2]
    await put(store, dict.fromkeys(gone))
    assert (await apply(await plan_copy(store, other), replace=True)).applied == len(gone)
    assert await keys(other) == await keys(store)


def test_changes_that_are_recorded_together_are_recorded_as_one_by_one():
    rows = [None, *AWKWARD.values(), None]
    before, after = (
        dict(zip(AWKWARD, rows, strict=False)),
        dict(zip(AWKWARD, rows[2:], strict=True)),
    )
    expected = {}
    for number, ref in enumerate(after, 5):
        change = format.Change(
            ref, format.effect_of(before[ref], after[ref]), before[ref], after[ref]
        )
        expected |= format.change_rows("id", number, change)
    assert format.plain_change_rows("id", 5, before, after) == expected


async def test_a_long_job_takes_long_batches_only_while_it_has_the_file_to_itself(
    other, tmp_path, monkeypatch
):
    monkeypatch.setattr(gateway, "LONG_JOB", 1000)
    monkeypatch.setattr(gateway, "BATCH_ROWS_ALONE", 800)
    await put(other, {Ref("sync", "first"): Row("v", NOW)})
    plan = await planned(other, b"".join(line(f"item:{n:04}") for n in range(1000)))
    done = []
    await apply(plan, progress=lambda rows, _: done.append(rows))
    assert done == [800, 1000]

    host = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1])"
    host += "; print(db.execute('SELECT * FROM kv').fetchall(), flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", host, tmp_path / "other" / "acme.db"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"[]"
        done.clear()
        await Operator(other).undo("acme", progress=lambda rows, _: done.append(rows))
    assert done == [200, 400, 600, 800, 1000]


async def test_long_keys_count_towards_the_size_of_a_batch(other, monkeypatch):
    monkeypatch.setattr(batches, "PAGE_BYTES", 25_000)
    data, done = b"".join(line(f"{n:01000}") for n in range(50)), []
    await apply(await planned(other, data), progress=lambda rows, _: done.append(rows))
    await Operator(other).undo("acme", progress=lambda rows, _: done.append(rows))
    assert done == [24, 48, 50] * 2


ODD_SQL = [
    "INSERT INTO workflow_memory VALUES (x'ff00', x'6b00', 'in BLOBs', 1, NULL)",
    "INSERT INTO workflow_memory VALUES ('sync', x'6b', CAST(x'c328' AS TEXT), 'soon', 1.5)",
    "INSERT INTO workflow_memory VALUES ('', '', x'', 0, 0)",
    "INSERT INTO kv VALUES (x'6b', 'under a BLOB')",
]


def flat(pages):
    return [key for page in pages for key in zip(*page, strict=True)]


@pytest.mark.parametrize("limit", [1, 3, 1000])
async def test_columns_hold_the_rows_that_a_listing_gives(other, tmp_path, limit):
    large = {Ref("large", str(n)): Row("é" * 900_000, NOW, NOW - n) for n in range(4)}
    await put(other, AWKWARD | large | numbered(5))
    await imported(other, line("journaled"))
    with contextlib.closing(sqlite3.connect(tmp_path / "other" / "acme.db")) as db, db:
        for statement in ODD_SQL:
            db.execute(statement)
    tenant = gateway_of(other.tenant("acme"))
    for scope in (*Space, "sync", "large", "absent"):
        query = Query(scope, limit=limit)
        listed = [Columns.of_items(items) async for items in tenant.pages(query)]
        pages = [page async for page in tenant.column_pages(query)]
        assert [flat([page]) for page in pages] == [flat([page]) for page in listed]
        assert bool(pages) == (scope != "absent")
    by_default = [pair async for pair in Backend.dump_columns(other._backend, "acme")]
    dumped = [pair async for pair in other._backend.dump_columns("acme")]
    assert [space for space, _ in dumped] == [space for space, _ in by_default]
    assert flat(page for _, page in dumped) == flat(page for _, page in by_default)


def test_journal_rows_that_are_written_together_are_written_as_one_by_one():
    usual = Item(Ref(Space.JOURNAL, "c:1"), Row('{"a": "\0\x7f\u2028é"}'), 0)
    blob = Item(Ref(Space.JOURNAL, "c:2"), Row(b"\xff"), 0)
    for row in (Row(""), *(Row(each.value) for each in AWKWARD.values())):
        items = [usual, usual._replace(row=row)]
        together = line_batches.encode_history(Columns.of_items(items))
        one_by_one = line_batches.encode_history(Columns.of_items([*items, blob]))
        assert together.splitlines() == one_by_one.splitlines()[:2]
