"""Records: strings under `namespace:rest` keys, with no TTL."""

import builtins
from typing import Protocol, runtime_checkable

from tf_memory.api.clearing import delete_all
from tf_memory.api.keys import Keys
from tf_memory.engine import operations
from tf_memory.engine.gateway import Gateway
from tf_memory.model import values
from tf_memory.model.errors import InputError
from tf_memory.model.query import Query
from tf_memory.model.rows import Space


@runtime_checkable
class StorageProvider(Protocol):
    """The five calls that an application needs to keep records. Depend on this."""

    async def get(self, key: str) -> str | None:
        """The text under the key, or None."""

    async def set(self, key: str, value: str) -> None:
        """Store the text under the key."""

    async def delete(self, key: str) -> object:
        """Remove the key, if it is there."""

    async def list(self, prefix: str = "") -> builtins.list[str]:
        """The keys that start with the prefix."""

    async def clear(self) -> None:
        """Remove every key."""


class Records(Keys):
    """A tenant's records: its `StorageProvider`, with JSON helpers and transactions besides.

    Any call can raise a StoreError if the store is busy, unreachable, read-only or damaged.
    """

    def __init__(self, gateway: Gateway) -> None:
        super().__init__(gateway, Space.RECORDS)

    async def get(self, key: str) -> str | None:
        """The text under the key, or None."""
        row = await self._gateway.read(ref := self._ref(key))
        return None if row is None else self._text(ref, row)

    async def set(self, key: str, value: str) -> None:
        """Store the text exactly. Raises InputError if it is no text, TooLargeError past 64 MB."""
        ref = self._ref(key)
        if not isinstance(value, str):
            problem = f"A record must be text, not {type(value).__name__}"
            raise InputError(problem, "Use set_json.").at(self._gateway.tenant, ref)
        text = self._convert(ref, values.encode, value)
        await self._gateway.commit(operations.put(ref, text, None))

    async def delete(self, key: str) -> bool:
        """Remove the record. Gives whether there was one."""
        return (await self._gateway.commit(operations.delete(self._ref(key)))).written

    async def list(self, prefix: str = "") -> builtins.list[str]:
        """The keys that start with exactly this text, in the order of their bytes."""
        query = Query(Space.RECORDS, self._ref(prefix).key, preview=0, limit=2000)
        return [item.ref.key async for items in self._gateway.pages(query) for item in items]

    async def clear(self) -> None:
        """Delete every record of the tenant, in short batches. Workflow memory stays.

        If it raises, as HostRunningError does when Triggerfish starts, earlier batches stay
        deleted, and the error says how many records that is.
        """
        await delete_all(self._gateway, [Space.RECORDS])

    async def set_json(self, key: str, value: object) -> None:
        """Store the value as JSON, with datetimes in UTC. InputError if JSON cannot hold it."""
        await self.set(key, self._convert(self._ref(key), values.dump_json, value))

    def __repr__(self) -> str:
        return f"<Records of tenant {self._gateway.tenant!r}>"
