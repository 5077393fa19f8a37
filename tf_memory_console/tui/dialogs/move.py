"""Copying, moving and renaming keys. The preview follows the target as it is typed."""

import asyncio
from collections.abc import AsyncIterator, Iterator

from textual.binding import Binding
from textual.suggester import SuggestFromList
from textual.widget import Widget

from tf_memory import Address, NotFoundError, StoreError
from tf_memory.masking import mask_key
from tf_memory.transfer import Effect, MovePlan, MoveStep, plan_move
from tf_memory_console.text import Line, figures, labels, reports
from tf_memory_console.tui import values, wording
from tf_memory_console.tui.dialogs.bulk import MarksDialog, Previewed
from tf_memory_console.tui.marks import Marks
from tf_memory_console.tui.messages import Changed, Refused
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Field, Note

_TYPING_PAUSE_SECONDS = 0.1


class MoveDialog(MarksDialog):
    """Enter never replaces a key: that takes a key of its own, once the preview says so."""

    WAIT_FOR_READING = ("enter", "ctrl+o", "ctrl+l", "ctrl+n")
    BINDINGS = [
        Binding("enter", "confirm", "Go ahead", priority=True),
        Binding("enter", "not_yet", show=False, priority=True),
        Binding("ctrl+o", "confirm('replace')", "Replace them", priority=True),
        Binding("ctrl+l", "spare", "Leave those", priority=True),
        Binding("ctrl+n", "create", "Create it", priority=True),
    ]

    def __init__(self, session: Session, marks: Marks, *, copy: bool, to: str = "") -> None:
        super().__init__(session, marks, "Copy {}" if copy else "Move {}", deleting=False)
        self._copy = copy
        self._first = first = next(iter(marks.selection))
        self._one_each = len(marks) == len(marks.selection.tenants())
        key = first.key if len(marks) == 1 and mask_key(first.key) == first.key else ""
        self._tenant = Field("Tenant", "the same", value=to)
        self._workflow = Field("Workflow", "the same, or that of the same name")
        self._key = Field("Key", "the same", value=key if key.isprintable() else "")
        self._outcome = Note()
        self._plan: MovePlan | None = None
        self._problem: StoreError | None = None
        self._asked = self._target()
        self._if_absent = self._create = False
        self._arrives: Address | None = None
        self.tenants = ()  # until there is a plan

    async def prepare(self) -> None:
        await self.list_marks()
        names = await self.session.store.tenants()
        self._tenant.input.suggester = SuggestFromList([n for n in names if n.isprintable()])
        await self._suggest_workflows()
        self._outcome.say([("Say where to. → takes a suggestion.", "muted")])

    def fields(self) -> Iterator[Widget]:
        yield from (self._outcome, self._tenant, self._workflow, *[self._key] * self._one_each)

    def first_focus(self) -> Widget:
        return self._key.input if len(self.marks) == 1 else self._workflow.input

    def on_mount(self) -> None:
        if self._tenant.value:
            self._plan_anew()

    def offers(self, action: str) -> bool:
        if action in ("replace", "spare"):
            return self._plan is not None and self._plan.needs_consent
        if action == "confirm":
            return self._plan is not None and self._plan.count > 0 and not self._plan.needs_consent
        if action == "create":
            return isinstance(self._problem, NotFoundError) and not self._create
        return super().offers(action)

    def on_input_changed(self) -> None:
        if self._target() != self._asked:
            self._asked, self._if_absent, self._create = self._target(), False, False
            self.reading.cancel()
            self._show(None, None, [("Enter shows what would happen.", "muted")])
            if not self.session.metered:  # there, a plan takes a request for each key
                self._plan_anew()

    def action_not_yet(self) -> None:
        self.app.post_message(Refused())
        if self._plan is None:
            self._plan_anew()
        elif self._plan.needs_consent:
            self.warn("Nothing was changed. Choose ctrl+o or ctrl+l.")

    def action_spare(self) -> None:
        self._if_absent = True
        self._plan_anew()

    def action_create(self) -> None:
        self._create = True
        self._plan_anew()

    async def apply(self) -> Changed:
        assert self._plan is not None
        report = await self._plan.apply(
            self.session.operator,
            replace=self.way == "replace",
            reason=self.why,
            progress=self.progress,
        )
        changed = self.outcome(report, "Copied" if self._copy else "Moved")
        changed.show = self._arrives
        return changed

    def _target(self) -> tuple[str | None, str | None, str | None]:
        key = self._key.value if self._one_each else ""
        return self._tenant.value or None, self._workflow.value or None, key or None

    def _plan_anew(self) -> None:
        async def plan() -> None:
            await asyncio.sleep(_TYPING_PAUSE_SECONDS)
            await self._suggest_workflows()
            tenant, workflow, key = self._asked
            plan = await plan_move(
                self.session.store,
                self.marks.selection,
                to_tenant=tenant,
                to_workflow=workflow,
                to_key=key,
                copy=self._copy,
                if_absent=self._if_absent,
                create=self._create,
            )
            self._arrives = None
            await self.preview.fill(self._steps(plan), len(self.marks), "Goes to")
            self._show(plan, None, _summary(plan))
            self.tenants = list(plan.tenants)
            await self.ask_consent()

        self._plan = None
        self.reading.start(plan)

    async def _steps(self, plan: MovePlan) -> AsyncIterator[Previewed]:
        """What would be replaced comes first."""
        for effects in ([Effect.REPLACE], [Effect.CREATE, Effect.UNCHANGED]):
            async for step in plan.steps(effects):
                self._arrives = self._arrives or step.target
                await self.session.catalogs.load(step.target.tenant, or_use_ids=True)
                yield step.entry.address, self._remark(step)

    def _remark(self, step: MoveStep) -> Line:
        if step.stays:
            return [("stays as it is", "muted")]
        way = self.session.catalogs.way(step.entry.address, step.target)
        if step.replaces is None:
            return [(way, "text")]
        return [("replaces ", "warning"), *values.preview(step.replaces), (f" in {way}", "muted")]

    async def _suggest_workflows(self) -> None:
        tenant, catalogs = self._tenant.value or self._first.tenant, self.session.catalogs
        if tenant == self._first.tenant or tenant in await self.session.store.tenants():
            await catalogs.load(tenant, or_use_ids=True)
        names = (catalogs.of(tenant).names or {}).values()
        self._workflow.input.suggester = SuggestFromList([n for n in names if n.isprintable()])

    def reading_failed(self, error: StoreError) -> None:
        self._show(None, error, [(labels.problem(error), "warning")])

    def _show(self, plan: MovePlan | None, problem: StoreError | None, said: Line) -> None:
        self._plan, self._problem = plan, problem
        self._outcome.say(said, *wording.failures(plan.failures if plan else ()))
        self.caution(plan.notes if plan else ())
        self.problem.say()
        self.refresh_bindings()


def _summary(plan: MovePlan) -> Line:
    if not plan.count:
        return [("Nothing would change.", "muted")]
    if not plan.needs_consent:
        return [(f"{reports.move_extent(plan)}. Bytes and expiry are kept.", "text")]
    lost = figures.counted(plan.total.replace, "key")
    return [(f"⚠ This replaces {lost} at the target.", "warning")]
