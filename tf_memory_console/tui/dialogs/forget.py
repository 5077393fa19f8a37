"""Erasing a customer or a session by one text, and what still mentions them afterwards."""

from collections.abc import AsyncIterator, Iterator, Sequence

from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Input

from tf_memory import StoreError
from tf_memory.erasing import ErasePlan, Mention, plan_erase
from tf_memory_console.text import Line, erasing, labels, reports
from tf_memory_console.tui import values, wording
from tf_memory_console.tui.dialogs.base import Dialog, report_outcome
from tf_memory_console.tui.dialogs.bulk import Preview, PreviewDialog, Previewed
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.messages import Changed, Refused
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Field, Note
from tf_memory_console.tui.widgets.viewer import Viewer

_MENTIONS_PREVIEWED, _SIMILAR_NAMED = 2, 20


class ForgetDialog(PreviewDialog):
    """Enter only previews, so that one too many erases nothing."""

    KEY_BAR = ("confirm", "values", "names", "everywhere", "here")
    WAIT_FOR_READING = ("ctrl+x",)
    BINDINGS = [
        Binding("ctrl+x", "confirm", "Erase for good", priority=True),
        Binding("enter", "look", "Preview", priority=True),
        Binding("ctrl+o", "values", "Values too", priority=True),
        Binding("ctrl+o", "names", "Names only", priority=True),
        Binding("ctrl+l", "everywhere", "All tenants", priority=True),
        Binding("ctrl+l", "here", "One tenant", priority=True),
    ]

    def __init__(self, session: Session, text: str, tenant: str | None, everywhere: bool) -> None:
        super().__init__(session, "Erase a customer or a session", "wide danger")
        self._tenant, self._everywhere, self._values = tenant, everywhere or tenant is None, False
        self._text = Field("Erase", "their whole id or address, such as cus_8841", value=text)
        self._asked = text
        self._scope, self._outcome, self._left = Note(), Note(), Note()
        self.preview = Preview(session, with_tenants=True)
        self._plan: ErasePlan | None = None
        self._done: Changed | None = None
        self._searching = Job(self, lambda error: self._left.say(_problem(error)))

    def body(self) -> Iterator[Widget]:
        yield from (self._text, self._scope, self.preview, self._outcome, self._left)

    def on_mount(self) -> None:
        self._plan_anew()

    def offers(self, action: str) -> bool:
        selecting = isinstance(self.focused, Input) and not self.focused.selection.is_empty
        offered = {
            "confirm": bool(self._plan) and not selecting,  # there ctrl+x cuts
            "values": not self._values,
            "names": self._values,
            "everywhere": not self._everywhere,
            "here": self._everywhere and self._tenant is not None,
        }
        return offered[action] if action in offered else super().offers(action)

    def on_input_changed(self) -> None:
        if self._text.value != self._asked:
            self._asked = self._text.value
            self._clear("Enter shows what would go.")

    def action_values(self) -> None:
        self._values = not self._values
        self._plan_anew()

    def action_everywhere(self) -> None:
        self._everywhere = not self._everywhere
        self._plan_anew()

    def action_look(self) -> None:
        self._plan_anew()

    action_names = action_values
    action_here = action_everywhere

    async def apply(self) -> Changed:
        session, plan = self.session, self._plan
        assert plan is not None
        self._searching.cancel()
        report = await plan.apply(session.operator, reason=self.why, progress=self.progress)
        session.drafts = {at: it for at, it in session.drafts.items() if not plan.covers(at, it)}
        self._done = report_outcome(report, "Erased", undoable=False)
        return self._done

    def close(self) -> None:
        super().close()
        if self._plan is not None and self._done is not None:
            self.app.push_screen(ErasedDialog(self.session, self._plan, self._done))

    def _plan_anew(self) -> None:
        async def plan() -> None:
            tenants = None if self._everywhere or self._tenant is None else [self._tenant]
            plan = await plan_erase(
                self.session.store, self._asked, values=self._values, tenants=tenants
            )
            await self.preview.fill(self._rows(plan), len(plan.selection), "Value", share=2)
            self._show(plan)
            self.tenants = list(plan.tenants)
            await self.ask_consent()

        self._clear("Searching…" if self._asked else "Enter shows what would go.")
        if self._asked:
            self.reading.start(plan)

    def _clear(self, said: str) -> None:
        for job in (self.reading, self._searching):
            job.cancel()
        self._plan, self.preview.display = None, False
        where = "all tenants" if self._everywhere else labels.name(self._tenant or "")
        what = "names and values" if self._values else "names of keys"
        scope = [(what, "strong"), (", in ", "muted"), (where, "strong")]
        self._scope.say([("As a whole word in ", "muted"), *scope])
        self._outcome.say([(said, "muted")])
        for note in (self._left, self.cautions, self.problem):
            note.say()
        self.refresh_bindings()

    def _show(self, plan: ErasePlan) -> None:
        async def search() -> None:
            left = await plan.mentions()
            places = await _places(self.session, left.found[:_MENTIONS_PREVIEWED], left.count)
            self._left.say(erasing.verdict(left, done=False), *places)

        self._plan, self.preview.display = plan, bool(len(plan.selection))
        said = [("⚠ ", "danger"), (f"Erases {erasing.extent(plan)}. {reports.NO_UNDO}", "strong")]
        nothing = [("There is nothing to erase.", "muted")]
        self._outcome.say(said if plan else nothing, *wording.failures(plan.failures))
        self.caution(plan.notes)
        self.refresh_bindings()
        self.app.post_message(Refused())  # drop typed-ahead keys: none may confirm an erase
        if not self.session.metered:  # there, it would read every tenant twice
            self._left.say([("Searching for what would be left…", "muted")])
            self._searching.start(search)

    def reading_failed(self, error: StoreError) -> None:
        self._outcome.say(_problem(error))

    async def _rows(self, plan: ErasePlan) -> AsyncIterator[Previewed]:
        async for trace in plan.traces():
            if trace.entry is None or trace.stays:
                yield trace.address, [(erasing.past(trace.stays), "warning")]
            else:
                yield trace.address, values.preview(trace.entry)


