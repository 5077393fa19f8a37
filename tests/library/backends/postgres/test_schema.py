import asyncio
import re

import pytest

import tf_memory
from tests.support import ROOT
from tf_memory import Operator, ReadOnlyError, Ref, Row, Space, View
from tf_memory.backends.postgres import backend, schema
from tf_memory.testing import Contract
from tf_memory.testing.rows import LONG, plant

OURS = "SELECT count(*) FROM pg_class WHERE relname LIKE 'tfm%'"


def from_the_manual(heading, page="reference/postgresql.md"):
    manual = (ROOT / "docs" / page).read_text()
    return re.search(rf"# {heading}\n.*?```sql\n(.*?)```", manual, re.DOTALL)[1]


@pytest.fixture(autouse=True)
def _password(_own_environment, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "FAKE-secret")


async def test_only_a_write_creates_the_store(store, memory, admin):
    assert not await store.exists()
    assert not (await memory.get("k")).exists
    assert not await memory.delete("k")
    assert (await store.tenant("acme").summary()).writable
    assert await admin.fetchval(OURS) == 0
    await memory.set("k", 1)
    assert await store.exists()


async def test_an_administrator_can_create_and_query_it(store, postgres_server):
    postgres_server.sql(schema.script(), store.location)
    assert await store.exists()
    await store.tenant("acme").workflow("order-sync").set("k", "v")
    assert postgres_server.sql(from_the_manual("PostgreSQL", "formats.md"), store.location) == "k|v"


async def test_a_reader_sees_a_store_that_appears_or_goes(store, memory, other, admin):
    assert await memory.get_json("k") is None
    await other.set("k", 1)
    assert await memory.get_json("k") == 1
    await admin.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    assert await store.tenants() == []
    assert await other.increment("k") == 1


async def test_many_can_create_it_at_once(postgres_location):
    async def add():
        async with tf_memory.open(postgres_location, timeout=60) as store:
            return await store.tenant("acme").workflow("sync").increment("n")

    assert sorted(await asyncio.gather(*(add() for _ in range(8)))) == list(range(1, 9))


async def test_a_newer_format_is_refused(memory, other, admin):
    await memory.set("k", 1)
    await admin.execute("UPDATE tfm_meta SET value = '2'")
    for call in (other.get("k"), other.set("k", 2), other.list()):
        with pytest.raises(tf_memory.NewerFormatError):
            await call


async def test_a_missing_table_is_damage_and_not_a_miss(memory, admin):
    await memory.set("k", 1)
    await admin.execute("DROP TABLE tfm_rows")
    for call in (memory.get("k"), memory.set("k", 2)):
        with pytest.raises(tf_memory.CorruptError, match="tfm_rows"):
            await call


async def test_the_roles_of_the_manual(memory, role, admin, clock):
    await memory.set("old", 1, ttl=1)
    clock.advance(1)
    name, location = role()
    reader, writer = from_the_manual("Roles").replace("tf_reader", name).split("\n\n")
    async with tf_memory.open(location, clock=clock) as store:
        tenant = store.tenant("acme")
        with pytest.raises(tf_memory.UnreachableError, match=r"may not read.*SELECT"):
            await tenant.workflow("sync").get("old")
        await admin.execute(reader)
        assert not (await tenant.workflow("sync").get("old")).exists
        assert [entry.key for entry in await tenant.page(View("sync"))] == ["old"]
        assert not (await tenant.summary()).writable
        with pytest.raises(ReadOnlyError, match=r"may not write.*INSERT"):
            await tenant.workflow("sync").set("k", 1)
        await admin.execute(writer.replace("tf_writer", name))
        assert (await tenant.summary()).writable
        await Operator(store, "ana").set(tf_memory.Address("new", "sync", "k"), "1")
        assert (await Operator(store, "ana").undo("new")).applied == 1
        with pytest.raises(ReadOnlyError, match="DELETE on tfm_tenants"):
            await store.drop_tenant("acme")
        await admin.execute(f"GRANT DELETE ON tfm_tenants TO {name}")
        await store.drop_tenant("acme")
        assert await store.tenants() == ["new"]


async def test_a_role_that_may_not_create_the_store_is_told(role):
    async with tf_memory.open(role("REVOKE CREATE ON SCHEMA public FROM PUBLIC")[1]) as store:
        assert not (await store.tenant("acme").catalog()).writable
        with pytest.raises(ReadOnlyError, match="CREATE"):
            await store.tenant("acme").storage.set("k", "v")


