"""The gateways that applications write through: they age the journal, and one also writes it."""

from collections.abc import Awaitable, Sequence
from typing import TypeVar

from tf_memory.engine.gateway import Gateway
from tf_memory.engine.loops import Loops
from tf_memory.engine.operations import Operation
from tf_memory.journal.ageing import Upkeep
from tf_memory.journal.recorder import Note, Recorder
from tf_memory.journal.staged import StagedRecorder

T = TypeVar("T")


def recorder(gateway: Gateway, note: Note) -> Recorder:
    return (Recorder if gateway.atomic else StagedRecorder)(gateway, note)


class ApplicationGateway(Gateway):
    """Now and then a write that succeeded starts the journal's upkeep in the background."""

    def __init__(self, loops: Loops, tenant: str, upkeep: Upkeep, *, beside_host: bool) -> None:
        super().__init__(loops, tenant, beside_host=beside_host)
        self._upkeep = upkeep

    def commit(self, operation: Operation[T]) -> Awaitable[T]:
        write = Gateway.commit(self, operation)  # super() would make a write 1% slower
        return write if self._upkeep.is_resting(self.tenant) else self._then_upkeep(write)

    def only_commits(self) -> bool:
        return self._upkeep.is_resting(self.tenant)

    async def _then_upkeep(self, write: Awaitable[T]) -> T:
        result = await write
        if not self._upkeep.is_resting(self.tenant):
            # With no consent, whatever the store's: it is never worth a write beside a host.
            await self._upkeep.start(self.of_tenant(self.tenant))
        return result


class JournaledGateway(ApplicationGateway):
    """Makes each write of a library caller who named an actor an entry of its own."""

    def __init__(
        self, loops: Loops, tenant: str, upkeep: Upkeep, note: Note, *, beside_host: bool
    ) -> None:
        super().__init__(loops, tenant, upkeep, beside_host=beside_host)
        self._plain = self.plain()
        self._note = note

    def only_commits(self) -> bool:
        return False

    def commit(self, operation: Operation[T]) -> Awaitable[T]:
        return self._then_upkeep(recorder(self._plain, self._note).commit(operation))

    async def commit_each(self, steps: Sequence[Operation[T]], *, wait: bool = True) -> list[T]:
        if not wait:  # removing expired keys changes nothing that anyone could see
            return await self._plain.commit_each(steps, wait=False)
        return await self._then_upkeep(recorder(self._plain, self._note).commit_each(steps))
