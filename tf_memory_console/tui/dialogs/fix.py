"""Confirming the doctor's fixes, of one key or of many."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace

from textual.binding import Binding
from textual.widget import Widget

from tf_memory import Receipt, StoreError
from tf_memory.doctor import Action, Finding, FixPlan, apply_fix, plan_fixes
from tf_memory_console.text import Line, labels, triage
from tf_memory_console.tui import values, wording
from tf_memory_console.tui.dialogs.base import report_outcome
from tf_memory_console.tui.dialogs.bulk import Preview, PreviewDialog, Previewed
from tf_memory_console.tui.dialogs.delete_or_erase import copy_kept
from tf_memory_console.tui.dialogs.one_key import KeyDialog
from tf_memory_console.tui.messages import Changed
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Note


class FixDialog(KeyDialog):
    BINDINGS = [
        Binding("enter", "confirm", "Fix", priority=True),
        Binding("ctrl+x", "confirm('erase')", "Erase for good", priority=True),
    ]

    def __init__(self, session: Session, finding: Finding) -> None:
        self.title_text = f"{labels.sentence(finding.fix.label)}?"
        self.deletes = finding.fix.action is not Action.EXPIRE
        self.erase = finding.fix.action is Action.ERASE
        self.verb = "Deleted" if self.deletes else "Set the TTL of"
        self._finding = finding
        super().__init__(session, finding.entry)

    def fields(self) -> Iterator[Widget]:
        yield Note(wording.finding(self._finding), copy_kept(self.erase))

    def offers(self, action: str) -> bool:
        """Enter opens this dialog too, so one Enter too many must not erase anything."""
        if action in ("confirm", "erase"):
            return self.erase == (action == "erase")
        return super().offers(action)

    async def change(self) -> Receipt:
        finding = replace(self._finding, entry=self.entry)
        return await apply_fix(self.session.operator, finding, self.why, erase=self.erase)


class FixAllDialog(PreviewDialog):
    """One preview and one confirmation for the fixes of any number of findings."""

    BINDINGS = [
        Binding("enter", "confirm", "Fix", priority=True),
        Binding("ctrl+x", "confirm('erase')", "Erase for good", priority=True),
        Binding("ctrl+o", "replace", "Replace those", priority=True),
        Binding("ctrl+o", "spare", "Leave those", priority=True),
    ]

    def __init__(
        self, session: Session, findings: Sequence[Finding], title: str = "Fix the marked findings?"
    ) -> None:
        super().__init__(session, title, "wide")
        self.findings = findings
        self.replace = False
        self._plan: FixPlan | None = None
        self.tenants = sorted({finding.entry.tenant for finding in findings})
        self.preview = Preview(session, with_tenants=len(self.tenants) > 1)
        self._outcome = Note()

    def body(self) -> Iterator[Widget]:
        yield from (self.preview, self._outcome)

    def nothing_to_do(self) -> str:
        return "Nothing would change."

    def plan_anew(self) -> None:
        self._plan = None
        self.reading.start(self._make_plan)

    async def prepare(self) -> None:
        await self._make_plan()

    async def _make_plan(self) -> None:
        plan = await plan_fixes(self.session.store, self.findings, replace=self.replace)
        self.preview.display = bool(plan.findings)
        remark = "Value" if _of_a_workflow(plan) else "Fix"
        await self.preview.fill(self._rows(plan), plan.count + plan.taken, remark)
        self._plan = plan
        self._outcome.say(*self._summary(plan))
        self.caution(plan.notes)
        self.refresh_bindings()

    def offers(self, action: str) -> bool:
        """Enter opens this dialog too, so one Enter too many must not erase anything."""
        plan = self._plan
        if action in ("confirm", "erase"):
            return bool(plan and plan.count and _erases(plan) == (action == "erase"))
        if action in ("replace", "spare"):
            return bool(plan and plan.taken and self.replace == (action == "spare"))
        return super().offers(action)

    def action_replace(self) -> None:
        self.replace = not self.replace
        self.plan_anew()

    action_spare = action_replace

    async def apply(self) -> Changed:
        plan = self._plan
        assert plan is not None
        report = await plan.apply(
            self.session.operator, erase=_erases(plan), reason=self.why, progress=self.progress
        )
        return report_outcome(report, triage.fix_done(plan), undoable=not _erases(plan))

    def reading_failed(self, error: StoreError) -> None:
        self._outcome.say(wording.failure(error))
        self.refresh_bindings()

    def _summary(self, plan: FixPlan) -> Iterator[Line]:
        if plan.count:
            only = " A key that changes meanwhile is skipped."
            said = triage.fix_extent(plan)
            if _of_a_workflow(plan) and (to := plan.findings[0].fix.to_workflow):
                said += f" to {self.session.catalogs.label(plan.findings[0].entry.tenant, to)}"
            yield [(f"{said}.", "strong"), (only, "muted")]
            yield from [copy_kept(True)] * _erases(plan)
        else:
            yield [(self.nothing_to_do(), "muted")]
        if plan.taken:
            fate = "This replaces them." if self.replace else "Those are not moved."
            yield [(f"⚠ The other workflow has {plan.taken:,} of these keys. {fate}", "warning")]
        if said := triage.left_out(plan):
            yield [(said, "warning")]

    async def _rows(self, plan: FixPlan) -> AsyncIterator[Previewed]:
        async for step in plan.steps():
            remark: Line = [(labels.sentence(step.finding.fix.label), "text")]
            if step.stays:
                remark = [("stays", "muted")]
            elif step.replaces is not None:
                remark = [("replaces ", "warning"), *values.preview(step.replaces)]
            elif _of_a_workflow(plan):
                remark = values.preview(step.entry)
            yield step.entry.address, remark


def _erases(plan: FixPlan) -> bool:
    return plan.action is Action.ERASE


def _of_a_workflow(plan: FixPlan) -> bool:
    return len(plan.findings) == 1 and not plan.findings[0].kind.about_one_key
