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
