"""Giving back the space of what was removed, so that no trace of it stays in the store's files."""

from collections.abc import Iterable

from tf_memory.admin.bulk import Bulk, Meter, Progress, Report
from tf_memory.api.store import Store
from tf_memory.engine.gateway import Gateway
from tf_memory.journal import ageing
from tf_memory.model.remains import UntilCompacted


async def compact(store: Store, tenant: str | None, progress: Progress | None) -> Report:
    from tf_memory.recording.erasure import Forgetting

    async def work(gateway: Gateway) -> None:
        if standby is None:  # else its journal ages in its source
            await ageing.trim(gateway)
        if not gateway.compacts_all_tenants or gateway.tenant == names[-1]:
            bulk.note_remains(await gateway.compact())
        bulk.note_remains(await Forgetting(gateway).finish(catching_up=True))
        bulk.report.applied += 1
        bulk.meter.advance(1)

    await store.require_exists()
    standby = await store.standby()
    names = await store.tenants() if tenant is None else [(await store.find_tenant(tenant)).name]
    # With 0 keys for each tenant, a running host fails its own tenant and not the whole job.
    bulk = Bulk(store, dict.fromkeys(names, 0), False, None)
    bulk.meter = Meter(progress, len(names))
    return await bulk.run(work)


def compacting_helps(remains: Iterable[str]) -> bool:
    """Whether `Operator.compact` can remove some of the `remains` of a receipt or a report."""
    return any(isinstance(sentence, UntilCompacted) for sentence in remains)
