"""The keys of every tenant in one list, and finding keys or values among them."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from textual.widget import Widget

from tf_memory import Glob
from tf_memory.model.folding import Needle
from tf_memory_console.text import Line, Span, labels
from tf_memory_console.tui import wording
from tf_memory_console.tui.keymap import binding
from tf_memory_console.tui.place import Place, PlaceKind
from tf_memory_console.tui.screens.keys import KeyScreen
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.fields import Field, Note
from tf_memory_console.tui.widgets.key_list import KeyList

_CURSOR_KEYS = {"up", "down", "j", "k", "pageup", "pagedown"}


class AllKeysScreen(KeyScreen):
    KEY_ACTIONS = KeyScreen.KEY_ACTIONS | {"go_to"}
    KEY_BAR: ClassVar[Sequence[str]] = (
        *("go_to", "sort", "filter", "mark", "edit", "ttl", "delete", "undo", "move", "compare"),
        *("history", "go_to_time", "zoom", "reveal", "back"),
    )
    BINDINGS = [binding("view"), binding("go_to", "o")]

    def __init__(self, session: Session) -> None:
        super().__init__(session, KeyList(session))
        self._failures = Note(id="advice")
        self._typed_early = False

    @property
    def tenant(self) -> str | None:
        return None if self.entry is None else self.entry.tenant

    @property
    def rows_pending(self) -> bool:
        """Typed keys wait for a quick list. In a slow one, they act on the rows so far."""
        usable = self.keys.unfinished and bool(self.keys.rows) and not self._typed_early
        return self.keys.loading_rows and not usable

    def must_wait(self, key: str) -> bool:
        if (
            key == "s" and self._started and not self.busy
        ):  # no need to wait for an order that is skipped
            return False
        held = super().must_wait(key)
        # An action typed before the rows could be seen means the top row, so it waits for all.
        early = held and self.rows_pending and key not in _CURSOR_KEYS
        self._typed_early = self.keys.loading_rows and (self._typed_early or early)
        return held

    def body(self) -> Iterator[Widget]:
        yield from (self.keys.add_class("pane"), self._failures, self.detail)

    def place(self) -> Line:
        return labels.path("All tenants")

    def state(self) -> list[Span]:
        on_request = self.session.metered and not self.keys.error
        return [("ctrl+r refreshes", "muted") if on_request else self.pulse(), (" · ", "muted")]

    def start(self) -> None:
        self.keys.open(Place(PlaceKind.EVERYWHERE))

    def filtered(self, typed: str) -> None:
        if self.keys.pager and not (self.session.metered and typed):  # there it waits for Enter
            super().filtered(typed)

    def submit_filter(self) -> None:
        if self.keys.pager:
            self.keys.narrow(self.filter.value)
        super().submit_filter()

    def on_table_moved(self) -> None:
        self.follow_cursor()

    def on_key_list_loaded(self) -> None:
        self._failures.say(*wording.failures(self.keys.failures))


class FindScreen(AllKeysScreen):
    KEY_BAR = ("go_to", "app.find", "forget", *AllKeysScreen.KEY_BAR[1:])
    BINDINGS = [binding("go_to")]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        hint = "text or a glob, in the keys and values of every tenant"
        self.search = Field("Find", hint, id="find")

    @property
    def typing(self) -> bool:
        return super().typing or self.focused is self.search.input

    @property
    def wanted(self) -> str:
        text, excerpt = self.keys.place.name or "", self.entry and self.keys.excerpt(self.entry)
        if not excerpt:
            return ""
        return text if Needle(text).in_value(excerpt) else Glob(text, ignore_case=True).needle

    def body(self) -> Iterator[Widget]:
        yield from (self.search, *super().body())

    def place(self) -> Line:
        return labels.path("Find")

    def start(self) -> None:
        self.action_search()
        self._find("")

    def action_forget(self, text: str = "") -> None:
        super().action_forget(self.search.value)

    def action_search(self) -> None:
        self.set_focus(self.search.input)

    def filtered(self, typed: str) -> None:
        if not self.session.metered:  # there, each search costs money, and waits for Enter
            self._find(self.search.value)
        super().filtered(typed)

    def submit_filter(self) -> None:
        self._find(self.search.value)
        super().submit_filter()

    def _find(self, text: str) -> None:
        if not text:
            self.keys.close()
            self.keys.label([("Find", "strong")])
            self.keys.say([("Type, then Enter", "muted")])
        elif text != self.keys.place.name:
            self.keys.open(Place(PlaceKind.EVERYWHERE, name=text))
            self.keys.narrow(self.filter.value)
