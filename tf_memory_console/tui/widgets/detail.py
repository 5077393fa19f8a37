"""The pane under a list: one key's value or history, and what is known about it."""

import asyncio
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from textual import events
from textual.containers import Vertical
from textual.widget import Widget

from tf_memory import Address, Entry, StoreError, doctor
from tf_memory.model.limits import MAX_VALUE_BYTES
from tf_memory_console.text import Line, figures, labels, previews
from tf_memory_console.tui import values, wording
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.paging import peek
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.theme import content
from tf_memory_console.tui.widgets.fields import Note
from tf_memory_console.tui.widgets.reader import Reader
from tf_memory_console.tui.widgets.table import Table
from tf_memory_console.tui.widgets.viewer import Viewer

if TYPE_CHECKING:
    from tf_memory.retention import Status

_LARGEST_WHOLE = 2 * MAX_VALUE_BYTES
_START_BYTES = 64_000
_LARGE = 200_000
_BARS = 3  # the rows of the title, the status line and the keys
_LATE_LOOKS = 3
"""How often an open history is read again after a change, which a recorder sees later."""
_USUAL_SHARE = 0.45
_REST_SECONDS = 0.07
"""While the cursor moves on more quickly than this, the panes stay as they are."""
_FRAME_SECONDS, _DWELL_SECONDS = 0.04, 0.3


