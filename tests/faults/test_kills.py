"""Writers are killed in the middle of their work. `make test-long` kills a thousand."""

import asyncio
import random
import subprocess
import sys

import pytest

import tf_memory
from tests.faults import writer
from tests.support import LONG, sql
from tf_memory import Ref, Row, Space
from tf_memory.testing.journal import stored
from tf_memory.testing.rows import plant

KILLS_PER_JOB = 200 if LONG else 4
RECORDS = 1500


async def kill_during(job, store, seed):
    """Gives how many calls the writer saw return."""
    command = [sys.executable, writer.__file__, store.location, job, str(seed % 2 == 0)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline(), process.stderr.read()
        await asyncio.sleep(random.Random(f"{job}{seed}").uniform(0, 0.15))
        process.kill()
        returned, errors = process.stdout.read().count(b"\n"), process.stderr.read()
    assert errors == b""
    assert sql(f"{store.location}/acme.db", "PRAGMA integrity_check") == [("ok",)]
    return returned


async def entries_of(store):
    return [entry async for entry in store.tenant("acme").journal.entries()][::-1]


@pytest.fixture
async def store(sqlite_location):
    # Handles do no I/O, so the first look at the file after a kill recovers its WAL.
    async with tf_memory.open(sqlite_location) as store:
        yield store


@pytest.fixture(params=range(KILLS_PER_JOB))
def seed(request):
    return request.param


@pytest.mark.parametrize(("job", "keys"), [("single_writes", 1), ("transactions", 21)])
async def test_acknowledged_writes_are_there_and_whole(store, job, keys, seed):
    returned = await kill_during(job, store, seed)
    values = [int(row.value) for row in (await stored(store, "w")).values()] or [0] * keys
    assert values in ([returned] * keys, [returned + 1] * keys)


@pytest.mark.parametrize(("job", "entries_per_call"), [("bulk_changes", 2), ("imports", 1)])
async def test_the_journal_agrees_with_the_data(store, job, entries_per_call, seed):
    rows = {Ref("w", key): Row("first", 1) for key in writer.KEYS}
    async with tf_memory.open(store.location) as before:
        await plant(before, rows)
    returned = await kill_during(job, store, seed)
    entries = await entries_of(store)
    for entry in entries:
        changes = [change async for change in store.tenant("acme").journal.changes(entry)]
        assert len(changes) == entry.count
        for change in changes:
            assert rows.get(change.ref) == change.before
            rows[change.ref] = change.after
    assert await stored(store, "w") == {ref: row for ref, row in rows.items() if row}
    acknowledged = [entry.count for entry in entries[: returned * entries_per_call]]
    assert acknowledged == [len(writer.KEYS)] * returned * entries_per_call


async def test_a_killed_purge_leaves_linked_keys_together_and_is_finished_later(store, seed):
    async with tf_memory.open(store.location) as before:
        await plant(before, {Ref(Space.RECORDS, k): Row(v) for k, v in writer.due_records(RECORDS)})
    returned = await kill_during("purges", store, seed)
    tenant = store.tenant("acme")
    records, indexes = await tenant.storage.list("lineage:"), await tenant.storage.list("lineage-")
    assert [key[-4:] for key in indexes] == [key[-4:] for key in records]
    assert not (returned and records)
    assert sum(entry.count for entry in await entries_of(store)) == 2 * (RECORDS - len(records))
    await writer.purges(store, tenant)
    assert await tenant.storage.list() == ["ready"]
