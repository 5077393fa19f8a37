"""Whether a store may become the standby of another, and what it would lose by that."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from tf_memory.api.browsing import Entry
from tf_memory.api.store import Store, gateway_to_all
from tf_memory.engine.changes import Finder, Shadow
from tf_memory.engine.gateway import Gateway
from tf_memory.hosts import HOSTS
from tf_memory.journal import format
from tf_memory.model.errors import InputError, StorageError, quoted, some_of
from tf_memory.model.rows import Space
from tf_memory.model.standby import Standby
from tf_memory.model.times import to_iso
from tf_memory.standby import mirror
from tf_memory.transfer.comparison import Effect
from tf_memory.transfer.plan import ConsentError, Step

_KEYS_NAMED = 1000


@dataclass(slots=True)
class Losses:
    """What needs consent before a store becomes a standby. It is true if anything does."""

    replaced: int = 0
    removed: int = 0
    steps: list[Step] = field(default_factory=list)
    """The first thousand of those keys."""
    entries: int = 0
    """Entries of its own journal, which gives way to the source's."""
    other_tenants: list[str] = field(default_factory=list)
    """Those that the source lacks. They keep their keys, and can no longer be written."""
    promoted_at: int | None = None
    """If it was a standby before, and so may be in use as a store in its own right."""

    def __bool__(self) -> bool:
        return bool(str(self))

    def __str__(self) -> str:
        """Such as `replace 1 key and remove 2 keys`."""
        counts = {"replace": self.replaced, "remove": self.removed}
        parts = [f"{verb} {n:,} key{'s' * (n > 1)}" for verb, n in counts.items() if n]
        if self.entries:
            parts.append(f"remove {self.entries:,} of the entries of its journal")
        if self.other_tenants:
            parts.append(f"stop the writers of {some_of(self.other_tenants)}")
        if self.promoted_at is not None:
            parts.append(f"take back the promotion of {to_iso(self.promoted_at)}")
        return " and ".join(parts)

    def refusal(self, target: Store) -> ConsentError:
        """The error of a start that nobody consented to."""
        return ConsentError(
            f"Following would {self} in {target.location}, so nothing was written",
            "Allow it with replace=True.",
            argument="replace=True",
        )


def written_meanwhile(target: Store) -> ConsentError:
    return ConsentError(
        f"{target.location} is being written, so it was not made a standby",
        "Stop its writers, or allow the loss of their keys with replace=True.",
        argument="replace=True",
    )


def require_follows(
    standby: Standby, target: Store, origin: str, tenant: str | None, into: str | None
) -> None:
    same_part = tenant in (None, standby.tenant) and into in (None, standby.into)
    if standby.origin != origin or not same_part:
        part = "" if standby.tenant is None else f"the tenant {quoted(standby.tenant)} of "
        raise InputError(
            f"{target.location} is already a standby, of {part}{standby.source}",
            "Give another target, or promote this one first.",
        )


async def require_fit(source: Store, target: Store) -> None:
    """No part of the target may be the source's, or a host's."""
    ours, theirs = gateway_to_all(target), gateway_to_all(source)
    origin = ours.store_origin()
    inside = await target.sole_tenant() and os.path.dirname(origin) == theirs.store_origin()
    shared = await _identities(source) & await _identities(target)
    if inside or shared or origin == theirs.store_origin():
        raise InputError(
            f"{source.location} would be copied onto itself", "Give another store as the target."
        )
    if (upstream := await source.standby()) and upstream.origin == origin:
        raise InputError(
            f"{source.location} is itself a standby of {target.location}", "Promote it first."
        )
    for name in await target.tenants() if ours.hosted else ():
        if host := (await ours.of_tenant(name).catalog()).host:
            raise HOSTS[host].refusal_as_standby(await ours.of_tenant(name).origin())


async def find_losses(source: Store, target: Store, routes: Mapping[str, str]) -> Losses:
    """By the look with which following would begin."""
    ours, theirs, names = gateway_to_all(target), gateway_to_all(source), await target.tenants()
    losses = Losses()
    for name in sorted({*names} - {*routes.values()}):
        if await _digest(ours.of_tenant(name)):
            losses.other_tenants.append(name)
    if (record := await ours.standby()) and record.promoted_by:
        losses.promoted_at = record.promoted_at
    shadow = Shadow()
    with contextlib.closing(shadow.scratch):
        for name in (name for name in routes if routes[name] in names):
            finder = Finder(shadow, theirs.of_tenant(name), mirror.FOLLOWED)
            await _count(losses, finder, ours.of_tenant(routes[name]))
            finder.forget()
    return losses


async def contents(target: Store) -> int:
    """A number that differs once anything has been written."""
    ours = gateway_to_all(target)
    return sum([await _digest(ours.of_tenant(name)) for name in await target.tenants()])


async def _count(losses: Losses, finder: Finder, target: Gateway) -> None:
    await finder.assume(mirror.rows_of(target))
    await finder.look()
    now = finder.gateway.now()
    for found in mirror.differences(finder):
        ref, row = found.ref, found.row
        if mirror.is_loss(found, now):
            losses.replaced += row is not None
            losses.removed += row is None
            if len(losses.steps) < _KEYS_NAMED and (shown := row or await target.read(ref)):
                effect = Effect.REPLACE if row else Effect.REMOVE
                losses.steps.append(Step(effect, Entry.of(target.tenant, ref, shown)))
        elif row is None and ref.scope is Space.JOURNAL and ref.key.startswith(format.ENTRIES):
            own = await target.read(ref)
            losses.entries += own is not None and format.entry_at(ref, own).action != "copy"


async def _digest(gateway: Gateway) -> int:
    digest = 0
    async for items in mirror.rows_of(gateway):
        digest += sum(hash((gateway.tenant, ref, row.fingerprint())) for ref, row, _ in items)
    return digest


async def _identities(store: Store) -> set[object]:
    found: set[object] = set()
    for name in await store.tenants():
        with contextlib.suppress(StorageError):  # a broken tenant is reported when it is read
            found.add(await gateway_to_all(store).of_tenant(name).identity())
    return found
