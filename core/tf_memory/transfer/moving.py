"""Copying, moving and renaming keys within a store: to another tenant, workflow or name."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from tf_memory.admin.bulk import Bulk, Meter, Progress, Report
from tf_memory.admin.entrance import Intent, Origin
from tf_memory.admin.hops import Crossing, Hop, Swap
from tf_memory.admin.operator import Operator, require_operator_of
from tf_memory.admin.placement import Placement
from tf_memory.admin.selection import Selection, chosen_in
from tf_memory.api.browsing import Address, Entry
from tf_memory.api.store import Store
from tf_memory.api.tenant import gateway_of
from tf_memory.cautions import Cautions
from tf_memory.engine.batches import REQUESTS_AT_ONCE, chunks
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.scratch import KeyList, Scratch
from tf_memory.model import locks
from tf_memory.model.arguments import checked
from tf_memory.model.checks import check_size
from tf_memory.model.errors import InputError, StoreError
from tf_memory.model.rows import Ref, Row, unless_expired
from tf_memory.model.sealed import is_damaged
from tf_memory.transfer.comparison import Effect, Tally
from tf_memory.transfer.destination import Destination, Way, way_from
from tf_memory.transfer.plan import ConsentError

_KEYS_PER_TURN = 1000
_LOCK_STAYS = "A lock is left where it is, as its holder looks for it there."
_DAMAGED_STAYS = "A value that cannot be decrypted replaces no other, and is left where it is."


@dataclass(frozen=True, slots=True)
class MoveStep:
    """What a `MovePlan` would do with one key."""

    effect: Effect
    """At the target. A key that is `UNCHANGED` there is moved all the same, unless it `stays`."""
    entry: Entry
    target: Address
    stays: bool
    """Whether nothing at all happens to it."""
    replaces: Entry | None
    """What would be lost at the target."""


class _Planned(NamedTuple):
    ref: Ref
    fingerprint: bytes
    size: int
    effect: str
    stays: bool
    there: bytes | None
    """The fingerprint of the target's live row."""


