"""Small changes to one key: delete, TTL, increment and append."""

import asyncio
from collections.abc import Iterator, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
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
from tf_memory.editing import breaks_json
from tf_memory_console import figures
from tf_memory_console.tui import values, wording
from tf_memory_console.tui.dialogs import choices
from tf_memory_console.tui.dialogs.base import ChangeDialog, heading
from tf_memory_console.tui.messages import Changed
from tf_memory_console.tui.paging import same_row
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.theme import Line
from tf_memory_console.tui.widgets.detail import document
from tf_memory_console.tui.widgets.fields import Field, Note
from tf_memory_console.tui.widgets.viewer import Viewer


class KeyDialog(ChangeDialog):
    """Changes the key only if it is still as the operator saw it."""

    title_text: str
    deletes = False
    KEY_BAR = ("confirm", "confirm_erase", "as_text", "overrule", "erase", "keep", "cancel")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+o", "overrule", "Apply to the new value", priority=True),
    ]

    def __init__(
        self, session: Session, entry: Entry, *, seen: Entry | None = None, reveal: bool = False
    ) -> None:
        super().__init__(session, self.title_text, "danger" if self.deletes else "")
        self.entry = entry
        self.reveal = reveal
        self._seen = seen or entry
        self._newer: Entry | None = None
        self._value = Viewer(ground="surface", id="value")
        self._value.can_focus = False

    def fields(self) -> Iterator[Widget]:
        raise NotImplementedError

    async def change(self) -> tuple[Receipt, str]:
        """Write, and say what was done."""
        raise NotImplementedError

    async def prepare(self) -> None:
        await self.check_cautions(self.entry.tenant, [self.entry.address], deleting=self.deletes)
        self._value.show(await document(self.entry, self.reveal))

    def body(self) -> Iterator[Widget]:
        yield heading(self.session.path(self.entry.address, reveal=self.reveal))
        yield self._value
        yield from self.fields()
        yield from (self.reason, self.cautions, self.problem)

    async def apply(self) -> Changed:
        if not same_row(self._seen, self.entry):
            problem, hint = "The key was changed since it was listed", "Look at it again."
            raise ConflictError(problem, hint, current=self.entry.row).at(self.entry.tenant)
        receipt, done = await self.change()
        if receipt.id is None:
            return Changed("Nothing changed.", role="muted")
        return Changed(done, [self.entry.tenant])

    async def conflicted(self, error: ConflictError) -> None:
        if isinstance(error, ExpiredError):
            return
        entry, now = self.entry, error.current
        self._newer = None if now is None else Entry.of(entry.tenant, entry.ref, now)
        if self._seen.cut and self._newer is not None:  # only its start was seen
            seen, stored = (values.preview(e, self.reveal) for e in (self._seen, self._newer))
            self._value.show([[("- ", "danger"), *seen], [("+ ", "good"), *stored]])
        else:
            rows = self._seen.row, now
            self._value.show(
                await asyncio.to_thread(
                    values.changes, entry.key, *rows, self.reveal, context=False
                )
            )

    def way_on(self, error: StoreError) -> Sequence[Line]:
        if self._newer is None:
            return ()
        return [[("Above: - as you saw it, + as it is stored now.", "muted")]]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "overrule" or self._newer is not None

    def action_overrule(self) -> None:
        assert self._newer is not None
        self.entry = self._seen = self._newer
        self.action_confirm()

    @property
    def key(self) -> str:
        return wording.key(self.entry.key)


class DeleteDialog(choices.Deleting, KeyDialog):
    title_text, deletes = "Delete this key?", True

    async def change(self) -> tuple[Receipt, str]:
        receipt = await self.session.operator.delete(self.entry, erase=self.erase, reason=self.why)
        return receipt, f"Erased {self.key}." if self.erase else f"Deleted {self.key}. u undoes it."


class TtlDialog(KeyDialog):
    title_text = "Set the TTL"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "confirm", "Set", priority=True)]

    def __init__(
        self, session: Session, entry: Entry, *, seen: Entry | None = None, reveal: bool = False
    ) -> None:
        super().__init__(session, entry, seen=seen, reveal=reveal)
        self.ttl = Field("TTL", choices.TTL_HINT)
        self._outcome = Note()
        self.on_input_changed()

    def fields(self) -> Iterator[Widget]:
        yield from (self._outcome, self.ttl)

    def first_focus(self) -> Widget:
        return self.ttl.input

    def on_input_changed(self) -> None:
        now, end = self.session.store.now(), self.entry.row.expires_at
        self._outcome.say(
            wording.moment("Expires", wording.countdown(end, now), end),
            choices.ttl_outcome(self.ttl.value, now, end),
        )

    async def change(self) -> tuple[Receipt, str]:
        ttl = choices.read_ttl(self.ttl.value, self.session.store.now(), self.entry.row.expires_at)
        receipt = await self.session.operator.expire(self.entry, ttl, reason=self.why)
        end = receipt.after.row.expires_at if receipt.after else None
        when = "never expires" if end is None else f"expires at {figures.instant(end)}"
        return receipt, f"{self.key} {when}. u undoes it."


class IncrementDialog(KeyDialog):
    title_text = "Increment"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "confirm", "Add", priority=True)]

    def fields(self) -> Iterator[Widget]:
        self._by = Field("Add", "1, or a number such as -5 or 0.25")
        yield self._by

    def first_focus(self) -> Widget:
        return self._by.input

    async def change(self) -> tuple[Receipt, str]:
        by = parse_number(self._by.value.strip() or "1")
        receipt = await self.session.operator.increment(self.entry, by, reason=self.why)
        return receipt, f"Added {by} to {self.key}. u undoes it."


class AppendDialog(KeyDialog):
    title_text = "Append"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "confirm", "Append", priority=True),
        Binding("ctrl+t", "as_text", "Append as text", priority=True),
    ]
    _refused = _as_text = False

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self._refused if action == "as_text" else super().check_action(action, parameters)

    def action_as_text(self) -> None:
        self._as_text = True
        self.action_confirm()

    def fields(self) -> Iterator[Widget]:
        self._text = Field("Text")
        self._separator = Field("After", r"nothing; \n is a line break", value=r"\n")
        yield from (self._text, self._separator)

    def first_focus(self) -> Widget:
        return self._text.input

    async def change(self) -> tuple[Receipt, str]:
        if not self._text.value:
            return Receipt(None, self.entry, self.entry), ""
        separator = self._separator.value.replace(r"\n", "\n").replace(r"\t", "\t")
        before = self.entry.text
        after = before + separator + self._text.value
        if not self._as_text and await asyncio.to_thread(breaks_json, before, after):
            self._refused = True
            raise InputError(
                "The value is JSON, and would not be with this text at its end",
                "To add an item, edit it with e. ctrl+t appends all the same.",
            )
        receipt = await self.session.operator.append(
            self.entry, self._text.value, separator=separator, reason=self.why
        )
        return receipt, f"Appended to {self.key}. u undoes it."
