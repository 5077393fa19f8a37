"""The screen ahead of the console, when the store is encrypted and its key is not at hand."""

from collections.abc import Iterator

from textual.app import App
from textual.binding import Binding
from textual.containers import Vertical
from textual.widget import Widget
from textual.widgets import Input, Static

from tf_memory import MasterKey, MasterKeyError, Store, StoreError
from tf_memory.config import MASTER_KEY_VARIABLE
from tf_memory.model.sealed import NO_KEY
from tf_memory_console.text import Line, labels, stores
from tf_memory_console.tui import wording
from tf_memory_console.tui.theme import content, use_themes

_SOURCES = {
    "keychain:NAME": "the system's keychain",
    "file:PATH": "a file",
    "env:VARIABLE": "an environment variable",
    "command:LINE": "Vault, or a password manager",
}


class LockedStore(App[str], inherit_bindings=False):
    """Gives the source that was typed, which is empty to try the same again."""

    TITLE = "TF Memory"
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    Screen { align: center middle; }
    Vertical { width: 76; max-width: 100%; height: auto; max-height: 100%; padding: 1 2; }
    Vertical { background: $surface; border: round $primary; overflow-y: auto; }
    Input { margin: 1 0; background: $background; }
    """
    AUTO_FOCUS = "Input"
    BINDINGS = [Binding("escape,ctrl+c,ctrl+q", "quit", priority=True)]

    def __init__(self, store: Store, error: MasterKeyError, *, dark: bool = True) -> None:
        super().__init__()
        self._store, self._error = store, error
        self._cause = Static()
        use_themes(self, dark)

    def compose(self) -> Iterator[Widget]:
        is_missing = self._error.problem == NO_KEY
        self._show_cause(
            [("It needs its master key, and none was given.", "text")]
            if is_missing
            else [(labels.problem(self._error), "warning")]
        )
        kinds = ([(f"  {form:16}", "key"), (what, "muted")] for form, what in _SOURCES.items())
        later = f"Next time, give it with --master-key or {MASTER_KEY_VARIABLE}."
        enter = " Open   " if is_missing else " Open, or try again   "
        box = Vertical(
            self._cause,
            Static(content([], [("Where is the key kept?", "strong")], *kinds)),
            Input(placeholder="Type one of these", compact=True),
            Static(
                content(
                    [(later, "muted")],
                    [("Enter", "key"), (enter, "text"), ("Esc", "key"), (" Quit", "text")],
                )
            ),
        )
        box.border_title = content([("This store is encrypted", "strong")])
        yield box

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            if source := event.value.strip():
                MasterKey(source)
        except StoreError as error:
            event.input.clear()  # it may be the key itself
            self._show_cause(wording.failure(error))
        else:
            if source or self._error.problem != NO_KEY:
                self.exit(source)

    def _show_cause(self, cause: Line) -> None:
        where = [*stores.badge(self._store.choice), (labels.name(self._store.location), "strong")]
        self._cause.update(content(where, cause))
