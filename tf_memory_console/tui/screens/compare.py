"""What differs between a tenant or a workflow and its like in another tenant, store or backup."""

import asyncio
from collections.abc import Hashable, Sequence
from contextlib import aclosing
from functools import lru_cache, partial
from itertools import islice

from tf_memory import Store, StoreError
from tf_memory.transfer import Difference, compare
from tf_memory_console.text import Line, Span, differences, figures, labels
from tf_memory_console.tui import values, wording
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.keymap import bind
from tf_memory_console.tui.marks import Marks
from tf_memory_console.tui.messages import GoTo
from tf_memory_console.tui.place import matcher, place_of
from tf_memory_console.tui.screens.diffs import DiffScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.table import Column, Table

_MOST_ROWS, _MOST_BYTES = 5000, 100_000_000
_LINES_SHOWN = 2000
_QUICK_BYTES = 20_000
_ROWS_PER_DRAW = 100
_REPEAT_SHARE = 0.05


class CompareScreen(DiffScreen[Difference]):
    KEY_BAR = ("go_to", "take", "filter", "reveal", "undo", "compare", "zoom", "back")
    BINDINGS = bind("go_to", "take")

    def __init__(
        self, session: Session, tenant: str, workflow: str | None, other: Store, theirs: str
    ) -> None:
        """It closes `other`, unless that is the session's store."""
        self._tenant, self._workflow, self._other, self._theirs = tenant, workflow, other, theirs
        self._abroad = other is not session.store
        self._their_label = labels.name(other.location if self._abroad else theirs)
        sides = f"{self._their_label} → {labels.name(tenant)}"
        columns = [
            Column("Effect", 7),
            *[Column("Workflow", share=3, needs=70)] * (workflow is None),
            Column("Key", share=4, keeps_end=True),
            Column("The other → this store" if self._abroad else sides, share=7),
        ]
        super().__init__(session, Table(columns, self._cells_of, _identity))
        self._found: list[Difference] = []
        self._summaries: dict[Hashable, Line] = {}
        self._has_all = self._fresh = False
        self._versions: object = None
        self._comparing = Job(self, self._failed)

    @property
    def tenant(self) -> str:
        return self._tenant

    @property
    def workflow(self) -> str | None:
        return self._workflow

    @property
    def rows_pending(self) -> bool:
        return self._comparing.running and self._fresh and not self._table.rows

    def place(self) -> Line:
        here = self.session.catalogs.scope(self._tenant, self._workflow)
        return [*here, (" against ", "muted"), (self._their_label, "strong")]

    async def on_unmount(self) -> None:
        self._comparing.cancel()
        if self._abroad:
            await self._other.close()

    def undo_scope(self) -> Sequence[str]:
        return [self._tenant]

    def reload(self) -> None:
        self._fresh, self._versions = True, None
        self._comparing.start(self._compare)
        self._draw(" · comparing… Esc stops")

    zone_changed = reload  # the rows have times too

    def poll(self) -> None:
        costly = self.session.metered or self._other.metered
        if self._comparing.is_due(_REPEAT_SHARE) and not (costly or self._fresh):
            self._comparing.start(self._compare)

    def filtered(self, typed: str) -> None:
        if self._has_all:
            self._draw()
        else:
            self.reload()

    def stop(self) -> bool:
        if super().stop():
            return True
        if not (self._comparing.running and self._fresh and not self._comparing.just_started):
            return False
        self._comparing.cancel()
        self._draw(" · stopped")
        return True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        found = self._table.current
        if found and action == "go_to":
            return found.after is not None or not self._abroad
        if found and action == "take" and (self._abroad or found.before is None):
            return False
        return super().check_action(action, parameters)

    def action_go_to(self) -> None:
        assert self._table.current is not None
        address = self._table.current.entry.address
        self.app.post_message(GoTo(place_of(address), address))

    def action_take(self) -> None:
        from tf_memory_console.tui.dialogs.move import MoveDialog

        found = self._table.current
        assert found is not None
        assert found.before is not None
        marks, to = Marks([found.before]), self._tenant
        self.open_dialog(MoveDialog(self.session, marks, copy=True, to=to))

    async def diff_of(self, row: Difference, reveal: bool) -> tuple[Line, Sequence[Line]]:
        title = [(labels.key(row.entry.key, reveal=reveal), "strong")]
        if row.before is None or row.after is None:
            side = labels.name(self._tenant) if row.after else self._their_label
            whole = await values.load(row.entry, reveal)
            return title, [[(f"Only in {side}:", "muted")], *islice(whole, _LINES_SHOWN)]
        details = partial(differences.details, row, reveal=reveal, limit=_LINES_SHOWN)
        return title, await asyncio.to_thread(details)

    async def _compare(self) -> None:
        store, matches = self.session.store, matcher(self.filter.value)
        versions = (
            await store.tenant(self._tenant).version(),
            await self._other.tenant(self._theirs).version(),
        )
        if versions == self._versions and None not in versions:
            return
        await self.session.catalogs.load(self._tenant)
        found: list[Difference] = []
        summaries: dict[Hashable, Line] = {}
        held, has_all = 0, not self.filter.value
        if self._fresh and not self._found:
            self._found, self._summaries = found, summaries
        arriving = compare(
            store,
            self._other,
            tenant=self._tenant,
            with_tenant=self._theirs,
            workflow=self._workflow,
        )
        async with aclosing(arriving):
            async for each in arriving:
                if isinstance(each, StoreError):
                    raise each
                if not matches(each.entry.key):
                    continue
                size = sum(entry.size for entry in (each.before, each.after) if entry)
                if size > _QUICK_BYTES:
                    summaries[_identity(each)] = await asyncio.to_thread(_summary, each, False)
                found.append(each)
                if len(found) >= _MOST_ROWS or (held := held + size) > _MOST_BYTES:
                    has_all = False
                    break
                if self._found is found and len(found) % _ROWS_PER_DRAW == 1:
                    self._draw(" · comparing… Esc stops")
        cut = len(found) >= _MOST_ROWS or held > _MOST_BYTES
        self._found, self._summaries, self._has_all = found, summaries, has_all
        self._versions, self._fresh = versions, False
        self.failures.say()
        self._draw(" · there may be more: filter them" * cut)

    def _failed(self, error: StoreError) -> None:
        self.failures.say(wording.failure(error))
        self._fresh = False
        self._draw(" · could not be compared")

    def _draw(self, ending: str = "") -> None:
        matches = matcher(self.filter.value)
        rows = [each for each in self._found if matches(each.entry.key)]
        self._table.show(rows)
        self.diff.display = bool(rows)
        title = [(figures.counted(len(rows), "difference"), "strong"), (ending, "muted")]
        self._table.label(title, [("by value, and expiry or none", "muted")])
        if ending:
            self._table.say([(ending.removeprefix(" · ").capitalize(), "muted")])
        else:
            self._table.say(
                wording.NO_MATCH if self.filter.value else [("✓ No differences", "good")]
            )

    def _cells_of(self, found: Difference) -> Sequence[Line]:
        reveal = self.is_revealed(found)
        workflow = labels.name(found.workflow_label or "(records)")
        return (
            [differences.effect(found)],
            *[[(workflow, "muted")]] * (self._workflow is None),
            [(labels.key(found.entry.key, reveal=reveal), "text")],
            self._summaries.get(_identity(found)) or _quick_summary(found, reveal),
        )


def _identity(found: Difference) -> Hashable:
    return found.workflow, found.workflow_name, found.entry.key


@lru_cache(maxsize=128)  # it is asked for again each time that a row is drawn
def _quick_summary(found: Difference, reveal: bool) -> Line:
    return _summary(found, reveal)


def _summary(found: Difference, reveal: bool) -> Line:
    """The first fields that differ, on one line."""
    line: list[Span] = []
    for part in differences.details(found, reveal=reveal, limit=3):
        line += [*[(", ", "muted")] * bool(line), *part]
    return line
