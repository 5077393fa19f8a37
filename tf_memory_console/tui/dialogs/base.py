"""The frame of every dialog, and the one way in which a dialog writes."""

import contextlib
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from math import inf
from pathlib import Path
from typing import ClassVar

from textual import events
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.geometry import Size
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static

from tf_memory import (
    Address,
    ConflictError,
    ExpiredError,
    HostRunningError,
    Receipt,
    Report,
    StoreError,
    UnknownOutcomeError,
)
from tf_memory.cautions import cautions
from tf_memory.model.errors import some_of
from tf_memory_console.text import Line, labels, plain, reports, stores
from tf_memory_console.tui import wording
from tf_memory_console.tui.dialogs.consent import Consent
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.messages import Changed, Refused
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.theme import content
from tf_memory_console.tui.widgets.bars import KeyBar
from tf_memory_console.tui.widgets.fields import Field, Note

_BAR_CELLS = 24
_SKIPPED_NAMED = 3
_NAME_CELLS, _STORE_CELLS = 30, 66
_UNDO_HINT = " u undoes it."


class Box(Vertical):
    """As tall as its content. If the screen is not, the children of height `1fr` give way."""

    _has_relative_children_height = False  # else Textual gives it the whole screen for them

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        def height(child: Widget) -> int:
            styles = child.styles
            if styles.height is not None and styles.height.is_cells:
                return int(styles.height.value)
            inner = child.get_content_height(container, viewport, width - child.gutter.width)
            most = styles.max_height.resolve(container, viewport) if styles.max_height else inf
            return int(min(max(inner, 1) + child.gutter.height, most))

        return sum(map(height, self.displayed_children))


class Dialog(ModalScreen[None]):
    AUTO_FOCUS = ""
    CSS_PATH = Path(__file__).with_name("dialogs.tcss")
    WAIT_FOR_READING: ClassVar[Sequence[str]] = ()
    """The keys that wait while `reading` runs. If none is named, all but Esc do."""
    BINDINGS = [Binding("escape", "cancel", "Close", priority=True)]

    def __init__(self, session: Session, heading: str, classes: str = "") -> None:
        super().__init__(classes=classes)
        self.session = session
        self.problem = Note()
        self.reading = Job(self, self.reading_failed)
        """What it reads once it is open, such as a new preview."""
        self._heading = heading
        self._started = False

    async def prepare(self) -> None:
        """Read what the dialog shows, before it opens."""

    async def open(self) -> None:
        await self.prepare()
        self.app.push_screen(self)

    def body(self) -> Iterator[Widget]:
        raise NotImplementedError

    def footer(self) -> Iterator[Widget]:
        yield KeyBar()

    def first_focus(self) -> Widget:
        """The first field, or else the text that can be scrolled."""
        return self.query("Input" if self.query("Input") else "Viewer").first()

    def must_wait(self, key: str) -> bool:
        waits = key in self.WAIT_FOR_READING if self.WAIT_FOR_READING else key != "escape"
        return not self._started or (waits and self.reading.running)

    def reading_failed(self, error: StoreError) -> None:
        self.problem.say(wording.failure(error))
        self.app.post_message(Refused())

    def offers(self, action: str) -> bool:
        """Whether its key works right now. `confirm('merge')` is asked about as "merge"."""
        return True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self.offers(str(parameters[0]) if action == "confirm" and parameters else action)

    def warn(self, said: str) -> bool:
        """Say this in the dialog. False if it has no place for it."""
        return False

    def tick(self) -> None:
        """Redraw what follows the clock."""

    def drafts(self) -> dict[Address, str]:
        """What was typed here, and would be lost by quitting."""
        return {}

    def compose(self) -> Iterator[Widget]:
        box = Box(*self.body(), *self.footer(), id="box")
        box.border_title = self.title_of(self._heading)
        yield box

    def title_of(self, heading: str) -> Content:
        return content([(heading, "strong")])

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

    BINDINGS = [Binding("escape", "cancel", "Cancel", priority=True)]

    def __init__(self, session: Session, heading: str, classes: str = "") -> None:
        super().__init__(session, heading, classes)
        self.reason = Field("Reason", "optional; it goes into the history")
        self.cautions = Note()
        self.consent = Consent(given=session.operator.live)
        self.tenants: Sequence[str] = ()
        """Where it would write, so that a running host is named before the first try."""
        self.way = ""
        """How the operator confirmed: a key that is bound to `confirm('merge')` gives "merge"."""
        self.writing = False

    async def open(self) -> None:
        await self.ask_consent()
        await super().open()

    async def ask_consent(self) -> None:
        for tenant in self.tenants:
            with contextlib.suppress(StoreError):  # the write meets it again, and reports it
                if running := await self.session.store.tenant(tenant).running_host():
                    self.consent.ask(running.risk)

    @property
    def why(self) -> str | None:
        return self.reason.value.strip() or None

    async def apply(self) -> Changed:
        raise NotImplementedError

    async def show_conflict(self, error: ConflictError) -> None:
        """Show what is stored now, and offer the next steps."""

    async def check_cautions(
        self, tenant: str, addresses: Iterable[Address], *, deleting: bool
    ) -> None:
        handle = self.session.store.tenant(tenant)
        self.caution(await cautions(handle, addresses, deleting=deleting))

    def caution(self, sentences: Iterable[str]) -> None:
        self.cautions.say(*wording.cautions(sentences))

    def warn(self, said: str) -> bool:
        self.problem.say([(said, "warning")])
        return True

    def compose(self) -> Iterator[Widget]:
        for box in super().compose():
            box.border_subtitle = content(self.session.location(_STORE_CELLS))
            yield box

    def title_of(self, heading: str) -> Content:
        return content([*stores.badge(self.session.store.choice, _NAME_CELLS), (heading, "strong")])

    def footer(self) -> Iterator[Widget]:
        yield from (self.reason, self.cautions, self.consent, self.problem, *super().footer())

    def must_wait(self, key: str) -> bool:
        return self.writing or super().must_wait(key)

    def on_key(self, event: events.Key) -> None:
        if self.consent.takes(event):
            self.problem.say()

    def action_cancel(self) -> None:
        if not self.writing:
            super().action_cancel()

    def action_confirm(self, way: str = "") -> None:
        if not self.writing:
            self.writing, self.way = True, way
            self.problem.say([("Writing…", "muted")])
            write = self.session.write(self.apply(), consented=self.consent.given)
            self.run_worker(self._finish(write), description="write")

    def progress(self, done: int, total: int) -> None:
        if self.is_attached:
            self.problem.say(progress_line(done, total))

    async def _finish(self, write: Awaitable[Changed]) -> None:
        try:
            changed = await write
        except StoreError as error:
            self.app.post_message(Refused())
            if isinstance(error, ConflictError):
                await self.show_conflict(error)
            if isinstance(error, HostRunningError):
                self.consent.ask(error.problem)
            self.problem.say(_failure(error), *self.next_steps(error))
            self.call_after_refresh(self.problem.scroll_visible, animate=False)
            self.refresh_bindings()
            self.writing = False
        else:
            self.close()
            self.app.post_message(changed)

    def next_steps(self, error: StoreError) -> Sequence[Line]:
        return ()


