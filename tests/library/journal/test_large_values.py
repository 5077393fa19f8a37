"""Records of many megabytes on record. Their changes are stored as bytes."""

import pytest

import tf_memory
from tf_memory import Address, Operator, transfer
from tf_memory.backends.sqlite import writes
from tf_memory.engine.gateway import Gateway

RECORD = Address("acme", None, "archive")
OLD, NEW = (f'{{"note": "{mark} ' + "word " * 900_000 + '"}' for mark in ("old é", "new 🙂"))


async def values_on_record(store):
    changes = [change async for _, change in store.tenant("acme").journal.of_key(None, "archive")]
    return [tuple(row and row.value for row in (c.before, c.after)) for c in changes]


async def test_it_is_undone_exactly_and_erased(any_location):
    async with tf_memory.open(any_location) as store:
        operator, tenant = Operator(store), store.tenant("acme")
        await tenant.storage.set("archive", OLD)
        await operator.set(RECORD, NEW)
        await operator.undo("acme")
        assert (await tenant.entry(None, "archive")).value == OLD
        assert await values_on_record(store) == [(NEW, OLD), (OLD, NEW)]
        await operator.delete(RECORD, erase=True)
        assert set(await values_on_record(store)) == {(None, None)}


@pytest.mark.parametrize("way", ["backup", "copy"])
async def test_its_history_goes_along(tmp_path, way):
    async with tf_memory.open(tmp_path / "a") as store, tf_memory.open(tmp_path / "b") as other:
        await Operator(store).set(Address("acme", "w", "small"), "v")
        await Operator(store).set(RECORD, OLD)
        await Operator(store).delete(RECORD)
        if way == "backup":
            await transfer.backup(store, tmp_path / "backup")
            plan = await transfer.plan_restore(other, tmp_path / "backup")
        else:
            plan = await transfer.plan_copy(store, other)
        with plan:
            await plan.apply(Operator(other))
        assert await values_on_record(other) == [(OLD, None), (None, OLD)]


async def test_no_large_row_is_bound_to_a_statement_or_searched(store, monkeypatch):
    """SQLite would make copies of it. The value itself is text, which must be bound."""
    await store.tenant("acme").storage.set("archive", OLD)
    await Operator(store).delete(RECORD)
    streamed, queries, stream, scan = [], [], writes._stream, Gateway.scan
    monkeypatch.setattr(writes, "_stream", lambda *a: streamed.append(a[2]) or stream(*a))
    monkeypatch.setattr(Gateway, "scan", lambda self, q: queries.append(q) or scan(self, q))
    await Operator(store).undo("acme")
    assert [OLD[10:].encode()[:100] in data for data in streamed] == [True]
    assert not any(query.mentions or (query.after and query.after.row.value) for query in queries)
