"""Refusing a change that the tenant's host would never see, such as one without its workflow."""

from collections.abc import Callable
from functools import partial

from tf_memory.engine.gateway import Gateway
from tf_memory.hosts import HOSTS
from tf_memory.hosts.host import Host
from tf_memory.journal.history import Journal
from tf_memory.model.catalog import Catalog
from tf_memory.model.errors import InputError, some_of
from tf_memory.model.query import Query
from tf_memory.model.rows import Ref, Space, unless_expired


class Placement:
    """A row that is there is never refused, and an application may keep what its host does not."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._catalog: Catalog | None = None
        self._in_use: dict[Space, bool] = {}

    async def doubter(self) -> Callable[[Ref], bool] | None:
        """Tells the keys that the tenant's host does not read; None if it has no host."""
        host = await self._host()
        return None if host is None else partial(_doubts, host)

    async def require_creatable(self, ref: Ref) -> None:
        """Raise InputError if the key is absent, and nothing would read it."""
        host = await self._host()
        if host is None or not _doubts(host, ref):
            return
        if ref.space is not host.space and await self._is_in_use(ref.space):
            return
        if await self._gateway.read(ref) is not None:
            return
        if ref.space is host.space:
            raise InputError(
                f"{host.name.capitalize()} could never get this key, as it {host.key_rule}",
                "Correct the key.",
            ).at(self._gateway.tenant, ref)
        if not await self._has_history(ref):
            raise await self._misplaced(ref, host)

    async def require_meant(self, ref: Ref, *, deleting: bool, erasing: bool) -> None:
        """For a key that was typed. Raise InputError if it is absent, and looks misplaced."""
        host = await self._host()
        # Without a host, only a deletion says that something should be there.
        doubtful = ref.space is not host.space if host else deleting and ref.workflow is None
        if not doubtful or await self._gateway.read(ref) is not None:
            return
        has_history = await self._has_history(ref)
        if has_history and (erasing or host is None):
            return
        is_plausible = has_history or host is None or await self._is_in_use(ref.space)
        if not is_plausible or await self._elsewhere(ref):
            raise await self._misplaced(ref, host)

    async def _host(self) -> Host | None:
        if self._catalog is None:
            self._catalog = await self._gateway.catalog() if self._gateway.hosted else Catalog()
        return HOSTS.get(self._catalog.host or "")

    async def _is_in_use(self, space: Space) -> bool:
        if space not in self._in_use:
            page = await self._gateway.scan(Query(space, limit=1, preview=0))
            self._in_use[space] = bool(page.items)
        return self._in_use[space]

    async def _has_history(self, ref: Ref) -> bool:
        async for _ in Journal(self._gateway).of_key(ref.workflow, ref.key):
            return True
        return False

    async def _elsewhere(self, ref: Ref) -> list[Ref]:
        """The live keys of that name: in workflows for a record, and among records otherwise."""
        gateway = self._gateway
        scopes = await gateway.workflows() if ref.workflow is None else [Space.RECORDS]
        refs = [Ref(scope, ref.key) for scope in scopes]
        rows = zip(refs, await gateway.each(gateway.read, refs), strict=True)
        return [ref for ref, row in rows if unless_expired(row, gateway.now())]

    async def _misplaced(self, ref: Ref, host: Host | None) -> InputError:
        found = await self._elsewhere(ref)
        owner = f"This tenant is {host.name.capitalize()}'s, which keeps" if host else ""
        if ref.workflow is not None:
            problem = f"{owner} records and has no workflows"
            hint = "Leave out workflow=" + (": a record has this key." if found else ".")
        else:
            problem = f"{owner} every key in a workflow" if host else "There is no such record"
            labels = self._catalog.labels() if self._catalog else {}
            names = [labels.get(str(each.workflow), str(each.workflow)) for each in found]
            hint = "Name the workflow with workflow=. "
            hint += f"This key is in {some_of(names, most=20)}." if names else "None has this key."
        return InputError(problem, hint, argument="workflow=").at(self._gateway.tenant, ref)


def _doubts(host: Host, ref: Ref) -> bool:
    return ref.space is not host.space or not host.can_get(ref.key)
