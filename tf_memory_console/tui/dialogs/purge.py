"""Confirming a purge."""

from collections.abc import AsyncIterator, Iterator

from textual.binding import Binding
from textual.widget import Widget

from tf_memory.retention import PurgePlan, purge
from tf_memory_console.text import figures, labels, reports
from tf_memory_console.tui.dialogs.base import heading, report_outcome
from tf_memory_console.tui.dialogs.bulk import Preview, PreviewDialog, Previewed
from tf_memory_console.tui.messages import Changed, Refused
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Note


class PurgeDialog(PreviewDialog):
    BINDINGS = [Binding("enter", "confirm", "Purge", priority=True)]

    def __init__(self, session: Session, plan: PurgePlan) -> None:
        super().__init__(session, f"Purge {figures.counted(len(plan), 'key')}?", "wide danger")
        self._plan, self.tenants = plan, [plan.tenant]
        self.preview = Preview(session)

    async def prepare(self) -> None:
        await self.session.catalogs.load(self._plan.tenant)
        await self.preview.fill(self._rows(), len(self._plan), "Why", share=5)
        self.caution(await self._plan.cautions())

    def on_mount(self) -> None:
        self.app.post_message(Refused())  # drop typed-ahead keys: none may confirm a purge

    def body(self) -> Iterator[Widget]:
        about = f" · {reports.purge_extent([self._plan.survey])}"
        yield heading([(labels.name(self._plan.tenant), "strong"), (about, "muted")])
        yield self.preview
        yield Note([("⚠ ", "danger"), (reports.NO_UNDO, "strong")])

    async def apply(self) -> Changed:
        report = await purge(self.session.operator, self._plan, self.why, self.progress)
        return report_outcome(report, "Purged", undoable=False)

    async def _rows(self) -> AsyncIterator[Previewed]:
        async for entry, status in self._plan.entries():
            yield entry.address, [(labels.sentence(status.reason), "muted")]
