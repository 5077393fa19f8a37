"""Building the demo's store, by replaying its past through the library."""

import asyncio
import os
from functools import partial
from pathlib import Path

import tf_memory
from tf_memory import Address, InputError, Operator, Store
from tf_memory.model.times import DAY, HOUR, MINUTE, SECOND, Clock, system_clock, to_iso
from tf_memory_console.demo import medea_tables
from tf_memory_console.demo import sample_tenants as sample
from tf_memory_console.demo.night import Replay, record_night
from tf_memory_console.demo.sample_records import Records, SampleRecords


async def seed(
    folder: str | os.PathLike[str], clock: Clock = system_clock, recording: Path | None = None
) -> None:
    """Create the tenants in a new or empty folder. The same time gives the same keys and values.

    With `recording`, the last day is recorded there, and a cursor jumps back in its night.
    """
    past = Replay(clock())
    await asyncio.to_thread(_create_files, Path(folder), past.now)
    async with tf_memory.open(
        folder, clock=past, durable=False, recording=recording, master_key=False
    ) as store:
        for size, tenant in enumerate(reversed(sample.SHOPS), 1):
            await _Shop(store, past, tenant).fill(size)
        agent = SampleRecords(sample.AGENT_TENANT, past.now)
        await _store_records(store, sample.AGENT_TENANT, agent.documented(), agent.undocumented())
        await _store_records(
            store,
            sample.STUCK_TENANT,
            SampleRecords(sample.STUCK_TENANT, past.now).documented(),
        )
        await _plant_faults(store, past)
        await _write_history(store, past)
        if recording is None:
            await past.finish()
        else:
            await record_night(store, past)


class _Shop:
    def __init__(self, store: Store, past: Replay, tenant: str) -> None:
        self._tenant, self._past = store.tenant(tenant), past

    async def put(
        self, workflow: str, key: str, value: object, ago: int, ttl: int | None = None
    ) -> None:
        await self._past.do(ago, partial(self._tenant.workflow(workflow).set, key, value, ttl))

    async def fill(self, size: int) -> None:
        now, put = self._past.now, self.put
        stuck = self._tenant.name == sample.STUCK_TENANT
        synced = 6 * HOUR if stuck else 2 * MINUTE
        cursor = sample.cursor(sample.last_page(self._tenant.name))
        await put(sample.ORDER_SYNC, "cursor:orders", cursor, synced, 30 * 3600)
        await put(sample.ORDER_SYNC, "last_synced_at", to_iso(now - synced), synced)
        await put(
            sample.ORDER_SYNC,
            "retry_count",
            7 * stuck,
            medea_tables.FAILED_AGO if stuck else synced,
        )
        await put(sample.ORDER_SYNC, "migrated", True, 90 * DAY)
        rates = '{"currency": "EUR", "shipping": 4.90, "free_above": 50.00}'
        await put(sample.ORDER_SYNC, "rates", rates, 12 * DAY)

        for number in range(8 * size):
            ago = 3 * MINUTE + number * 27 * HOUR // (8 * size - 1)
            await put(
                sample.ALERTS,
                f"alerted:incident:{4730 - number}",
                True,
                ago,
                sample.ONE_DAY,
            )
        for service, left in (("billing", 20), ("search", 45), ("checkout", 240)):
            await put(sample.ALERTS, f"cooldown:{service}", True, (300 - left) * SECOND, 300)

        for days in (3, 1, 0):
            errors = "09:14 timeout calling /v1/orders\n09:52 HTTP 429 from billing"
            ago = days * DAY + MINUTE
            key = f"errors:{to_iso(now - ago)[:10]}"
            await put(sample.DIGEST, key, errors, ago, 2 * sample.ONE_DAY)
        await put(sample.DIGEST, "last_run_at", to_iso(now - 2 * HOUR), 2 * HOUR)

        await put(sample.BUDGET, f"spend:{to_iso(now)[:7]}", f"{61 * size}.40", 35 * SECOND)
        await put(sample.BUDGET, "baseline:kpi", {"p95_ms": 412, "error_rate": 0.004}, 30 * HOUR)
        await put(sample.BUDGET, "processing", True, 39 * SECOND)


def _create_files(folder: Path, now: int) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder", "The demo needs one of its own.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for tenant in sample.SHOPS:
        medea_tables.create_medea_file(folder, tenant, now)


async def _store_records(store: Store, tenant: str, *sources: Records) -> None:
    async with store.tenant(tenant).storage.transaction() as records:
        for source in sources:
            for key, value in source:
                records.set(key, value)


async def _plant_faults(store: Store, past: Replay) -> None:
    acme, globex, initech = (_Shop(store, past, tenant) for tenant in sample.SHOPS)
    await acme.put(sample.ORDER_SYNC, sample.LOCK, True, medea_tables.FAILED_AGO)
    await acme.put(sample.ALERTS, "alerted:incident:3999", True, 41 * DAY)
    await globex.put(sample.DELETED, "cursor:customers", {"page": 88}, 3 * HOUR)
    await globex.put(sample.DELETED, "settings", {"batch": 100}, 12 * DAY)
    await globex.put(sample.INVOICES, "last_invoice", "INV-20817", medea_tables.FAILING_FOR)
    await initech.put(sample.STOCK, "cursor:stock", {"page": 57}, medea_tables.STALLED_FOR)
    await initech.put(sample.PRICES, "price_list", "2026-Q4", medea_tables.DISABLED_FOR)
    await initech.put(sample.BUDGET, "refund_lock", "legal-hold", 16 * DAY)
    client = {"url": "https://billing.example.com", "auth": {"token": "FAKE-DEMO"}, "retries": 3}
    await initech.put(sample.BUDGET, "billing_client", client, 9 * DAY)


async def _write_history(store: Store, past: Replay) -> None:
    support, on_call = Operator(store, "support"), Operator(store, "on-call")
    past.ago = 3 * DAY
    baseline = Address(sample.STUCK_TENANT, sample.BUDGET, "baseline:checkout")
    await on_call.create(baseline, '{"p95_ms":380}', reason="watch the new checkout")
    past.ago = 2 * DAY
    rates = Address(sample.STUCK_TENANT, sample.ORDER_SYNC, "rates")
    raised = '{"currency": "EUR", "shipping": 5.90, "free_above": 50.00}'
    await support.set(rates, raised, reason="the carrier raised its price")
    await past.do(4 * HOUR, partial(on_call.delete, baseline, reason="looks unused"))
    undo = partial(on_call.undo, sample.STUCK_TENANT, reason="the dashboard reads it")
    await past.do(4 * HOUR - 6 * MINUTE, undo)
