"""Changes to many keys, with a preview of exactly the rows that they apply to."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from typing import TypeAlias

from textual.binding import Binding
from textual.geometry import Size
from textual.widget import Widget

from tf_memory import Address, InputError
from tf_memory.cautions import selection_cautions
from tf_memory.editing import check_stays_json
from tf_memory.model.limits import MAX_VALUE_BYTES
from tf_memory_console.iterators import take
from tf_memory_console.text import Line, labels, reports
from tf_memory_console.tui.dialogs.base import ChangeDialog, heading, report_outcome
from tf_memory_console.tui.dialogs.erase import DeleteOrErase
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

    def __init__(
        self,
        session: Session,
        rows: AsyncIterator[Previewed],
        total: int,
        remark: str,
        *,
        with_tenants: bool = False,
    ) -> None:
        def cells(row: Previewed) -> Sequence[Line]:
            address, about = row
            tenant = [(f"{labels.name(address.tenant)} › ", "text")] * with_tenants
            place = [*tenant, (session.catalogs.label(address.tenant, address.workflow), "muted")]
            return place, [(labels.key(address.key), "text")], about

        columns = [
            Column("In", share=5),
            Column("Key", share=6, keeps_end=True),
            Column(remark, share=5),
        ]
        super().__init__(columns, cells, lambda row: row[0], id="preview")
        self.total = total
        self._rest = rows
        self._filling = Job(self, lambda error: self.label([(labels.problem(error), "danger")]))

    async def fill(self) -> None:
        self.rows = [*self.rows, *await take(self._rest, _PAGE)]
        self.refresh()

    async def start_over(self, rows: AsyncIterator[Previewed], remark: str, share: int = 8) -> None:
        """`share` is the remark's part of the room, beside the 6 of the key."""
        self._filling.cancel()
        first = await take(rows, _PAGE)
        self._rest, self.columns = rows, [*self.columns[:-1], Column(remark, share=share)]
        self.show(first, cursor=0)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return self.rows_needed

    def on_table_moved(self) -> None:
        if self.cursor + _PAGE // 2 > len(self.rows) < self.total and not self._filling.running:
            self._filling.start(self.fill)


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
        self._tenants = tenants = marks.selection.tenants()
        count = reports.extent(len(marks), len(tenants))
        super().__init__(session, title.format(count), "wide danger" if deleting else "wide")
        self.marks = marks
        self.preview = Preview(
            session, self._rows(), len(marks), "Value", with_tenants=len(tenants) > 1
        )
        self._deleting = deleting

    @property
    def tenants(self) -> Iterable[str]:
        return self._tenants

    def fields(self) -> Iterator[Widget]:
        raise NotImplementedError

    async def prepare(self) -> None:
        store, selection = self.session.store, self.marks.selection
        self.caution(await selection_cautions(store, selection, deleting=self._deleting))
        await self.preview.fill()

    async def _rows(self) -> AsyncIterator[Previewed]:
        for address in self.marks.selection:
            await self.session.catalogs.load(address.tenant, or_use_ids=True)
            yield address, self.marks.previews.get(address, ())

    def body(self) -> Iterator[Widget]:
        tenants = self._tenants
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
        changed = report_outcome(report, verb, undoable=not self.erase)
        self.marks.used = True
        return changed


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
        changed = report_outcome(report, "Set the TTL of")
        self.marks.used = True
        return changed


class BulkSetDialog(MarksDialog):
    BINDINGS = [
        Binding("enter", "confirm", "Set", priority=True),
        Binding("ctrl+t", "as_text", "Set as plain text", priority=True),
    ]

    def __init__(self, session: Session, marks: Marks) -> None:
        super().__init__(session, marks, "Set the value of {}", deleting=False)
        hint = "one text for all; each key keeps its expiry"
        self._value = Field("Value", hint, exact=True, limit=MAX_VALUE_BYTES)
        self._checks_json = True

    def fields(self) -> Iterator[Widget]:
        yield self._value

    def action_as_text(self) -> None:
        self._checks_json = False
        self.action_confirm()

    async def apply(self) -> Changed:
        text, checks, self._checks_json = self._value.value, self._checks_json, True
        if checks and not text:
            raise InputError("No value was given", "Type one, or choose to save the empty text.")
        if checks:
            check_stays_json("{}" if self.marks.has_json else None, text)
        report = await self.session.operator.set_all(
            self.marks.selection, text, reason=self.why, progress=self.progress
        )
        changed = report_outcome(report, "Set")
        self.marks.used = True
        return changed
