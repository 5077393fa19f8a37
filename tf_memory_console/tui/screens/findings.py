"""Fixing and acknowledging, the same in the doctor's list and on the first screen."""

from collections.abc import Sequence

from tf_memory.doctor import Action, Finding, Kind
from tf_memory_console.tui.keymap import bind
from tf_memory_console.tui.screens.entries import EntryScreen


class FindingScreen(EntryScreen):
    BINDINGS = bind("fix", "acknowledge")

    @property
    def marked_findings(self) -> Sequence[Finding]:
        return ()

    def can_fix(self, finding: Finding) -> bool:
        return finding.fix.automatic or finding.fix.action is Action.MOVE

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action not in ("fix", "acknowledge"):
            return super().check_action(action, parameters)
        if self.marked_findings:
            return not self.session.store.read_only
        if (finding := self.finding) is None or not self.offers(action):
            return False
        if action == "fix":
            return self.can_fix(finding) or finding.fix.rewind_to is not None
        return finding.kind is not Kind.HOST_STUCK and not finding.acknowledged

    def action_fix(self) -> None:
        from tf_memory_console.tui.dialogs.fix import FixAllDialog, FixDialog
        from tf_memory_console.tui.dialogs.successor import SuccessorDialog

        session, finding = self.session, self.finding
        if marked := self.marked_findings:
            self.open_dialog(FixAllDialog(session, marked))
        elif self.last_good is not None:
            self.action_go_to_time()
        elif finding and finding.fix.action is Action.MOVE:
            self.open_dialog(SuccessorDialog(session, finding))
        elif finding:
            self.open_dialog(FixDialog(session, finding))

    def action_acknowledge(self) -> None:
        from tf_memory_console.tui.dialogs.acknowledge import AcknowledgeDialog

        findings = self.marked_findings or list(filter(None, [self.finding]))
        self.open_dialog(AcknowledgeDialog(self.session, findings))
