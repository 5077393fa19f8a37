"""Simulated workflows. They use the library as a real one would."""

import asyncio
import contextlib
import itertools
from decimal import Decimal
from pathlib import Path

from tf_memory import BusyError, ConflictError, InputError, Store, Tenant
from tf_memory.model.times import to_iso
from tf_memory_console.demo import sample_tenants as sample
from tf_memory_console.demo.medea_tables import record_success

_ERRORS = ("timeout calling /v1/orders", "HTTP 429 from billing", "no price for one item")


async def traffic(store: Store, *, pause: float = 0.5) -> None:
    """Run one workflow after another until cancelled, `pause` seconds apart."""
    jobs = itertools.product((_sync_orders, _count_spend, _alert, _note_error), sample.SHOPS)
    for run, (job, tenant) in enumerate(itertools.cycle(jobs)):
        await asyncio.sleep(pause)
        # An operator may have put anything in a key: that fails this run and no other.
        with contextlib.suppress(InputError, BusyError, ConflictError):
            if await job(store.tenant(tenant), store.now(), run):
                folder, workflow = Path(store.location), sample.ORDER_SYNC
                await asyncio.to_thread(record_success, folder, tenant, workflow, store.now())


async def _sync_orders(tenant: Tenant, now: int, run: int) -> bool:
    """Gives whether it ran: where the lock is stuck it only counts retries, until that is gone."""
    if tenant.name == sample.JUMPED_TENANT:
        return False  # a write every few seconds would refuse the rewind of its cursor, or the undo
    memory = tenant.workflow(sample.ORDER_SYNC)
    if (await memory.set(sample.LOCK, True, ttl=60, if_absent=True)).old_value is not None:
        await memory.increment("retry_count")
        return False
    try:
        await memory.update("cursor:orders", _next_page, default={"page": 0})
        await memory.set("last_synced_at", to_iso(now))
        await memory.set("retry_count", 0)
    finally:
        await memory.delete(sample.LOCK)
    return True


def _next_page(cursor: object) -> object:
    if not isinstance(cursor, dict) or not isinstance(cursor.get("page"), int):
        return cursor
    return cursor | {"page": cursor["page"] + 1, "after": f"ord_{(cursor['page'] + 1) * 50}"}


async def _count_spend(tenant: Tenant, now: int, run: int) -> None:
    cents = Decimal(3 + run % 17).scaleb(-2)
    await tenant.workflow(sample.BUDGET).increment(f"spend:{to_iso(now)[:7]}", cents)


async def _alert(tenant: Tenant, now: int, run: int) -> None:
    memory = tenant.workflow(sample.ALERTS)
    if (await memory.set("cooldown:billing", True, ttl=30, if_absent=True)).changed:
        await memory.set(f"alerted:incident:{4731 + run // 12}", True, ttl=sample.ONE_DAY)


async def _note_error(tenant: Tenant, now: int, run: int) -> None:
    memory, time = tenant.workflow(sample.DIGEST), to_iso(now)
    if run % 5 == 0:
        line = f"{time[11:16]} {_ERRORS[run // 5 % len(_ERRORS)]}"
        await memory.append(f"errors:{time[:10]}", line, ttl=2 * sample.ONE_DAY)
    await memory.set("last_run_at", time)
