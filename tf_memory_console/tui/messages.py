"""What screens and dialogs tell the app."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual.message import Message

from tf_memory import Address
from tf_memory.config import StoreChoice
from tf_memory_console.tui.place import Place
from tf_memory_console.tui.session import Session


@dataclass
class Changed(Message):
    """A change is done. `said` is for the operator."""

    said: str
    tenants: Sequence[str] = ()
    """Where something was written."""
    role: str = "good"
    show: Address | None = None
    """A key that the change brought into being."""


@dataclass
class Refused(Message):
    """Something failed, so the keys that were typed ahead no longer apply."""

    said: str = ""
    """For the operator, unless the sender has told them itself."""


@dataclass
class GoTo(Message):
    place: Place
    key: Address | None = None
    wanted: str = ""
    """Text in the key's value to go to."""


@dataclass
class Travel(Message):
    """Show the store at another time."""

    session: Session
    """Of that time; the app closes it."""
    place: Place
    key: Address | None
    history: bool = False
    """Whether the lower pane shows the key's history."""
    said: str = ""


@dataclass
class SwitchStore(Message):
    choice: StoreChoice


@dataclass
class Compare(Message):
    """Ask what to compare this tenant with, or this workflow of it."""

    tenant: str
    workflow: str | None
