"""The backend's own part of the contract: exact rows, in order, by the page."""

import hashlib
import itertools
from dataclasses import replace

from tf_memory import Count, Order, Ref, Row, Space, Store
from tf_memory.api.tenant import gateway_of
from tf_memory.engine import operations
from tf_memory.engine.operations import NOTHING, Operation
from tf_memory.model.query import Query, whole_item
from tf_memory.model.rows import to_text
from tf_memory.testing.clock import ManualClock
from tf_memory.testing.fixtures import Fixtures

BROKEN = to_text(b"a\xffb")
LONG = "".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(150))
KEYS = [
    *("", " ", "A", "a", "a ", "a\0", "a\0b", "a%", "a_", "a/", "a/../b", "a//b", "a\\b", "a[1]"),
    *(".", "..", "ab", "z", "é", "e\u0301", "\uffff", "😀", "\n", "%2F", BROKEN),
    *(LONG, LONG + "a", LONG[:-1] + "~"),
]
VALUES: list[str | bytes] = ["", "ok", "a\0b", " é 😀 ", "1.10", BROKEN, b"\x00\xff", b"", b"ok"]


def awkward_rows(now: int) -> dict[Ref, Row]:
    rows = {}
    for n, key in enumerate(KEYS):
        value = VALUES[n % len(VALUES)]
        rows[Ref(Space.RECORDS, key)] = Row(value)
        workflow = ["w", "w", "W", "w/x", "w\0", "records"][n % 6]
        rows[Ref(workflow, key)] = Row(value, now - n % 4, [None, now, now + 1, 2**62][n % 4])
    return rows


async def plant(store: Store, rows: dict[Ref, Row], tenant: str = "acme") -> None:
    steps = [operations.write_exactly(ref, row) for ref, row in rows.items()]
    await gateway_of(store.tenant(tenant)).commit_each(steps)


async def dumped(store: Store, tenant: str = "acme") -> dict[Ref, Row]:
    pages = gateway_of(store.tenant(tenant)).dump()
    return {item.ref: item.row async for items in pages for item in items}


class RowContract(Fixtures):
    async def test_a_missing_tenant_is_empty_and_stays_missing(self, store: Store) -> None:
        tenant = store.tenant("nobody")
        assert await tenant.storage.get("k") is None
        assert await tenant.storage.list() == []
        assert not await tenant.workflow("w").delete("k")
        assert (await tenant.summary()).workflows == ()
        assert await dumped(store, "nobody") == {}
        assert await store.tenants() == []

    async def test_tenants_are_apart_and_sorted(self, store: Store) -> None:
        names = ["B", "a", "a b", "a%20b", "a.b", "ab", "é"]
        for name in reversed(names):
            await store.tenant(name).storage.set("k", name)
        assert await store.tenants() == names
        assert [await store.tenant(name).storage.get("k") for name in names] == names

    async def test_rows_are_exact(self, store: Store, clock: ManualClock) -> None:
        rows = awkward_rows(clock.now)
        await plant(store, rows)
        gateway = gateway_of(store.tenant("acme"))
        assert {ref: await gateway.read(ref) for ref in rows} == await dumped(store) == rows
        deleted = await gateway.commit_each([operations.write_exactly(r, None) for r in rows])
        assert all(deleted)
        assert await dumped(store) == {}

    async def test_queries_agree_with_the_reference(self, store: Store, clock: ManualClock) -> None:
        rows = awkward_rows(clock.now)
        await plant(store, rows)
        items = [whole_item(ref, row) for ref, row in rows.items()]
        scopes: list[str | Space] = ["w", Space.WORKFLOWS, Space.RECORDS]
        queries = [
            Query(scope, order=order, reverse=reverse)
            for scope, order, reverse in itertools.product(scopes, Order, (False, True))
        ]
        for scope in scopes:
            prefixes = ["a", "a\0", "a%", "a_", "a/", "A", "\uffff", LONG[:3000], LONG, "none"]
            queries += [Query(scope, prefix) for prefix in prefixes]
            queries += [Query(scope, contains=text) for text in ("A", "%", "\0B", "\\", "00", "é")]
            queries += [Query(scope, mentions=text) for text in ("OK", "\0", "😀", "A/", "377")]
            queries += [Query(scope, contains=text, folded=True) for text in ("É", "\0b")]
            queries += [Query(scope, mentions="OK", folded=True, preview=2)]
            queries += [Query(scope, expired_by=clock.now), Query(scope, "a", reverse=True)]
            queries += [Query(scope, preview=size) for size in (0, 2)]
        gateway = gateway_of(store.tenant("acme"))
        for query in queries:
            expected = query.select(items).items
            found = [i async for page in gateway.pages(replace(query, limit=7)) for i in page]
            assert found == expected, query
            assert await gateway.count(query) == query.tally(items, clock.now), query
            if expected:
                rest = replace(query, after=expected[len(expected) // 2])
                assert await gateway.count(rest) == rest.tally(items, clock.now), rest

    async def test_workflows_are_counted(self, store: Store, clock: ManualClock) -> None:
        now = clock.now
        rows = {Ref("b", "1"): Row("", now, now), Ref("b", "2"): Row("", now, now + 1)}
        await plant(store, rows | {Ref("a", ""): Row("", now), Ref(Space.RECORDS, "r"): Row("")})
        gateway = gateway_of(store.tenant("acme"))
        assert await gateway.workflows() == ["a", "b"]
        assert await gateway.count_by_workflow() == {"a": Count(1), "b": Count(2, 1)}

    async def test_listing_goes_past_a_thousand_keys(self, store: Store) -> None:
        keys = [f"n:{n:04}" for n in range(1050)]
        await plant(store, {Ref(Space.RECORDS, key): Row("") for key in keys})
        assert await store.tenant("acme").storage.list("n:") == keys
        assert await store.tenant("acme").namespaces() == {"n": 1050}

    async def test_a_page_is_bounded_in_bytes(self, store: Store) -> None:
        await plant(store, {Ref(Space.RECORDS, f"{n}"): Row("x" * 1_100_000) for n in range(4)})
        page = await gateway_of(store.tenant("acme")).scan(Query(Space.RECORDS))
        assert (len(page.items), page.more) == (2, True)

    async def test_a_commit_reads_its_prefixes(self, store: Store) -> None:
        keys = ("a:1", "a:2", "b:1")
        await plant(store, {Ref(Space.RECORDS, key): Row(key) for key in keys})
        own, prefix = Ref(Space.RECORDS, "x"), Ref(Space.RECORDS, "a:")
        look = Operation((own,), lambda rows, _: (NOTHING, dict(rows)), (prefix,))
        assert await gateway_of(store.tenant("acme")).commit(look) == {
            own: None,
            Ref(Space.RECORDS, "a:1"): Row("a:1"),
            Ref(Space.RECORDS, "a:2"): Row("a:2"),
        }

    async def test_a_version_never_hides_a_change(self, store: Store) -> None:
        tenant = store.tenant("acme")
        await tenant.storage.set("k", "1")
        before = await tenant.version()
        await tenant.storage.set("k", "2")
        assert before is None or await tenant.version() != before
