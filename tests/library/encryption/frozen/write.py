"""Wrote the files beside it, in an empty folder. They pin format 2: never write them anew."""

import asyncio
import os

import tf_memory
from tf_memory import Address, Operator, transfer
from tf_memory.testing import ManualClock


async def main():
    os.environ["FAKE_KEY"] = "a1" * 32
    async with tf_memory.open("tenants/", clock=ManualClock(), master_key="env:FAKE_KEY") as store:
        tenant = store.tenant("acme")
        await tenant.workflow("sync").set("cursor", '{"page":1}', ttl=3600)
        await tenant.storage.set("sessions:Köln", "")
        await Operator(store, "on-call").set(Address("acme", "sync", "cursor"), '{"page":0}')
        await transfer.backup(store, "backup")


if __name__ == "__main__":
    asyncio.run(main())
