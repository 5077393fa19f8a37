"""What workflow memory and records have in common."""

import copy
import inspect
from collections.abc import Awaitable, Callable
from types import UnionType
from typing import Any, TypeVar, overload

from tf_memory.api import transaction
from tf_memory.api.transaction import Transaction
from tf_memory.engine.gateway import Gateway
from tf_memory.model import values
from tf_memory.model.checks import check_key
from tf_memory.model.errors import InputError, StoreError, quoted
from tf_memory.model.query import whole_item
from tf_memory.model.rows import Ref, Row, Scope, new_tuple
from tf_memory.model.sealed import opened_text
from tf_memory.model.times import KEEP, Expiry
from tf_memory.model.typed_json import load_like

T = TypeVar("T")


class Keys:
    """The keys of one scope in one tenant."""

    def __init__(self, gateway: Gateway, scope: Scope) -> None:
        self._gateway = gateway
        self._scope = scope

    @overload
    async def get_json(self, key: str, default: None = None, *, into: type[T]) -> T | None: ...
    @overload
    async def get_json(self, key: str, default: T, *, into: type[T]) -> T: ...
    @overload
    async def get_json(self, key: str, default: Any = None, *, into: Any = None) -> Any: ...
    async def get_json(self, key: str, default: Any = None, *, into: Any = None) -> Any:
        """The decoded value, or `default`. `into` is a type to restore it as, such as a dataclass.

        Raises InputError if the value is not JSON, or does not fit that type.
        """
        ref = self._ref(key)
        row = await self._gateway.read(ref)
        if row is None or (row.expires_at is not None and await self._has_expired(ref, row)):
            return default
        try:  # as `_convert`, which would make a read 5% slower
            return values.load_json(row.value, into)
        except StoreError as error:
            raise error.at(self._gateway.tenant, ref) from None

    def transaction(self) -> Transaction:
        """For `async with`: several keys change together, or ConflictError is raised."""
        return Transaction(self._gateway, self._scope)

    async def transact(self, work: Callable[[Transaction], Awaitable[T]]) -> T:
        """Run `work` in a transaction, and again whenever another writer got in between.

        Gives what `work` gives. Raises what it raises on keys that are still as it read them, or
        ConflictError after 30 seconds of retries.
        """
        return await transaction.run_with_retries(self._gateway, self._scope, work)

    @overload
    async def update(
        self,
        key: str,
        change: Callable[[T | None], T | Awaitable[T]],
        default: None = None,
        ttl: Expiry = KEEP,
        *,
        into: type[T],
    ) -> T: ...
    @overload
    async def update(
        self,
        key: str,
        change: Callable[[T], T | Awaitable[T]],
        default: T,
        ttl: Expiry = KEEP,
        *,
        into: type[T],
    ) -> T: ...
    @overload
    async def update(
        self,
        key: str,
        change: Callable[[Any], Any],
        default: Any = None,
        ttl: Expiry = KEEP,
        *,
        into: UnionType | None = None,
    ) -> Any: ...
    async def update(
        self,
        key: str,
        change: Callable[[Any], Any],
        default: Any = None,
        ttl: Expiry = KEEP,
        *,
        into: Any = None,
    ) -> Any:
        """Replace a JSON value by `change(value)`, losing no other write. Gives the new value.

        `change` may be async, and is called again if the key changed meanwhile. It gets the value
        as the type `into`, else in the types of `default`, such as a Decimal or a dataclass. Raises
        as `transact` does, and InputError if the key holds no JSON that those types can hold.
        """
        if not callable(change):
            raise InputError(f"{quoted(change)} is not a function", "To store a value, call set.")

        async def work(keys: Transaction) -> Any:
            if (text := await keys.get(key)) is None:
                value = change(copy.deepcopy(default))
            else:
                value = change(self._convert(self._ref(key), load_like, text, default, into))
            if inspect.isawaitable(value):
                value = await value
            keys.set_json(key, value, ttl)
            return value

        return await self.transact(work)

    def _ref(self, key: str) -> Ref:
        if type(key) is not str or not key.isascii():
            with self._gateway.error_context():
                check_key(key)
            key = str.__str__(key)  # the text of a StrEnum member
        return new_tuple(Ref, (self._scope, key))

    async def _has_expired(self, ref: Ref, row: Row) -> bool:
        if expired := row.expired(self._gateway.now()):
            await self._gateway.clean_up([whole_item(ref, row)])
        return expired

    def _text(self, ref: Ref, row: Row) -> str:
        value = row[0]
        return value if type(value) is str else self._convert(ref, opened_text, value)

    def _convert(self, ref: Ref, convert: Callable[..., T], *arguments: Any) -> T:
        try:
            return convert(*arguments)
        except StoreError as error:
            raise error.at(self._gateway.tenant, ref) from None
