"""Changing the records of a store's encryption, each by compare-and-swap."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeAlias

from tf_memory.api.store import Store, gateway_to_all
from tf_memory.engine.gateway import Gateway
from tf_memory.model.errors import InputError
from tf_memory.model.sealed import Encryption, no_key
from tf_memory.sealing.master_key import MasterKey

Change: TypeAlias = Callable[[Encryption | None], Awaitable[Encryption | None]]


async def change_record(gateway: Gateway, change: Change) -> bool:
    """That of the gateway's tenant, or with none the store's. False if it was as wanted."""
    while (new := await change(seen := await gateway.encryption())) != seen:
        if await gateway.swap_encryption(seen, new):
            return True
    return False


async def begin(store: Store) -> tuple[Gateway, MasterKey]:
    """What every change of a store's encryption checks first. Gives the store as it is stored."""
    store.choice.require_certain()
    if store.master_key is None:
        raise no_key("No master key was given")
    gateway = gateway_to_all(store).as_stored()
    await gateway.require_store()
    await store.master_key.secret()
    return gateway, store.master_key


def require_apart(master: MasterKey, gateway: Gateway) -> None:
    if master.source is not None and master.source.kind == "file":
        key = Path(os.path.realpath(master.source.where))
        if key.is_relative_to(gateway.store_origin()):
            raise InputError(
                f"{key} is inside the store, so whoever has the data would have its key",
                "Move it out, best to another disk or a vault.",
            )


def not_encrypted(store: Store) -> InputError:
    return InputError(f"{store.location} is not encrypted", "Nothing was changed.")
