"""What erasing a text would take, and doing it."""

from collections.abc import AsyncIterator, Iterable

from tf_memory.admin.bulk import Bulk, Meter, Progress, Report
from tf_memory.admin.entrance import Intent
from tf_memory.admin.operator import Operator, require_operator_of
from tf_memory.admin.selection import Selection, change_chosen, chosen_in
from tf_memory.admin.traces import Held, Trace
from tf_memory.api.browsing import Address, Entry
from tf_memory.api.fanout import across
from tf_memory.api.store import Store, gateway_to_all
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.cautions import Cautions
from tf_memory.engine import operations
from tf_memory.engine.batches import REQUESTS_AT_ONCE, chunks
from tf_memory.engine.gateway import Gateway
from tf_memory.erasing.mentions import Mention, Mentions, in_tenant
from tf_memory.erasing.subject import Subject
from tf_memory.journal.erasure import Erasure, quoting
from tf_memory.model.arguments import checked
from tf_memory.model.errors import InputError, StoreError, some_of
from tf_memory.model.rows import to_bytes
from tf_memory.model.whole_words import Word
from tf_memory.recording.access import unopened
from tf_memory.retention.safety_net import drop_held
from tf_memory.retention.triggerfish import session_of

_BY_VALUE = (
    "A key that goes for its value goes whole, with whatever it holds of others. "
    "To keep one, first take the text out of it by an edit that keeps no copy."
)


class ErasePlan:
    """What an erase would take. Making one changes nothing. It is true if there is anything."""

    def __init__(self, store: Store, subject: Subject) -> None:
        self.store = store
        self.selection = Selection()
        """The keys: live, expired, or with only past copies."""
        self.quotations = 0
        """How many entries of the journal have the text in their reason or summary."""
        self.notes: list[str] = []
        """Sentences for whoever confirms the plan."""
        self.failures: list[StoreError] = []
        """Tenants that could not be read, and are left out."""
        self._subject = subject
        self._sizes: dict[str, int] = {}
        self._applied = False
        self._unsearched: list[str] = []

    @property
    def tenants(self) -> list[str]:
        """The names of the tenants in which there is something to erase, in order."""
        return [name for name, size in self._sizes.items() if size]

    @property
    def searched(self) -> list[str]:
        """The names of all the tenants that it applies to."""
        return list(self._sizes)

    @property
    def values(self) -> bool:
        """Whether a key also goes for its value."""
        return self._subject.values

    def covers(self, address: Address, text: str) -> bool:
        """Whether a copy of this key that is kept outside the store, such as a draft, must go."""
        named = address.tenant in self._sizes and self._subject.is_named_in(address.key, text)
        return named or address in self.selection

    def __bool__(self) -> bool:
        return bool(self.tenants)

    async def traces(self) -> AsyncIterator[Trace]:
        """The keys as they are now, for a preview. Raises StoreError if a tenant cannot be read."""
        for name in self.selection.tenants():
            gateway, keys = gateway_of(self.store.tenant(name)), chosen_in(self.selection, name)
            for some in chunks(keys.items(), REQUESTS_AT_ONCE, lambda each: int(each[1][1])):
                rows = await gateway.each(gateway.read, [ref for ref, _ in some])
                for (ref, (*_, past)), row in zip(some, rows, strict=True):
                    held = Held.PAST
                    if row is not None and not past:
                        held = Held.EXPIRED if row.expired(gateway.now()) else Held.LIVE
                    entry = row and Entry.of(name, ref, row)
                    yield Trace(Address(name, ref.workflow, ref.key), held, entry)

    @checked
    async def apply(
        self, operator: Operator, *, reason: str | None = None, progress: Progress | None = None
    ) -> Report:
        """Erase, with no undo. A key that changed since is skipped. The text is stored nowhere.

        Every tenant that was searched loses its old bytes, as a host may have deleted such a key
        itself. Raises ReadOnlyError and HostRunningError; a tenant that fails is in the report.
        """
        require_operator_of(self.store, operator)
        subject = self._subject
        intent = Intent(operator.actor, "erase", reason, word=subject.word)
        intent = intent.erasing(Erasure.NAME_AND_DIGEST)

        async def work(gateway: Gateway) -> None:
            await drop_held(gateway, subject.is_named_in)
            await change_chosen(bulk, gateway, self.selection, operations.delete, intent)

        bulk = Bulk(self.store, self._sizes, operator.live, progress)
        bulk.meter = Meter(progress, len(self.selection))
        bulk.report.failures += self.failures
        report = await bulk.run(work)
        report.remains += self._unsearched
        self._applied = True
        return report

    @checked
    async def mentions(self, *, progress: Progress | None = None) -> Mentions:
        """Search every tenant for what the erase would leave, or after `apply` for what it left.

        `progress` counts tenants. One that cannot be read is among the `failures`, and so is an
        encrypted recording without its key.
        """
        names, found = await self.store.tenants(), Mentions()
        meter = Meter(progress, len(names))

        async def search(tenant: Tenant) -> AsyncIterator[Mention | str]:
            ahead = tenant.name in self._sizes and not self._applied
            async for each in in_tenant(tenant, self._subject.word, self._goes if ahead else None):
                yield each
            meter.advance(1)

        async for each in across(self.store, names, search):
            if isinstance(each, StoreError):
                found.failures.append(each)
            elif isinstance(each, str):
                found.unsearched.add(each)
            else:
                found.add(each)
        found.failures += await unopened(gateway_to_all(self.store))
        for some in (found.found, found.similar):
            some.sort(key=lambda each: (to_bytes(each.tenant), -each.match))
        return found

    def _goes(self, entry: Entry, is_copy: bool) -> bool:
        fields = chosen_in(self.selection, entry.tenant).get(entry.ref)
        return fields is not None and (is_copy or not fields[-1])

    async def _add(self, tenant: Tenant, meter: Meter) -> list[str]:
        """Gives its notes."""
        subject, cautions, by_value, sessions = self._subject, Cautions(tenant), False, set()
        async for trace in subject.traces(tenant):
            if trace.address in self.selection:
                continue
            self.selection.add(trace)
            meter.advance(1)
            if (entry := trace.entry) and not trace.stays:
                # What depends on such a key goes with it, as in a purge.
                whole = subject.is_session_of(entry) or entry.key.startswith("lineage")
                cautions.add(entry.ref, deleting=True, purging=whole)
                if not whole and not subject.word.is_in(entry.key):
                    by_value = True
                    sessions.add(session_of(entry.key, entry.value) if not entry.workflow else None)
        quotations = len(await quoting(gateway_of(tenant), subject.word))
        notes = [*await cautions.sentences(), *[_BY_VALUE] * by_value]
        if ids := list(filter(None, sessions)):
            notes.append(
                "Of a session, only the records that hold the text go. To erase all that it "
                f"owns, give its id: {some_of(ids)}."
            )
        self.quotations += quotations
        self._sizes[tenant.name] = len(chosen_in(self.selection, tenant.name)) + quotations
        return notes


