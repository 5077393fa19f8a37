"""What a confirmation must say before a change to keys that a host caches or that guard access."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field

from tf_memory.browsing import Address, Entry, namespace_of
from tf_memory.errors import quoted
from tf_memory.gateway import chunks
from tf_memory.hosts import triggerfish
from tf_memory.hosts.triggerfish_cautions import CAUTIONS, SAFE_WHEN_DUE
from tf_memory.masking import mask_key
from tf_memory.tenant import Tenant

_KEYS_NAMED = 3
_KEYS_PER_TURN = 500


@dataclass(slots=True)
class _Keys:
    named: list[str] = field(default_factory=list)
    count: int = 0

    def add(self, key: str) -> None:
        self.count += 1
        if len(self.named) < _KEYS_NAMED:
            self.named.append(quoted(mask_key(key)))

    def __str__(self) -> str:
        others = self.count - len(self.named)
        return ", ".join(self.named) + (f" and {others:,} more" if others else "")


async def cautions(
    tenant: Tenant, addresses: Iterable[Address | Entry], *, deleting: bool, purging: bool = False
) -> list[str]:
    """A sentence for each kind of key concerned. Addresses of other tenants are passed over.

    `purging` is for a purge's plan: it leaves out the dangers that the rules have excluded.
    There are none for a SQLite file that is not Triggerfish's. On a server that cannot be known.
    """
    concerned: dict[str, _Keys] = {}
    for some in chunks(addresses, _KEYS_PER_TURN):
        for address in some:
            is_ours = address.tenant == tenant.name and address.workflow is None
            if purging and namespace_of(address.key) in SAFE_WHEN_DUE:
                continue
            if is_ours and (text := _text(address.key, deleting)):
                concerned.setdefault(text, _Keys()).add(address.key)
        await asyncio.sleep(0)
    if not concerned or not await _may_be_triggerfish(tenant):
        return []
    return [f"{keys}: {text}" for text, keys in concerned.items()]


def _text(key: str, deleting: bool) -> str:
    for caution in CAUTIONS:
        if caution.keys.fullmatch(key):
            return caution.on_delete if deleting else caution.on_edit
    return ""


async def _may_be_triggerfish(tenant: Tenant) -> bool:
    return tenant.gateway.backend.remote or (await tenant.catalog()).host == triggerfish.NAME
