"""The question ahead of the console, when two stores could be meant."""

from collections.abc import Iterator

from textual.app import App
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Static

from tf_memory.config import StoreChoice
from tf_memory_console.text import labels
from tf_memory_console.tui.theme import content, use_themes


class WhichStore(App[str], inherit_bindings=False):
    """Gives the location that was chosen. Enter chooses none, as neither is the safer guess."""

    TITLE = "TF Memory"
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    Screen { align: center middle; }
    Static { width: 76; max-width: 100%; padding: 1 2; background: $surface; }
    Static { border: round $primary; }
    """
    BINDINGS = [
        Binding("1", "choose(0)"),
        Binding("2", "choose(1)"),
        Binding("q,escape,ctrl+c,ctrl+q", "quit"),
    ]

    def __init__(self, choice: StoreChoice, *, dark: bool = True) -> None:
        super().__init__()
        self._locations = [str(choice.rival), choice.location]
        self._config_file = str(choice.config_file)
        use_themes(self, dark)

    def compose(self) -> Iterator[Widget]:
        own, other, file = (labels.name(text) for text in (*self._locations, self._config_file))
        box = Static(
            content(
                [("1  ", "key"), (own, "strong")],
                [("   Triggerfish's own database, the only one that it reads.", "text")],
                [],
                [("2  ", "key"), (other, "strong")],
                [(f"   Where {file} leads.", "text")],
                [("   A change there does not reach Triggerfish.", "warning")],
                [],
                [("q", "key"), ("  Quit. ", "text"), ("-s names a store from the start.", "muted")],
            )
        )
        box.border_title = content([("Which store do you mean?", "strong")])
        yield box

    def action_choose(self, number: int) -> None:
        self.exit(self._locations[number])
