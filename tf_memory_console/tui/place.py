"""What a list shows: a tenant, a workflow or a namespace, narrowed by a filter."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Final

from tf_memory import (
    Address,
    Glob,
    Listing,
    Order,
    Space,
    Store,
    View,
    namespace_of,
)
from tf_memory.model.folding import Needle


class PlaceKind(enum.Enum):
    HEALTH = enum.auto()
    """The workflows of every tenant."""
    OVERVIEW = enum.auto()
    TENANT = enum.auto()
    MEMORY = enum.auto()
    """Every workflow of a tenant, or one."""
    RECORDS = enum.auto()
    """Every record of a tenant, or one namespace."""
    EVERYWHERE = enum.auto()
    """The keys and records of every tenant, or those in which a text is found."""


@dataclass(frozen=True, slots=True)
class Place:
    """What a list shows; most are a node of the tree."""

    kind: PlaceKind = PlaceKind.OVERVIEW
    tenant: str = ""
    name: str | None = None
    """The workflow's id, the namespace, or the text to find."""

    @property
    def parent(self) -> "Place":
        if self.name is not None:
            return replace(self, name=None)
        is_top = self.kind in (PlaceKind.TENANT, PlaceKind.OVERVIEW)
        return Place() if is_top else tenant_place(self.tenant)

    def view(self, typed: str = "", order: Order = Order.KEY) -> View:
        """`typed` is a glob if it has a wildcard, else text that the key contains."""
        if self.kind is PlaceKind.RECORDS:
            view = View(Space.RECORDS, "" if self.name is None else f"{self.name}:")
        else:
            view = View(Space.WORKFLOWS if self.name is None or not self.tenant else self.name)
        view = replace(view, order=order, reverse=order in (Order.UPDATED, Order.SIZE))
        if "*" in typed or "?" in typed:
            return replace(view, glob=Glob(typed))
        return replace(view, contains=typed)

    def listing(self, store: Store, typed: str, order: Order) -> Listing:
        view = self.view(typed, order)
        if self.kind is not PlaceKind.EVERYWHERE:
            return Listing(store, view, self.tenant)
        if self.name is None:
            return Listing(store, view, records=True)
        from tf_memory.find import Results

        return Results(store, self.name, view)


def matcher(typed: str) -> Callable[[str], bool]:
    """The same filter as `Place.view`, for a list that is in memory."""
    if "*" in typed or "?" in typed:
        return Glob(typed).matches
    return Needle(typed).in_key


HOME: Final = Place(PlaceKind.HEALTH)


def tenant_place(tenant: str) -> Place:
    return Place(PlaceKind.TENANT, tenant)


def place_of(address: Address) -> Place:
    if address.workflow is not None:
        return Place(PlaceKind.MEMORY, address.tenant, address.workflow)
    return Place(PlaceKind.RECORDS, address.tenant, namespace_of(address.key))
