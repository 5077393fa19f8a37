"""A program that forks with a store open. Each scenario adds to the key `n`.

Every process prints a dot for each increment that was acknowledged to it.
"""

import asyncio
import atexit
import contextlib
import gc
import multiprocessing
import os
import random
import selectors
import sys
import threading
import time
import warnings

import tf_memory
from tf_memory.api.tenant import gateway_of

warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)


async def add(store, times=1):
    for _ in range(times):
        await store.tenant("acme").workflow("w").increment("n")
        os.write(1, b".")


def wait_for(pid):
    assert os.waitpid(pid, 0)[1] == 0


def outlives_parent(location, how):
    """The child writes before and after its parent, which only read, lets go of the file."""
    inherited = tf_memory.open(location)
    asyncio.run(inherited.tenant("acme").workflow("w").get("n"))
    started, parent_gone = os.pipe(), os.pipe()
    if os.fork():
        os.read(started[0], 1)
        asyncio.run(inherited.close())
        return
    os.close(parent_gone[1])

    async def child(store):
        await add(store, 10)
        os.write(started[1], b"!")
        os.read(parent_gone[0], 1)
        await add(store, 40)

    asyncio.run(child(inherited if how == "inherited" else tf_memory.open(location)))
    os._exit(0)


def child_exits(location, how):
    """The child ends while its parent has writes queued and a snapshot open."""

    async def parent():
        async with tf_memory.open(location) as store:
            tenant = store.tenant("acme")
            await add(store)
            await tenant.storage.set("before", "")
            async with contextlib.aclosing(gateway_of(tenant).dump()) as pages:
                await anext(pages)
                writers = asyncio.gather(*(add(store, 5) for _ in range(4)))
                await asyncio.sleep(0)
                await asyncio.sleep(0)
                if how == "multiprocessing":
                    process = multiprocessing.get_context("fork").Process(
                        target=child, args=[store]
                    )
                    process.start()
                    process.join()
                    assert process.exitcode == 0
                elif pid := os.fork():
                    wait_for(pid)
                else:  # through every `async with` above, and the end of asyncio.run
                    writers.add_done_callback(lambda done: done.exception())
                    sys.exit()
                await writers
                await tenant.storage.set("after", "")
                rest = [item.ref.key async for items in pages for item in items]
            assert rest == ["before"] or not store._backend.atomic
            await add(store, 5)

    def child(store):
        asyncio.run(add(store, 5))
        asyncio.run(store.close())
        gc.collect()

    # Not epoll, which a child shares: asyncio itself would deafen the parent's loop in closing it.
    loop = asyncio.SelectorEventLoop(selectors.PollSelector())
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(parent())


def at_random(location, seed, forks):
    """Threads write and scan, while this one forks children that work and end in every way."""
    chance = random.Random(seed)
    store = tf_memory.open(location, durable=int(seed) % 2 == 0, timeout=60)
    stop = threading.Event()

    async def work():
        while not stop.is_set():
            await asyncio.gather(add(store), store.tenant("acme").summary())
            await add(store, 3)
            tf_memory.Selection([await store.tenant("acme").entry("w", "n")])

    async def briefly():
        async with tf_memory.open(location, timeout=60) as own:
            await add(own)

    def open_and_close():
        while not stop.is_set():
            asyncio.run(briefly())

    jobs = [lambda: asyncio.run(work()), lambda: asyncio.run(work()), open_and_close]
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    children = []
    for _ in range(int(forks)):
        time.sleep(chance.uniform(0, 0.02))
        inherits, end = chance.random() < 0.5, chance.choice([os._exit, sys.exit])
        if not (pid := os.fork()):
            mine = store if inherits else tf_memory.open(location, timeout=60)
            asyncio.run(add(mine, 10))
            gc.collect()
            atexit.register(lambda mine=mine: asyncio.run(mine.close()))
            end(0)
        children.append(pid)
        if len(children) > 3:
            wait_for(children.pop(0))
    stop.set()
    for thread in threads:
        thread.join()
    asyncio.run(store.close())  # while the last children still write
    for pid in children:
        wait_for(pid)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
