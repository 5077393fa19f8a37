"""Changes to many keys, with a preview of exactly the rows that they apply to."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import TypeAlias

from textual.binding import Binding
from textual.geometry import Size
from textual.widget import Widget

from tf_memory import Address, InputError, Report
from tf_memory.cautions import selection_cautions
from tf_memory.editing import check_stays_json
from tf_memory.model.limits import MAX_VALUE_BYTES
from tf_memory_console.iterators import take
from tf_memory_console.text import Line, labels, reports
from tf_memory_console.tui.dialogs.base import ChangeDialog, heading, report_outcome
from tf_memory_console.tui.dialogs.delete_or_erase import DeleteOrErase
from tf_memory_console.tui.dialogs.ttl_field import TtlField
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.marks import Marks
from tf_memory_console.tui.messages import Changed
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Field
from tf_memory_console.tui.widgets.table import Column, Table

_PAGE = 500


Previewed: TypeAlias = tuple[Address, Line]


class Preview(Table[Previewed]):
    """Any number of keys, each with a remark, taken from their source as the cursor comes near."""

    def __init__(self, session: Session, *, with_tenants: bool = False) -> None:
        def cells(row: Previewed) -> Sequence[Line]:
            address, about = row
            tenant = [(f"{labels.name(address.tenant)} › ", "text")] * with_tenants
            place = [*tenant, (session.catalogs.label(address.tenant, address.workflow), "muted")]
            return place, [(labels.key(address.key), "text")], about

        columns = [Column("In", share=5), Column("Key", share=6, keeps_end=True)]
        super().__init__(columns, cells, lambda row: row[0], id="preview")
        self._catalogs = session.catalogs
        self._rest: AsyncIterator[Previewed]
        self._filling = Job(self, lambda error: self.label([(labels.problem(error), "danger")]))

    async def fill(
        self, rows: AsyncIterator[Previewed], total: int, remark: str, share: int = 8
    ) -> None:
        """`remark` heads the last column, and `share` is its room, beside the 6 of the key."""
        self._filling.cancel()
        first = await self._page_of(rows)
        self._rest, self.total = rows, total
        self.columns = [*self.columns[:2], Column(remark, share=share)]
        self.show(first, cursor=0)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return self.rows_needed

    def on_table_moved(self) -> None:
        if self.cursor + _PAGE // 2 > len(self.rows) < self.total and not self._filling.running:
            self._filling.start(self._read_on)

    async def _read_on(self) -> None:
        self.rows = [*self.rows, *await self._page_of(self._rest)]
        self.refresh()

    async def _page_of(self, rows: AsyncIterator[Previewed]) -> list[Previewed]:
        page = await take(rows, _PAGE)
        for tenant in {address.tenant for address, _ in page}:
            await self._catalogs.load(tenant, or_use_ids=True)
        return page


class PreviewDialog(ChangeDialog):
    """The arrows scroll the preview while the focus stays in a field."""

    BINDINGS = [
        Binding("down", "scroll_preview(1)", show=False),
        Binding("up", "scroll_preview(-1)", show=False),
        Binding("pagedown", "scroll_preview(10)", show=False),
        Binding("pageup", "scroll_preview(-10)", show=False),
    ]
    preview: Preview

    def action_scroll_preview(self, rows: int) -> None:
        self.preview.action_move(rows)


class MarksDialog(PreviewDialog):
    def __init__(self, session: Session, marks: Marks, title: str, *, deleting: bool) -> None:
        tenants = marks.selection.tenants()
        count = reports.extent(len(marks), len(tenants))
        super().__init__(session, title.format(count), "wide danger" if deleting else "wide")
        self.marks, self.tenants = marks, tenants
        self.preview = Preview(session, with_tenants=len(tenants) > 1)
        self._deleting = deleting

    def fields(self) -> Iterator[Widget]:
        raise NotImplementedError

    async def prepare(self) -> None:
        store, selection = self.session.store, self.marks.selection
        self.caution(await selection_cautions(store, selection, deleting=self._deleting))
        await self.list_marks()

    async def list_marks(self) -> None:
        await self.preview.fill(self._rows(), len(self.marks), "Value", share=5)

    def outcome(self, report: Report, verb: str, *, undoable: bool = True) -> Changed:
        """As `report_outcome`. Unless that raises, the marks are spent."""
        changed = report_outcome(report, verb, undoable=undoable)
        self.marks.used = True
        return changed

    async def _rows(self) -> AsyncIterator[Previewed]:
        for address in self.marks.selection:
            yield address, self.marks.previews.get(address, ())

    def body(self) -> Iterator[Widget]:
        tenants = self.marks.selection.tenants()
        where = labels.name(tenants[0]) if len(tenants) == 1 else f"{len(tenants):,} tenants"
        only = " · only these rows; one that changes meanwhile is skipped"
        yield heading([(where, "strong"), (only, "muted")])
        yield self.preview
        yield from self.fields()


class BulkDeleteDialog(DeleteOrErase, MarksDialog):
    def __init__(self, session: Session, marks: Marks) -> None:
        MarksDialog.__init__(self, session, marks, "Delete {}?", deleting=True)

    async def apply(self) -> Changed:
        report = await self.session.operator.delete_all(
            self.marks.selection, erase=self.erase, reason=self.why, progress=self.progress
        )
        if self.erase:
            for address in [at for at in self.session.drafts if at in self.marks.selection]:
                del self.session.drafts[address]
        verb = "Erased" if self.erase else "Deleted"
        return self.outcome(report, verb, undoable=not self.erase)


class BulkTtlDialog(MarksDialog):
    BINDINGS = [Binding("enter", "confirm", "Set", priority=True)]

    def __init__(self, session: Session, marks: Marks) -> None:
        super().__init__(session, marks, "Set the TTL of {}", deleting=False)
        self._ttl = TtlField(session.store, None)

    def fields(self) -> Iterator[Widget]:
        yield self._ttl

    async def apply(self) -> Changed:
        report = await self.session.operator.expire_all(
            self.marks.selection, self._ttl.parsed(), reason=self.why, progress=self.progress
        )
        return self.outcome(report, "Set the TTL of")


class BulkSetDialog(MarksDialog):
    BINDINGS = [
        Binding("enter", "confirm", "Set", priority=True),
        Binding("ctrl+t", "confirm('as_text')", "Set as plain text", priority=True),
    ]

    def __init__(self, session: Session, marks: Marks) -> None:
        super().__init__(session, marks, "Set the value of {}", deleting=False)
        hint = "one text for all; each key keeps its expiry"
        self._value = Field("Value", hint, exact=True, limit=MAX_VALUE_BYTES)

    def fields(self) -> Iterator[Widget]:
        yield self._value

    async def apply(self) -> Changed:
        text, checks = self._value.value, self.way != "as_text"
        if checks and not text:
            raise InputError("No value was given", "Type one, or choose to save the empty text.")
        if checks:
            check_stays_json("{}" if self.marks.has_json else None, text)
        report = await self.session.operator.set_all(
            self.marks.selection, text, reason=self.why, progress=self.progress
        )
        return self.outcome(report, "Set")
