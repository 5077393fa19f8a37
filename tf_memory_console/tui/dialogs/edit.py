"""Editing a value, and making a new key."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from textual.binding import Binding
from textual.widget import Widget

from tf_memory import Address, ConflictError, Entry, Receipt, Row, StoreError
from tf_memory.editing import (
    Draft,
    Merge,
    OverlapError,
    check_stays_json,
    save_merged,
    without_secrets,
)
from tf_memory.masking import secrets
from tf_memory_console.text import Line, figures, labels, reports
from tf_memory_console.tui import external_editor, values, wording
from tf_memory_console.tui.dialogs.base import heading
from tf_memory_console.tui.dialogs.draft import DraftDialog
from tf_memory_console.tui.jobs import Job
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.editor import Editor, fits
from tf_memory_console.tui.widgets.fields import Field, Note

_FIELDS_NAMED = 3
_NO_COPY: Line = [("⚠ Saving erases its earlier values. ", "danger"), (reports.NO_UNDO, "strong")]


class EditDialog(DraftDialog):
    BINDINGS = [
        Binding("ctrl+f", "confirm('merge')", "My fields", priority=True),
        Binding("ctrl+o", "confirm('force')", "Save mine anyway", priority=True),
        Binding("ctrl+l", "take_theirs", "Load theirs", priority=True),
        Binding("ctrl+g", "erase", "Keep no copy", priority=True),
        Binding("ctrl+g", "keep", "Keep a copy", priority=True),
    ]

    def __init__(
        self, session: Session, entry: Entry, *, reveal: bool = False, erase: bool = False
    ) -> None:
        stays = f"{figures.expiry(entry.row.expires_at)}, as now"
        super().__init__(session, "Edit", entry.address, stays)
        self.entry = entry
        self._reveal = reveal
        self._conflict: ConflictError | None = None
        self._overlap: Sequence[Sequence[str]] = [()]
        """The fields that both they and the draft change. With none, the two can be merged."""
        self._saving = ""
        self.erase = erase
        self._copy = Note(*[_NO_COPY] * erase)

    async def prepare(self) -> None:
        await self.check_cautions(self.entry.tenant, [self.address], deleting=False)
        self.draft = await asyncio.to_thread(self._draft_of, self.entry)
        text = self.draft.text
        self.editor = Editor(text if fits(text) else "", is_json=self.draft.is_json)
        self.load(text)

    def top(self) -> Iterator[Widget]:
        yield heading(self.session.catalogs.path(self.address, reveal=self._reveal))
        yield self._copy

    def on_mount(self) -> None:
        if not fits(self.draft.text) and external_editor.editor_command():
            self.call_later(self.action_external)

    def result(self, text: str, as_text: bool) -> str:
        return self.draft.result(text, allow_non_json=as_text)

    async def compare(self, result: str) -> None:
        if self._conflict is None:
            await self._show_diff("Your change", self.entry.row._replace(value=result))
        else:
            await self._try_merge(result)

    async def store(self, text: str) -> Receipt:
        self._saving = text
        base = self._theirs if self.way == "force" else self.entry
        operator = self.session.operator
        if base is None:
            return await operator.create(self.address, text, expiry=self.expiry, reason=self.why)
        save = partial(save_merged, operator) if self.way == "merge" else operator.set
        return await save(base, text, expiry=self.expiry, erase=self.erase, reason=self.why)

    async def show_conflict(self, error: ConflictError) -> None:
        self._conflict, self.versions.can_focus = error, True
        self._checking.cancel()
        now = error.current or self.entry.row
        await self._show_diff("Theirs: - as you opened it, + as it is stored now", now)
        await self._try_merge(self._saving)

    def next_steps(self, error: StoreError) -> Sequence[Line]:
        super().next_steps(error)
        if not isinstance(error, ConflictError):
            return [[("Your draft is kept.", "muted")]]
        if error.current is None:
            self.ttl.input.placeholder = "none: the new key would never expire"
            anew = "ctrl+o creates the key anew, with the TTL above."
            return [[(f"Your draft is kept. {anew}", "muted")]]
        kept = "Your draft is kept, above; their write is intact."
        if not self._overlap:
            offer = "They changed none of your fields: ctrl+f applies just yours."
            return [[(kept, "muted")], [(offer, "good")]]
        # A name that the editor does not show is inside a secret.
        shown = (path for path in self._overlap if path and f'"{path[-1]}"' in self.draft.text)
        both = ", ".join(labels.key(".".join(path)) for path in islice(shown, _FIELDS_NAMED))
        return [[(kept, "muted"), (both and f" You both changed {both}.", "warning")]]

    def offers(self, action: str) -> bool:
        if action in ("erase", "keep"):
            return self.erase == (action == "keep")
        if action == "merge":
            return self._conflict is not None and not self._overlap
        if action == "force":
            return self._conflict is not None
        if action == "take_theirs":
            return self._theirs is not None and self._theirs.is_text
        return super().offers(action)

    def action_erase(self) -> None:
        self.erase = not self.erase
        self._copy.say(*[_NO_COPY] * self.erase)
        self.refresh_bindings()

    action_keep = action_erase

    def action_take_theirs(self) -> None:
        assert self._theirs is not None
        try:
            self.draft = self._draft_of(self._theirs)
        except StoreError as error:
            self.problem.say(wording.failure(error))
            return
        self.session.drafts[self.address] = self.text
        self.entry, self._conflict = self._theirs, None
        self.problem.say([("This is their version. ctrl+r brings your draft back.", "muted")])
        self.load(self.draft.text)

    @property
    def _theirs(self) -> Entry | None:
        row = None if self._conflict is None else self._conflict.current
        return None if row is None else Entry.of(self.entry.tenant, self.entry.ref, row)

    async def _try_merge(self, result: str) -> None:
        theirs, overlap = self._theirs, []
        try:
            if theirs is None or not theirs.is_text:
                raise OverlapError([()])
            await asyncio.to_thread(lambda: Merge(self.entry.text, result).onto(theirs.text))
        except OverlapError as error:
            overlap = error.fields
        self._overlap = overlap
        self.refresh_bindings()

    def _draft_of(self, entry: Entry) -> Draft:
        return Draft(entry.key, entry.text, reveal=self._reveal)

    async def _show_diff(self, title: str, row: Row) -> None:
        before = self.entry.row
        if row != before:
            self.versions.show(await values.changes(self.entry.key, before, row, self._reveal))
            self.versions.label([(title, "strong")])
        self.versions.display = row != before


class NewKeyDialog(DraftDialog):
    def __init__(self, session: Session, start: Address) -> None:
        super().__init__(session, "New key", start, "none; or 90s, 24h, 7d, a date")
        self.key = Field("Key", "such as cursor:orders", value=start.key)
        self._cautions_job = Job(self, self._show_invalid)
        self.load("")

    def top(self) -> Iterator[Widget]:
        tenant = self.address.tenant
        workflow = self.session.catalogs.label(tenant, self.address.workflow)
        yield heading(labels.path(labels.name(tenant), workflow))
        yield self.key

    def drafts(self) -> dict[Address, str]:
        """It is kept without the name that was typed, which may be all that marks a secret."""
        name, text = self.key.value, self.text
        if secrets(name, text) != secrets(self.address.key, text):
            return {self.address: without_secrets(name, text)}
        return super().drafts()

    def first_focus(self) -> Widget:
        return super().first_focus() if self.text else self.key.input

    def on_input_changed(self) -> None:
        async def caution() -> None:
            await self.check_cautions(self.address.tenant, [self.target], deleting=False)

        self._cautions_job.start(caution)

    def result(self, text: str, as_text: bool) -> str:
        if not as_text:
            check_stays_json(None, text)
        return text

    async def store(self, text: str) -> Receipt:
        create = self.session.operator.create
        return await create(self.target, text, expiry=self.expiry, reason=self.why)

    @property
    def target(self) -> Address:
        return replace(self.address, key=self.key.value)
