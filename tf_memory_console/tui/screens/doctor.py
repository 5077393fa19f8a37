"""The doctor: what looks wrong in every tenant, most urgent first, each with its fix."""

from collections.abc import AsyncGenerator, Hashable, Sequence

from textual.binding import Binding

from tf_memory import Address, Entry, StoreError
from tf_memory.doctor import Finding, Kind, Urgency, examine_all, moving_to
from tf_memory_console.text import Line, figures, labels, plain
from tf_memory_console.tui import wording
from tf_memory_console.tui.dialogs.fix import FixAllDialog
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.keymap import bind, binding
from tf_memory_console.tui.messages import GoTo
from tf_memory_console.tui.paging import Place, PlaceKind, matcher, same_row
from tf_memory_console.tui.screens.findings import FindingScreen
from tf_memory_console.tui.screens.results import MAX_RESULTS, ResultsScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.table import Column, Table

_REPEAT_SHARE = 0.05
_ON_ONE_KEY = ("edit", "ttl", "increment", "append", "delete")


class DoctorScreen(ResultsScreen[Finding], FindingScreen):
    KEY_BAR = (
        *("fix", "go_to", "acknowledge", "mark", "filter", "undo", "delete", "show_all", "ttl"),
        *("history", "edit", "reveal", "back"),
    )
    BINDINGS = [
        binding("fix", "enter"),
        Binding("x", "fix", show=False),
        binding("go_to", "o,enter"),
        *bind("mark", "mark_all", "show_all"),
    ]

    def __init__(self, session: Session) -> None:
        columns = [
            Column("Finding", 13),
            Column("Where", share=5),
            Column("Key", share=5, keeps_end=True),
            Column("Fix", share=5, needs=90),
        ]
        self._marks: dict[Hashable, Finding] = {}
        """As they were when they were marked."""
        table = Table(
            columns,
            self._cells_of,
            _identity,
            marked=lambda finding: _identity(finding) in self._marks,
            id="results",
        )
        super().__init__(session, table)
        self.filter.input.placeholder = "a kind, a tenant, a workflow or a key"
        self._show_all = False
        self._dropped = 0
        self._versions: dict[str, Hashable | None] = {}
        self._watching = Job(self, self.show_error)

    @property
    def finding(self) -> Finding | None:
        return self._table.current

    @property
    def entry(self) -> Entry | None:
        return self.finding.entry if self.finding and self.finding.has_key else None

    @property
    def tenant(self) -> str | None:
        return None if self.finding is None else self.finding.entry.tenant

    @property
    def workflow(self) -> str | None:
        return None if self.finding is None else self.finding.entry.workflow

    @property
    def marked_findings(self) -> Sequence[Finding]:
        return sorted(self._marks.values(), key=lambda finding: finding.sort_key)

    def place(self) -> Line:
        return labels.path("Doctor")

    def source(self, tenants: Sequence[str] | None) -> AsyncGenerator[Finding | StoreError, None]:
        if tenants is None:
            self._dropped = 0
        return examine_all(self.session.store, tenants, acknowledged=True)

    def after_change(self, tenants: Sequence[str], show: Address | None) -> None:
        was_complete = not self.unfinished
        if tenants:
            self._marks = {}
        super().after_change(tenants, show)
        if tenants and was_complete:
            self._watching.start(self._drop_if_fixed)

    def poll(self) -> None:
        async def look() -> None:
            changed = []
            for name in {finding.entry.tenant for finding in self._table.visible_rows}:
                version = await self.session.version(name)
                if version != self._versions.get(name):
                    changed.append(name)
                self._versions[name] = version
            if changed and not self.searching.running:
                self.search(changed, quietly=True)

        due = self.searching.is_due(_REPEAT_SHARE) and self._watching.is_due()
        if due and not (self.session.metered or self.unfinished):
            self._watching.start(look)

    def filtered(self, typed: str) -> None:
        self.redraw()

    def trim(self, found: list[Finding]) -> bool:
        if len(found) >= 2 * MAX_RESULTS:
            found.sort(key=lambda finding: finding.sort_key)
            self._dropped += sum(1 + finding.more for finding in found[MAX_RESULTS:])
            del found[MAX_RESULTS:]
        return False

    def shown(self) -> Sequence[Finding]:
        matches = matcher(self.filter.value)
        kept = (
            finding
            for finding in self.results
            if (self._show_all or not finding.acknowledged)
            and (not self.filter.value or any(map(matches, self._words(finding))))
        )
        return sorted(kept, key=lambda finding: finding.sort_key)

    def describe(self, ending: str) -> None:
        rows = self._table.rows
        more = self._dropped + sum(finding.more for finding in rows)
        title = figures.counted(len(rows), "finding") + f" of {len(rows) + more:,}" * bool(more)
        silent = sum(finding.acknowledged is not None for finding in self.results)
        notes = [f"{len(self._marks):,} marked"] * bool(self._marks)
        notes += [f"{silent:,} acknowledged{', hidden' * (not self._show_all)}"] * bool(silent)
        said = "".join(f" · {note}" for note in notes) + ending
        self._table.label([(title, "strong"), (said, "muted")], [("most urgent first", "muted")])
        if len(self.results) > silent or ending:
            self._table.say([("Examining…", "muted")] if ending else wording.NO_MATCH)
        elif None in self.errors:
            self._table.say([("The store could not be examined", "danger")])
        else:
            where = " in the tenants that could be read" if self.errors else ""
            self._table.say([(f"✓ Nothing looks wrong{where}", "good")])

    def can_fix(self, finding: Finding) -> bool:
        """A key with no automatic fix is edited; but not a flag that may be there on purpose."""
        is_guess = finding.kind is Kind.STUCK_FLAG and finding.urgency is Urgency.NOTICE
        return super().can_fix(finding) or (finding.kind.about_one_key and not is_guess)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        finding = self.finding
        if action in ("go_to", "mark", "mark_all") and finding is None:
            return False
        if action in _ON_ONE_KEY and (self._marks or (finding and not finding.kind.about_one_key)):
            # The key of a workflow's finding only stands for it, and is often its cursor.
            all_its_keys = finding is not None and finding.kind is Kind.ORPHANED
            return action == "delete" and all_its_keys and not self._marks and self.offers(action)
        return super().check_action(action, parameters)

    def leave(self) -> None:
        if self._marks:
            self._marks = {}
            self._marks_changed()
        else:
            super().leave()

    def on_table_moved(self) -> None:
        self.refresh_bindings()

    def action_fix(self) -> None:
        if self._marks or self.last_good or (self.finding and super().can_fix(self.finding)):
            super().action_fix()
        else:
            self.action_edit()

    def action_delete(self) -> None:
        if self.finding and self.finding.kind is Kind.ORPHANED:
            deleting = [moving_to(self.finding, None)]
            title = "Delete all of a deleted workflow's keys?"
            self.start_action(FixAllDialog(self.session, deleting, title).open)
        else:
            super().action_delete()

    def action_go_to(self) -> None:
        if self.entry is None and self.tenant is not None:
            kind = PlaceKind.TENANT if self.workflow is None else PlaceKind.MEMORY
            self.app.post_message(GoTo(Place(kind, self.tenant, self.workflow)))
        super().action_go_to()

    def action_mark(self) -> None:
        if self.finding is not None and not self._marks.pop(_identity(self.finding), None):
            self._mark([self.finding])
        self._table.action_move(1)
        self._marks_changed()

    def action_mark_all(self) -> None:
        self.submit_filter()
        self._marks = {}
        self._mark(self._table.rows)
        self._marks_changed()

    def action_show_all(self) -> None:
        self._show_all = not self._show_all
        self.redraw()

    def _mark(self, findings: Sequence[Finding]) -> None:
        self._marks |= {
            _identity(finding): finding
            for finding in findings
            if finding.kind is not Kind.HOST_STUCK and not finding.acknowledged
        }

    def _marks_changed(self) -> None:
        self.redraw()
        self.refresh_bindings()
        said = f"{len(self._marks):,} marked: Enter fixes them, i acknowledges them, Esc unmarks."
        self.flash(said if self._marks else "")

    def _words(self, finding: Finding) -> Sequence[str]:
        entry = finding.entry
        workflow = self.session.catalogs.label(entry.tenant, entry.workflow)
        return finding.kind, entry.tenant, workflow, entry.key

    async def _drop_if_fixed(self) -> None:
        """A large tenant takes a while to examine again, and its fixed row should not linger."""
        if (seen := self.entry) is not None:
            now = await self.session.store.tenant(seen.tenant).entry(seen.workflow, seen.key)
            if self.searching.running and (now is None or not same_row(seen, now)):
                self.results = [found for found in self.results if found.entry is not seen]
                self.redraw()

    def _cells_of(self, finding: Finding) -> Sequence[Line]:
        key = self.key_of(finding.entry)
        return (
            [wording.kind_of(finding)],
            self.where(finding.entry),
            key if finding.kind.about_one_key else [(plain(key), "muted")],
            [(labels.sentence(finding.fix.label), "muted")],
        )


def _identity(finding: Finding) -> Hashable:
    """A workflow's finding stays the same one while its last-written key changes."""
    entry = finding.entry
    return finding.kind, entry.tenant, entry.workflow, finding.kind.about_one_key and entry.key
