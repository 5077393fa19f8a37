"""A conversation as its transcript. Only the messages around those in view are held."""

import asyncio
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from itertools import accumulate

from textual.binding import Binding

from tf_memory import Entry, StoreError
from tf_memory.transcripts import Message, Transcript, message_of
from tf_memory_console.text import Line, figures, labels
from tf_memory_console.tui import values
from tf_memory_console.tui.dialogs.value import ReadingDialog, ValueDialog
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.theme import content
from tf_memory_console.tui.widgets.reader import Reader
from tf_memory_console.tui.widgets.viewer import Viewer

REACH = 100
"""How many messages are held on each side of the one in view."""


class TranscriptDialog(ReadingDialog):
    """It opens at its entry if that is a message, and else at the latest."""

    BINDINGS = [Binding("r", "record", "Record"), Binding("X", "forget", "Erase the session")]

    def __init__(
        self, session: Session, transcript: Transcript, entry: Entry, reveal: bool
    ) -> None:
        path = labels.path(labels.name(entry.tenant), labels.key(transcript.session))
        super().__init__(session, "Transcript", path, prose=True)
        self._transcript, self._entry, self._reveal = transcript, entry, reveal
        self._messages: list[Message] = []
        self._starts = [0]
        """The first line of each message, and the number of lines."""
        self._above = self._total = 0

    async def prepare(self) -> None:
        await self._open_at(self._entry if message_of(self._entry) else None, last=True)

    def on_mount(self) -> None:
        self._describe()

    def on_viewer_scrolled(self, event: Viewer.Scrolled) -> None:
        at, held = self._at_top, len(self._messages)
        near_start = self._above and at < REACH // 2
        near_end = self._above + held < self._total and held - at < REACH // 2
        if event.end is not None:
            self.reading.start(partial(self._open_at, None, last=event.end))
        elif (near_start or near_end) and not self.reading.running:
            self.reading.start(partial(self._move_window, at))
        self._describe()

    def on_reader_ran_out(self, event: Reader.RanOut) -> None:
        async def look() -> None:
            find = partial(self._transcript.find, self.reader.wanted, backwards=event.backwards)
            self._say([("searching… Esc stops", "muted")])
            edge = self._messages[0 if event.backwards else -1].entry
            if (found := await find(after=edge) or await find()) is None:
                self._say([("no message has it", "warning")])
                return
            await self._open_at(found.entry)
            line = self._starts[self._index_of(found.entry) + event.backwards]
            self.reader.go_to_match(line, backwards=event.backwards)

        if self._messages:
            self.reading.start(look)

    def action_cancel(self) -> None:
        if self.reading.running and not self.reading.just_started:
            self.reading.cancel()
            self._describe()
        else:
            super().action_cancel()

    def action_record(self) -> None:
        self.reading.start(ValueDialog(self.session, self._entry, self._reveal).open)

    def offers(self, action: str) -> bool:
        if action == "forget":
            return self.session.writable(self._entry.tenant)
        return super().offers(action)

    def action_forget(self) -> None:
        from tf_memory_console.tui.dialogs.forget import ForgetDialog

        session, tenant = self._transcript.session, self._entry.tenant
        self.app.switch_screen(ForgetDialog(self.session, session, tenant, everywhere=False))

    @property
    def _at_top(self) -> int:
        return min(bisect_right(self._starts, self.viewer.top_line), len(self._messages)) - 1

    def _index_of(self, entry: Entry | None) -> int:
        """Of this message; of the last, if it is not held."""
        found = (
            n for n, each in enumerate(self._messages) if entry and each.entry.ref == entry.ref
        )
        return next(found, len(self._messages) - 1)

    async def _open_at(self, entry: Entry | None, *, last: bool = False) -> None:
        """At this message, or else at one end."""
        messages, blocks = await self._read_around(entry, last)
        total = await self._transcript.count()
        self._above = await self._transcript.count(before=messages[0]) if messages else 0
        self._total = total
        lines = self._hold(messages, blocks)
        start = self._starts[self._index_of(entry)] if entry else len(lines) - 1 if last else 0
        self.reader.show(lines, at=start)
        self._describe()

    async def _move_window(self, at: int) -> None:
        """Hold the messages around this one instead, with nothing moving on the screen."""
        entry, start = self._messages[at].entry, self._starts[at]
        lines = self._hold(*await self._read_around(entry, last=False))
        now_at = self._index_of(entry)
        self._above = max(0, self._above + at - now_at)
        self._total = max(self._total, self._above + len(self._messages))
        self.reader.show(lines, keep_place=True, shift=self._starts[now_at] - start)
        self._describe()

    async def _read_around(
        self, entry: Entry | None, last: bool
    ) -> tuple[list[Message], list[list[Line]]]:
        page = partial(self._transcript.page, limit=REACH)
        messages = await page(after=entry, backwards=True) if entry or last else []
        if entry or not last:
            messages += await page(after=messages[-1].entry if messages else None)
        return messages, await asyncio.to_thread(lambda: [[*self._lines_of(m)] for m in messages])

    def _hold(self, messages: list[Message], blocks: list[list[Line]]) -> list[Line]:
        self._messages, self._starts = messages, list(accumulate(map(len, blocks), initial=0))
        self.reader.partial = len(messages) < self._total
        return [line for block in blocks for line in block]

    def _lines_of(self, message: Message) -> Iterator[Line]:
        role = labels.name(message.role) or "not a message"
        about = [labels.name(message.label)] if message.label else []
        if message.at is not None:
            about[:0] = (
                figures.relative(message.at, self.session.store.now()),
                figures.instant(message.at),
            )
        yield [(f"▌{role}  ", values.role_colour(message.role)), (" · ".join(about), "muted")]
        yield from values.lines_of(message.text, is_json=False)
        if message.entry.cut:
            whole = f"{labels.key(message.entry.key)} has all {figures.size(message.entry.size)}"
            yield [(f"… {whole}", "warning")]

    def _describe(self) -> None:
        position = f"{self._above + self._at_top + 1:,} of " * self.reader.partial
        self._say([(position + figures.counted(self._total, "message"), "muted")])

    def reading_failed(self, error: StoreError) -> None:
        self._say([(f"✗ {labels.problem(error)}", "danger")])

    def _say(self, line: Line) -> None:
        for box in self.query("#box"):
            box.border_subtitle = content(line)
