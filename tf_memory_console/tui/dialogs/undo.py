"""Taking a change back."""

from collections.abc import Iterator

from textual.binding import Binding
from textual.widget import Widget

from tf_memory import Address, Changeset
from tf_memory.cautions import changeset_cautions
from tf_memory_console.iterators import take
from tf_memory_console.text import Line, labels
from tf_memory_console.tui import history_format, wording
from tf_memory_console.tui.dialogs.base import ChangeDialog, report_outcome
from tf_memory_console.tui.messages import Changed
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Note
from tf_memory_console.tui.widgets.viewer import Viewer

_LINES_SHOWN = 300


class UndoDialog(ChangeDialog):
    BINDINGS = [Binding("enter", "confirm", "Undo", priority=True)]

    def __init__(self, session: Session, changeset: Changeset) -> None:
        tenants = len(changeset.tenants)
        super().__init__(session, f"Undo this change{f' in {tenants:,} tenants' * (tenants > 1)}?")
        self._changeset = changeset
        self._entry = changeset.parts[0].entry
        other = self._entry.route and self._entry.route.other
        self.tenants = [*changeset.tenants, *([other] if other else [])]
        self._effect = Viewer(id="effect")
        self._first: Address | None = None

    async def prepare(self) -> None:
        session, parts = self.session, self._changeset.parts
        lines: list[Line] = []
        for number, (tenant, entry) in enumerate(parts):
            if len(lines) > _LINES_SHOWN:
                lines.append([(f"… and {len(parts) - number:,} more tenants", "muted")])
                break
            await session.catalogs.load(tenant, or_use_ids=True)
            lines += await history_format.of_entry(session, tenant, entry, undoing=True)
        self._effect.show(lines)
        tenant = parts[0].tenant
        for change in await take(session.store.tenant(tenant).journal.changes(self._entry), 1):
            if not change.erased:
                self._first = Address(tenant, change.ref.workflow, change.ref.key)
        self.caution(await changeset_cautions(session.store, self._changeset))
        self.problem.say(*wording.failures(self._changeset.failures))

    def body(self) -> Iterator[Widget]:
        yield Note(*history_format.heading(self._entry, self.session.store.now()), id="change")
        yield self._effect

    async def apply(self) -> Changed:
        report = await self.session.operator.undo_all(
            self._changeset, reason=self.why, progress=self.progress
        )
        changed = report_outcome(
            report, f"Undid the {labels.name(self._entry.action)} of", undoable=False
        )
        changed.show = self._first
        return changed
