"""The columns of the list of keys, and a key's cells in them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tf_memory import Entry, Order
from tf_memory_console.text import Line, figures, labels, previews
from tf_memory_console.tui import values, wording
from tf_memory_console.tui.place import Place, PlaceKind
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.table import Column

if TYPE_CHECKING:
    from tf_memory.retention import Status


def key_columns(place: Place, order: Order) -> list[Column]:
    def column(title: str, by: Order, width: int, needs: int, right: bool = False) -> Column:
        sign = " ▾" if by in (Order.SIZE, Order.UPDATED) else " ▴"
        if by is order:
            return Column(title + sign, width, right=right)
        return Column(title, width, right=right, needs=needs)

    places = [
        Column("Tenant", share=4),
        Column("Workflow", share=4 if place.tenant else 3, needs=64),
    ][2 - _depth(place) :]
    key = Column("Key ▴" if order is Order.KEY else "Key", share=7, keeps_end=True)
    value, flag = Column("Value", share=4), Column("", 1)
    size = column("Size", Order.SIZE, 7, (72, 100, 120)[len(places)], right=True)
    if place.kind is PlaceKind.RECORDS:
        return [key, Column("Value", share=7), size, Column("Retention", 15), flag]
    updated = column("Updated", Order.UPDATED, 9, (62, 80, 100)[len(places)])
    expires = column("Expires", Order.EXPIRES, 9, 90 if len(places) == 2 and place.name else 0)
    return [*places, key, value, size, updated, expires, flag]


def key_cells(
    session: Session,
    place: Place,
    entry: Entry,
    reveal: bool,
    value: Line | None,
    status: "Status | None",
    flagged: bool,
) -> Sequence[Line]:
    """`value` stands in for the start of the value."""
    now = session.store.now()
    key = [(labels.key(entry.key, reveal=reveal), "muted" if entry.expired(now) else "text")]
    first = key, value or values.preview(entry, reveal), [(figures.size(entry.size), "muted")]
    flag = [("⚠", "warning")] if flagged else []
    if place.kind is PlaceKind.RECORDS:
        return *first, [wording.retention(status, now)], flag
    times: tuple[Line, Line] = [], []
    if entry.workflow is not None:
        updated = figures.relative(entry.row.updated_at or 0, now), "muted"
        end = previews.lock_state(entry, now) or wording.countdown(entry.row.expires_at, now)
        times = [updated], [end]
    places = (
        [(labels.name(entry.tenant), "text")],
        [(session.catalogs.label(entry.tenant, entry.workflow), "muted")],
    )
    return *places[2 - _depth(place) :], *first, *times, flag


def _depth(place: Place) -> int:
    """How many of a row's tenant and workflow the place leaves open."""
    if place.kind is PlaceKind.EVERYWHERE:
        return 2
    return int(place.kind is not PlaceKind.RECORDS and place.name is None)