class MovePlan:
    """What copying or moving some keys would do. Making one changes nothing."""

    def __init__(self, store: Store, copy: bool) -> None:
        self.store = store
        self.copy = copy
        """Whether the keys stay where they are, too."""
        self.total = Tally()
        """What it would do at the targets."""
        self.count = 0
        """How many keys would be copied or moved."""
        self.notes: list[str] = []
        """Sentences for whoever confirms the plan."""
        self.failures: list[StoreError] = []
        """Tenants that could not be read or have no place for their keys, and are left out."""
        self._parts: dict[str, tuple[Way, KeyList]] = {}

    @property
    def tenants(self) -> list[str]:
        """Those in which it would write."""
        targets = (way.tenant for way, _ in self._parts.values())
        return list(dict.fromkeys([*(() if self.copy else self._parts), *targets]))

    @property
    def needs_consent(self) -> bool:
        """Whether it would replace a key."""
        return self.total.replace > 0

    @checked
    async def steps(self, effects: Iterable[Effect] = Effect) -> AsyncIterator[MoveStep]:
        """The keys with these effects, for a preview. One that is gone since is left out."""
        chosen = {effect.value for effect in effects}
        for name, (way, keys) in self._parts.items():
            wanted = (each for each in _planned(keys) if each.effect in chosen)
            async for planned, here, there in self._read(name, way, wanted):
                if here is not None:
                    effect, to = Effect(planned.effect), way.ref(planned.ref)
                    lost = there if effect is Effect.REPLACE else None
                    yield MoveStep(
                        effect,
                        Entry.of(name, planned.ref, here),
                        Address(way.tenant, to.workflow, to.key),
                        planned.stays,
                        lost and Entry.of(way.tenant, to, lost),
                    )

    @checked
    async def apply(
        self,
        operator: Operator,
        *,
        replace: bool = False,
        reason: str | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """Do it, as one operation. A key that changed since, at either end, is skipped.

        `replace` consents to replacing keys. If the plan needs that and does not have it,
        ConsentError is raised and nothing is written. So is ReadOnlyError. A tenant that fails is
        in the report's `failures`.
        """
        require_operator_of(self.store, operator)
        action = "copy" if self.copy else "move"
        if self.needs_consent and not replace and not self.store.read_only:
            raise ConsentError(
                f"The {action} would replace {self.total.replace:,} of the keys at its target,"
                " so nothing was written",
                "Allow it with replace=True.",
                argument="replace=True",
            )
        intent = Intent(operator.actor, action, reason, origin=Origin.STORE)
        sizes = {name: len(keys) for name, (_, keys) in self._parts.items()}
        targets = {name: way.tenant for name, (way, _) in self._parts.items()}
        written = {name: {to} if self.copy else {name, to} for name, to in targets.items()}
        bulk = Bulk(self.store, sizes, operator.live, progress, writes_in=written)
        bulk.report.failures += self.failures
        return await bulk.run(lambda source: self._carry(bulk, source, intent))

    async def _carry(self, bulk: Bulk, source: Gateway, intent: Intent) -> None:
        way, _ = self._parts[source.tenant]
        target = bulk.gateway(way.tenant)
        leaving = replace(intent, summary=way.summary)
        arriving = replace(intent, summary=f"from {source.tenant}")
        if not self.copy:
            async with Crossing(bulk, source, target, (leaving, arriving)) as crossing:
                async for hop in self._hops(bulk, source):
                    await crossing.hop(hop)
            return
        async with bulk.change(target, leaving if target is source else arriving) as change:
            async for _, arrive in self._hops(bulk, source):
                await change.add(arrive.step(), arrive.size)

    async def _hops(self, bulk: Bulk, source: Gateway) -> AsyncIterator[Hop]:
        """Those of the keys that are still as planned. The others are counted."""
        way, keys = self._parts[source.tenant]
        for some in chunks((each.ref for each in _planned(keys) if each.stays), _KEYS_PER_TURN):
            bulk.tally(source.tenant, dict.fromkeys(some, False))
        going = (each for each in _planned(keys) if not each.stays)
        async for planned, here, there in self._read(source.tenant, way, going):
            ref, now = planned.ref, source.now()
            here = unless_expired(here, now)
            unseen = there is not None and there.fingerprint() != planned.there
            if here is None or here.fingerprint() != planned.fingerprint or unseen:
                bulk.tally(source.tenant, {ref: None})
                continue
            to = way.ref(ref)
            row = Row(here.value, now) if ref.workflow is None and to.workflow is not None else here
            unindexed = ref.workflow is None and bool(await source.unindexed([ref]))
            yield Hop(Swap(ref, here, None, unindexed), Swap(to, there, row, unindexed))

    async def _read(
        self, name: str, way: Way, keys: Iterable[_Planned]
    ) -> AsyncIterator[tuple[_Planned, Row | None, Row | None]]:
        """Each with its row, and with the target's live row if the plan saw one."""
        source, target = (gateway_of(self.store.tenant(each)) for each in (name, way.tenant))

        async def read(planned: _Planned) -> tuple[_Planned, Row | None, Row | None]:
            there = await target.read(way.ref(planned.ref)) if planned.there else None
            return planned, await source.read(planned.ref), unless_expired(there, target.now())

        for some in chunks(keys, REQUESTS_AT_ONCE, lambda planned: planned.size):
            for found in await source.each(read, some):
                yield found


@checked
async def plan_move(
    store: Store,
    selection: Selection,
    *,
    to_tenant: str | None = None,
    to_workflow: str | Mapping[tuple[str, str], str] | None = None,
    to_key: str | None = None,
    copy: bool = False,
    if_absent: bool = False,
    create: bool = False,
    progress: Progress | None = None,
) -> MovePlan:
    """Move the chosen keys, or `copy` them, with their bytes and times. What is not named stays.

    `to_workflow` is an id or a name, or maps each tenant and workflow id to one. Without it, a key
    that changes its tenant goes to the workflow of the same name. With `if_absent`, a key whose
    target exists is left alone, as a lock always is. Raises NotFoundError for a tenant or workflow
    that is not there, unless it may `create` that, and InputError if several keys get one name.
    """
    destination = Destination(to_tenant, to_workflow, to_key, create)
    await destination.check(store, selection)
    planner = _Planner(MovePlan(store, copy), if_absent, Meter(progress, len(selection)))
    for name in selection.tenants():
        try:
            chosen = chosen_in(selection, name)
            await planner.add(name, await way_from(store, name, chosen, destination), chosen)
        except _CollisionError:
            raise
        except StoreError as error:
            planner.plan.failures.append(error.at(name))
    if planner.plan.failures and len(planner.plan.failures) == len(selection.tenants()):
        raise planner.plan.failures[0]
    return planner.plan


class _CollisionError(InputError):
    """Two keys would go to one place."""


class _Planner:
    def __init__(self, plan: MovePlan, if_absent: bool, meter: Meter) -> None:
        self.plan = plan
        self._if_absent = if_absent
        self._meter = meter
        self._scratch = Scratch()
        self._taken: defaultdict[str, KeyList] = defaultdict(self._scratch.new_list)

    async def add(self, name: str, way: Way, chosen: KeyList) -> None:
        plan, keys, counts = self.plan, self._scratch.new_list(), Counter[str]()
        tenants = plan.store.tenant(name), plan.store.tenant(way.tenant)
        source, target = map(gateway_of, tenants)
        removed, written = map(Cautions, tenants)
        placement, going = Placement(target), 0

        async def judge(item: tuple[Ref, tuple[bytes, int]]) -> _Planned:
            ref, (fingerprint, size, *_) = item
            return _Planned(ref, fingerprint, size, *await self._effect(source, target, ref, way))

        for some in chunks(chosen.items(), _KEYS_PER_TURN):
            for each in await source.each(judge, some):
                keys.add(each.ref, tuple(each[1:]))
                counts[each.effect] += 1
                to = way.ref(each.ref)
                if (way.tenant, to) != (name, each.ref):
                    self._take(way.tenant, to)
                if not each.stays:
                    going += 1
                    await placement.require_creatable(to)
                    written.add(to, deleting=False)
                    if not plan.copy:
                        removed.add(each.ref, deleting=True)
            self._meter.advance(len(some))
            await asyncio.sleep(0)
        notes = [*way.notes, *await removed.sentences(), *await written.sentences()]
        plan.notes += [note for note in notes if note not in plan.notes]
        plan.count += going
        for effect, count in counts.items():
            setattr(plan.total, effect, getattr(plan.total, effect) + count)
        plan._parts[name] = way, keys  # noqa: SLF001

    async def _effect(
        self, source: Gateway, target: Gateway, ref: Ref, way: Way
    ) -> tuple[str, bool, bytes | None]:
        to = way.ref(ref)
        if (target.tenant, to) == (source.tenant, ref):
            return Effect.UNCHANGED.value, True, None
        if ref.key.startswith(locks.PREFIX) and locks.value_of(ref, await source.read(ref)):
            way.notes[:] = dict.fromkeys([*way.notes, _LOCK_STAYS])
            return Effect.UNCHANGED.value, True, None
        there = unless_expired(await target.read(to), target.now())
        shrinks = ref.workflow is None and to.workflow is not None  # a record may be larger
        here = await source.read(ref) if there or shrinks else None
        if here and shrinks:
            with source.error_context(ref):
                check_size(to, here.text)
        if there is None:
            return Effect.CREATE.value, False, None
        if self._if_absent:
            return Effect.UNCHANGED.value, True, None
        if here and (here.value, here.expires_at) == (there.value, there.expires_at):
            return Effect.UNCHANGED.value, self.plan.copy, there.fingerprint()
        if here and is_damaged(here.value):
            way.notes[:] = dict.fromkeys([*way.notes, _DAMAGED_STAYS])
            return Effect.UNCHANGED.value, True, None
        return Effect.REPLACE.value, False, there.fingerprint()

    def _take(self, tenant: str, ref: Ref) -> None:
        if not self._taken[tenant].add(ref, ()):
            raise _CollisionError(
                "Several of the keys would go to the same place",
                "Choose those of one workflow and one tenant.",
            ).at(tenant, ref)


def _planned(keys: KeyList) -> Iterable[_Planned]:
    return (_Planned(ref, *fields) for ref, fields in keys.items())
