"""Wrote the files beside it, in an empty folder; the paths in them were then replaced.

They pin format 2: never write them anew.
"""

import asyncio
import os

import tf_memory
from tf_memory import Address, Operator, transfer
from tf_memory.past import Recorder
from tf_memory.testing import ManualClock


async def main():
    os.environ["FAKE_KEY"] = "a1" * 32
    clock, key = ManualClock(), "env:FAKE_KEY"
    async with tf_memory.open(
        "tenants/", clock=clock, master_key=key, recording="recording"
    ) as store:
        tenant = store.tenant("acme")
        await tenant.workflow("sync").set("cursor", '{"page":1}', ttl=3600)
        await tenant.storage.set("sessions:Köln", "")
        async with Recorder(store) as recorder:
            await recorder.once()
        await Operator(store, "on-call").set(Address("acme", "sync", "cursor"), '{"page":0}')
        await transfer.backup(store, "backup")


if __name__ == "__main__":
    asyncio.run(main())
