"""What the borders of the list of keys say."""

from tf_memory import Count, Order
from tf_memory_console.text import Span, figures
from tf_memory_console.tui.place import Place, PlaceKind

ORDERS = {
    Order.KEY: "by key",
    Order.UPDATED: "newest first",
    Order.EXPIRES: "by expiry",
    Order.SIZE: "largest first",
}


def title(place: Place, count: Count | None, least: int) -> list[Span]:
    """Until there is a count, it gives the `least` that there are, if that is any."""
    finding = place.kind is PlaceKind.EVERYWHERE and place.name is not None
    noun = "result" if finding else "record" if place.kind is PlaceKind.RECORDS else "key"
    if count is None:
        return [(f"{least:,}+ {noun}s" if least else f"… {noun}s", "strong")]
    spans: list[Span] = [(figures.counted(count.total, noun), "strong")]
    if count.expired:
        spans.append((f" · {count.live:,} live · {count.expired:,} expired", "muted"))
    return spans


def tenants_asked(done: int, total: int, *, running: bool) -> list[Span]:
    asked = f"{done:,} of {total:,} tenants"
    said = f"{asked} so far… Esc stops" if running else f"stopped at {asked}"
    return [(" · ", "muted"), (said, "warning")]


def position(order: Order, index: int, count: Count | None) -> list[Span]:
    place = [] if count is None else [(f" · {index + 1:,} of {count.total:,}", "muted")]
    return [(ORDERS[order], "muted"), *place]
