"""The editor's dialog: a draft, from its first key to its being saved."""

import asyncio
from collections.abc import Iterator, Sequence

from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Input

from tf_memory import KEEP, Address, Receipt, StoreError
from tf_memory.editing import LEFT_OUT, Draft, JsonSyntaxError, pretty
from tf_memory.model.times import Expiry, parse_ttl
from tf_memory_console.text import Line, figures, labels
from tf_memory_console.tui import external_editor, values, wording
from tf_memory_console.tui.dialogs.base import ChangeDialog, receipt_outcome
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.messages import Changed
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.editor import Editor, fits, too_large
from tf_memory_console.tui.widgets.fields import Field, Note
from tf_memory_console.tui.widgets.viewer import Viewer


class DraftDialog(ChangeDialog):
    """Holds a draft until it is saved. One too large to type in is shown, and edited outside."""

    KEY_BAR = (
        "confirm('merge')",
        "confirm('force')",
        "take_theirs",
        "confirm",
        "confirm('as_text')",
        "restore",
    )
    erase = False
    BINDINGS = [
        Binding("ctrl+s", "confirm", "Save", priority=True),
        Binding("ctrl+e", "external", "$EDITOR", priority=True),
        Binding("ctrl+t", "confirm('as_text')", "Save as text", priority=True),
        Binding("ctrl+r", "restore", "Last draft", priority=True),
    ]

    def __init__(self, session: Session, title: str, address: Address, ttl_hint: str) -> None:
        super().__init__(session, title, "large editor")
        self.address, self.tenants = address, [address.tenant]
        self.draft = Draft(address.key, "")
        self.editor = Editor("", is_json=False)
        self.ttl = Field("TTL", ttl_hint)
        self.ttl.display = address.workflow is not None
        self.versions = Viewer(ground="surface", id="versions")
        self.versions.display = self.versions.can_focus = False  # Tab goes to the TTL
        self._large: str | None = None
        self._viewer = Viewer(id="whole")
        self._status = Note()
        self._not_json = False
        self._checking = Job(self, self._show_invalid)

    @property
    def text(self) -> str:
        return self.editor.text if self._large is None else self._large

    @property
    def target(self) -> Address:
        return self.address

    def top(self) -> Iterator[Widget]:
        raise NotImplementedError

    def result(self, text: str, as_text: bool) -> str:
        raise NotImplementedError

    async def store(self, text: str) -> Receipt:
        raise NotImplementedError

    async def compare(self, result: str) -> None:
        """Show what saving would change."""

    def body(self) -> Iterator[Widget]:
        yield from self.top()
        yield from (self.editor, self._viewer, self._status, self.versions)
        yield self.ttl

    def drafts(self) -> dict[Address, str]:
        return {} if self.text == self.draft.text else {self.address: self.text}

    def first_focus(self) -> Widget:
        return self.editor if self._large is None else self._viewer

    def load(self, text: str) -> None:
        """Put this in place of the draft; in the text area, ctrl+z takes that back."""
        self._large = None if fits(text) else text
        self.editor.display, self._viewer.display = self._large is None, self._large is not None
        if self._large is not None:
            self._viewer.show(values.lines_of(text, is_json=self.draft.is_json))
        elif text != self.editor.text:
            self.editor.history.checkpoint()
            self.editor.replace(text, (0, 0), self.editor.document.end)
        if self.is_mounted:
            self.set_focus(self.first_focus())
            self.on_text_area_changed()

    @property
    def expiry(self) -> Expiry:
        return parse_ttl(self.ttl.value) if self.ttl.value.strip() else KEEP

    async def apply(self) -> Changed:
        text = await asyncio.to_thread(self.result, self.text, self.way == "as_text")
        receipt = await self.store(text)
        self.session.drafts.pop(self.address, None)
        changed = receipt_outcome(receipt, "Saved", self.target, erased=self.erase)
        changed.show = self.target if receipt.id else None
        return changed

    def next_steps(self, error: StoreError) -> Sequence[Line]:
        if isinstance(error, JsonSyntaxError) and self._large is None:
            self.editor.move_cursor((error.line - 1, error.column - 1))
        self._not_json = isinstance(error, JsonSyntaxError)
        return ()

    def offers(self, action: str) -> bool:
        if action == "restore":
            return self.session.drafts.get(self.address, self.text) != self.text
        return action != "as_text" or self._not_json

    def on_mount(self) -> None:
        self.on_text_area_changed()

    def on_text_area_changed(self) -> None:
        self._checking.start(self._check)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input in (self.ttl.input, self.reason.input):
            self.action_confirm()
        else:
            self.set_focus(self.editor)

    def action_restore(self) -> None:
        self.load(text := self.session.drafts[self.address])
        if LEFT_OUT in text:
            said = f"A secret was not kept. Type it again in place of {LEFT_OUT}."
            self.warn(said)

    def action_external(self) -> None:
        def keep(saved: str) -> None:
            self.session.drafts[self.address] = saved

        try:
            under = external_editor.folder_in_memory() if self.session.store.master_key else None
            edited = external_editor.edit_externally(
                self.app, self.text, keep, is_json=self.draft.is_json, under=under
            )
            self.load(edited)
        except StoreError as error:
            self.problem.say(wording.failure(error))
            self.refresh_bindings()

    def on_editor_overflow(self, event: Editor.Overflow) -> None:
        self.load(event.text)

    def action_cancel(self) -> None:
        if not self.writing and (drafts := self.drafts()):
            self.session.drafts |= drafts
            kept = "Not saved. In that editor, ctrl+r brings your draft back."
            self.app.post_message(Changed(kept, role="muted"))
        super().action_cancel()

    async def _check(self) -> None:
        text = self.text
        result = await asyncio.to_thread(self.result, text, False)
        kind = "Text" if pretty(result) is None else "JSON"
        said = [kind, figures.size(len(result.encode(errors="replace")))]
        said += ["unchanged"] if text == self.draft.text else []
        said += ["masked secrets stay as they are"] if self.draft.masked else []
        why = "too large to type in here" if too_large(text) else "has unusual line breaks"
        large = [(f" · {why}: ctrl+e opens $EDITOR", "warning")]
        self._status.say([(" · ".join(said), "muted"), *(large if self._large else [])])
        self._not_json = False
        self.refresh_bindings()
        await self.compare(result)

    def _show_invalid(self, error: StoreError) -> None:
        self._status.say([(f"✗ {labels.sentence(error.problem)}", "danger")])
        self._not_json = isinstance(error, JsonSyntaxError)
        self.refresh_bindings()
