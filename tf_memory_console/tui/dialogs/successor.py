"""Moving a deleted workflow's keys to the one that took its place."""

from collections.abc import Iterator, Sequence

from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Static

from tf_memory import InputError
from tf_memory.doctor import Finding, Successor, moving_to, successors
from tf_memory_console.text import Line, labels
from tf_memory_console.tui.dialogs.fix import FixAllDialog
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.table import Column, Table

_CHOICES_SHOWN = 4


class SuccessorDialog(FixAllDialog):
    """The arrows choose the workflow. None is chosen at first unless the evidence is clear."""

    BINDINGS = [
        Binding("enter", "confirm", "Move", priority=True),
        Binding("down", "choose(1)", "Other workflow", priority=True),
        Binding("up", "choose(-1)", show=False, priority=True),
    ]

    def __init__(self, session: Session, finding: Finding) -> None:
        title = f"Move a deleted workflow's keys in {labels.name(finding.entry.tenant)}?"
        super().__init__(session, [finding], title)
        self._finding = finding
        columns = [Column("To", share=1), Column("", share=2)]
        self._choices: Table[Successor | None] = Table(columns, _cells, lambda choice: choice)
        self._choices.can_focus = False

    async def prepare(self) -> None:
        entry, offered = self._finding.entry, self._finding.fix.to_workflow
        found = await successors(self.session.store.tenant(entry.tenant), str(entry.workflow))
        if not found:
            raise InputError("The tenant has no workflow to move them to", "Make one in the host.")
        self._choices.styles.height = min(len(found) + (not offered), _CHOICES_SHOWN) + 1
        ids = [each.id for each in found]
        if offered in ids:
            self._choices.show(found, cursor=ids.index(offered))
        else:
            self._choices.show([None, *found], cursor=0)
        self._take_choice()
        await super().prepare()

    def body(self) -> Iterator[Widget]:
        yield from (self._choices, Static(" "))
        yield from super().body()

    def nothing_to_do(self) -> str:
        return "Choose a workflow with ↓." if not self.findings else super().nothing_to_do()

    def action_choose(self, rows: int) -> None:
        self._choices.action_move(rows)
        self.on_table_moved()

    def on_table_moved(self) -> None:
        before = self.findings
        self._take_choice()
        if self.findings != before:
            self.replace = False
            self.plan_anew()

    def _take_choice(self) -> None:
        chosen = self._choices.current
        self.findings = [moving_to(self._finding, chosen)] if chosen else []


def _cells(choice: Successor | None) -> Sequence[Line]:
    if choice is None:
        return [("(choose one)", "muted")], [("no successor is clear", "muted")]
    name = labels.name(choice.name), "strong" if choice.score else "text"
    return [name], [(choice.evidence, "muted")]
