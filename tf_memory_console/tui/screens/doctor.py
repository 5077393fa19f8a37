"""The doctor: what looks wrong in every tenant, most urgent first, each with its fix."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from tf_memory import Address, StoreError
from tf_memory.doctor import Finding, Kind, examine_all
from tf_memory_console import figures
from tf_memory_console.tui import wording
from tf_memory_console.tui.dialogs.fix import FixDialog
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.paging import matcher, same_row
from tf_memory_console.tui.screens.entries import EntryScreen
from tf_memory_console.tui.screens.results import MOST_RESULTS, ResultsScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.theme import Line
from tf_memory_console.tui.widgets.table import Column, Table

_URGENT = (Kind.STUCK_FLAG, Kind.SECRET)
_REPEAT_SHARE = 0.05


class DoctorScreen(ResultsScreen[Finding]):
    CHANGING = EntryScreen.CHANGING | {"fix"}
    KEY_BAR = (
        *("fix", "go_to", "delete", "ttl", "undo", "history", "filter", "edit", "reveal"),
        *("back", "app.help", "app.quit"),
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "fix", "Fix", tooltip="Apply the fix, after a confirmation"),
        Binding("o,enter", "go_to", "Open", tooltip="Go to the key in its list"),
    ]

    def __init__(self, session: Session) -> None:
        columns = [
            Column("Finding", 13),
            Column("Where", share=5),
            Column("Key", share=5, keeps_end=True),
            Column("Fix", share=5, needs=70),
        ]
        table = Table(columns, self._cells_of, lambda f: (f.kind, f.entry.address), id="results")
        super().__init__(session, table, lambda finding: finding.entry)
        self._dropped = 0
        self._versions: dict[str, Hashable | None] = {}
        self._watching = Job(self, self.complain)

    @property
    def finding(self) -> Finding | None:
        return self.table.current

    def place(self) -> Line:
        return wording.path("Doctor")

    def reload(self) -> None:
        self._dropped = 0
        self.search(partial(examine_all, self.session.store))

    def after_change(self, tenants: Sequence[str], show: Address | None) -> None:
        if tenants and self.unfinished:
            self.reload()
        elif tenants:
            self._examine(tenants)
            self._watching.start(self._drop_if_fixed)

    def poll(self) -> None:
        async def look() -> None:
            changed = []
            for name in {finding.entry.tenant for finding in self.table.visible_rows}:
                try:
                    version = await self.session.store.tenant(name).version()
                except StoreError:
                    version = None  # examining it will say what is wrong
                if version is None or version != self._versions.get(name):
                    changed.append(name)
                self._versions[name] = version
            if changed and not self.searching.running:
                self._examine(changed, quietly=True)

        rested = self.searching.rested(_REPEAT_SHARE) and self._watching.rested()
        if rested and not (self.session.metered or self.unfinished):
            self._watching.start(look)

    def filtered(self, typed: str) -> None:
        self.redraw()

    def trim(self, found: list[Finding]) -> bool:
        if len(found) >= 2 * MOST_RESULTS:
            found.sort(key=lambda finding: finding.sort_key)
            self._dropped += sum(1 + finding.more for finding in found[MOST_RESULTS:])
            del found[MOST_RESULTS:]
        return False

    def shown(self) -> Sequence[Finding]:
        matches = matcher(self.filter.value)
        kept = (
            finding
            for finding in self.results
            if any(map(matches, (finding.entry.key, finding.entry.tenant, finding.kind)))
        )
        return sorted(kept, key=lambda finding: finding.sort_key)

    def describe(self, ending: str) -> None:
        rows = self.table.rows
        more = self._dropped + sum(finding.more for finding in rows)
        title = figures.counted(len(rows), "finding") + (
            f" of {len(rows) + more:,}" if more else ""
        )
        self.table.label([(title, "strong"), (ending, "muted")], [("most urgent first", "muted")])
        if self.results or ending:
            self.table.say([("Examining…" if ending else "Nothing matches the filter", "muted")])
        else:
            where = " in the tenants that could be read" if self.errors else ""
            self.table.say([(f"✓ Nothing looks wrong{where}", "good")])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("fix", "go_to") and self.entry is None:
            return False
        return super().check_action(action, parameters)

    def action_fix(self) -> None:
        finding = self.table.current
        assert finding is not None
        if finding.fix.automatic:
            self.begin(lambda: self.ask(FixDialog(self.session, finding)))
        else:
            self.action_edit()

    async def _drop_if_fixed(self) -> None:
        """A large tenant takes a while to examine again, and its fixed row should not linger."""
        if (seen := self.entry) is not None:
            now = await self.session.store.tenant(seen.tenant).entry(seen.workflow, seen.key)
            if self.searching.running and (now is None or not same_row(seen, now)):
                self.results = [found for found in self.results if found.entry is not seen]
                self.redraw()

    def _examine(self, tenants: Sequence[str], *, quietly: bool = False) -> None:
        self.search(partial(examine_all, self.session.store, tenants), tenants, quietly=quietly)

    def _cells_of(self, finding: Finding) -> Sequence[Line]:
        kind = (f"⚠ {finding.kind}", "danger") if finding.kind in _URGENT else None
        return (
            [kind or (f"· {finding.kind}", "warning")],
            self.where(finding.entry),
            self.key_of(finding.entry),
            [(wording.sentence(finding.fix.label), "muted")],
        )
