"""Silencing findings, with a reason."""

from collections.abc import AsyncIterator, Iterator, Sequence

from textual.binding import Binding
from textual.widget import Widget

from tf_memory.doctor import Finding, acknowledge
from tf_memory_console.text import figures, triage
from tf_memory_console.tui import wording
from tf_memory_console.tui.dialogs.base import heading, report_outcome
from tf_memory_console.tui.dialogs.bulk import Preview, PreviewDialog, Previewed
from tf_memory_console.tui.messages import Changed
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Note

_EFFECT = "No key is changed. A finding comes back if its key's value changes."


class AcknowledgeDialog(PreviewDialog):
    BINDINGS = [Binding("enter", "confirm", "Acknowledge", priority=True)]

    def __init__(self, session: Session, findings: Sequence[Finding]) -> None:
        many = len(findings) > 1
        what = figures.counted(len(findings), "finding") if many else "this finding"
        super().__init__(session, f"Acknowledge {what}?", "wide" if many else "")
        self.reason.input.placeholder = "why this is fine; it is shown with the finding"
        self._findings = findings
        self.tenants = sorted({finding.entry.tenant for finding in findings})
        self.preview = Preview(session, with_tenants=True)

    async def prepare(self) -> None:
        await self.preview.fill(self._rows(), len(self._findings), "Finding", share=5)

    def body(self) -> Iterator[Widget]:
        first, *others = self._findings
        if others:
            yield self.preview
        else:
            yield heading(triage.place(first, self.session.catalogs))
            yield Note(wording.finding(first))
        yield Note([(_EFFECT, "muted")])

    async def apply(self) -> Changed:
        report = await acknowledge(self.session.operator, self._findings, self.why)
        return report_outcome(report, "Acknowledged")

    async def _rows(self) -> AsyncIterator[Previewed]:
        for finding in self._findings:
            yield finding.entry.address, [(finding.kind.value, triage.role(finding))]
