"""The doctor: what looks wrong in every tenant, most urgent first, each with its fix."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import aclosing

from textual.binding import Binding
from textual.widget import Widget

from tf_memory import Address, Entry, StoreError
from tf_memory.doctor import Finding, Kind, Urgency, examine_all, moving_to
from tf_memory_console.text import Line, figures, labels
from tf_memory_console.tui import wording
from tf_memory_console.tui.dialogs.fix import FixAllDialog
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.keymap import bind, binding
from tf_memory_console.tui.paging import same_row
from tf_memory_console.tui.place import matcher
from tf_memory_console.tui.screens.findings import FindingScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Note
from tf_memory_console.tui.widgets.table import Column, Table

_MOST_FINDINGS = 5000
_REDRAW_SECONDS = 0.1
_REPEAT_SHARE = 0.05
_ACTING_KEYS = ("enter", "d", "t", "e", "a", "plus", "x", "i", "ctrl+a")
_SEARCHING = " · searching… Esc stops"
_ON_ONE_KEY = ("edit", "ttl", "increment", "append", "delete")


class DoctorScreen(FindingScreen):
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
        super().__init__(session)
        columns = [
            Column("Finding", 2 + max(map(len, Kind))),
            Column("Where", share=5),
            Column("Key", share=5, keeps_end=True),
            Column("Fix", share=5, needs=90),
        ]
        self._marks: dict[Hashable, Finding] = {}
        """As they were when they were marked."""
        self._table: Table[Finding] = Table(
            columns, self._cells_of, _identity, marked=lambda f: _identity(f) in self._marks
        )
        self.filter.input.placeholder = "a kind, a tenant, a workflow or a key"
        self._found: list[Finding] = []
        self._errors: dict[str | None, StoreError] = {}
        self._failures = Note(id="advice")
        self._show_all = self._unfinished = self._redraw_due = self._acted_before_rows = False
        self._dropped = 0
        self._versions: dict[str, Hashable | None] = {}
        self._searching = Job(self, self._failed)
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

    @property
    def rows_pending(self) -> bool:
        """Typed keys wait for a quick search. In a long one, they act on the rows so far."""
        waiting = self._searching.just_started or self._acted_before_rows or not self._table.rows
        return self._searching.running and self._unfinished and waiting

    def must_wait(self, key: str) -> bool:
        held = super().must_wait(key)
        # An action typed before any row showed means the top finding, so it waits for them all.
        self._acted_before_rows |= held and self.rows_pending and key in _ACTING_KEYS
        return held

    def body(self) -> Iterator[Widget]:
        yield from (self._table.add_class("pane"), self._failures, self.detail)

    def place(self) -> Line:
        return labels.path("Doctor")

    def reload(self) -> None:
        self._search()

    def after_change(self, tenants: Sequence[str], show: Address | None) -> None:
        if tenants:
            self._marks, was_complete = {}, not self._unfinished
            self._search(tenants if was_complete else None)
            if was_complete:
                self._watching.start(self._drop_if_fixed)

    def poll(self) -> None:
        async def look() -> None:
            changed = []
            for name in {finding.entry.tenant for finding in self._table.visible_rows}:
                version = await self.session.version(name)
                if version != self._versions.get(name):
                    changed.append(name)
                self._versions[name] = version
            if changed and not self._searching.running:
                self._search(changed, quietly=True)

        due = self._searching.is_due(_REPEAT_SHARE) and self._watching.is_due()
        if due and not (self.session.metered or self._unfinished):
            self._watching.start(look)

    def filtered(self, typed: str) -> None:
        self._redraw()

    def stop(self) -> bool:
        if super().stop():
            return True
        if not (self._searching.running and self._unfinished and not self._searching.just_started):
            return False
        self._searching.cancel()
        self._redraw()
        return True

    def can_fix(self, finding: Finding) -> bool:
        """A key with no automatic fix is edited; but not a flag that may be there on purpose."""
        is_guess = finding.kind is Kind.STUCK_FLAG and finding.urgency is Urgency.NOTICE
        return super().can_fix(finding) or (finding.kind.about_one_key and not is_guess)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        finding = self.finding
        if action in ("go_to", "mark", "mark_all") and finding is None:
            return False
        if action in _ON_ONE_KEY and (self._marks or (finding and not finding.kind.about_one_key)):
            # A finding about a workflow carries its last-written key, often a cursor: spare it.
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
        self.follow_cursor()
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
            self.open_dialog(FixAllDialog(self.session, deleting, title))
        else:
            super().action_delete()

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
        self._redraw()

    def _search(self, only: Sequence[str] | None = None, *, quietly: bool = False) -> None:
        """Fill the list as findings arrive. With `only`, replace just those tenants' findings."""

        async def run() -> None:
            found = [each for each in self._found if only and each.entry.tenant not in only]
            self._errors = {t: e for t, e in self._errors.items() if only and t not in only}
            if only:
                self._table.touched = True
            else:
                self._found, self._dropped = found, 0
            arriving = examine_all(self.session.store, only, acknowledged=True)
            async with aclosing(arriving):
                async for each in arriving:
                    if isinstance(each, StoreError):
                        self._errors[each.tenant] = each
                    else:
                        found.append(each)
                        await self.session.catalogs.load(each.entry.tenant)
                    self._redraw_soon()
                    if len(found) >= 2 * _MOST_FINDINGS:
                        found.sort(key=lambda finding: finding.sort_key)
                        self._dropped += sum(1 + finding.more for finding in found[_MOST_FINDINGS:])
                        del found[_MOST_FINDINGS:]
            self._found = found
            self._redraw(finished=True)
            self.follow_cursor(again=True)

        self._searching.start(run)
        if not quietly:
            self._unfinished, self._acted_before_rows = True, False
            self._describe(_SEARCHING)

    def _failed(self, error: StoreError) -> None:
        self._errors[error.tenant] = error
        self._redraw(finished=True)

    def _redraw_soon(self) -> None:
        if not self._redraw_due:
            self._redraw_due = True
            self.set_timer(_REDRAW_SECONDS, lambda: self._redraw() if self._redraw_due else None)

    def _redraw(self, *, finished: bool = False) -> None:
        self._redraw_due, matches = False, matcher(self.filter.value)
        rows = [each for each in self._found if self._show_all or not each.acknowledged]
        if self.filter.value:
            rows = [each for each in rows if any(map(matches, self._words(each)))]
        rows.sort(key=lambda finding: finding.sort_key)
        # While findings arrive, the most urgent stays under the cursor until the user moves it.
        self._table.show(rows, cursor=0 if self._unfinished and not self._table.touched else None)
        self._unfinished &= not finished
        ending = _SEARCHING if self._searching.running else " · stopped"
        self._describe(ending if self._unfinished else "")
        self._failures.say(*wording.failures(list(self._errors.values())))

    def _describe(self, ending: str) -> None:
        """`ending` says why the list may be incomplete."""
        rows = self._table.rows
        more = self._dropped + sum(finding.more for finding in rows)
        title = figures.counted(len(rows), "finding") + f" of {len(rows) + more:,}" * bool(more)
        silent = sum(finding.acknowledged is not None for finding in self._found)
        notes = [f"{len(self._marks):,} marked"] * bool(self._marks)
        notes += [f"{silent:,} acknowledged{', hidden' * (not self._show_all)}"] * bool(silent)
        said = "".join(f" · {note}" for note in notes) + ending
        self._table.label([(title, "strong"), (said, "muted")], [("most urgent first", "muted")])
        if len(self._found) > silent or ending:
            self._table.say([("Examining…", "muted")] if ending else wording.NO_MATCH)
        elif None in self._errors:
            self._table.say([("The store could not be examined", "danger")])
        else:
            where = " in the tenants that could be read" if self._errors else ""
            self._table.say([(f"✓ Nothing looks wrong{where}", "good")])

    def _mark(self, findings: Sequence[Finding]) -> None:
        self._marks |= {
            _identity(finding): finding
            for finding in findings
            if finding.kind is not Kind.HOST_STUCK and not finding.acknowledged
        }

    def _marks_changed(self) -> None:
        self._redraw()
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
            if self._searching.running and (now is None or not same_row(seen, now)):
                self._found = [found for found in self._found if found.entry is not seen]
                self._redraw()

    def _cells_of(self, finding: Finding) -> Sequence[Line]:
        entry = finding.entry
        where = [(labels.name(entry.tenant), "text")]
        if entry.workflow is not None or entry.key:
            where.append(
                (f" › {self.session.catalogs.label(entry.tenant, entry.workflow)}", "muted")
            )
        key = labels.key(entry.key, reveal=entry.address == self.revealed)
        return (
            [wording.kind_of(finding)],
            where,
            [(key, "strong" if finding.kind.about_one_key else "muted")],
            [(labels.sentence(finding.fix.label), "muted")],
        )


def _identity(finding: Finding) -> Hashable:
    """A workflow's finding stays the same one while its last-written key changes."""
    entry = finding.entry
    return finding.kind, entry.tenant, entry.workflow, finding.kind.about_one_key and entry.key
