"""The status of records: for a page, as a stream, and added up by namespace."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby
from typing import Final, TypeAlias

from tf_memory.admin.bulk import Meter, Progress
from tf_memory.api.browsing import Entry, namespace_of
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.engine.gateway import Gateway
from tf_memory.model.arguments import checked
from tf_memory.model.query import Item, Query
from tf_memory.model.rows import Ref, Row, Space, size_of
from tf_memory.model.times import DAY, check_milliseconds, optional_datetime, to_datetime, to_ms
from tf_memory.retention.facts import StoredFacts
from tf_memory.retention.policy import Policy
from tf_memory.retention.rules import Judged, Rule
from tf_memory.retention.status import RetentionState, Status, Verdict
from tf_memory.retention.triggerfish import FOLLOWERS

WEEKS: Final = 13
"""How far ahead a survey looks."""

Instant: TypeAlias = datetime | int | None
"""An aware datetime, epoch milliseconds, or None for now."""

_NAMESPACES_NAMED = 200
_ROWS_PER_PAGE = 1000
_DEPTH_FOR_A_PAGE = 10_000


@dataclass(slots=True)
class NamespaceTally:
    """The records of one namespace."""

    namespace: str | None
    """None for keys with no namespace, and for namespaces without a rule past the first 200."""
    rule: str
    kept: int = 0
    due: int = 0
    unknown: int = 0
    permanent: int = 0
    bytes: int = 0
    due_bytes: int = 0
    """What a purge frees: the bytes of the due keys and their values."""
    next_due_ms: int | None = None
    weeks: list[int] = field(default_factory=lambda: [0] * WEEKS)
    """How many kept records fall due in each coming week."""

    @property
    def total(self) -> int:
        """How many records it has."""
        return self.kept + self.due + self.unknown + self.permanent

    @property
    def next_due(self) -> datetime | None:
        """When the next kept record falls due."""
        return optional_datetime(self.next_due_ms)


@dataclass(frozen=True, slots=True)
class Survey:
    """A tenant's records by namespace and status, and its expired workflow keys."""

    tenant: str
    as_of: datetime
    namespaces: tuple[NamespaceTally, ...]
    """Those that have records, by name."""
    expired: int
    """Expired workflow keys, which a purge removes as well."""
    expired_bytes: int

    @property
    def due(self) -> int:
        """How many records are due."""
        return sum(tally.due for tally in self.namespaces)

    @property
    def due_bytes(self) -> int:
        """The bytes of the due records' keys and values."""
        return sum(tally.due_bytes for tally in self.namespaces)

    @property
    def weeks(self) -> list[int]:
        """How many kept records fall due in each coming week."""
        return [sum(tally.weeks[week] for tally in self.namespaces) for week in range(WEEKS)]


class Surveyor:
    """Walks a tenant once, and adds up what it passes."""

    def __init__(self, tenant: Tenant, policy: Policy, as_of: int) -> None:
        self.as_of = as_of
        self._tenant = tenant
        self._policy = policy
        self._ruled = set(policy.namespaces)
        self._tallies: dict[str | None, NamespaceTally] = {}
        self._expired = NamespaceTally(None, "")

    async def walk(self, progress: Progress | None) -> AsyncIterator[list[Judged]]:
        """Every record, the `FOLLOWERS` last, then every expired workflow key."""
        gateway = gateway_of(self._tenant)
        await gateway.require_store()
        expired = Query(Space.WORKFLOWS, expired_by=self.as_of)
        total = 0
        if progress is not None:
            total = sum([(await gateway.count(q)).total for q in (Query(Space.RECORDS), expired)])
        meter = Meter(progress, total)
        facts = StoredFacts(gateway, self._policy, self.as_of)
        async for items in _followers_last(gateway):
            for namespace, rule, run in _by_namespace(items, self._policy):
                rule.passed(judged := await facts.judge_each(run, rule), facts)
                _add(self._tally(namespace), judged, self.as_of)
                yield judged
            meter.advance(len(items))
        async for items in gateway.pages(expired):
            judged = [(item, _by_ttl(item.row, self.as_of)) for item in items]
            _add(self._expired, judged, self.as_of)
            yield judged
            meter.advance(len(items))

    def survey(self) -> Survey:
        tallies = sorted(self._tallies.values(), key=lambda t: (t.namespace is None, t.namespace))
        expired, as_of = self._expired, to_datetime(self.as_of)
        return Survey(self._tenant.name, as_of, tuple(tallies), expired.due, expired.due_bytes)

    def _tally(self, name: str | None) -> NamespaceTally:
        if name not in self._tallies:
            if len(self._tallies) >= _NAMESPACES_NAMED and name not in self._ruled:
                name = None
            self._tallies.setdefault(name, NamespaceTally(name, self._policy.rule(name).text))
        return self._tallies[name]


