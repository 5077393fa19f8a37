"""Putting keys back as they were, as one change that can be undone."""

import enum
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection
from typing import TypeAlias

from tf_memory.admin.bulk import Bulk, Meter, Progress, Report
from tf_memory.admin.entrance import Intent, Origin
from tf_memory.admin.hops import Swap
from tf_memory.admin.operator import Operator, require_operator_of
from tf_memory.api.browsing import Address, Entry, State, View, side_by_side
from tf_memory.api.store import Store, require_tenant
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.cautions import cautions
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import NOTHING, Decision, Operation
from tf_memory.engine.scratch import HoldsScratch, KeyList, Scratch
from tf_memory.model.arguments import checked
from tf_memory.model.errors import (
    ConflictError,
    InputError,
    NotFoundError,
    StoreError,
    quoted,
    some_of,
)
from tf_memory.model.globs import Glob, as_glob
from tf_memory.model.rows import Ref, Row, Rows, Space, unless_expired
from tf_memory.model.sealed import is_damaged
from tf_memory.model.times import to_iso, to_ms
from tf_memory.recording import access, coverage, erasure, keys

_Pairs: TypeAlias = AsyncIterator[tuple[Entry | None, Entry | None]]
"""Live keys as they were, and as they are."""


class Move(enum.StrEnum):
    """What a rewind does to a key."""

    CREATE = "create"
    REPLACE = "replace"
    REMOVE = "remove"
    """The key was not there then."""
    EXPIRED = "expired"
    """Nothing: what it held then would have expired by now."""
    ERASED = "erased"
    """Nothing: what it held then was erased."""

    @property
    def writes(self) -> bool:
        """Whether the key changes."""
        return self not in (Move.EXPIRED, Move.ERASED)


@dataclass(frozen=True, slots=True)
class RewindStep:
    """A key that is not as it was."""

    move: Move
    now: Entry | None
    then: Entry | None
    """As it would be written."""

    @property
    def entry(self) -> Entry:
        """The key as it was; as it is, if it was not there then."""
        entry = self.then or self.now
        assert entry is not None
        return entry


class Rewind(HoldsScratch):
    """What a rewind would do. Making one changes nothing. Use it in `with`, to free its file."""

    def __init__(self, store: Store, to: int, summary: str) -> None:
        self.store = store
        self.counts = Counter[Move]()
        """How many keys there are for each move."""
        self.notes: list[str] = []
        """Sentences for whoever confirms it, such as that the time is in a gap."""
        self.failures: list[StoreError] = []
        """Tenants that could not be read, then or now, and are left out."""
        self.to = to
        """Epoch milliseconds."""
        self._summary = summary
        self._scratch = Scratch()
        self._planned: dict[str, tuple[KeyList, int, int]] = {}
        """By tenant: its keys, how many are written, and the recording's count of erasures."""

    @property
    def writes(self) -> int:
        """How many keys would change."""
        return sum(count for move, count in self.counts.items() if move.writes)

    def __bool__(self) -> bool:
        """Whether it would change a key."""
        return self.writes > 0

    def steps(self) -> Iterator[RewindStep]:
        """Every key that differs, in order, for a preview."""
        for name, (planned, _, _) in self._planned.items():
            for ref, (move, _, *rows) in planned.items():
                now, then = (row and Entry.of(name, ref, Row(*row)) for row in rows)
                yield RewindStep(Move(move), now, then)

    @checked
    async def apply(
        self, operator: Operator, *, reason: str | None = None, progress: Progress | None = None
    ) -> Report:
        """Write, as one entry for each tenant. Keys that changed since the plan are skipped.

        Raises ReadOnlyError and HostRunningError; a failure on the way is in the report.
        """
        require_operator_of(self.store, operator)
        intent = Intent(
            operator.actor, "rewind", reason, self._summary, origin=Origin.STORE, whole_tenant=True
        )

        async def work(gateway: Gateway) -> None:
            planned, _, erasures = self._planned[gateway.tenant]
            if (await _erasures(gateway, self.to))[0] != erasures:
                raise ConflictError(
                    "Something was erased or purged since the preview, so nothing was put back",
                    "Preview the rewind again.",
                )
            async with bulk.change(gateway, intent) as change:
                for ref, (move, unindexed, *rows) in planned.items():
                    now, then = (row and Row(*row) for row in rows)
                    if Move(move).writes:
                        swap = Swap(ref, now, then, unindexed)
                        await change.add(_putting_back(swap), swap.size)

        sizes = {name: writes for name, (_, writes, _) in self._planned.items() if writes}
        bulk = Bulk(self.store, sizes, operator.live, progress)
        bulk.report.failures += self.failures
        return await bulk.run(work)

    async def _plan(
        self, tenant: Tenant, past: Tenant, sources: list[_Pairs], revive: bool, meter: Meter
    ) -> None:
        gateway, planned, counts = gateway_of(tenant), self._scratch.new_list(), Counter[Move]()
        erasures, erased = await _erasures(gateway, self.to)
        time, damaged = await gateway.synced_now(), 0
        for both in sources:
            async for old, new in both:
                meter.advance(1)
                then, now, entry = old and old.row, new and new.row, old or new
                if entry is None or (then and now and _alike(then, now)):
                    continue
                if any(each and each.lock for each in (old, new)):  # it is its holder's alone
                    continue
                if then and is_damaged(then.value):
                    damaged += 1
                    continue
                if then and revive and then.expired(time):
                    then = then._replace(expires_at=time + (then.expires_at or 0) - self.to)
                if then is None:
                    move = Move.ERASED if entry.ref in erased else Move.REMOVE
                else:
                    move = (
                        Move.EXPIRED if then.expired(time) else Move.REPLACE if now else Move.CREATE
                    )
                unindexed = entry.workflow is None and await gateway_of(past).unindexed([entry.ref])
                rows = now and tuple(now), then and tuple(then)
                planned.add(entry.ref, (move.value, bool(unindexed), *rows))
                counts[move] += 1
        which = "1 key" if damaged == 1 else f"{damaged:,} keys"
        said = f"What {which} of {quoted(tenant.name)} held then cannot be decrypted: left out."
        notes = [said] * bool(damaged)
        for moves in ((Move.CREATE, Move.REPLACE), (Move.REMOVE,)):
            records = planned.items(Space.RECORDS)
            chosen = (Address(tenant.name, None, ref.key) for ref, (m, *_) in records if m in moves)
            notes += await cautions(tenant, chosen, deleting=Move.REMOVE in moves)
        self.notes += [note for note in dict.fromkeys(notes) if note not in self.notes]
        self.counts += counts
        self._planned[tenant.name] = planned, sum(counts[m] for m in Move if m.writes), erasures


