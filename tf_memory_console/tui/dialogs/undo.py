"""Taking a change back."""

from collections.abc import Iterator
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from tf_memory import Address, JournalEntry
from tf_memory_console.tui import journal
from tf_memory_console.tui.dialogs.base import ChangeDialog, reported
from tf_memory_console.tui.messages import Changed
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Note
from tf_memory_console.tui.widgets.viewer import Viewer

_CHECKED_FOR_CAUTIONS = 1000


class UndoDialog(ChangeDialog):
    KEY_BAR = ("confirm", "cancel")
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "confirm", "Undo", priority=True)]

    def __init__(self, session: Session, tenant: str, entry: JournalEntry) -> None:
        super().__init__(session, "Undo this change?")
        self._tenant = tenant
        self._entry = entry
        self._effect = Viewer(ground="surface", id="effect")
        self._first: Address | None = None

    async def prepare(self) -> None:
        session, tenant = self.session, self._tenant
        await session.learn(tenant)
        self._effect.show(await journal.of_entry(session, tenant, self._entry, back=True))
        changes = session.store.tenant(tenant).journal.changes(self._entry)
        some = await journal.first(changes, _CHECKED_FOR_CAUTIONS)
        addresses = [Address(tenant, change.ref.workflow, change.ref.key) for change in some]
        self._first = next(iter(addresses), None)
        deleting = any(change.effect == "created" for change in some)
        await self.check_cautions(tenant, addresses, deleting=deleting)

    def body(self) -> Iterator[Widget]:
        yield Note(*journal.heading(self._entry, self.session.store.now()), id="change")
        yield from (self._effect, self.reason, self.cautions, self.problem)

    async def apply(self) -> Changed:
        report = await self.session.operator.undo(
            self._tenant, self._entry.id, reason=self.why, progress=self.progress
        )
        changed = reported(report, f"Undid the {self._entry.action} of", undoable=False)
        changed.show = self._first
        return changed
