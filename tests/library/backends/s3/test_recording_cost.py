"""Finding changes on S3 asks sparingly."""

import asyncio

import tf_memory
from tf_memory import Ref, Space
from tf_memory.api.store import gateway_to_all
from tf_memory.engine.scanner import Scanner
from tf_memory.past import Recorder


async def test_a_pass_lists_and_fetches_only_what_has_changed(
    s3_location, memory, proxy, clock, tmp_path
):
    for key in "abc":
        await memory.set(key, 1)
    apart = tf_memory.open(s3_location, clock=clock, recording=tmp_path / "recording")
    async with apart, Recorder(apart) as recorder:
        await recorder.once()
        proxy.tally()
        await recorder.once()
        assert proxy.tally() == {"LIST": 2}
        await memory.set("a", 2)
        proxy.tally()
        assert (await recorder.once()).changes == 1
        assert proxy.tally() == {"LIST": 5, "GET": 1}


async def test_it_rests_two_seconds_for_each_listing(store, memory, proxy, monkeypatch):
    await memory.set("a", 1)
    scanner = Scanner(gateway_to_all(store), None, [Ref(Space.WORKFLOWS, "")], every=0.1)
    for failures in ([None], []):
        proxy.tally()
        scanner.list_again()
        assert [tenant.failure async for tenant in scanner.round()] == failures
    with monkeypatch.context() as patch:
        patch.setattr(asyncio, "sleep", lambda _, sleep=asyncio.sleep: sleep(0))
        await scanner.rest()
    assert scanner.pause == 2 * proxy.tally()["LIST"] == 4
