import contextlib
import subprocess
from pathlib import Path

import tf_memory
from tf_memory import Operator, Ref, Row, encryption
from tf_memory.api.tenant import gateway_of
from tf_memory.engine.operations import write_exactly
from tf_memory.model.rows import Space

PLANTED = "planted-in-the-clear"


async def fill(store, name="default"):
    tenant = store.tenant(name)
    memory = tenant.workflow("sync")
    await memory.set("cursor", {"page": PLANTED})
    await memory.set("flag", PLANTED, ttl=60)
    await memory.set("empty", "")
    await memory.set("long", f"{PLANTED} ü" * 2000)
    await tenant.storage.set("sessions:1", PLANTED)
    odd = {
        Ref("w\udcff", "k\0\udcfe"): Row("\udcff", 5),
        Ref(Space.RECORDS, "blob"): Row(b"\0\xff"),
    }
    await gateway_of(tenant).commit_each([write_exactly(*each) for each in odd.items()])
    await Operator(store, "on-call").set(await tenant.entry("sync", "cursor"), f"{PLANTED} again")


async def every_row(store, *, as_stored=False):
    rows = {}
    for name in await store.tenants():
        gateway = gateway_of(store.tenant(name))
        async with contextlib.aclosing((gateway.as_stored() if as_stored else gateway).dump()) as d:
            async for items in d:
                rows |= {(name, ref): row for ref, row, _ in items}
    return rows


async def rows_at(location, master_key=None, **options):
    async with tf_memory.open(location, master_key=master_key) as store:
        return await every_row(store, **options)


async def run(job, location, master_key, *arguments, **options):
    async with tf_memory.open(location, master_key=master_key) as store:
        return await getattr(encryption, job)(store, *arguments, **options)


def files_with(text, folder):
    """In another process: to close a database here would drop the locks of our connections."""
    found = subprocess.run(
        ["grep", "-rlF", "-e", text, folder], capture_output=True, text=True, check=False
    )
    assert found.returncode in (0, 1) or "No such file" in found.stderr, found.stderr
    return [Path(line) for line in found.stdout.splitlines()]
