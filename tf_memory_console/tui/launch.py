"""Starting the console: what was named is checked before the screen opens."""

import asyncio
import contextlib
import gc
import os
import signal
import sys
import tempfile
from pathlib import Path

import tf_memory
from tf_memory import Address, BusyError, MissingKeyError, Store
from tf_memory.retention import Policy
from tf_memory.times import system_clock
from tf_memory_console.tui.paging import Kind, Place, peek, place_of, tenant_place


def run_console(
    location: str | os.PathLike[str] | None,
    *,
    read_only: bool = False,
    policy: Policy | None = None,
    live: bool = False,
    tenant: str | None = None,
    workflow: str | None = None,
    key: str | None = None,
) -> None:
    """Raises StoreError for a wrong start. With no location it opens Triggerfish's database."""

    async def run() -> None:
        store = tf_memory.open(location, read_only=read_only)
        try:
            if location is not None:
                await store.require_exists()
            start = await find_start(store, tenant, workflow, key)
            await _show(store, *start, policy=policy, live=live)
        finally:
            await store.close()

    asyncio.run(run())


def run_demo(*, read_only: bool = False) -> None:
    from tf_memory_console import demo

    async def run(folder: Path) -> None:
        await demo.seed(folder, system_clock)
        async with tf_memory.open(folder, durable=False) as engine:
            traffic = asyncio.create_task(demo.traffic(engine))
            try:
                await _show(tf_memory.open(folder, read_only=read_only), title="demo")
            finally:
                traffic.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await traffic

    with tempfile.TemporaryDirectory(prefix="tf-memory-demo-") as folder:
        asyncio.run(run(Path(folder)))


async def find_start(
    store: Store, tenant: str | None, workflow: str | None, key: str | None
) -> tuple[Place, Address | None]:
    if tenant is None and workflow is None and key is None:
        if os.path.isfile(store.location):  # noqa: ASYNC240 - nothing else is running yet
            with contextlib.suppress(BusyError):  # the console waits for a lock by itself
                await (await store.find_tenant()).catalog()
        return Place(), None
    handle = await store.find_tenant(tenant)
    id = None if workflow is None else await handle.find_workflow(workflow)
    if key is None:
        return tenant_place(handle.name) if id is None else Place(
            Kind.MEMORY, handle.name, id
        ), None
    address = Address(handle.name, id, key)
    if await peek(handle, address) is None:
        hint = "Check its name." if id else "Without --workflow, a key is a record's."
        raise MissingKeyError("There is no such key", hint).at(handle.name, address.ref)
    return place_of(address), address


async def _show(
    store: Store,
    place: Place | None = None,
    key: Address | None = None,
    *,
    policy: Policy | None = None,
    live: bool = False,
    title: str | None = None,
) -> None:
    gc.disable()  # what is imported lives to the end, so searching it for garbage only costs time
    from tf_memory_console.tui.app import Console
    from tf_memory_console.tui.session import Session

    gc.freeze()
    gc.enable()
    session = Session(store, policy=policy, live=live, title=title)
    app = Console(session, place, key, dark=os.environ.get("TF_MEMORY_THEME") != "light")
    if sys.platform != "win32":  # leave as q does: finish the writes and restore the terminal
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
    await app.run_async()
    if app.return_code:
        raise SystemExit(app.return_code)
