"""Saying which store is meant: in a title, and in a command that can be pasted."""

import os
import shlex
from typing import Final

from tf_memory import Store
from tf_memory.config import MASTER_KEY_VARIABLE, RECORDING_VARIABLE, STORE_VARIABLE, StoreChoice
from tf_memory.model.sealed import State
from tf_memory_console.text import Line, Span
from tf_memory_console.text.visible import visible

_BLACK, _WHITE = 16, 231
BADGES: Final = {
    "store-red": (_WHITE, 160),
    "store-orange": (_BLACK, 208),
    "store-yellow": (_BLACK, 220),
    "store-green": (_WHITE, 28),
    "store-cyan": (_BLACK, 44),
    "store-blue": (_WHITE, 26),
    "store-purple": (_WHITE, 92),
    "store-magenta": (_WHITE, 162),
    "store-grey": (_WHITE, 240),
}
"""The roles of a store's name: its text and its ground, among the terminal's 256 colours."""

ENCRYPTION: Final[dict[State | None, Span]] = {
    None: ("not encrypted", "text"),
    "enabling": ("encrypting", "warning"),
    "encrypted": ("encrypted", "good"),
    "disabling": ("decrypting", "warning"),
}


def badge(choice: StoreChoice, longest: int = 100) -> Line:
    """The store's name on its colour, and a space; nothing if it has no name."""
    if (name := choice.name) is None:
        return []
    shown = name if len(name) <= longest else f"{name[: longest - 1]}…"
    return [(f" @{visible(shown)} ", f"store-{choice.colour}"), (" ", "text")]


def title(store: Store) -> Line:
    return [*badge(store.choice), (visible(store.location), "text")]


def command_line(store: Store, *words: str) -> str:
    """A command for this store, with no password in it. Every word stays one word, and text."""
    given = store.choice.location
    # The variable holds a password, or other settings, that the printed location lacks.
    in_variable = given != store.location and os.environ.get(STORE_VARIABLE) == given
    where = [] if in_variable else ["-s", store.absolute_location]
    uses_recording = words[:1] in (("history",), ("rewind",), ("console",)) or "--erase" in words
    if store.choice.name is not None:
        where = ["-s", f"@{store.choice.name}"]
    folder = store.choice.recording
    if folder is not None and str(folder) != os.environ.get(RECORDING_VARIABLE) and uses_recording:
        where += ["--recording", str(folder)]
    key, usual = store.present.master_key, store.choice.master_key
    usual = usual or os.environ.get(MASTER_KEY_VARIABLE)
    source = key and key.source
    if source and source.is_fit_to_print and ":".join(source) != usual:
        where += ["--master-key", ":".join(source)]
    # The variable's key was for another store, and this one would refuse it.
    start = [f"{MASTER_KEY_VARIABLE}="] * bool(usual and key is None)
    end = words.index("--") if "--" in words else len(words)
    return " ".join(map(_shell_quoted, [*start, "tf-memory", *words[:end], *where, *words[end:]]))


def _shell_quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    data = word.encode("utf-8", "surrogateescape")
    plain = (chr(b) if 32 <= b < 127 and chr(b) not in "'\\!" else f"\\{b:03o}" for b in data)
    return f"$'{''.join(plain)}'"
