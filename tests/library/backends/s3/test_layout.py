"""Names and objects: any row fits, order is kept, and nothing else is taken for a row."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tf_memory
from tf_memory import Ref, Row, Space, View
from tf_memory.backends.s3 import names, objects
from tf_memory.model.rows import size_of, to_bytes, to_text

RECORD = "tenants/acme!/records/k!"

texts = st.builds(
    lambda length, rest: to_text(b"a" * length + rest),
    st.sampled_from([0, 0, 195, 198, 199, 200]),
    st.binary(max_size=6) | st.text("a!(./-0:=_~ ", max_size=4).map(str.encode),
)
refs = st.builds(Ref, texts | st.sampled_from([Space.RECORDS, Space.JOURNAL]), texts)
times = st.none() | st.integers(-(2**63), 2**63 - 1)
values = st.binary(max_size=300) | st.integers(0, 400).map(lambda size: b"\n" * size)
rows = st.builds(Row, values | values.map(to_text), times, times)


def test_every_byte_keeps_its_place():
    spelt = [names.part(to_text(bytes([byte]))) for byte in range(256)]
    assert spelt == sorted(set(spelt))


@given(st.lists(st.builds(Ref, texts, texts), min_size=2, max_size=8, unique=True))
def test_names_sort_as_rows_do_as_far_as_their_stems(found):
    folder = names.folder("acme", Space.WORKFLOWS)
    listed = sorted(found, key=lambda ref: names.row_name("acme", ref))
    in_order = sorted(found, key=lambda ref: (to_bytes(ref.scope), to_bytes(ref.key)))

    def stems(refs):
        return [names.stem(names.row_name("acme", ref), folder) for ref in refs]

    assert stems(listed) == stems(in_order)
    assert len({names.row_name("acme", ref) for ref in found}) == len(found)


@given(texts, refs, st.none() | rows)
def test_any_row_comes_back_and_its_length_tells_no_lie(tenant, ref, row):
    writes = [objects.new_write_id() for _ in range(objects.WRITES_KEPT + 1)]
    name, data = names.row_name(tenant, ref), objects.encode(tenant, ref, row, writes)
    decoded = objects.decode(name, data, len(data))
    item = decoded.content.item()
    assert (decoded.tenant, decoded.content.ref, item and item.row) == (tenant, ref, row)
    assert decoded.writes == writes[:-1]
    assert (len(data) == objects.HEADER) == (row is None and not names.is_truncated(name))
    if (size := objects.plain_size(len(data))) is not None:
        assert (type(row.value), size_of(row.value), row.expires_at) == (str, size, None)


@given(refs, rows, st.data())
def test_damage_is_noticed(ref, row, data):
    name, whole = names.row_name("acme", ref), objects.encode("acme", ref, row, ["id"])
    at = data.draw(st.integers(0, 100) | st.integers(0, len(whole) - 1))
    damaged = (
        whole[:at] + data.draw(st.binary(max_size=3)) + whole[at + data.draw(st.integers(0, 600)) :]
    )
    with contextlib.suppress(ValueError, tf_memory.NewerFormatError):
        assert objects.decode(name, damaged, len(damaged)).content.item().row == row


@given(st.text("ak!(._~0f2/é", max_size=8))
def test_a_name_is_ours_only_if_we_would_write_it(part):
    name = f"tenants/acme!/records/{part}"
    with contextlib.suppress(names.ForeignNameError):
        assert names.row_name("acme", names.read_name(name)) == name


def test_the_longest_name_fits():
    name = names.row_name("é" * 100, Ref("é" * 100, "é" * 100_000))
    assert 250 + 1 + len(name) <= 1024
    assert max(map(len, name.split("/"))) <= 255


async def test_the_documented_layout(store, bucket, clock):
    await store.tenant("acme").workflow("order-sync").set("lock:sync", True, ttl=60)
    await store.tenant("acme").storage.set("skills:a b/é", "text")
    flag = "tenants/acme!/workflows/order-sync!/lock:sync!"
    record = "tenants/acme!/records/skills:a(20b.2f~c3~a9!"
    assert bucket.names() == [record, flag, "tf-memory.json", "tf-memory.probe"]
    assert bucket["tf-memory.json"] == b'{"format":1}'
    assert bucket[record][512:] == b"text\n"
    assert bucket[flag].startswith(b"tf-memory 1 ")
    assert b'"expires_at":%d' % (clock.now + 60_000) in bucket[flag][:512]
    await store.tenant("acme").storage.delete("skills:a b/é")
    assert len(bucket[record]) == 512


async def test_long_tenants_and_workflows_are_listed(store):
    long = ["é" * 99 + end for end in "bac"] + ["../..", "a/b"]
    for name in long:
        for key in ("2", "1"):
            await store.tenant(name).workflow(name).set(key, name)
            await store.tenant(long[0]).workflow(name).set(key, name)
    assert await store.tenants() == sorted(long)
    tenant = store.tenant(long[0])
    assert await store._backend.workflows(tenant.name) == sorted(long)
    listed = [(entry.workflow, entry.key) async for entry in tenant.entries(View(Space.WORKFLOWS))]
    assert listed == [(name, key) for name in sorted(long) for key in "12"]


async def test_other_programs_objects_are_ignored(store, bucket):
    await store.tenant("acme").storage.set("k", "1")
    for name in ("notes.txt", "tenants/", "tenants/old/x", "tenants/acme!/records/"):
        bucket[name] = b""
    for name in ("README", "a/b!", "(61!", "é!", "k!.bak", "a//b"):
        bucket[f"tenants/acme!/records/{name}"] = b"other"
    assert await store.tenants() == ["acme"]
    assert await store.tenant("acme").storage.list() == ["k"]


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda _: b"text", lambda d: d[:512], lambda d: d.replace(b"value", b"VALUE")],
    ids=["empty", "foreign", "cut-short", "altered"],
)
async def test_a_damaged_object_is_named_and_left_alone(store, bucket, damage):
    storage = store.tenant("acme").storage
    await storage.set("k", "value")
    damaged = bucket[RECORD] = damage(bucket[RECORD])
    for call in (storage.get("k"), storage.set("k", "new")):
        with pytest.raises(tf_memory.CorruptError, match=f"{RECORD} is damaged"):
            await call
    assert bucket[RECORD] == damaged


async def test_a_newer_store_is_refused(store, memory, bucket):
    bucket["tf-memory.json"] = b'{"format":2,"more":true}'
    for call in (
        store.exists(),
        store.tenants(),
        memory.get("k"),
        memory.list(),
        memory.set("k", 1),
    ):
        with pytest.raises(tf_memory.NewerFormatError):
            await call
    assert bucket.names() == ["tf-memory.json"]


async def test_a_newer_object_is_refused(store, bucket):
    bucket[RECORD] = b"tf-memory 3 anything"
    with pytest.raises(tf_memory.NewerFormatError):
        await store.tenant("acme").storage.set("k", "1")


async def test_a_store_that_lost_its_marker_is_still_one(s3_location, memory, bucket):
    await memory.set("k", 1)
    del bucket["tf-memory.json"]
    async with tf_memory.open(s3_location, read_only=True) as store:
        assert await store.tenant("acme").workflow("sync").get_json("k") == 1


async def test_a_record_at_its_limit(store):
    value = "x" * 64_000_000
    await store.tenant("acme").storage.set("k", value)
    assert await store.tenant("acme").storage.get("k") == value
