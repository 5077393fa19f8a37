"""What differs between two tenants, of one store or of any two."""

import enum
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass

from tf_memory.admin.bulk import Meter, Progress
from tf_memory.api.browsing import Entry, State, View, side_by_side
from tf_memory.api.store import Store, require_tenant
from tf_memory.api.tenant import Tenant
from tf_memory.editing import FieldChange, changed_fields
from tf_memory.model.arguments import checked
from tf_memory.model.errors import InputError, NotFoundError, StoreError, quoted, suggest
from tf_memory.model.globs import Glob, as_glob
from tf_memory.model.rows import Scope, Space, to_bytes
from tf_memory.transfer.matching import Workflows


class DiffEffect(enum.StrEnum):
    """How a store's key differs from the one that it is compared with."""

    ADDED = "added"
    """Only the store has it."""
    REMOVED = "removed"
    """Only the other has it."""
    CHANGED = "changed"


@dataclass(frozen=True, slots=True)
class Difference:
    """A key that differs. Its entries are whole and exact, so mask them before showing them."""

    before: Entry | None
    """The live key of the other side."""
    after: Entry | None
    """The live key of the store."""
    tenant: str
    """Its tenant's name in the store."""
    workflow: str | None
    """Its workflow's id in the store, or else on the other side; None for a record."""
    workflow_name: str | None
    """From whichever side knows it."""
    has_namesake: bool = False
    """Whether another workflow of either side has that name, so that it could not match by it."""

    @property
    def workflow_label(self) -> str | None:
        """What tells its workflow from the others: the name, the id or both. None for a record."""
        if self.has_namesake:
            return f"{self.workflow_name} ({self.workflow})"
        return self.workflow_name or self.workflow

    @property
    def effect(self) -> DiffEffect:
        """From the other side to the store, as from a backup to the present."""
        if self.before is None:
            return DiffEffect.ADDED
        return DiffEffect.REMOVED if self.after is None else DiffEffect.CHANGED

    @property
    def entry(self) -> Entry:
        """The store's key; the other side's if it was removed."""
        entry = self.after or self.before
        assert entry is not None
        return entry

    @property
    def value_differs(self) -> bool:
        """Whether both have the key, with other bytes."""
        return bool(self.before and self.after and self.before.value != self.after.value)

    @property
    def expiry_differs(self) -> bool:
        """Whether both have the key, and only one of them expires."""
        ends = {entry.row.expires_at is None for entry in (self.before, self.after) if entry}
        return len(ends) == 2

    def fields(self, *, reveal: bool = False) -> list[FieldChange] | None:
        """As `editing.changed_fields`; None unless both sides hold JSON."""
        if not (self.before and self.after and self.before.is_text and self.after.is_text):
            return None
        return changed_fields(self.after.key, self.before.text, self.after.text, reveal=reveal)


@checked
async def compare(
    store: Store,
    other: Store,
    glob: Glob | str | None = None,
    *,
    tenant: str | None = None,
    with_tenant: str | None = None,
    workflow: str | None = None,
    progress: Progress | None = None,
) -> AsyncGenerator[Difference | StoreError, None]:
    """The live keys that differ, in order and in bounded memory. `other` may be the same store.

    A key differs if one side lacks it, if its bytes differ, or if it expires on one side only. When
    it was written, and when exactly it expires, do not count. Tenants are matched by name, unless
    `tenant` is compared `with_tenant`; workflows by name, and by id where a name is not known.

    A tenant that cannot be read gives its error among the differences. Raises NotFoundError if
    neither side has the `tenant` or the `workflow`, which is an id or a name.
    """
    pattern, meter = as_glob(glob), Meter(progress)
    found, known = workflow is None, set[str]()
    for name, counterpart in await _tenant_pairs(store, other, tenant, with_tenant):
        ours, theirs = store.tenant(name), other.tenant(counterpart)
        try:
            sides = await Workflows.of(ours), await Workflows.of(theirs)
            scopes = _workflow_pairs(*sides)
            uses = Counter(title for *_, title in scopes if title)
            if workflow is None:
                scopes.append((Space.RECORDS, Space.RECORDS, None))
            else:
                known.update(name or str(a or b) for a, b, name in scopes)
                scopes = _named(scopes, workflow)
            for here, there, title in scopes:
                found, id = True, there if here is None else here
                keys = _live(theirs, there, pattern), _live(ours, here, pattern)
                async for before, after in side_by_side(*keys):
                    meter.advance(1)
                    place = id if isinstance(id, str) else None
                    difference = Difference(
                        before, after, name, place, title, uses[title or ""] > 1
                    )
                    alike = not (difference.value_differs or difference.expiry_differs)
                    if not (before and after and alike):
                        yield difference
        except StoreError as error:
            found = True  # it may be there
            yield error.at(name)
    if workflow is not None and not found:
        hint = suggest(workflow, known) or "Give its id or its name."
        raise NotFoundError(f"There is no workflow {quoted(workflow)}", hint)


_Scopes = list[tuple[Scope | None, Scope | None, str | None]]
"""Ours, theirs, and the name. None is a side that lacks it."""


async def _tenant_pairs(
    store: Store, other: Store, tenant: str | None, with_tenant: str | None
) -> list[tuple[str, str]]:
    await store.require_exists()
    await other.require_exists()
    ours, theirs = await store.tenants(), await other.tenants()
    one_file = await store.sole_tenant() or await other.sole_tenant()
    if with_tenant is None and not one_file:
        if tenant is None:
            return [(name, name) for name in sorted({*ours, *theirs}, key=to_bytes)]
        require_tenant(tenant, {*ours, *theirs}, store.location)
        return [(tenant, tenant)]
    if len(ours) == 1 and tenant not in ours and tenant in theirs and with_tenant is None:
        tenant, with_tenant = None, tenant  # a file's one tenant has no name of its own
    for name, names, place in ((tenant, ours, store), (with_tenant, theirs, other)):
        if name is not None:
            require_tenant(name, names, place.location)
        elif len(names) != 1:
            raise InputError(
                f"{place.location} has {len(names):,} tenants, and one is to be compared",
                "Choose it with tenant=.",
                argument="tenant=",
            )
    return [(tenant or ours[0], with_tenant or theirs[0])]


def _workflow_pairs(ours: Workflows, theirs: Workflows) -> _Scopes:
    matched = ours.matched_with(theirs)
    pairs = [(id, matched.get(id)) for id in ours.ids]
    scopes: _Scopes = [
        (id, match, ours.names.get(id) or (theirs.names.get(match) if match else None))
        for id, match in pairs
    ]
    scopes += [(None, id, theirs.names.get(id)) for id in theirs.ids - set(matched.values())]
    return sorted(scopes, key=lambda each: (each[2] or "", str(each[0]), str(each[1])))


def _named(scopes: _Scopes, typed: str) -> _Scopes:
    """By our id, else by the name, else by their id."""
    return (
        [each for each in scopes if each[0] == typed]
        or [each for each in scopes if each[2] == typed]
        or [each for each in scopes if each[2] and each[2].casefold() == typed.casefold()]
        or [each for each in scopes if each[1] == typed]
    )


async def _live(tenant: Tenant, scope: Scope | None, glob: Glob | None) -> AsyncIterator[Entry]:
    if scope is not None:
        async for entry in tenant.entries(View(scope, glob=glob, state=State.LIVE)):
            yield entry
