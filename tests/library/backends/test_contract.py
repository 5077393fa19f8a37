import asyncio
import sys

import pytest

from tf_memory.testing import Contract


class TestContract(Contract):
    @pytest.fixture
    def location(self, any_location):
        return any_location


class TestEncryptedContract(TestContract):
    @pytest.fixture(autouse=True)
    def _encrypted(self, master_key, monkeypatch):
        monkeypatch.setenv("TF_MEMORY_MASTER_KEY", master_key)


if sys.version_info >= (3, 12):

    class TestContractWithEagerTasks(TestContract):
        @pytest.fixture(autouse=True)
        async def _eager(self):
            asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)


class TestReleasedBackend(Contract):
    @pytest.fixture
    def location(self, tmp_path, monkeypatch):
        (info := tmp_path / "third_party-1.dist-info").mkdir()
        (info / "entry_points.txt").write_text(
            "[tf_memory.backends]\nthird = tests.library.backends.released_backend:MemoryBackend"
        )
        monkeypatch.syspath_prepend(tmp_path)
        return "third://"
