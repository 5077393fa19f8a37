"""The list of keys with its actions, the same for a workflow, a tenant, all tenants and find."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from tf_memory import Address, ConflictError, Entry, MissingKeyError, Selection
from tf_memory.transcripts import transcript_of
from tf_memory_console.text import Span
from tf_memory_console.tui.keymap import bind
from tf_memory_console.tui.marks import Marks
from tf_memory_console.tui.paging import same_row
from tf_memory_console.tui.place import PlaceKind, place_of, tenant_place
from tf_memory_console.tui.screens.entries import EntryScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.key_list import KeyList

if TYPE_CHECKING:
    from tf_memory_console.tui.dialogs.base import Dialog

_PROGRESS_ROWS = 5000
_REREAD_BYTES = 200_000
_ON_A_LIST = ("sort", "new", "mark", "mark_all", "move", "copy_to")


class KeyScreen(EntryScreen):
    KEY_ACTIONS = EntryScreen.KEY_ACTIONS | {"move", "copy_to"}
    BINDINGS = bind("sort", "new", "move", "copy_to", "forget", "mark", "mark_all")

    def __init__(self, session: Session, keys: KeyList) -> None:
        super().__init__(session)
        self.keys = self._table = keys

    @property
    def entry(self) -> Entry | None:
        return self.keys.current

    @property
    def rows_pending(self) -> bool:
        return self.keys.loading_rows

    def pulse(self) -> Span:
        if self.session.is_past and not self.keys.error:
            return "past", "past"
        if self.keys.error:
            return "✗ reconnecting", "danger"
        return f"● {self.session.poll_seconds:.0f}s" if self.session.metered else "● live", "good"

    def reload(self, show: Address | None = None, tenants: Sequence[str] | None = None) -> None:
        here = self.keys.place
        in_list = show is not None and here in (place_of(show), tenant_place(show.tenant))
        self.keys.reload(show if in_list else None, tenants if self.keys.everywhere else None)
        self.follow_cursor(again=True)

    def after_change(self, tenants: Sequence[str], show: Address | None) -> None:
        if self.keys.marks.used:
            self.keys.marks = Marks()
        self.reload(show, tenants or None)

    def poll(self) -> None:
        self.keys.poll()

    def filtered(self, typed: str) -> None:
        self.keys.narrow(typed)

    def reveal(self, address: Address | None) -> None:
        self.keys.revealed = address
        super().reveal(address)

    def stop(self) -> bool:
        return super().stop() or self.keys.stop()

    def leave(self) -> None:
        if self.keys.marks:
            self.keys.marks = Marks()
            self._marks_changed()
        elif self.keys.cancel_sort():
            self.flash("Stopped sorting.")
        elif self.focused is self.detail.viewer:
            self.set_focus(self.keys)
        elif self.detail.history:
            self.detail.toggle_history()
        else:
            self.leave_list()

    def leave_list(self) -> None:
        super().leave()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in _ON_A_LIST and self.keys.pager is None:
            return False
        if action in ("delete", "ttl", "edit", "move", "copy_to") and self.keys.marks:
            return not self.session.is_past and (action != "ttl" or not self.keys.holds_records)
        return super().check_action(action, parameters)

    def offers(self, action: str) -> bool:
        return super().offers("put_back" if self.session.is_past and "mark" in action else action)

    @property
    def marked_keys(self) -> Selection | None:
        return self.keys.marks.selection if self.keys.marks else None

    def on_key_list_loaded(self) -> None:
        # A record has no time, so its row can look the same after a write past the preview.
        entry = self.entry
        unsure = entry is not None and entry.workflow is None and entry.size <= _REREAD_BYTES
        self.follow_cursor(again=unsure)
        if self.keys.error is not None:
            self.detail.show_error(self.keys.error)
        self.refresh_bindings()

    def on_key_list_missed(self, event: KeyList.Missed) -> None:
        problem = "was not there at that time" if self.session.is_past else "is no longer there"
        gone = MissingKeyError(f"The key {problem}", "The cursor is on another.")
        self.show_error(gone.at(event.address.tenant, event.address.ref))

    def action_sort(self) -> None:
        self.keys.sort_next()

    def action_new(self) -> None:
        from tf_memory_console.tui.dialogs.edit import NewKeyDialog

        place, entry = self.keys.place, self.entry
        if self.keys.holds_records:
            start = Address(place.tenant, None, "" if place.name is None else f"{place.name}:")
        elif place.kind is PlaceKind.MEMORY and place.name is not None:
            start = Address(place.tenant, place.name, "")
        elif entry is not None:
            start = Address(entry.tenant, entry.workflow, "")
        elif (
            place.kind is PlaceKind.TENANT and self.session.catalogs.of(place.tenant).names is None
        ):
            start = Address(place.tenant, None, "")
        else:
            self.flash("Choose a workflow first.", "warning")
            return
        self.open_dialog(NewKeyDialog(self.session, start))

    def action_delete(self) -> None:
        from tf_memory_console.tui.dialogs.bulk import BulkDeleteDialog

        self._for_marks(BulkDeleteDialog, super().action_delete)

    def action_ttl(self) -> None:
        from tf_memory_console.tui.dialogs.bulk import BulkTtlDialog

        self._for_marks(BulkTtlDialog, super().action_ttl)

    def action_edit(self) -> None:
        from tf_memory_console.tui.dialogs.bulk import BulkSetDialog

        self._for_marks(BulkSetDialog, super().action_edit)

    def action_move(self, *, copy: bool = False) -> None:
        from tf_memory_console.tui.dialogs.move import MoveDialog

        dialog = partial(MoveDialog, copy=copy)

        async def move_one(seen: Entry, entry: Entry) -> None:
            self._require_same(seen, entry)
            await dialog(self.session, Marks([entry])).open()

        self._for_marks(dialog, lambda: self.with_whole_entry(move_one))

    def action_copy_to(self) -> None:
        self.action_move(copy=True)

    def action_forget(self, text: str = "") -> None:
        from tf_memory_console.tui.dialogs.forget import ForgetDialog

        session, entry = self.session, self.entry
        talk = None if text else entry and transcript_of(session.store.tenant(entry.tenant), entry)
        everywhere = self.keys.everywhere and not talk
        dialog = ForgetDialog(session, talk.session if talk else text, self.tenant, everywhere)
        self.open_dialog(dialog)

    def action_mark(self) -> None:
        async def mark(seen: Entry, entry: Entry) -> None:
            self._require_same(seen, entry)
            self.keys.marks.add(entry)
            step_on()

        def step_on() -> None:
            self.keys.action_move(1)
            self._marks_changed()

        if (entry := self.entry) is None:
            return
        if entry.address in self.keys.marks:
            self.keys.marks.discard(entry.address)
        elif entry.cut:
            self.with_whole_entry(mark)
            return
        else:
            self.keys.marks.add(entry)
        step_on()

    def action_mark_all(self) -> None:
        async def mark_all() -> None:
            assert self.keys.pager is not None
            marks, count = Marks(), 0
            async for entry in self.keys.pager.listing.entries():
                marks.add(entry)
                if (count := count + 1) % _PROGRESS_ROWS == 0:
                    self.flash(f"Marking… {count:,}. Esc stops.")
            self.keys.marks = marks
            self._marks_changed()

        self.submit_filter()
        self.start_action(mark_all)

    def _for_marks(
        self, dialog: Callable[[Session, Marks], "Dialog"], or_else: Callable[[], None]
    ) -> None:
        if self.keys.marks:
            self.open_dialog(dialog(self.session, self.keys.marks))
        else:
            or_else()

    def _require_same(self, seen: Entry, entry: Entry) -> None:
        if not same_row(seen, entry):
            self.reload()
            stale = ConflictError("The key changed just now", "Look at it, then try again.")
            raise stale.at(seen.tenant, seen.ref)

    def _marks_changed(self) -> None:
        self.keys.post_message(self.keys.Loaded())
        self.keys.refresh()
        self.refresh_bindings()
        ttl = "" if self.keys.holds_records else ", t sets their TTL"
        marked = (
            f"{len(self.keys.marks):,} marked: d deletes them{ttl}, e sets, m moves, Esc unmarks."
        )
        if self.session.is_past:
            marked = f"{len(self.keys.marks):,} marked: R puts them back, Esc unmarks."
        self.flash(marked if self.keys.marks else "")
