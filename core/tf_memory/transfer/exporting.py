"""Export: live keys as JSON Lines, a page at a time."""

import io
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from dataclasses import replace
from functools import partial

from tf_memory.api.browsing import Entry, State, View, query_of
from tf_memory.api.store import Store
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.model.arguments import checked
from tf_memory.model.errors import StoreError
from tf_memory.model.globs import Glob, as_glob
from tf_memory.model.rows import Space, scopes_to_search
from tf_memory.model.sealed import damaged_value, is_damaged
from tf_memory.retention import Policy, statuses
from tf_memory.transfer import line_batches

_PAGE_ROWS, _PAGE_ROWS_OF_A_SERVER = 3000, 1000


@checked
async def export_lines(
    store: Store,
    glob: Glob | str | None = None,
    *,
    tenants: Iterable[str] | None = None,
    workflow: str | None = None,
    policy: Policy | None = None,
) -> AsyncGenerator[bytes | StoreError, None]:
    """A line of UTF-8 for each live key, newline included, or why a tenant could not be read.

    A value that cannot be decrypted gives a CorruptError in place of its line.
    `workflow` is an id; with none, workflow keys and records are both covered. Nothing is held
    open between pages, so a slow reader costs the host nothing.
    """
    pattern, policy = as_glob(glob), policy or Policy()
    store.choice.require_certain()
    await store.require_exists()
    for name in await store.tenants() if tenants is None else tenants:
        try:
            for scope in scopes_to_search(workflow):
                view = View(scope, glob=pattern, state=State.LIVE)
                async for page in _pages(store.tenant(name), view, policy):
                    for line in page:
                        yield line
        except StoreError as error:
            yield error.at(name)


async def _pages(
    tenant: Tenant, view: View, policy: Policy
) -> AsyncIterator[Sequence[bytes | StoreError]]:
    gateway, catalog = gateway_of(tenant), await tenant.catalog()
    now, retention = await gateway.synced_now(), None
    limit = _PAGE_ROWS_OF_A_SERVER if gateway.remote else _PAGE_ROWS
    async for page in gateway.column_pages(replace(query_of(view, now), limit=limit)):
        kept = [end is None or end > now for end in page.expires]
        if (glob := view.glob) is not None:
            kept = [live and glob.matches(key) for live, key in zip(kept, page.keys, strict=True)]
        shown = page if all(kept) else page.where(kept)
        if bytes in map(type, shown.values):
            damaged = list(map(is_damaged, shown.values))
            yield [damaged_value().at(tenant.name, ref) for ref in shown.where(damaged).refs()]
            shown = shown.where([not each for each in damaged])
        if view.scope is Space.RECORDS:
            entries = list(map(partial(Entry.of, tenant.name), shown.refs(), shown.rows()))
            retention = [each.state.value for each in await statuses(tenant, entries, policy)]
        yield io.BytesIO(line_batches.encode(tenant.name, shown, catalog, retention)).readlines()