@checked
async def plan_erase(
    store: Store,
    text: str,
    *,
    values: bool = False,
    tenants: Iterable[str] | None = None,
    progress: Progress | None = None,
) -> ErasePlan:
    """Erase each key whose name holds the text as a whole word, or with `values` whose value does.

    That covers expired keys, past copies, and reasons that quote it. The id of a Triggerfish
    session takes all that the session owns. With no `tenants` it covers all. Raises InputError if
    the text is blank, too short or a pattern, and NotFoundError for an unknown store or tenant.
    """
    plan, meter = ErasePlan(store, Subject(Word(text), values)), Meter(progress)
    await store.require_exists()
    names = await store.tenants()
    if tenants is not None:
        names = [(await store.find_tenant(name)).name for name in dict.fromkeys(tenants)]
    for name in names:
        try:
            notes = await plan._add(store.tenant(name), meter)  # noqa: SLF001
        except StoreError as error:
            plan.failures.append(error.at(name))
            for address in [each for each in plan.selection if each.tenant == name]:
                plan.selection.discard(address)
        else:
            plan.notes += [note for note in notes if note not in plan.notes]
    unsearched = [f"{error.problem}." for error in await unopened(gateway_to_all(store))]
    plan.notes += unsearched
    plan._unsearched = unsearched  # noqa: SLF001
    if "*" in text and not (plan or plan.failures):
        raise InputError("The text to erase is no pattern", "Give the id itself, without the *.")
    return plan
