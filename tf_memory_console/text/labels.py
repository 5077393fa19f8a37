"""Tenants, workflows, keys and the sentences that quote them: masked, and safe to draw."""

import contextlib
import copy

from tf_memory import Address, Catalog, Store, StoreError
from tf_memory.masking import mask_key
from tf_memory_console.text import Line
from tf_memory_console.text.visible import visible

_LONGEST_NAME = 300
_OPTIONS = {
    "live=True": "--live",
    "writable=True": "--write",
    "replace=True": "--yes",
    "recording=": "--recording",
    "master_key=": "--master-key",
    "encrypt_with=": "--encrypt-with",
    "tenant=": "--tenant",
    "accept=": "--accept",
    "path=": "--config",
    "workflow=": "-w/--workflow",
    "location=": "-s/--store",
}


def name(text: str, *, whole: bool = False) -> str:
    """A tenant, workflow or actor. Unless `whole`, a very long one is cut."""
    return visible(text if whole or len(text) <= _LONGEST_NAME else text[:_LONGEST_NAME] + "…")


def key(text: str, *, reveal: bool = False, whole: bool = False) -> str:
    return name(text if reveal else mask_key(text), whole=whole)


def namespace(text: str | None) -> str:
    return "(other)" if text is None else key(text)


def sentence(text: str) -> str:
    """A message of the library, which may quote a key."""
    return visible(mask_key(text))


def problem(error: StoreError, *, reveal: bool = False) -> str:
    """An error's message, with our option where its hint names an argument of the library."""
    shown = copy.copy(error)
    if error.argument in _OPTIONS:
        shown.hint = error.hint.replace(error.argument, _OPTIONS[error.argument])
    if reveal:
        return visible(str(shown))
    shown.key = error.key and mask_key(error.key)  # first, as the message cuts a long key short
    return sentence(str(shown))


def path(*parts: str) -> Line:
    """Labels from the outermost to the one that matters: a tenant, a workflow, a key."""
    outer = (span for part in parts[:-1] for span in ((part, "text"), (" › ", "muted")))
    return [*outer, (parts[-1], "strong")]


class Catalogs:
    """The workflow names of a store's tenants, and which tenants cannot be written."""

    def __init__(self, store: Store) -> None:
        self.read_only: set[str] = set()
        self._store = store
        self._labels: dict[str, dict[str, str]] = {}
        self._catalogs: dict[str, Catalog] = {}

    async def load(self, tenant: str, *, again: bool = False, or_use_ids: bool = False) -> None:
        """Read the tenant's catalog, once unless `again`. Raises StoreError unless `or_use_ids`."""
        if tenant in self._labels and not again:
            return
        catalog = Catalog()
        with contextlib.suppress(StoreError) if or_use_ids else contextlib.nullcontext():
            catalog = await self._store.tenant(tenant).catalog()
        self._labels[tenant], self._catalogs[tenant] = catalog.labels(), catalog
        (self.read_only.discard if catalog.writable else self.read_only.add)(tenant)

    def of(self, tenant: str) -> Catalog:
        """As it was loaded; an empty one before that."""
        return self._catalogs.get(tenant) or Catalog()

    def named_workflows(self, tenant: str) -> list[str]:
        """The ids of the workflows that have a name."""
        return list(self._labels.get(tenant, ()))

    def label(self, tenant: str, workflow: str | None) -> str:
        """As in `Catalog.labels`; the workflow's id if it has no name."""
        if workflow is None:
            return "(records)"
        return name(self._labels.get(tenant, {}).get(workflow, workflow))

    def scope(self, tenant: str, workflow: str | None) -> Line:
        """The tenant, and the workflow if there is one."""
        return path(name(tenant), *([] if workflow is None else [self.label(tenant, workflow)]))

    def path(self, address: Address, *, reveal: bool = False, whole: bool = False) -> Line:
        last = key(address.key, reveal=reveal, whole=whole)
        return path(name(address.tenant), self.label(address.tenant, address.workflow), last)

    def way(self, source: Address, target: Address, *, reveal: bool = False) -> str:
        """Where a key goes, without what stays the same."""
        abroad = source.tenant != target.tenant
        parts = [
            abroad and name(target.tenant),
            (abroad or source.workflow != target.workflow)
            and self.label(target.tenant, target.workflow),
            source.key != target.key and key(target.key, reveal=reveal),
        ]
        return " › ".join(part for part in parts if part) or "where it is"
