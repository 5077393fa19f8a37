"""Which store is meant, and how sure that is. `config.choose_store` decides it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from tf_memory.model.errors import InputError

COLOURS: Final = ("red", "orange", "yellow", "green", "cyan", "blue", "purple", "magenta", "grey")


@dataclass(frozen=True, slots=True)
class StoreChoice:
    """A store to open, and what is known of how it was chosen."""

    location: str = field(repr=False)
    """As it was given, perhaps with a password. `Store.location` is fit to print."""
    named: bool = True
    """False if it is only the default, so that somebody may have forgotten to name another."""
    rival: str | None = None
    """Triggerfish's own database, if that could be meant just as well."""
    config_file: Path | None = None
    """The triggerfish.yaml that leaves the choice between the two open."""
    name: str | None = None
    """What the user's own file calls it, if it was chosen as `@NAME`."""
    colour: str = "grey"
    """One of `COLOURS`, for its name."""
    read_only: bool = False
    """Whether it refuses changes unless it is opened with `writable`."""
    recording: Path | None = None
    """The folder of its recording, unless that is in the user's state folder."""
    master_key: str | None = field(default=None, repr=False)
    """The source of its master key, as the user's own file has it."""

    def require_certain(self) -> None:
        """Raise InputError, naming both, if there is a `rival`."""
        if self.rival is not None:
            raise InputError(
                f"Two stores could be meant: {self.config_file} leads to {self.location}, "
                f"but Triggerfish reads only {self.rival}",
                "Name one with location= or TF_MEMORY_STORE.",
                argument="location=",
            )
