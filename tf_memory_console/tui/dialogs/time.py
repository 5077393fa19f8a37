"""Asking which time to go to."""

from collections.abc import Awaitable, Callable, Iterator
from datetime import datetime

from textual.binding import Binding
from textual.widget import Widget

from tf_memory import InputError, StoreError, past
from tf_memory.model.times import parse_past, to_datetime, to_ms
from tf_memory_console.text import Line, figures
from tf_memory_console.text.past import NO_RECORDING, is_worth_showing
from tf_memory_console.tui import wording
from tf_memory_console.tui.dialogs.base import Dialog
from tf_memory_console.tui.messages import Refused, Travel
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Field, Note

_CELLS = 72


class TimeDialog(Dialog):
    BINDINGS = [Binding("enter", "go", "Go", priority=True)]

    def __init__(
        self,
        session: Session,
        tenant: str | None,
        offered: int | None,
        arrive: Callable[[datetime], Awaitable[Travel]],
    ) -> None:
        """`offered` is the time that an empty field means."""
        super().__init__(session.present, "Go to a past time")
        self._tenant, self._offered, self._arrive = tenant, offered, arrive
        self._typed = Field("Time", "02:00, yesterday 02:00, -3h, 2027-01-31 02:00")
        self._means, self._covered = Note(), Note()

    async def open(self) -> None:
        if (extent := await past.extent(self.session.store, self._tenant)) is None:
            self.app.post_message(Refused(NO_RECORDING))
        else:
            self._extent = extent
            self.on_input_changed()
            await super().open()

    def body(self) -> Iterator[Widget]:
        yield from (self._typed, self._means, self._covered)

    def on_input_changed(self) -> None:
        now, time = self.session.store.now(), None
        said: Line = [("A time of day means its latest one.", "muted")]
        try:
            time = to_ms(self._time())
            before = ", just before it went back" * (time == self._offered)
            ago = f" · {figures.relative(time, now)}{before}"
            said = [(figures.instant(time), "strong"), (ago, "muted")]
        except InputError:  # it is still being typed
            pass
        self._means.say([(" " * 10, "text"), *said], [])
        self._covered.say(*_coverage(self._extent, now, time), [])

    def action_go(self) -> None:
        async def go() -> None:
            travel = await self._arrive(self._time())
            self.close()
            self.app.post_message(travel)

        self.reading.start(go)

    def _time(self) -> datetime:
        if self._offered is not None and not self._typed.value:
            return to_datetime(self._offered)
        return parse_past(self._typed.value, self.session.store.now(), local=figures.Zone.local)

    def reading_failed(self, error: StoreError) -> None:
        self._means.say(wording.failure(error), [])
        self.app.post_message(Refused())


def _coverage(extent: past.Extent, now: int, time: int | None) -> list[Line]:
    """The recording from its start until now, with its gaps and the time that is meant."""
    gaps = [gap for gap in (*extent.gaps, extent.open_gap(now)) if gap and is_worth_showing(gap)]
    cells = [("━", "accent")] * _CELLS

    def cell(ms: int) -> int:
        return max(0, min((ms - extent.start) * _CELLS // max(now - extent.start, 1), _CELLS - 1))

    for gap in gaps:
        for index in range(cell(gap.start), cell(gap.end or now) + 1):
            cells[index] = "╌", "warning"
    if time is not None and extent.start <= time <= now:
        cells[cell(time)] = "●", "key"
    start = f"Recorded since {figures.instant(extent.start)}"
    missing = f" · {figures.counted(len(gaps), 'gap')}" if gaps else ""
    end = "now".rjust(_CELLS - len(start + missing))
    return [cells, [(start, "muted"), (missing, "warning"), (end, "muted")]]
