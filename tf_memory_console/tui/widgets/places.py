"""The tree of places and the overview of tenants, both drawn from `TenantStats`."""

from collections.abc import Iterator, Sequence

from textual.binding import Binding

from tf_memory import Count
from tf_memory_console.text import Line, Span, figures, labels
from tf_memory_console.tui.place import Place, PlaceKind, tenant_place
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.tenant_stats import TenantFacts, TenantStats
from tf_memory_console.tui.widgets.canvas import fit, width_of, without_middle
from tf_memory_console.tui.widgets.table import Column, Table

_ROOM_FOR_DUE = 26


class PlaceTree(Table[Place]):
    BINDINGS = [
        Binding("left", "fold", show=False),
        Binding("right", "unfold", show=False),
        Binding("space", "switch", show=False),
    ]

    def __init__(self, session: Session, stats: TenantStats) -> None:
        super().__init__([Column("", share=1)], self._cells_of, lambda place: place, id="tree")
        self.unfolded: set[Place] = set()
        self._session = session
        self._stats = stats
        self._counts: dict[Place, Count] = {}
        self._gone: set[Place] = set()
        self._pinned = Place()
        self.rows = [Place()]

    def rebuild(self, *, at: Place | None = None) -> None:
        """With `at`, unfold what leads there and put the cursor on it."""
        if at is not None and at.tenant:
            self._unfold_tenant(at.tenant)
        self._pinned = at or self.current or Place()  # stays listed, even with no keys left
        self._counts, self._gone = {}, set()
        rows = list(self._places())
        self.show(rows, cursor=rows.index(at) if at in rows else None)

    def action_switch(self) -> None:
        if (place := self.current) is not None and _can_fold(place):
            if place.kind is PlaceKind.TENANT and place not in self.unfolded:
                self._unfold_tenant(place.tenant)
            else:
                self.unfolded ^= {place}
            self.rebuild()

    def action_fold(self) -> None:
        if self.current in self.unfolded and self.current != Place():
            self.action_switch()
        elif self.current is not None:
            self.go_to(self.rows.index(self.current.parent))

    def action_unfold(self) -> None:
        if (place := self.current) and _can_fold(place) and place not in self.unfolded:
            self.action_switch()
        else:
            self.post_message(self.Chosen(self))

    def _unfold_tenant(self, tenant: str) -> None:
        self.unfolded |= {
            Place(kind, tenant) for kind in (PlaceKind.TENANT, PlaceKind.MEMORY, PlaceKind.RECORDS)
        }

    def _places(self) -> Iterator[Place]:
        yield Place()
        names = list(self._stats.tenants)
        if self._pinned.tenant and self._pinned.tenant not in self._stats.tenants:
            names.append(self._pinned.tenant)
        for name in names:
            yield (tenant := tenant_place(name))
            if tenant in self.unfolded:
                yield from self._inside(name, self._stats.of(name))

    def _inside(self, tenant: str, facts: TenantFacts) -> Iterator[Place]:
        workflows = facts.summary.workflows if facts.summary else ()
        self._gone |= {Place(PlaceKind.MEMORY, tenant, w.id) for w in workflows if w.gone}
        groups = {
            PlaceKind.MEMORY: {workflow.id: workflow.count for workflow in workflows},
            PlaceKind.RECORDS: {
                name: Count(total) for name, total in sorted(facts.namespaces.items())
            },
        }
        for kind, members in groups.items():
            group = Place(kind, tenant)
            places = [Place(kind, tenant, name) for name in members]
            self._counts.update(zip(places, members.values(), strict=True))
            if self._pinned.parent == group and self._pinned not in places:
                places.append(self._pinned)
            if facts.summary is not None:
                records = Count(facts.summary.records)
                self._counts[group] = facts.summary.memory if kind is PlaceKind.MEMORY else records
            if places or self._pinned == group or self._counts.get(group, Count()).total:
                yield group
                yield from places if group in self.unfolded else ()

    def _cells_of(self, place: Place) -> Sequence[Line]:
        facts = self._stats.of(place.tenant)
        arrow = ("▾ " if place in self.unfolded else "▸ ", "muted")
        count, alert = self._counts.get(place), list[Span]()
        if place.kind is PlaceKind.OVERVIEW:
            return [[("◈ ", "accent"), ("Overview", "text")]]
        if place.kind is PlaceKind.TENANT:
            label = [arrow, (labels.name(place.tenant), "strong")]
            if facts.summary is not None:
                count = Count(facts.summary.memory.total + facts.summary.records)
            if facts.error or facts.findings:
                alert = [("✗ ", "danger") if facts.error else ("⚠ ", "warning")]
        elif place.name is None:
            title = "Workflows" if place.kind is PlaceKind.MEMORY else "Namespaces"
            label = [(" ", "text"), arrow, (title, "muted")]
        elif place.kind is PlaceKind.MEMORY:
            name = self._session.catalogs.label(place.tenant, place.name)
            label = [("   ", "text"), (name, "muted" if place in self._gone else "text")]
            alert = [("⚠ ", "warning")] if facts.findings and facts.findings[place.name] else []
        else:
            label = [("   ", "text"), (labels.key(place.name), "text")]
            due = (facts.due or {}).get(place.name)
            alert = [(f"{due:,} due ", "warning")] if due and self.room >= _ROOM_FOR_DUE else []
        tail = [(" ", "text"), *alert, ("" if count is None else f"{count.total:>3,}", "muted")]
        room = max(1, self.room - width_of(tail))
        if place.name in self._session.catalogs.of(place.tenant).owners:  # keep some of both
            label = [label[0], *without_middle(label[1:], room - width_of(label[:1]))]
        return [[*fit(label, room), *tail]]


class Overview(Table[str]):
    def __init__(self, stats: TenantStats) -> None:
        columns = [
            Column("Tenant", share=3),
            Column("Workflows", 9, right=True, needs=84),
            Column("Live keys", 9, right=True),
            Column("Expired", 7, right=True),
            Column("Due", 5, right=True),
            Column("Findings", 8, right=True),
            Column("", share=4, needs=70),
        ]
        super().__init__(columns, self._cells_of, lambda name: name, id="overview")
        self._stats = stats

    def _cells_of(self, name: str) -> Sequence[Line]:
        facts = self._stats.of(name)
        summary, label = facts.summary, (labels.name(name), "strong")
        if facts.error is not None:
            said = [(labels.problem(facts.error), "danger")]
            return [("✗ ", "danger"), label], [], [("unreadable", "danger")], [], [], [], said
        about = [] if summary is None else [(summary.host or "").capitalize()]
        about += ["read-only"] if summary is not None and not summary.writable else []
        findings = None if facts.findings is None else facts.findings.total()
        return (
            [label],
            [figures.number(len(summary.workflows) if summary else None)],
            [figures.number(summary.memory.live + summary.records if summary else None)],
            [figures.number(summary.memory.expired if summary else None, "muted")],
            [figures.number(None if facts.due is None else sum(facts.due.values()), "warning")],
            [figures.number(findings, "warning", "⚠ ")],
            [(" " + " · ".join(filter(None, about)), "muted")],
        )


def _can_fold(place: Place) -> bool:
    return place.kind is not PlaceKind.OVERVIEW and place.name is None
