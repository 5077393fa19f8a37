"""The frame of every dialog, and the one way in which a dialog writes."""

from collections.abc import Awaitable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static

from tf_memory import Address, ConflictError, ExpiredError, Report, StoreError, UnknownOutcomeError
from tf_memory.cautions import cautions
from tf_memory_console import figures
from tf_memory_console.tui import wording
from tf_memory_console.tui.messages import Changed, Refused
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.theme import Line, content
from tf_memory_console.tui.widgets.bars import KeyBar
from tf_memory_console.tui.widgets.fields import Field, Note

_BAR_CELLS = 24


class Dialog(ModalScreen[None]):
    AUTO_FOCUS = ""
    CSS_PATH = Path(__file__).with_name("dialogs.tcss")
    KEY_BAR: ClassVar[Sequence[str]] = ()
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel", "Close", priority=True)]

    def __init__(self, session: Session, heading: str, classes: str = "") -> None:
        super().__init__(classes=classes)
        self.session = session
        self._heading = heading
        self._started = False

    async def prepare(self) -> None:
        """Read what the dialog shows, before it opens."""

    def body(self) -> Iterator[Widget]:
        raise NotImplementedError

    def first_focus(self) -> Widget:
        raise NotImplementedError

    def holds(self, key: str) -> bool:
        return not self._started

    def drafts(self) -> dict[Address, str]:
        """What was typed here, and would be lost by quitting."""
        return {}

    def compose(self) -> Iterator[Widget]:
        box = Vertical(*self.body(), KeyBar(), id="box")
        box.border_title = content([(self._heading, "strong")])
        yield box

    def on_mount(self) -> None:
        self.set_focus(self.first_focus())
        self._started = True

    def action_cancel(self) -> None:
        self.close()

    def close(self) -> None:
        if self.app.screen is self:
            self.app.pop_screen()


class ChangeDialog(Dialog):
    """Stays open until its change is done, so that a failure loses nothing that was typed."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "cancel", "Cancel", priority=True),
    ]

    def __init__(self, session: Session, heading: str, classes: str = "") -> None:
        super().__init__(session, heading, classes)
        self.reason = Field("Reason", "optional; it goes into the history")
        self.cautions = Note()
        self.problem = Note()
        self.writing = False

    @property
    def why(self) -> str | None:
        return self.reason.value.strip() or None

    async def apply(self) -> Changed:
        raise NotImplementedError

    async def conflicted(self, error: ConflictError) -> None:
        """Show what is stored now, and offer a way on."""

    async def check_cautions(
        self, tenant: str, addresses: Iterable[Address], *, deleting: bool
    ) -> None:
        handle = self.session.store.tenant(tenant)
        self.caution(await cautions(handle, addresses, deleting=deleting))

    def caution(self, sentences: Iterable[str]) -> None:
        self.cautions.say(*([(f"⚠ {wording.sentence(said)}", "warning")] for said in sentences))

    def first_focus(self) -> Widget:
        return self.reason.input

    def holds(self, key: str) -> bool:
        return self.writing or super().holds(key)

    def action_cancel(self) -> None:
        if not self.writing:
            super().action_cancel()

    def action_confirm(self) -> None:
        if not self.writing:
            self.writing = True
            self.problem.say([("Writing…", "muted")])
            self.run_worker(self._finish(self.session.write(self.apply())), description="write")

    def progress(self, done: int, total: int) -> None:
        if self.is_attached:
            self.problem.say(progress_line(done, total))

    async def _finish(self, write: Awaitable[Changed]) -> None:
        try:
            changed = await write
        except StoreError as error:
            self.app.post_message(Refused())
            if isinstance(error, ConflictError):
                await self.conflicted(error)
            self.problem.say(_failure(error), *self.way_on(error))
            self.call_after_refresh(self.problem.scroll_visible, animate=False)
            self.refresh_bindings()
            self.writing = False
        else:
            self.close()
            self.app.post_message(changed)

    def way_on(self, error: StoreError) -> Sequence[Line]:
        return ()


def _failure(error: StoreError) -> Line:
    if isinstance(error, ConflictError):  # the dialog names the key, and offers the way on
        lead = (
            "✗ Expired, not saved. "
            if isinstance(error, ExpiredError)
            else "✗ Conflict, not saved. "
        )
        return [(lead, "danger"), (f"{wording.sentence(error.problem)}.", "text")]
    lead = "✗ Not confirmed. " if isinstance(error, UnknownOutcomeError) else "✗ Not saved. "
    return [(lead, "danger"), (wording.problem(error), "text")]


def heading(line: Line) -> Static:
    return Static(content(line), classes="heading")


def progress_line(done: int, total: int) -> Line:
    filled = _BAR_CELLS * min(done, total) // max(total, 1)
    bar = [("━" * filled, "accent"), ("━" * (_BAR_CELLS - filled), "faint")]
    return [*bar, (f"  {done:,} of {total:,}", "text")]


def reported(report: Report, done: str, *, undoable: bool = True) -> Changed:
    """What bulk work did, in words. Raises its failure if it did nothing at all."""
    if report.failures and not report.applied:
        raise report.failures[0]
    said = [f"{done} {figures.counted(report.applied, 'key')}."]
    if report.unchanged:
        said.append(f"{report.unchanged:,} needed no change.")
    if report.skipped:
        said.append(wording.skipped(report.skipped_keys, report.skipped))
    said += [f"Stopped early: {wording.problem(error)}" for error in report.failures]
    if undoable and report.applied:
        said.append("u undoes it.")
    role = "danger" if report.failures else "warning" if report.skipped else "good"
    return Changed(" ".join(said), list(report.entries), role)
