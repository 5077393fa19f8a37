import pytest

import tf_memory


@pytest.fixture
async def other(tmp_path, clock):
    """A second empty folder of tenants."""
    async with tf_memory.open(tmp_path / "other", clock=clock, timeout=0.3) as store:
        yield store


@pytest.fixture
async def any_store(any_location, clock):
    async with tf_memory.open(any_location, clock=clock) as store:
        yield store
