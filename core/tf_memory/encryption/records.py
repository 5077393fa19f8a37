"""Changing the records of a store's encryption, each by compare-and-swap."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from tf_memory.api.store import Store, gateway_to_all
from tf_memory.engine.gateway import Gateway
from tf_memory.model.errors import InputError
from tf_memory.model.sealed import Encryption, no_key
from tf_memory.sealing.master_key import MasterKey

Change: TypeAlias = Callable[[Encryption | None], Awaitable[Encryption | None]]


async def change_record(gateway: Gateway, change: Change, *, confirm: bool = False) -> bool:
    """That of the gateway's tenant, or with none the store's. False if it was as wanted.

    To `confirm` is to swap it even then, as whoever wrote it may not have seen that through.
    """
    while (new := await change(seen := await gateway.encryption())) != seen or confirm:
        if await gateway.swap_encryption(seen, new):
            break
    return new != seen


async def with_records(stored: Gateway) -> list[str]:
    """The tenants, and those dropped ones whose record outlasts them."""
    return list(dict.fromkeys(await stored.tenants() + await stored.dropped_tenants()))


async def begin(store: Store) -> tuple[Gateway, MasterKey]:
    """What every change of a store's encryption checks first. Gives the store as it is stored."""
    store.choice.require_certain()
    if store.master_key is None:
        raise no_key("No master key was given")
    gateway = gateway_to_all(store).as_stored()
    await gateway.require_store()
    await store.master_key.secret()
    return gateway, store.master_key


def not_encrypted(store: Store) -> InputError:
    return InputError(f"{store.location} is not encrypted", "Nothing was changed.")
