"""Everywhere that a tenant still holds some keys: live, expired, or as past copies."""

import contextlib
import enum
import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from dataclasses import dataclass

from tf_memory.api.browsing import Address, Entry, View
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.engine.scratch import Scratch
from tf_memory.journal import format
from tf_memory.journal.kept_drafts import KeptDrafts
from tf_memory.model.arguments import checked
from tf_memory.model.errors import InexactWarning
from tf_memory.model.globs import Glob, as_glob
from tf_memory.model.query import Query
from tf_memory.model.rows import Row, Space, scopes_to_search
from tf_memory.model.sealed import DAMAGED


class Held(enum.StrEnum):
    """How a tenant holds what is looked for."""

    LIVE = "live"
    EXPIRED = "expired"
    PAST = "past"
    """Only in the journal, a recording, an index or a draft: the key is gone, or holds another."""


@dataclass(frozen=True, slots=True)
class Trace:
    """A key that an erase must reach. Add it to a `Selection`."""

    address: Address
    held: Held
    entry: Entry | None
    """The key as it is stored; None if it is gone."""

    @property
    def stays(self) -> bool:
        """Whether the key holds something else now, so that an erase takes only its history."""
        return self.held is Held.PAST and self.entry is not None


@checked
async def traces(
    tenant: Tenant,
    glob: Glob | str | None = None,
    *,
    workflow: str | None = None,
    where: Callable[[Entry], bool] | None = None,
    mentions: str = "",
) -> AsyncGenerator[Trace, None]:
    """Each key that matches, once: the stored ones in order, then those that only history has.

    `where` is asked about each stored row and each copy. A copy whose values are no longer kept
    is put to it with an empty value. With no `workflow`, all workflows and the records are covered.
    `mentions` is as in `View`, and saves time: text that every row holds for which `where` is true.
    Without the key of an encrypted recording, its copies have empty values, with an InexactWarning.
    """
    from tf_memory.recording import access

    for error in await access.unopened(gateway_of(tenant)) if where else ():
        warnings.warn(f"{error.problem}.", InexactWarning, stacklevel=1)
    found = all_traces(tenant, glob, workflow, where or (lambda entry: True), mentions)
    async with contextlib.aclosing(found):
        async for trace in found:
            yield trace


async def all_traces(
    tenant: Tenant,
    glob: Glob | str | None,
    workflow: str | None,
    where: Callable[[Entry], bool],
    mentions: str = "",
) -> AsyncGenerator[Trace, None]:
    """As `traces`, for a caller that itself says which recordings could not be searched."""
    pattern, gateway = as_glob(glob), gateway_of(tenant)
    for scope in scopes_to_search(workflow):
        async for entry in tenant.entries(View(scope, glob=pattern, mentions=mentions)):
            if where(entry):
                held = Held.EXPIRED if entry.expired(gateway.now()) else Held.LIVE
                yield Trace(entry.address, held, entry)

    found = Scratch().new_list()
    async for copy in past_copies(tenant, workflow):
        ref = copy.ref
        wanted = workflow in (None, ref.workflow) and (pattern is None or pattern.matches(ref.key))
        if wanted and where(copy) and found.add(ref, ()):
            row = await gateway.read(ref)
            stored = None if row is None else Entry.of(tenant.name, ref, row)
            if stored is None or not where(stored):
                yield Trace(copy.address, Held.PAST, stored)


async def past_copies(tenant: Tenant, workflow: str | None = None) -> AsyncIterator[Entry]:
    """All that is kept of keys besides their rows. Where that is only a name, it has no value.

    With a `workflow`, those of others may be left out.
    """
    gateway = gateway_of(tenant)
    # The rows themselves: `Journal` hides values that have aged, which may still be stored.
    async for items in gateway.pages(Query(Space.JOURNAL, format.CHANGES)):
        for item in items:
            with gateway.error_context():
                change = format.read_change(item.row)
            copies = [row for row in (change.before, change.after) if row] or [Row("")]
            for row in () if change.erased else copies:
                yield Entry.of(tenant.name, change.ref, row)
    async for page in gateway.leftovers():
        for ref, row in page:
            yield Entry.of(tenant.name, ref, row)
    for _, draft in KeptDrafts(gateway):
        if draft.tenant == tenant.name:
            yield Entry.of(tenant.name, draft.ref, Row(draft.text))
    from tf_memory.recording import access  # which a program's start can skip

    async for version in access.every_row(gateway, workflow):
        row = version.row or Row("")
        yield Entry.of(tenant.name, version.ref, Row("") if row.value == DAMAGED else row)