class Detail(Vertical):
    KEY_BAR = ("zoom",)

    def __init__(self, session: Session, table: Callable[[], Table[Any]]) -> None:
        """`table` gives the list above it."""
        super().__init__(classes="pane")
        self.entry: Entry | None = None
        self.history = False
        self.viewer = Viewer()
        self.reader = Reader(session.store.now, self.viewer)
        self._session, self._table = session, table
        self._search_in: tuple[Address | None, str, bool] = None, "", False
        self._given_search = ""
        self._reveal = self._opened = False
        self._finding: doctor.Finding | None = None
        self._notes = Note()
        self._times = Viewer(ground="surface", id="times")
        self._times.can_focus = False
        self._reading = Job(self, self.show_error)
        self._resizing = Job(self, self.show_error)
        self._moved_at, self._moving = 0.0, False
        self._looks_left = self._seen = self._charted_width = 0

    def compose(self) -> Iterator[Widget]:
        yield from (self.reader, self._notes, self._times)

    def show(
        self,
        entry: Entry | None,
        *,
        reveal: bool = False,
        finding: doctor.Finding | None = None,
        again: bool = False,
    ) -> None:
        self._follow_search(entry)
        self.viewer.prose = self.history
        same = (entry, reveal, finding) == (self.entry, self._reveal, self._finding)
        if same and entry and not again:
            self.fit()
            return
        same_key = bool(entry and self.entry and entry.address == self.entry.address)
        if not same_key or reveal != self._reveal:
            now = time.monotonic()
            self._moved_at, self._moving = now, now - self._moved_at < _REST_SECONDS
            self._opened = False
            self._notes.say()
            quick = entry and not self.history and len(entry.value) < values.QUICK_LENGTH
            self.reader.show(values.document(entry, reveal) if entry and quick else ())
        self.entry, self._reveal, self._finding = entry, reveal, finding
        self._looks_left = (1 if self._session.metered else _LATE_LOOKS) * (same_key and not same)
        if self.history and self._opened and not again:  # a busy key must not keep restarting it
            return
        self._reading.cancel()
        if entry is not None:
            self._reading.start(partial(self._read, entry))
        elif finding is not None:
            self._say(*wording.advice(finding, self._session.store.now()))
        self._label()
        self.tick()

    def show_error(self, error: StoreError) -> None:
        self._say(wording.failure(error))

    def search_in(self, address: Address | None, wanted: str, *, focus: bool = True) -> None:
        """Go to this text once that key is shown."""
        self._search_in = address, wanted, focus

    def fit(self) -> None:
        """Take the rows that the content needs: up to a share, or all that the list leaves."""
        if not self.is_attached or not self.size.width:
            return
        screen, width = self.screen.size, self.size.width
        room = screen.height - _BARS - sum(b.size.height for b in self.screen.query("PastBanner"))
        most = max(int(room * _USUAL_SHARE), room - self._table().rows_needed)
        needed = self.gutter.height + sum(
            child.get_content_height(screen, screen, width - child.gutter.width)
            for child in self.displayed_children
        )
        height = "1fr" if self.screen.has_class("zoomed") else str(min(needed, most))

        async def resize() -> None:
            await asyncio.sleep(_REST_SECONDS)
            self.styles.height = height

        self._resizing.cancel()
        if not self._moving or height == "1fr":
            self.styles.height = height
        elif height != str(self.styles.height):
            self._resizing.start(resize)

    def toggle_history(self) -> None:
        self.history, self._opened = not self.history, False
        self.refresh_bindings()
        self.reader.show(())
        self.show(self.entry, reveal=self._reveal, finding=self._finding, again=True)

    def tick(self) -> None:
        lines: list[Line] = []
        if self.entry is not None and self.entry.workflow is not None and not self.history:
            now, row = self._session.store.now(), self.entry.row
            updated = figures.relative(row.updated_at or 0, now), "text"
            lines = [wording.moment("Updated", updated, row.updated_at)]
            lines.append(wording.expiry("Expires", row.expires_at, now))
            if lock := self.entry.lock:
                lines = wording.lock(lock, now)
        if lines != self._times.lines or not lines:
            self._times.display = bool(lines)
            self._times.show(lines)
        self.viewer.redraw()

    def follow_history(self) -> None:
        """A recorder, or the console's own watch, may see a change a moment after the list."""
        if self.history and self.entry is not None and self._reading.is_due():
            seen = self._session.seen.mark(self.entry.address)
            if seen != self._seen or self._looks_left:
                self._looks_left = max(0, self._looks_left - 1)
                self._reading.start(partial(self._read, self.entry))

    def on_resize(self) -> None:
        if self.size.width != self._charted_width:
            self._looks_left = max(self._looks_left, 1)
        self.fit()

    def on_reader_search_changed(self) -> None:
        self.fit()
        if self.entry is not None and self.entry.size > _LARGEST_WHOLE:
            self._opened = False
            self._reading.start(partial(self._read, self.entry))

    def _follow_search(self, entry: Entry | None) -> None:
        """A typed search stays from key to key. One that find passed in ends with its key."""
        address, wanted, focus = self._search_in
        if entry is None:
            return
        moved = self.entry is None or self.entry.address != entry.address
        if entry.address == address and wanted:
            self._search_in = None, "", False
            if focus or moved or wanted != self._given_search:
                self.reader.search(wanted)
            self._given_search = wanted
            if focus:
                self.screen.set_focus(self.viewer)
        elif moved and self.reader.wanted == self._given_search:
            self.reader.search("")

    def _say(self, *notes: Line) -> None:
        self._notes.say(*notes)
        self.fit()

    def on_click(self, event: events.Click) -> None:
        if event.widget is self and event.y == 0:  # the tabs are on the border
            self.toggle_history()

    def _label(self) -> None:
        if self.entry is None:
            self.border_title = self.border_subtitle = None
            return
        value, history = ("Value", "muted"), ("History", "muted")
        tabs = [value, (" │ ", "faint"), ("▸ History", "accent")]
        if not self.history:
            tabs = [("▸ Value", "accent"), (" │ ", "faint"), history]
        key = labels.key(self.entry.key, reveal=self._reveal)
        self.border_title = content([*tabs, (" ─ ", "faint"), (key, "strong")])
        about = filter(None, (previews.kind(self.entry), figures.size(self.entry.size)))
        shown = [("revealed · ", "warning")] if self._reveal else []
        self.border_subtitle = content([*shown, (" · ".join(about), "muted")])

    async def _read(self, entry: Entry) -> None:
        tenant = self._session.store.tenant(entry.tenant)
        if self.history:
            from tf_memory_console.tui import key_history

            self._opened, self._charted_width = True, self.size.width
            await self._session.seen.watch(entry.address)
            self._seen = self._session.seen.mark(entry.address)
            changes = await key_history.lines(
                self._session, entry.address, self._reveal, self.size.width
            )
            self.reader.show(changes, keep_place=True)
            self._say()
            return
        if entry.cut:
            size = _START_BYTES if entry.size > _LARGEST_WHOLE else _LARGEST_WHOLE
            size = max(size, entry.size) if self.reader.has_search else size
            entry = await peek(tenant, entry.address, size) or entry
        if len(entry.value) > _LARGE and not self._opened:
            self.reader.show(await asyncio.to_thread(values.opening, entry, self._reveal))
            self.fit()
            await asyncio.sleep(_FRAME_SECONDS)  # draw before masking takes the GIL
        lines = await values.load(entry, self._reveal)
        # A match that was found in the preview has another place in the whole.
        self.reader.show(lines, keep_place=self._opened or not self.reader.wanted)
        self._opened = True

        notes: list[Line] = []
        if entry.cut:
            start = f"Preview: the first {figures.size(len(entry.value))}"
            notes.append([(f"{start} of {figures.size(entry.size)}. Enter shows all.", "warning")])
            self._say(*notes)
        if entry.size > _LARGE:  # its notes are slow: skip them if the cursor moves on
            await asyncio.sleep(_DWELL_SECONDS)
        if entry.workflow is None:
            from tf_memory.retention import statuses

            (status,) = await statuses(tenant, [entry], self._session.config.policy)
            notes += _retention(status, self._session.store.now())
        if self._finding is not None:
            notes += wording.advice(self._finding, self._session.store.now())
        elif not self._session.metered:  # it would read the key's siblings
            notes += map(wording.finding, await doctor.explain(tenant, entry))
        self._say(*notes)


def _retention(status: "Status", now: int) -> list[Line]:
    due = "" if status.due_ms is None else f" · {figures.instant(status.due_ms)}"
    return [
        [("Retention  ", "muted"), wording.retention(status, now), (due, "muted")],
        [("Rule       ", "muted"), (labels.sentence(status.rule), "text")],
        [("Because    ", "muted"), (labels.sentence(status.reason), "text")],
    ]