class ErasedDialog(Dialog):
    BINDINGS = [Binding("q,enter", "cancel", show=False)]

    def __init__(self, session: Session, plan: ErasePlan, done: Changed) -> None:
        super().__init__(session, "Erased", "wide")
        self.viewer = Viewer(ground="surface", prose=True, id="whole")
        self._plan = plan
        unquoted = plan.quotations > 0 and done.role != "danger"
        said = " ".join([done.said, *[erasing.unquoted(plan)] * unquoted])
        self._said: Line = [(said, done.role)]
        self._searching = Job(self, lambda error: self._say(_problem(error)))

    def body(self) -> Iterator[Widget]:
        yield self.viewer

    def on_mount(self) -> None:
        self._say([("Searching every tenant for what still mentions it…", "muted")])
        self._searching.start(self._search)

    async def _search(self) -> None:
        left = await self._plan.mentions()
        lines = [erasing.verdict(left, done=True), *wording.failures(left.failures)]
        lines += await _places(self.session, left.found, left.count)
        if left.similar:
            lines.append([(erasing.LEFT_ALONE, "muted")])
            lines += await _places(self.session, left.similar[:_SIMILAR_NAMED], left.similar_count)
        self._say(*lines, [], *([(said, "muted")] for said in erasing.out_of_sight(left)))

    def _say(self, *lines: Line) -> None:
        self.viewer.show([self._said, [], *lines])


async def _places(session: Session, some: Sequence[Mention], count: int) -> list[Line]:
    for tenant in {mention.tenant for mention in some}:
        await session.catalogs.load(tenant, or_use_ids=True)
    return erasing.places(some, count, session.catalogs)


def _problem(error: StoreError) -> Line:
    return [(labels.problem(error), "warning")]
