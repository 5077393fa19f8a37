"""Long listings by age, size and expiry."""

import pytest

import tf_memory
from tf_memory import Glob, Order, Ref, Row, Space, State, View
from tf_memory.api.browsing import pages_of
from tf_memory.api.tenant import gateway_of
from tf_memory.engine import sorting
from tf_memory.engine.gateway import Gateway
from tf_memory.testing.rows import plant

ORDERS = [Order.UPDATED, Order.SIZE, Order.EXPIRES]


@pytest.fixture(autouse=True)
def _short_runs(monkeypatch):
    for name, value in {"_RUN_BYTES": 4000, "_ROWS_PER_READ": 13, "_BLOCKS_PER_RUN": 3}.items():
        monkeypatch.setattr(sorting, name, value)
    monkeypatch.setattr(sorting, "_LONG_BYTES_AT_ONCE", 8000)


async def listed(tenant, view, **how):
    return [e async for page in pages_of(gateway_of(tenant), view, **how) for e in page]


async def test_they_are_in_the_order_that_the_backend_gives(any_location, clock):
    values = ["", "é", b"\xff\0", "\udcff", "x" * 5000, "some words"]
    rows = {
        Ref("wé"[n % 2], "kü\udc80"[n % 3] + str(n)): Row(
            values[n % 6], n % 5, clock.now + n % 7 - 3 if n % 4 else None
        )
        for n in range(30)
    }
    rows |= {Ref(Space.RECORDS, f"r{n}"): Row(values[n % 6]) for n in range(9)}
    views = [View(Space.WORKFLOWS, order=o, reverse=r) for o in ORDERS for r in (False, True)]
    views += [
        View(Space.RECORDS, order=Order.SIZE, reverse=True),
        View("w", order=Order.UPDATED, state=State.LIVE, glob=Glob("?*?")),
        View(Space.WORKFLOWS, order=Order.UPDATED, mentions="XX"),
    ]
    async with tf_memory.open(any_location, clock=clock) as store:
        await plant(store, rows)
        tenant = store.tenant("acme")
        for number, view in enumerate(views):
            preview = (None, None, 3)[number % 3]
            at_once = await listed(tenant, view, preview=preview)
            assert len(at_once) > 4
            assert await listed(tenant, view, limit=4, preview=preview) == at_once


@pytest.mark.parametrize("order", ORDERS)
async def test_the_backend_sorts_once_however_long_the_listing(store, order, monkeypatch):
    await plant(store, {Ref("w", f"k{n}"): Row("x" * (n % 9), n % 50) for n in range(1600)})
    orders, scan = [], Gateway.scan
    monkeypatch.setattr(Gateway, "scan", lambda self, q: orders.append(q.order) or scan(self, q))
    assert len([e async for e in store.tenant("acme").entries(View("w", order=order))]) == 1600
    assert orders.count(order) == 1


async def test_a_long_value_that_changes_before_its_turn_is_given_as_it_is_then(store):
    await plant(store, {Ref("w", f"k{n}"): Row("x" * 5000, n) for n in range(6)})
    tenant = store.tenant("acme")
    pages = pages_of(gateway_of(tenant), View("w", order=Order.UPDATED), limit=2)
    assert [e.key for _ in range(2) for e in await anext(pages)] == ["k0", "k1", "k2", "k3"]
    await tenant.workflow("w").delete("k4")
    await tenant.workflow("w").set("k5", "new")
    assert [(e.key, e.text, e.size) async for page in pages for e in page] == [("k5", "new", 3)]
