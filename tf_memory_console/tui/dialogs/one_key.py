"""Small changes to one key: delete, TTL, increment and append."""

import asyncio
from collections.abc import Iterator, Sequence

from textual.binding import Binding
from textual.widget import Widget

from tf_memory import (
    ConflictError,
    Entry,
    ExpiredError,
    InputError,
    Receipt,
    StoreError,
    parse_number,
)
from tf_memory.editing import check_stays_json
from tf_memory.model.limits import MAX_VALUE_BYTES
from tf_memory_console.text import Line
from tf_memory_console.tui import values
from tf_memory_console.tui.dialogs.base import ChangeDialog, heading, receipt_outcome
from tf_memory_console.tui.dialogs.delete_or_erase import DeleteOrErase
from tf_memory_console.tui.dialogs.ttl_field import TtlField
from tf_memory_console.tui.messages import Changed
from tf_memory_console.tui.paging import same_row
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Field
from tf_memory_console.tui.widgets.viewer import Viewer


class KeyDialog(ChangeDialog):
    """Changes the key only if it is still as the operator saw it."""

    title_text: str
    verb: str
    deletes = erase = False
    BINDINGS = [Binding("ctrl+o", "force", "Apply to the new value", priority=True)]

    def __init__(
        self, session: Session, entry: Entry, *, seen: Entry | None = None, reveal: bool = False
    ) -> None:
        super().__init__(session, self.title_text, "danger" if self.deletes else "")
        self.entry, self.tenants = entry, [entry.tenant]
        self.reveal = reveal
        self._seen = seen or entry
        self._newer: Entry | None = None
        self._value = Viewer(id="value")
        self._value.can_focus = False

    def fields(self) -> Iterator[Widget]:
        raise NotImplementedError

    async def change(self) -> Receipt:
        raise NotImplementedError

    async def prepare(self) -> None:
        await self.check_cautions(self.entry.tenant, [self.entry.address], deleting=self.deletes)
        self._value.show(await values.load(self.entry, self.reveal))

    def body(self) -> Iterator[Widget]:
        yield heading(self.session.catalogs.path(self.entry.address, reveal=self.reveal))
        yield self._value
        yield from self.fields()

    async def apply(self) -> Changed:
        if not same_row(self._seen, self.entry):
            problem, hint = "The key was changed since it was listed", "Look at it again."
            raise ConflictError(problem, hint, current=self.entry.row).at(self.entry.tenant)
        receipt = await self.change()
        if self.erase:
            self.session.drafts.pop(self.entry.address, None)
        verb = "Erased" if self.erase else self.verb
        return receipt_outcome(receipt, verb, self.entry.address, erased=self.erase)

    async def show_conflict(self, error: ConflictError) -> None:
        if isinstance(error, ExpiredError):
            return
        entry, now = self.entry, error.current
        self._newer = None if now is None else Entry.of(entry.tenant, entry.ref, now)
        if self._seen.cut and self._newer is not None:  # only its start was seen
            seen, stored = (values.preview(e, self.reveal) for e in (self._seen, self._newer))
            self._value.show([[("- ", "danger"), *seen], [("+ ", "good"), *stored]])
        else:
            self._value.show(await values.changes(entry.key, self._seen.row, now, self.reveal))

    def next_steps(self, error: StoreError) -> Sequence[Line]:
        if self._newer is None:
            return ()
        return [[("Above: - as you saw it, + as it is stored now.", "muted")]]

    def offers(self, action: str) -> bool:
        return action != "force" or self._newer is not None

    def action_force(self) -> None:
        assert self._newer is not None
        self.entry = self._seen = self._newer
        self.action_confirm()


class DeleteDialog(DeleteOrErase, KeyDialog):
    title_text, verb, deletes = "Delete this key?", "Deleted", True

    def __init__(
        self, session: Session, entry: Entry, *, seen: Entry | None = None, reveal: bool = False
    ) -> None:
        if entry.lock and entry.lock.held(session.store.now()):
            self.title_text, self.verb = "Break this lock?", "Broke"
            self.kept = "The history keeps a record of this."
        super().__init__(session, entry, seen=seen, reveal=reveal)

    async def change(self) -> Receipt:
        return await self.session.operator.delete(self.entry, erase=self.erase, reason=self.why)


class TtlDialog(KeyDialog):
    title_text, verb = "Set the TTL", "Set the TTL of"
    BINDINGS = [Binding("enter", "confirm", "Set", priority=True)]

    def fields(self) -> Iterator[Widget]:
        self._ttl = TtlField(self.session.store, self.entry.row)
        yield self._ttl

    async def change(self) -> Receipt:
        return await self.session.operator.expire(self.entry, self._ttl.parsed(), reason=self.why)


class IncrementDialog(KeyDialog):
    title_text = "Increment"
    BINDINGS = [Binding("enter", "confirm", "Add", priority=True)]

    def fields(self) -> Iterator[Widget]:
        self._by = Field("Add", "1, or a number such as -5 or 0.25")
        yield self._by

    async def change(self) -> Receipt:
        by = parse_number(self._by.value.strip() or "1")
        self.verb = f"Added {by} to"
        return await self.session.operator.increment(self.entry, by, reason=self.why)


class AppendDialog(KeyDialog):
    title_text, verb = "Append", "Appended to"
    BINDINGS = [
        Binding("enter", "confirm", "Append", priority=True),
        Binding("ctrl+t", "confirm('as_text')", "Append as text", priority=True),
    ]
    _refused = _as_text = False

    def offers(self, action: str) -> bool:
        return self._refused if action == "as_text" else super().offers(action)

    def fields(self) -> Iterator[Widget]:
        self._text = Field("Text", exact=True, limit=MAX_VALUE_BYTES)
        self._separator = Field("After", r"nothing; \n is a line break", value=r"\n")
        yield from (self._text, self._separator)

    async def change(self) -> Receipt:
        entry, text = self.entry, self._text.value
        if not text:
            return Receipt(None, entry, entry)
        separator = self._separator.value.replace(r"\n", "\n").replace(r"\t", "\t")
        self._as_text |= self.way == "as_text"  # it holds through a conflict
        if not self._as_text:
            try:
                await asyncio.to_thread(check_stays_json, entry.text, entry.text + separator + text)
            except InputError as error:
                self._refused = True
                error.hint = "To add an item, edit it with e. ctrl+t appends all the same."
                raise
        return await self.session.operator.append(entry, text, separator=separator, reason=self.why)
