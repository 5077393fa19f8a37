"""The actions on one key, the same wherever a list shows keys."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from tf_memory import Address, Entry, InputError, MissingKeyError
from tf_memory.doctor import Finding
from tf_memory.masking import mask, mask_key
from tf_memory.model.sealed import damaged_value
from tf_memory.transcripts import transcript_of
from tf_memory_console.text import figures
from tf_memory_console.tui.keymap import bind
from tf_memory_console.tui.screens.base import option_words
from tf_memory_console.tui.screens.travel import TravelScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.detail import Detail
from tf_memory_console.tui.widgets.reader import Reader

if TYPE_CHECKING:
    from tf_memory_console.tui.dialogs.one_key import KeyDialog

_CHANGES = {"edit", "ttl", "increment", "append", "delete"}


class EntryScreen(TravelScreen):
    KEY_ACTIONS = _CHANGES | {"copy", "copy_key", "reveal", "view"}
    """The actions that need a key under the cursor."""
    BINDINGS = [
        *bind("edit", "ttl", "increment", "append", "delete"),
        *bind("history", "tenant_history", "copy", "copy_key", "reveal"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.detail = Detail(session, lambda: self.table)
        self.revealed: Address | None = None
        """A secret is shown for one key, and only while the cursor stays on it."""

    @property
    def entry(self) -> Entry | None:
        raise NotImplementedError

    @property
    def workflow(self) -> str | None:
        return None if self.entry is None else self.entry.workflow

    @property
    def finding(self) -> Finding | None:
        return None

    @property
    def address(self) -> Address | None:
        return None if self.entry is None else self.entry.address

    @property
    def shows_history(self) -> bool:
        return self.detail.history

    @property
    def last_good(self) -> int | None:
        return None if self.finding is None else self.finding.fix.rewind_to

    @property
    def reader(self) -> Reader | None:
        return None if self.detail.entry is None else self.detail.reader

    def zone_changed(self) -> None:
        self.follow_cursor(again=True)

    def arrange_panes(self) -> None:
        self.detail.fit()

    on_resize = arrange_panes

    def follow_cursor(self, *, again: bool = False) -> None:
        entry = self.entry
        if self.revealed is not None and (entry is None or entry.address != self.revealed):
            self.reveal(None)
        had = self.detail.entry
        if entry is not None and self.wanted:
            self.detail.search_in(entry.address, self.wanted, focus=False)
        self.detail.show(entry, reveal=self.revealed is not None, finding=self.finding, again=again)
        if _available_actions(had) != _available_actions(entry):
            self.refresh_bindings()
        self.update_title()

    def reveal(self, address: Address | None) -> None:
        self.revealed = address
        self.table.refresh()

    def tick(self) -> None:
        super().tick()
        self.detail.tick()
        self.detail.follow_history()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in self.KEY_ACTIONS and self.entry is None:
            return False
        if action == "ttl" and self.entry is not None and self.entry.workflow is None:
            return False
        return super().check_action(action, parameters)

    def action_edit(self) -> None:
        async def edit(_: Entry, entry: Entry) -> None:
            from tf_memory_console.tui.dialogs.edit import EditDialog

            _require_text(entry)
            reveal = self.revealed is not None
            erase = bool(self.finding and self.finding.fix.erases)
            await EditDialog(self.session, entry, reveal=reveal, erase=erase).open()

        self.with_whole_entry(edit)

    def action_ttl(self) -> None:
        from tf_memory_console.tui.dialogs.one_key import TtlDialog

        self.confirm(TtlDialog)

    def action_increment(self) -> None:
        from tf_memory_console.tui.dialogs.one_key import IncrementDialog

        self.confirm(IncrementDialog)

    def action_append(self) -> None:
        from tf_memory_console.tui.dialogs.one_key import AppendDialog

        self.confirm(AppendDialog)

    def action_delete(self) -> None:
        from tf_memory_console.tui.dialogs.one_key import DeleteDialog

        self.confirm(DeleteDialog)

    def action_view(self) -> None:
        from tf_memory_console.tui.dialogs.transcript import TranscriptDialog
        from tf_memory_console.tui.dialogs.value import ValueDialog

        session, reveal, wanted = self.session, self.revealed is not None, self.detail.reader.wanted

        async def view(_: Entry, entry: Entry) -> None:
            tenant = session.store.tenant(entry.tenant)
            transcript = None if wanted else transcript_of(tenant, entry)
            if transcript is not None and await transcript.page(limit=1):
                await TranscriptDialog(session, transcript, entry, reveal).open()
            else:
                await ValueDialog(session, entry, reveal, wanted).open()

        self.with_whole_entry(view)

    def action_reveal(self) -> None:
        assert self.entry is not None
        self.reveal(None if self.revealed else self.entry.address)
        self.follow_cursor()

    def action_copy(self) -> None:
        async def copy(_: Entry, entry: Entry) -> None:
            _require_text(entry)
            self._copy(entry.text, "value", mask(entry.key, entry.text).masked)

        self.with_whole_entry(copy)

    def action_copy_key(self) -> None:
        assert self.entry is not None
        key = self.entry.key
        self._copy(key.encode(errors="replace").decode(), "key", mask_key(key) != key)

    def action_history(self) -> None:
        if self.entry is None:
            self.action_tenant_history()
        else:
            self.detail.toggle_history()

    def action_tenant_history(self) -> None:
        from tf_memory_console.tui.screens.history import HistoryScreen

        if (tenant := self.tenant or next(iter(self.session.changed_tenants), None)) is not None:
            self.app.push_screen(HistoryScreen(self.session, tenant))

    def confirm(self, dialog: type["KeyDialog"]) -> None:
        reveal = self.revealed is not None
        self.with_whole_entry(
            lambda seen, entry: dialog(self.session, entry, seen=seen, reveal=reveal).open()
        )

    def with_whole_entry(self, then: Callable[[Entry, Entry], Awaitable[None]]) -> None:
        """Go on with the row as it was listed, and as it is stored now."""
        seen = self.entry

        async def read() -> None:
            assert seen is not None
            entry = await self.session.store.tenant(seen.tenant).entry(seen.workflow, seen.key)
            if entry is None:
                self.reload()
                gone = MissingKeyError("The key was deleted a moment ago", "Nothing was changed.")
                raise gone.at(seen.tenant, seen.ref)
            await then(seen, entry)

        self.start_action(read)

    def command_words(self) -> list[str]:
        if (entry := self.entry) is None:
            return super().command_words()
        key = entry.key if self.revealed or mask_key(entry.key) == entry.key else None
        scope = {} if entry.workflow is None else {"workflow": entry.workflow}
        return option_words(tenant=entry.tenant, **scope, key=key)

    def _copy(self, text: str, what: str, masked: bool) -> None:
        if masked and self.revealed is None:
            self.flash(f"The {what} holds a secret. Reveal it with v to copy it.", "warning")
        else:
            self.app.copy_to_clipboard(text)
            self.flash(f"Copied the {what} ({figures.size(len(text.encode()))}).", "good")


def _available_actions(entry: Entry | None) -> object:
    return entry and (entry.tenant, entry.workflow is None)


def _require_text(entry: Entry) -> None:
    if entry.is_damaged:
        raise damaged_value().at(entry.tenant, entry.ref)
    if not entry.is_text:
        problem = InputError("The value is not UTF-8 text", "tf-memory export gives its bytes.")
        raise problem.at(entry.tenant, entry.ref)