async def test_a_schema_that_the_role_may_not_use_does_not_look_empty(memory, role):
    await memory.set("k", 1)
    async with tf_memory.open(role("REVOKE USAGE ON SCHEMA public FROM PUBLIC")[1]) as store:
        with pytest.raises(tf_memory.UnreachableError, match="USAGE"):
            await store.tenant("acme").workflow("sync").get("k")


async def test_a_read_only_setting_is_respected(store, memory, admin):
    await memory.set("k", 1)
    location = f"{store.location}?options=-cdefault_transaction_read_only%3Don"
    async with tf_memory.open(location) as frozen, admin.transaction():
        await admin.execute("SELECT tfm_lock(48389407, '{}', 1000)")
        writing = asyncio.create_task(frozen.tenant("acme").workflow("sync").set("k", 2))
        assert not (await frozen.tenant("acme").catalog()).writable
        await admin.execute("COMMIT; BEGIN")
        with pytest.raises(ReadOnlyError):
            await writing


async def test_each_schema_is_a_store_of_its_own(store, memory, admin):
    await memory.set("k", 1)
    mine = await store._backend.identity("acme")
    async with tf_memory.open(f"{store.location}?search_path=staging") as staging:
        with pytest.raises(tf_memory.NotFoundError, match="search_path"):
            await staging.tenant("acme").storage.set("k", "v")
        await admin.execute("CREATE SCHEMA staging")
        await staging.tenant("globex").storage.set("k", "v")
        assert (await staging.tenants(), await store.tenants()) == (["globex"], ["acme"])
        assert await staging._backend.identity("acme") != mine
    async with tf_memory.open(f"{store.location}?application_name=alias") as alias:
        assert await alias._backend.identity("acme") == mine


async def test_the_longest_names_fit_the_index(store):
    row = Row("v", -(2**63), 2**63 - 1)
    await plant(store, {Ref(LONG[200:1100], LONG * 20): row}, tenant=LONG[:200])
    assert await store._backend.read(LONG[:200], Ref(LONG[200:1100], LONG * 20)) == row
    with pytest.raises(tf_memory.TooLargeError):
        await plant(store, {Ref(LONG, LONG[::-1]): row})


async def test_a_database_in_another_encoding_and_collation_is_exact(postgres_server):
    options = "ENCODING 'LATIN1' LOCALE_PROVIDER icu ICU_LOCALE 'tr' TEMPLATE template0"
    postgres_server.sql(f"CREATE DATABASE turkish {options}")
    async with tf_memory.open(postgres_server.url("turkish")) as store:
        for key in ("😀", "i", "I", "Z"):
            await store.tenant("é").storage.set(key, key)
        assert await store.tenant("é").storage.list() == ["I", "Z", "i", "😀"]
        found = await store.tenant("é").page(View(Space.RECORDS, mentions="i"))
        assert [entry.value for entry in found] == ["I", "i"]


async def test_tenants_come_in_pages(store, monkeypatch):
    monkeypatch.setattr(backend, "_TENANTS_PER_PAGE", 2)
    for name in "abcde":
        await store.tenant(name).storage.set("k", "v")
    assert await store.tenants() == list("abcde")


async def test_a_dump_is_one_snapshot(store, memory):
    await memory.set("k", "before")
    await store.tenant("acme").storage.set("k", "before")
    values = []
    async for items in store._backend.dump("acme"):
        await store.tenant("acme").storage.set("k", "after")
        values += [item.row.value for item in items]
    assert values == ["before", "before"]


async def test_a_version_changes_with_a_commit_that_began_before_it(store, memory, admin):
    await memory.set("k", 1)
    async with admin.transaction():
        await admin.execute("UPDATE tfm_rows SET value = '2'")
        await memory.set("later", 1)
        before = await store.tenant("acme").version()
    assert before not in (None, await store.tenant("acme").version())
    versions = [await store.tenant("acme").version() for _ in range(20)]
    assert len(set(versions)) < 10  # autovacuum may change it now and then


class TestPartitioned(Contract):
    @pytest.fixture
    async def location(self, postgres_location, admin):
        async with tf_memory.open(postgres_location) as store:
            await store.tenant("gone").storage.set("k", "v")
            await admin.execute(from_the_manual("Partitioning"))
            assert await store.tenant("gone").storage.get("k") == "v"
        await admin.execute("TRUNCATE tfm_rows, tfm_tenants")
        assert await admin.fetchval("SELECT count(*) FROM pg_partition_tree('tfm_rows')") > 2
        return postgres_location