@checked
async def plan_rewind(
    store: Store,
    to: datetime,
    glob: Glob | str | None = None,
    *,
    tenant: str | None = None,
    workflow: str | None = None,
    records: bool = False,
    keys: Iterable[Address] | None = None,
    revive: bool = False,
    progress: Progress | None = None,
) -> Rewind:
    """Plan to put keys back as the recording has them at a time, with their expiry and own time.

    It covers every tenant and key, unless a `tenant`, a `workflow` by its id or name, only the
    `records`, a glob, or the very `keys` are given. What was erased or purged never comes back. Nor
    does what would have expired by now, unless `revive` gives it the time that it had left.

    Raises as opening the past does, and NotFoundError for a tenant or workflow that is not known.
    """
    pattern = as_glob(glob)
    chosen = defaultdict[str, list[Address]](list)
    for address in keys or ():
        chosen[address.tenant].append(address)
    if keys is not None and (glob or tenant or workflow or records):
        raise InputError("Keys were given with another choice", "Give only the keys, or none.")
    await store.require_exists()
    about = f"{pattern.pattern} " if pattern else ""
    plan, meter = Rewind(store, to_ms(to), f"{about}to {to_iso(to_ms(to))}"), Meter(progress)
    async with store.at(to) as past:
        plan.notes += await past.doubts()
        names, unknown = await past.tenants() if keys is None else sorted(chosen), []
        if tenant is not None:
            require_tenant(tenant, names, f"{store.location} at that time")
        present = set(await store.tenants())
        for name in names if tenant is None else [tenant]:
            try:
                if name not in present:
                    raise NotFoundError("The tenant is gone", "Copy it from the past instead.")
                doubts = await past.doubts(name)
                scopes: list[str | Space] = [Space.RECORDS]
                if workflow is not None:
                    try:
                        scopes = [await _find(workflow, store.tenant(name), past.tenant(name))]
                    except NotFoundError as error:
                        unknown.append(error)
                        continue
                elif not records:
                    scopes.insert(0, Space.WORKFLOWS)
                views = [View(scope, glob=pattern, state=State.LIVE) for scope in scopes]
                now, then = store.tenant(name), past.tenant(name)
                sources = (
                    [_each(chosen[name], then, now)]
                    if chosen
                    else [
                        side_by_side(then.entries(view), now.entries(view), by_workflow=True)
                        for view in views
                    ]
                )
                await plan._plan(now, then, sources, revive, meter)  # noqa: SLF001
                plan.notes += [doubt for doubt in doubts if doubt not in plan.notes]
            except StoreError as error:
                plan.failures.append(error.at(name))
        if unknown and not (plan._planned or plan.failures):  # noqa: SLF001
            raise unknown[0]
    if tenant is None and keys is None and (new := present - set(names)):
        plan.notes.append(f"Not there at that time, and left as it is: {some_of(new)}.")
    return plan


async def _each(addresses: list[Address], past: Tenant, present: Tenant) -> _Pairs:
    async def live(tenant: Tenant, address: Address) -> Entry | None:
        entry = await tenant.entry(address.workflow, address.key)
        return None if entry is None or entry.expired(gateway_of(tenant).now()) else entry

    for address in dict.fromkeys(addresses):
        yield await live(past, address), await live(present, address)


async def _find(workflow: str, present: Tenant, past: Tenant) -> str:
    try:
        return await present.find_workflow(workflow)
    except NotFoundError:
        return await past.find_workflow(workflow)


async def _erasures(gateway: Gateway, time: int) -> tuple[int, set[Ref]]:
    """How many the recording has met, and the keys that have lost what they held at the time."""

    def read(db: Connection) -> tuple[int, set[Ref]]:
        if (tenant := coverage.tenant(db, gateway.tenant)) is None:
            return 0, set()
        return tenant.erasures, set(keys.erased_since(db, tenant.id, coverage.locate(db, time)))

    async with access.of_store(gateway) as recording:
        await erasure.catch_up(gateway, recording)
        return await recording.read(read)


def _alike(one: Row, other: Row) -> bool:
    return one.value == other.value and one.expires_at == other.expires_at


def _putting_back(swap: Swap) -> Operation[bool | None]:
    """Unlike an undo, it leaves out a row that has expired since the preview."""
    ref, _, wanted, unindexed = swap

    def decide(rows: Rows, now: int) -> Decision[bool | None]:
        if not swap.applies(rows[ref], now) or (wanted is not None and wanted.expired(now)):
            return NOTHING, None
        current = unless_expired(rows[ref], now)
        return (NOTHING, False) if current == wanted else ({ref: wanted}, True)

    return Operation((ref,), decide, unindexed={ref: unindexed})
