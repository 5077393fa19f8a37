"""Every key of the full screens, by task. The key bar, the help and the palette all draw on it."""

from collections.abc import Mapping
from typing import Final, NamedTuple

from textual.binding import Binding, BindingType
from textual.dom import DOMNode


class Key(NamedTuple):
    keys: str
    label: str
    """At most 16 cells: all that the key bar shows, and the help on a narrow screen."""
    more: str
    """It goes on from the label, to at most 30 cells for both."""
    writes: bool = False
    """Whether read-only mode takes it away."""
    in_fields: bool = False
    """Whether it also works while a field has the focus."""


GROUPS: Final[Mapping[str, Mapping[str, Key]]] = {  # heading, action: key; the most used first
    "Find trouble": {
        "app.workflows": Key("w", "Workflows", "by health"),
        "app.doctor": Key("exclamation_mark", "Doctor", "for what looks wrong"),
        "fix": Key("x", "Fix", "the finding", writes=True),
        "acknowledge": Key("i", "Acknowledge", "a false alarm", writes=True),
        "show_all": Key("I", "Acknowledged", "findings too"),
        "compare": Key("equals_sign", "Compare", "tenants or stores"),
        "app.activity": Key("L", "Activity", "as it happens"),
        "pause": Key("space", "Pause", "the list"),
        "resume": Key("space", "Resume", "following"),
    },
    "Look": {
        "open": Key("enter", "Open", "a tenant or workflow"),
        "go_to": Key("enter,o", "Open", "the key in its list"),
        "records": Key("enter,o", "Records", "of this namespace"),
        "view": Key("enter", "View", "the whole value"),
        "filter": Key("slash", "Filter", "by text or a glob"),
        "app.find": Key("f", "Find", "keys or values anywhere"),
        "app.all_keys": Key("A", "All keys", "of every tenant"),
        "tenants": Key("left", "Tenants", "and their counts"),
        "sort": Key("s", "Sort", "by the next column"),
        "reveal": Key("v", "Reveal", "or hide a secret"),
        "zoom": Key("z", "Zoom", "the lower pane"),
        "search_pane": Key("ctrl+f", "Search", "in the lower pane"),
        "copy": Key("c", "Copy value", "to the clipboard"),
        "copy_key": Key("C", "Copy key", "to the clipboard"),
    },
    "Change": {
        "edit": Key("e", "Edit", "the value", writes=True),
        "delete": Key("d", "Delete", "the key, or the marked", writes=True),
        "ttl": Key("t", "TTL", "to set, extend or remove", writes=True),
        "new": Key("n", "New", "key", writes=True),
        "increment": Key("plus", "Increment", "a number", writes=True),
        "append": Key("a", "Append", "text", writes=True),
        "move": Key("m", "Move", "or rename", writes=True),
        "copy_to": Key("M", "Copy to", "another place", writes=True),
        "take": Key("M", "Take theirs", "for this key", writes=True),
        "mark": Key("space", "Mark", "to change many at once", writes=True),
        "mark_all": Key("ctrl+a", "Mark all", "that match", writes=True, in_fields=True),
    },
    "Clean up": {
        "app.retention": Key("r", "Retention", "and what is due"),
        "purge": Key("p", "Purge", "what is due here", writes=True),
        "forget": Key("X", "Erase", "a customer or a session", writes=True),
    },
    "Go back": {
        "undo": Key("u", "Undo", "my last change", writes=True),
        "undo_this": Key("enter", "Undo this", "change", writes=True),
        "history": Key("h", "History", "of the key"),
        "tenant_history": Key("H", "Tenant history", "of all keys"),
        "go_to_time": Key("at", "Time", "to go back to"),
        "step(True)": Key("[", "Earlier", "change of the key"),
        "step(False)": Key("]", "Later", "change of the key"),
        "step_all(True)": Key("{", "Earlier, any key", "of a workflow"),
        "step_all(False)": Key("}", "Later, any key", "of a workflow"),
        "put_back": Key("R", "Put back", "from the past", writes=True),
        "present": Key("P", "Present", "time again"),
    },
    "Anywhere": {
        "app.palette": Key("ctrl+p", "Go to", "any place, or action"),
        "back": Key("escape", "Back", "or stop, unfilter, unmark"),
        "refresh": Key("ctrl+r", "Refresh", "everything now"),
        "app.copy_command": Key("y", "Copy command", "for this place"),
        "app.switch_zone": Key("Z", "Time zone", "UTC or local"),
        "app.switch_theme": Key("T", "Theme", "light or dark"),
        "app.help": Key("question_mark", "Help", "with the keys"),
        "app.quit": Key("q,ctrl+c", "Quit", "the console"),
    },
}
KEYS: Final = {action: key for group in GROUPS.values() for action, key in group.items()}
WRITES: Final = frozenset(action for action, key in KEYS.items() if key.writes)


def binding(action: str, keys: str = "") -> Binding:
    """On its usual keys, or on these."""
    key = KEYS[action]
    return Binding(keys or key.keys, action, key.label, priority=key.in_fields)


def bind(*actions: str) -> list[BindingType]:
    return [binding(action) for action in actions]


def bound_on(screen: DOMNode) -> dict[str, Binding]:
    """The actions that have a key on this screen, even those that do not apply right now."""
    found: dict[str, Binding] = {}
    taken: set[str] = set()
    for kind in (*type(screen).__mro__, type(screen.app)):
        declared = list(Binding.make_bindings(vars(kind).get("BINDINGS", ())))
        for each in declared:
            if each.show and each.key not in taken:
                found.setdefault(each.action, each)
        taken |= {each.key for each in declared}
    return {action: found[action] for action in KEYS if action in found}
