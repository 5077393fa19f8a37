"""A process that writes until it is killed, and prints a line for each call that returned."""

import asyncio
import io
import itertools
import json
import sys

import tf_memory
from tf_memory import Operator, Selection, View, retention, transfer

KEYS = [f"k{n:03}" for n in range(450)]  # more than two batches


def due_records(count):
    """Lineage records with an index each, so old that a purge takes them all."""
    record = json.dumps({"origin": {"accessed_at": "2020-01-01T00:00:00.000Z"}})
    for n in range(count):
        yield f"lineage:{n:04}", record
        yield f"lineage-session:s:{n:04}", f"{n:04}"


async def single_writes(store, tenant):
    await tenant.workflow("w").increment("n")


async def transactions(store, tenant):
    async def add_to_all(keys):
        total = await keys.get_json("n", 0) + 1
        for key in ("n", *KEYS[:20]):
            keys.set(key, total)

    await tenant.workflow("w").transact(add_to_all)


async def bulk_changes(store, tenant):
    chosen = Selection([entry async for entry in tenant.entries(View("w"))])
    await Operator(store).delete_all(chosen)
    await Operator(store).undo(tenant.name)


async def imports(store, tenant, rounds=itertools.count()):  # noqa: B008
    value = str(next(rounds))
    lines = (
        json.dumps({"tenant": tenant.name, "workflow": "w", "key": key, "value": value})
        for key in KEYS
    )
    with await transfer.plan_import(store, io.BytesIO("\n".join(lines).encode())) as plan:
        await plan.apply(Operator(store), replace=True)


async def purges(store, tenant):
    await retention.purge(Operator(store), await retention.plan_purge(tenant, retention.Policy()))


async def main(location, job, durable):
    async with tf_memory.open(location, durable=durable == "True") as store:
        tenant = store.tenant("acme")
        await tenant.storage.set("ready", "")
        while True:
            print(flush=True)
            await globals()[job](store, tenant)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
