"""A tenant: handles to its workflows and records, and ways to look at them."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from dataclasses import replace

from tf_memory.api.browsing import (
    Entry,
    State,
    Summary,
    View,
    Workflow,
    namespace_of,
    needs_every_key,
    pages_of,
    query_of,
    shows,
)
from tf_memory.api.memory import WorkflowMemory
from tf_memory.api.records import Records
from tf_memory.engine.gateway import Gateway
from tf_memory.hosts import HOSTS
from tf_memory.hosts.host import RunningHost
from tf_memory.journal.history import Journal
from tf_memory.model.arguments import checked
from tf_memory.model.catalog import Catalog, Run
from tf_memory.model.checks import check_key, check_name
from tf_memory.model.errors import InputError, NotFoundError, quoted, suggest
from tf_memory.model.query import Count, Order, Query
from tf_memory.model.rows import Ref, Space, scope_of

_KEYS_PER_PAGE = 2000
_ROWS_BETWEEN_YIELDS = 100
_SORTS = 8
"""So many sorts by the backend cost about as much as one of ours, which has every page."""


class Tenant:
    """One customer's or one program's state: its workflows' memory, its records and its journal.

    Its own methods only look: they show expired rows and clean nothing up. A tenant that does not
    exist reads as empty; one that cannot be read raises a StoreError.
    """

    def __init__(self, gateway: Gateway) -> None:
        self.name = gateway.tenant
        self._gateway = gateway
        self.storage = Records(gateway)
        """Its records."""
        self.journal = Journal(gateway)
        """Its history of changes on record."""

    def workflow(self, id: str) -> WorkflowMemory:
        """The memory of the workflow with this id, with no I/O. InputError if it can be no id."""
        with self._gateway.error_context():
            check_name(id, "workflow id")
        return WorkflowMemory(self._gateway, id)

    @checked
    async def entry(self, workflow: str | None, key: str) -> Entry | None:
        """The whole stored row, even an expired one, or None. With no workflow, a record."""
        with self._gateway.error_context():
            check_key(key)
        ref = Ref(scope_of(workflow), key)
        row = await self._gateway.read(ref)
        return None if row is None else Entry.of(self.name, ref, row)

    @checked
    async def entries(
        self, view: View, *, after: Entry | None = None, preview: int | None = None
    ) -> AsyncIterator[Entry]:
        """Everything in the view, in bounded memory. `preview` cuts values to that many bytes.

        In any order but that of keys, a long view is sorted once, by way of a temporary file.
        """
        async for entries in pages_of(self._gateway, view, after, preview=preview):
            for number, entry in enumerate(entries, 1):
                yield entry
                if number % _ROWS_BETWEEN_YIELDS == 0:
                    await asyncio.sleep(0)  # the caller's work on a whole page would stall a screen

    @checked
    async def page(
        self,
        view: View,
        *,
        after: Entry | None = None,
        backwards: bool = False,
        limit: int = 100,
        preview: int | None = 256,
    ) -> list[Entry]:
        """The entries that follow `after`, which need not exist any more; fewer only at the end.

        `backwards` gives those before it, or the last ones. The result is in the view's order.
        """
        sparse = needs_every_key(view) or view.state is State.LIVE
        rows = max(limit, _KEYS_PER_PAGE) if sparse else limit
        found: list[Entry] = []
        async for entries in pages_of(
            self._gateway,
            view,
            after,
            backwards=backwards,
            limit=rows,
            preview=preview,
            asked=_SORTS,
        ):
            found += entries
            if len(found) >= limit:
                break
        return found[:limit][::-1] if backwards else found[:limit]

    @checked
    async def count(self, view: View, *, before: Entry | None = None) -> Count:
        """The size of the view; with `before`, of the part ahead of that entry."""
        now = await self._gateway.synced_now()
        query = query_of(view, now, before, backwards=before is not None)
        if not needs_every_key(view):
            count = await self._gateway.count(query)
            return Count(count.live) if view.state is State.LIVE else count
        total = expired = 0
        # In key order, which an index gives: any other would sort the scope once per page.
        unsorted = replace(query, order=Order.KEY, after=None, limit=_KEYS_PER_PAGE, preview=0)
        place = replace(query, contains="", mentions="")
        async for items in self._gateway.pages(unsorted):
            for item in items:
                if shows(view, item, now) and (before is None or place.matches(item)):
                    total += 1
                    expired += item.row.expired(now)
        return Count(total, expired)

    @checked
    async def catalog(self, *, runs: bool = False) -> Catalog:
        """What the tenant's host knows: its workflows' names and, if asked, their runs."""
        return await self._gateway.catalog(runs=runs)

    @checked
    async def runs(self, workflow: str, *, before: int | None = None, limit: int = 50) -> list[Run]:
        """The last of a workflow's ended runs, latest first; none if its host keeps none.

        `before` is the latest start, in epoch milliseconds.
        """
        return await self._gateway.runs(workflow, before, max(limit, 1))

    async def running_host(self) -> RunningHost | None:
        """The program beside which a write needs `live`, and what is at risk; None if none runs.

        Ask before a confirmation. Every commit looks again, as a host may start at any time.
        """
        return await self._gateway.running_host()

    async def summary(self) -> Summary:
        """Its workflows with their names and counts, and how many records it has."""
        catalog = await self.catalog()
        counts = await self._gateway.count_by_workflow()
        names = catalog.names or {}
        workflows = [
            Workflow(
                id,
                names.get(id),
                counts.get(id, Count()),
                catalog.is_gone(id),
                catalog.owners.get(id),
            )
            for id in {*counts, *names}
        ]
        workflows.sort(
            key=lambda each: (each.gone, each.owner or "", each.label.casefold(), each.id)
        )
        records = await self._gateway.count(Query(Space.RECORDS))
        writable = catalog.writable and not self._gateway.read_only
        return Summary(tuple(workflows), records.total, catalog.host, writable)

    @checked
    async def namespaces(self, limit: int = 200) -> dict[str, int]:
        """How many records each of the first `limit` namespaces has. A key may be in none."""
        counts: dict[str, int] = {}
        query = Query(Space.RECORDS, preview=0, limit=200)
        while (page := await self._gateway.scan(query)).items:
            names = [namespace_of(item.ref.key) for item in page.items]
            for name in filter(lambda name: name is not None, names):
                if name not in counts and len(counts) == limit:
                    return counts
                counts[str(name)] = counts.get(str(name), 0) + 1
            if not page.more:
                break
            query = query.following(page)
            if (last := names[-1]) is not None:  # count the rest of it, and jump over it
                whole = Query(Space.RECORDS, f"{last}:")
                counts[last] = (await self._gateway.count(whole)).total
                end = await self._gateway.scan(replace(whole, reverse=True, limit=1, preview=0))
                query = query.following(end) if end.items else query
        return counts

    @checked
    async def find_workflow(self, typed: str) -> str:
        """The id of the workflow with this id, name, or `Catalog.labels` entry.

        Raises NotFoundError, with the near matches, if there is none, and InputError if several
        have the name.
        """
        catalog = await self.catalog()
        names, labels = catalog.names or {}, catalog.labels()
        if typed in names or (await self._gateway.scan(Query(typed, limit=1, preview=0))).items:
            return typed
        named = [id for id, name in names.items() if typed in (name, labels[id])] or [
            id for id, name in names.items() if name.casefold() == typed.casefold()
        ]
        if len(named) == 1:
            return named[0]
        with self._gateway.error_context():
            if named:
                owners = {id: f" of {quoted(owner)}" for id, owner in catalog.owners.items()}
                ids = ", ".join(quoted(id) + owners.get(id, "") for id in sorted(named))
                raise InputError(
                    f"{len(named)} workflows are named {quoted(typed)}",
                    f"Give one of their ids: {ids}.",
                )
            if await self.journal.mentions_workflow(typed):  # its last key was deleted
                return typed
            from tf_memory.recording.access import has_workflow

            if await has_workflow(self._gateway, typed):
                return typed
            known = [*await self._gateway.workflows(), *names, *names.values()]
            if (
                not known
                and (host := HOSTS.get(catalog.host or ""))
                and host.space is Space.RECORDS
            ):
                raise NotFoundError(
                    f"There is no workflow {quoted(typed)}: {host.name.capitalize()} keeps records",
                    "Leave out workflow=.",
                    argument="workflow=",
                )
            raise NotFoundError(
                f"There is no workflow {quoted(typed)}",
                suggest(typed, known) or "Give its id or its name.",
            )

    async def version(self) -> Hashable | None:
        """A cheap token: if it equals an earlier one, nothing changed since. None means unknown."""
        return await self._gateway.version()

    def __repr__(self) -> str:
        return f"<Tenant {self.name!r}>"


def gateway_of(tenant: Tenant, live: bool = False) -> Gateway:
    """For the library's tools. `live` adds an operator's consent to that of the store."""
    return tenant._gateway.plain(live)  # noqa: SLF001