def _failure(error: StoreError) -> Line:
    if isinstance(error, ConflictError):  # the dialog names the key, and offers the next steps
        lead = f"✗ {'Expired' if isinstance(error, ExpiredError) else 'Conflict'}, not saved. "
        return [(lead, "danger"), (f"{labels.sentence(error.problem)}.", "text")]
    if isinstance(error, HostRunningError):  # the risk is said above it
        return [("✗ Not saved. ", "danger"), ("Stop that program, or accept the risk.", "text")]
    lead = "✗ Not confirmed. " if isinstance(error, UnknownOutcomeError) else "✗ Not saved. "
    return [(lead, "danger"), (labels.problem(error), "text")]


def heading(line: Line) -> Static:
    return Static(content(line), classes="heading")


def progress_line(done: int, total: int) -> Line:
    filled = _BAR_CELLS * min(done, total) // max(total, 1)
    bar = [("━" * filled, "accent"), ("━" * (_BAR_CELLS - filled), "faint")]
    return [*bar, (f"  {done:,} of {total:,}", "text")]


def receipt_outcome(
    receipt: Receipt, verb: str, address: Address, *, erased: bool = False
) -> Changed:
    """What a change of one key did, in words."""
    said = plain(reports.one_key(receipt, verb, labels.key(address.key), erased=erased))
    if receipt.id is None:
        return _with_remains(Changed(said, role="muted"), receipt.remains)
    hint = _UNDO_HINT if reports.is_undoable(receipt, erased=erased) else ""
    changed = Changed(f"{said}.{hint}", [address.tenant])
    return _with_remains(changed, receipt.remains)


def report_outcome(report: Report, verb: str, *, undoable: bool = True) -> Changed:
    """What bulk work did, in words. Raises its failure if it did nothing at all."""
    if report.failures and not report.applied:
        raise report.failures[0]
    line = reports.many_keys(report, verb)
    said = plain(line)
    if report.skipped:
        several = len({*report.entries, *(each.tenant for each in report.skipped_keys)}) > 1
        named = [
            f"{labels.name(address.tenant)} › " * several + labels.key(address.key)
            for address in report.skipped_keys[:_SKIPPED_NAMED]
        ]
        said += f" {reports.skipped(report, named)}."
    if report.failures:
        tenant = labels.name(report.failures[0].tenant or "")
        said += f" Not finished in {tenant}: {labels.problem(report.failures[0])}"
    if others := [error.tenant or "" for error in report.failures[1:]]:
        said += f" It failed in {len(others):,} more: {labels.sentence(some_of(others))}."
    said += _UNDO_HINT if undoable and report.applied else ""
    return _with_remains(Changed(said, list(report.entries), role=line[0][1]), report.remains)


def _with_remains(changed: Changed, remains: Sequence[str]) -> Changed:
    if remains:
        said = map(labels.sentence, remains)
        changed.said = " ".join([changed.said, *said, *reports.finish_erasing(remains)])
        changed.role = "danger" if changed.role == "danger" else "warning"
    return changed
