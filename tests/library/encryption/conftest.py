import pytest

import tf_memory
from tests.library.encryption.support import fill


@pytest.fixture(params=["sqlite", "sqlite_file", "postgres", "s3"])
def location(request, _own_environment, master_key):
    return request.getfixturevalue(f"{request.param}_location")


@pytest.fixture
def sqlite_file_location(tmp_path):
    return str(tmp_path / "state.db")


@pytest.fixture
async def plain(location, clock):
    """Where a plain store has one of everything."""
    async with tf_memory.open(location, clock=clock) as store:
        await fill(store)
    return location


@pytest.fixture
async def two(sqlite_location, clock):
    """A plain folder with two such tenants."""
    async with tf_memory.open(sqlite_location, clock=clock) as store:
        for name in ("acme", "globex"):
            await fill(store, name)
    return sqlite_location
