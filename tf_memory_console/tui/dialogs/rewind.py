"""Putting keys back as they were, with a preview of exactly what is written."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from itertools import islice

from textual.binding import Binding
from textual.widget import Widget

from tf_memory import Address, ConflictError, InputError, Selection, StoreError
from tf_memory.model.times import to_datetime
from tf_memory.past import Move, Rewind, RewindStep, plan_rewind
from tf_memory_console.text import Line, figures, labels, past
from tf_memory_console.tui import values, wording
from tf_memory_console.tui.dialogs.base import report_outcome
from tf_memory_console.tui.dialogs.bulk import Preview, PreviewDialog, Previewed
from tf_memory_console.tui.history_format import styled_diff
from tf_memory_console.tui.messages import Changed
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Note
from tf_memory_console.tui.widgets.viewer import Viewer

_HOW_TO_REVIVE = "With ctrl+o, each gets the time that it had left then."
_ROLES = {Move.CREATE: "good", Move.REPLACE: "accent", Move.REMOVE: "danger"}


class RewindDialog(PreviewDialog):
    """It writes to the present. Without `keys` it takes the whole workflow."""

    BINDINGS = [
        Binding("enter", "confirm", "Put back", priority=True),
        Binding("ctrl+l", "widen", "Whole workflow", priority=True),
        Binding("ctrl+o", "revive", "Revive expired", priority=True),
    ]

    def __init__(
        self, then: Session, keys: Selection | list[Address], tenant: str, workflow: str | None
    ) -> None:
        self._to = then.store.now()
        super().__init__(then.present, f"Put back as at {figures.instant(self._to)}?", "wide")
        self._keys, self._tenant, self._workflow = keys, tenant, workflow
        self.tenants = keys.tenants() if isinstance(keys, Selection) else [tenant]
        self._revive = False
        self._plan: Rewind | None = None
        self._summary = Note(id="change")
        self._diff = Viewer(id="effect")
        self.preview = Preview(self.session, with_tenants=len(self.tenants) > 1)

    @property
    def _is_one_key(self) -> bool:
        """Else it is the marked keys, or the whole workflow."""
        return isinstance(self._keys, list) and bool(self._keys)

    def body(self) -> Iterator[Widget]:
        yield from (self._summary, self.preview, self._diff)

    def offers(self, action: str) -> bool:
        if action == "widen":
            return self._is_one_key and self._workflow is not None
        if action == "revive":
            return self._plan is not None and self._plan.counts[Move.EXPIRED] > 0
        return True

    def action_widen(self) -> None:
        self._keys = []
        self.reading.start(self._plan_again)

    def action_revive(self) -> None:
        self._revive = True
        self.reading.start(self._plan_again)

    def on_unmount(self) -> None:
        if not self.writing:
            self._close_plan()

    async def prepare(self) -> None:
        store, to = self.session.store, to_datetime(self._to)
        self._close_plan()
        if self._keys:
            plan = await plan_rewind(store, to, keys=self._keys, revive=self._revive)
        else:
            plan = await plan_rewind(
                store, to, tenant=self._tenant, workflow=self._workflow, revive=self._revive
            )
        self._plan = plan
        await self.preview.fill(self._rows(), plan.counts.total(), "Becomes")
        await self._describe(plan)
        revived = ["What had expired gets the time that it had left then."] * self._revive
        self.caution([*plan.notes, *past.withheld(plan, _HOW_TO_REVIVE), *revived])
        self.problem.say(*wording.failures(plan.failures))

    async def apply(self) -> Changed:
        if not self._plan:
            raise InputError("There is nothing to put back", "Esc closes this.")
        report = await self._plan.apply(
            self.session.operator, reason=self.why, progress=self.progress
        )
        if report.skipped and not (report.applied or report.failures):
            raise ConflictError("It was written after the preview", "Look at the new one.")
        changed = report_outcome(report, "Put back")
        changed.show = next((step.entry.address for step in self._plan.steps() if step.then), None)
        self._close_plan()
        return changed

    async def show_conflict(self, error: ConflictError) -> None:
        with contextlib.suppress(StoreError):  # there is then no plan to apply
            await self._plan_again()

    def next_steps(self, error: StoreError) -> Sequence[Line]:
        again = [("This is a new preview: Enter tries again.", "muted")]
        return [again] if isinstance(error, ConflictError) and self._plan else ()

    async def _describe(self, plan: Rewind) -> None:
        """One key gets its diff, and more get a list."""
        steps, catalogs = list(islice(plan.steps(), 2)), self.session.catalogs
        await catalogs.load(self._tenant, or_use_ids=True)
        where: Line = [(f"{len(self._keys):,} marked", "strong")]
        if not self._keys:
            where = labels.path(
                labels.name(self._tenant), catalogs.label(self._tenant, self._workflow)
            )
        elif isinstance(self._keys, list):
            where = catalogs.path(self._keys[0])
        only = f"{past.rewind_extent(plan)}; one that changes meanwhile is skipped."
        nothing = "Nothing can be put back." if steps else "It is now as it was then."
        self._summary.say(where, [(only if plan else nothing, "muted")])
        self._diff.display = one = len(steps) == 1 and bool(plan) and self._is_one_key
        self.preview.display = bool(steps) and not one
        if one:
            now, then = (entry.row if entry else None for entry in (steps[0].now, steps[0].then))
            self._diff.show(await styled_diff(steps[0].entry.key, now, then))

    async def _plan_again(self) -> None:
        self.problem.say([("Comparing…", "muted")])
        await self.prepare()
        self.refresh_bindings()
        self.refresh(layout=True)

    async def _rows(self) -> AsyncIterator[Previewed]:
        for step in () if self._plan is None else self._plan.steps():
            yield step.entry.address, _outcome(step)

    def _close_plan(self) -> None:
        plan, self._plan = self._plan, None
        if plan is not None:
            plan.close()


def _outcome(step: RewindStep) -> Line:
    if not step.move.writes:
        return [(f"stays as it is ({step.move} since)", "muted")]
    value = () if step.then is None else values.preview(step.then)
    return [(f"{step.move:<8}", _ROLES[step.move]), *value]
