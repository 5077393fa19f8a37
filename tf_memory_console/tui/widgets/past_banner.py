"""The band across every screen of the past: when this is, and why it may not be exact."""

from collections.abc import Iterator

from textual.containers import Vertical
from textual.strip import Strip
from textual.widget import Widget

from tf_memory.model.times import describe_age
from tf_memory_console.text import figures
from tf_memory_console.tui import wording
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.canvas import Canvas, fit
from tf_memory_console.tui.widgets.fields import Note


class PastLine(Canvas):
    def __init__(self) -> None:
        super().__init__()
        self._texts = "", ""

    def show(self, left: str, right: str) -> None:
        if self._texts != (left, right):
            self._texts = left, right
            self.refresh()

    def render_line(self, y: int) -> Strip:
        left, right = self._texts
        text = left + right.rjust(self.size.width - len(left))
        return self.strip(fit([(text, "banner")], self.size.width))


class PastBanner(Vertical):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._line, self._doubts = PastLine(), Note()
        self._asked: list[str | None] = []
        self._reading = Job(self, lambda error: self._doubts.say(wording.failure(error)))

    def compose(self) -> Iterator[Widget]:
        yield from (self._line, self._doubts)

    def show(self, tenant: str | None) -> None:
        """With the doubts of this tenant too."""

        async def read() -> None:
            doubts = await self._session.store.doubts(tenant)
            self._doubts.say(*wording.cautions(doubts))
            self.show(tenant)

        then, now = self._session.store.now(), self._session.present.store.now()
        when = f" ◀ THE PAST  {figures.instant(then)} · {describe_age(now - then)} ago"
        self._line.show(when + " · NOT EXACT" * bool(self._doubts.lines), "P: the present ")
        if self._asked != [tenant]:
            self._asked = [tenant]
            self._reading.start(read)
