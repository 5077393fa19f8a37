"""Export: live keys as JSON Lines, a page at a time."""

from collections.abc import AsyncIterator, Iterable
from typing import Any

from tf_memory.browsing import State, View
from tf_memory.errors import StoreError
from tf_memory.globs import Glob
from tf_memory.rows import Space
from tf_memory.store import Store
from tf_memory.transfer import lines


async def export_lines(
    store: Store,
    glob: Glob | str | None = None,
    *,
    tenants: Iterable[str] | None = None,
    workflow: str | None = None,
    policy: Any = None,
) -> AsyncIterator[bytes | StoreError]:
    """A line of UTF-8 for each live key, newline included, or why a tenant could not be read.

    `workflow` is an id; with none, workflow keys and records are both covered.
    """
    pattern = Glob(glob) if isinstance(glob, str) else glob
    for name in await store.tenants() if tenants is None else tenants:
        try:
            for scope in (Space.WORKFLOWS, Space.RECORDS) if workflow is None else (workflow,):
                async for entry in store.tenant(name).entries(
                    View(scope, glob=pattern, state=State.LIVE)
                ):
                    yield lines.encode(lines.entry_fields(entry))
        except StoreError as error:
            yield error.at(name)
