"""Under the overview: what the tenant at the cursor holds, and what is wrong with it."""

from collections.abc import Iterator

from textual.containers import Vertical
from textual.widget import Widget

from tf_memory import StoreError, Summary
from tf_memory_console.text import Line, labels
from tf_memory_console.tui import wording
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.tenant_stats import TenantFacts
from tf_memory_console.tui.theme import content
from tf_memory_console.tui.widgets.canvas import fit
from tf_memory_console.tui.widgets.fields import Note
from tf_memory_console.tui.widgets.viewer import Viewer

_BAR_CELLS = 14
_NAME_CELLS = 20


class TenantCard(Vertical):
    def __init__(self, session: Session) -> None:
        super().__init__(classes="pane")
        self._session = session
        self._advice = Note()
        self._contents = Viewer()
        self._contents.can_focus = False

    def compose(self) -> Iterator[Widget]:
        yield from (self._advice, self._contents)

    def show(self, tenant: str | None, facts: TenantFacts, error: StoreError | None) -> None:
        self.border_title = content([(labels.name(tenant), "strong")]) if tenant else None
        self._advice.say(*self._advice_lines(facts, error or facts.error))
        lines = list(self._bars(tenant, facts.summary, facts)) if tenant and facts.summary else []
        if lines != self._contents.lines:
            self._contents.show(lines)

    def _advice_lines(self, facts: TenantFacts, error: StoreError | None) -> Iterator[Line]:
        if error is not None:
            yield wording.failure(error)
            return
        if self._session.metered and facts.findings is None:
            yield [("Requests to this store cost money. ctrl+r counts every tenant.", "muted")]
        for kind, key, evidence in facts.most_urgent:
            about = [(labels.key(key), "strong"), (f"  {labels.sentence(evidence)}", "text")]
            yield [kind, ("  ", "text"), *about]

    def _bars(self, tenant: str, summary: Summary, facts: TenantFacts) -> Iterator[Line]:
        parts = [
            (self._session.catalogs.label(tenant, w.id), w.count.total, w.count.expired, "expired")
            for w in summary.workflows
        ]
        if summary.records:
            due = sum((facts.due or {}).values())
            parts.append((self._session.catalogs.label(tenant, None), summary.records, due, "due"))
        parts.sort(key=lambda part: -part[1])
        for label, total, over, word in parts:
            cells, spent = (-(-n * _BAR_CELLS // max(parts[0][1], 1)) for n in (total, over))
            bar = [("━" * (cells - spent), "accent"), ("━" * spent, "faint")]
            yield [
                *fit([(label, "text")], _NAME_CELLS),
                *fit([(" ", "text"), *bar], _BAR_CELLS + 2),
                (f"{total:,}".rjust(len(f"{parts[0][1]:,}")), "text"),
                (f"  {over:,} {word}" if over else "", "muted"),
            ]