@checked
async def survey(
    tenant: Tenant, policy: Policy, as_of: Instant = None, progress: Progress | None = None
) -> Survey:
    """Read every record of the tenant, and add their statuses up. Nothing is changed."""
    surveyor = Surveyor(tenant, policy, await resolve_instant(tenant, as_of))
    async for _ in surveyor.walk(progress):
        pass
    return surveyor.survey()


@checked
async def statuses(
    tenant: Tenant, entries: Sequence[Entry], policy: Policy, as_of: Instant = None
) -> list[Status]:
    """One for each entry, in order. A cut entry is read again; a workflow's key goes by its TTL."""
    facts = StoredFacts(gateway_of(tenant), policy, await resolve_instant(tenant, as_of))
    facts.depth = _DEPTH_FOR_A_PAGE

    async def status(entry: Entry) -> Status:
        row: Row | None = entry.row
        if entry.workflow is not None:
            return _by_ttl(entry.row, facts.as_of).status
        rule = policy.rule(namespace_of(entry.key))
        if rule.needs_value and entry.cut:
            row = await facts.read(entry.key)
        if row is None:
            return Status(RetentionState.UNKNOWN, rule.text, "it was deleted since it was listed")
        return (await facts.judge(entry.key, row.value)).status

    return await gateway_of(tenant).each(status, entries)


@checked
async def records(
    tenant: Tenant,
    policy: Policy,
    namespace: str | None = None,
    as_of: Instant = None,
    *,
    state: RetentionState | None = None,
) -> AsyncIterator[tuple[Entry, Status]]:
    """The records of a namespace, or all, in key order; with `state`, only those in it."""
    query = Query(Space.RECORDS, "" if namespace is None else f"{namespace}:")
    facts = StoredFacts(gateway_of(tenant), policy, await resolve_instant(tenant, as_of))
    async for items in gateway_of(tenant).pages(query):
        for item, status in await facts.judge_each(items):
            if state is None or status.state == state:
                yield Entry(tenant.name, *item), status.status


async def _followers_last(gateway: Gateway) -> AsyncIterator[list[Item]]:
    """Every record, in pages."""
    query = Query(Space.RECORDS, limit=_ROWS_PER_PAGE)
    while (page := await gateway.scan(query)).items:
        yield [item for item in page.items if not item[0][1].startswith(FOLLOWERS)]
        if not page.more:
            break
        last = page.items[-1].ref.key
        # Past the rest of a follower's keys, or nearly all of them.
        after = max([last, *(f"{prefix}~" for prefix in FOLLOWERS if last.startswith(prefix))])
        query = replace(query, after=Item(Ref(Space.RECORDS, after), Row(""), 0))
    for prefix in FOLLOWERS:
        async for items in gateway.pages(Query(Space.RECORDS, prefix, limit=_ROWS_PER_PAGE)):
            yield items


def _by_namespace(
    items: list[Item], policy: Policy
) -> Iterator[tuple[str | None, Rule, list[Item]]]:
    """Of rows in key order. Most pages are of one namespace, as their two ends tell."""
    if (
        items
        and (name := namespace_of(items[0].ref.key))
        and items[-1].ref.key.startswith(f"{name}:")
    ):
        yield name, policy.rule(name), items
        return
    for name, run in groupby(items, lambda item: namespace_of(item.ref.key)):
        yield name, policy.rule(name), list(run)


def _add(tally: NamespaceTally, judged: list[Judged], as_of: int) -> None:
    due, kept = RetentionState.DUE, RetentionState.KEPT
    for ((_, key), _, size), (state, _, _, _, due_ms, _) in judged:
        size += len(key) if key.isascii() else size_of(key)
        tally.bytes += size
        if state is due:
            tally.due += 1
            tally.due_bytes += size
        elif state is kept:
            tally.kept += 1
            if due_ms is not None:
                if tally.next_due_ms is None or due_ms < tally.next_due_ms:
                    tally.next_due_ms = due_ms
                if (week := (due_ms - as_of) // (7 * DAY)) < WEEKS:
                    tally.weeks[week] += 1
        elif state is RetentionState.UNKNOWN:
            tally.unknown += 1
        else:
            tally.permanent += 1


def _by_ttl(row: Row, as_of: int) -> Verdict:
    if row.expires_at is None:
        return Verdict(RetentionState.PERMANENT, "its TTL", "it has no expiry")
    state = RetentionState.DUE if row.expired(as_of) else RetentionState.KEPT
    return Verdict(state, "its TTL", "its expiry", row.expires_at, row.expires_at)


async def resolve_instant(tenant: Tenant, as_of: Instant) -> int:
    if as_of is None:
        return await gateway_of(tenant).synced_now()
    return to_ms(as_of) if isinstance(as_of, datetime) else check_milliseconds(as_of, "as_of")
