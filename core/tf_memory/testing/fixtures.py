"""What the contract's tests share."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

import pytest
import pytest_asyncio

import tf_memory
from tf_memory import Store, WorkflowMemory


@dataclass
class ManualClock:
    """A `clock` for `tf_memory.open` that stands still. It starts at 2026-12-30T12:00:00Z."""

    now: int = 1_798_632_000_000

    def __call__(self) -> int:
        return self.now

    def advance(self, seconds: float) -> None:
        self.now += round(seconds * 1000)


@pytest.mark.asyncio
class Fixtures:
    @pytest.fixture
    def clock(self) -> ManualClock:
        return ManualClock()

    @pytest_asyncio.fixture
    async def store(self, location: str, clock: ManualClock) -> AsyncIterator[Store]:
        async with tf_memory.open(location, clock=clock) as store:
            yield store

    @pytest.fixture
    def memory(self, store: Store) -> WorkflowMemory:
        return store.tenant("acme").workflow("sync")
