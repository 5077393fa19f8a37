"""The lines above and below a screen: where you are, what just happened, and the keys."""

from textual import events
from textual.binding import Binding
from textual.keys import format_key
from textual.strip import Strip

from tf_memory_console.text import Line, Span, labels, standby
from tf_memory_console.tui.session import Session
from tf_memory_console.tui.widgets.canvas import Canvas, fit, width_of, without_middle

_LAST = ("cancel", "back", "app.help", "app.quit")
"""These end the key bar, and never give way."""

_SHORTEST_TITLE, _LONGEST_TITLE = 16, 40
_KEY_NAMES = {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn"}


class TitleBar(Canvas):
    """The store is always in it: the product's name gives way first, and then the place."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._shown: tuple[Line, Line] = ((), ())

    def show(self, place: Line, state: Line) -> None:
        if self._shown != (place, state):
            self._shown = (place, state)
            self.refresh()

    def render_line(self, y: int) -> Strip:
        (place, state), title = self._shown, self._session.store_title
        right = [(" · ", "muted"), *state, (" ", "text")]
        room = self.size.width - width_of(right) - 2
        left = [(" ◆ ", "accent"), ("TF Memory", "strong"), ("   ", "text"), *place]
        if width_of(left) + width_of(title(_SHORTEST_TITLE)) > room:
            left = [left[0], *place]
        cells = min(max(room - width_of(left), _SHORTEST_TITLE), _LONGEST_TITLE)
        right = [("  ", "text"), *title(cells), *right]
        return self.strip([*fit(left, self.size.width - width_of(right)), *right], "surface")


class StandbyBar(Canvas):
    """Shown only in a standby: what it follows, and how far behind it is."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.update()

    def update(self) -> None:
        self.display = self._session.standby is not None
        if self.display:
            self.refresh()

    def render_line(self, y: int) -> Strip:
        if (record := self._session.standby) is None:
            return self.strip([], "surface")
        start, lag = [(" STANDBY ", "warning"), ("of ", "muted")], [(" · ", "muted")]
        lag.append(standby.lag(record, self._session.store.now()))
        why = [(f" · {labels.sentence(record.trouble)}", "muted")] * bool(record.trouble)
        room = self.size.width - width_of([*start, *lag]) - 1
        room = max(room - width_of(why), min(room, _SHORTEST_TITLE))
        source = without_middle([(labels.name(record.source, whole=True), "text")], room)
        return self.strip(fit([*start, *source, *lag, *why], self.size.width), "surface")


class KeyBar(Canvas):
    """The keys that work right now, from the real bindings, as many as fit. They can be clicked."""

    def __init__(self) -> None:
        super().__init__()
        self._spots: dict[range, str] = {}

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def on_click(self, event: events.Click) -> None:
        if key := next((key for spot, key in self._spots.items() if event.x in spot), None):
            self.app.simulate_key(key)

    def render_line(self, y: int) -> Strip:
        hints = {binding: self._hint(binding) for binding in self._bindings_shown()}
        optional = [binding for binding in hints if binding.action not in _LAST]
        while (spare := self.size.width + 1 - sum(map(width_of, hints.values()))) < 0 and optional:
            del hints[optional.pop()]
        line: list[Span] = []
        self._spots = {}
        for number, (binding, hint) in enumerate(hints.items()):
            if number == len(optional) and not self.screen.is_modal:  # always in the same corner
                line.append((" " * (spare - 1), "text"))
            self._spots[range(width_of(line), width_of([*line, *hint]))] = binding.key
            line += hint
        return self.strip(line, "surface")

    def _bindings_shown(self) -> list[Binding]:
        """A screen shows those that a `KEY_BAR` names. A dialog shows all, Enter first."""
        screen = self.screen
        active = [a.binding for a in screen.active_bindings.values() if a.binding.show]
        by_action = {binding.action: binding for binding in reversed(active)}
        nodes = (screen.focused or screen).ancestors_with_self
        order = [*getattr(screen, "first_keys", ())]
        order += [action for node in nodes for action in getattr(node, "KEY_BAR", ())]
        if screen.is_modal:
            order += [b.action for b in sorted(active, key=lambda b: b.key != "enter")]
        order = sorted(dict.fromkeys([*order, "app.help", "app.quit"]), key=_LAST.__contains__)
        return [by_action[action] for action in order if action in by_action]

    def _hint(self, binding: Binding) -> Line:
        return [(f" {key_name(binding)}", "key"), (f" {binding.description} ", "text")]


def key_name(binding: Binding) -> str:
    if binding.key in ("enter", "space", "tab", "home", "end"):
        return binding.key.capitalize()
    return _KEY_NAMES.get(binding.key) or format_key(binding.key)
