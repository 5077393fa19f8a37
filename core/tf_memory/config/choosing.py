"""The one place that decides which store is meant."""

import contextlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Final

from tf_memory.config import triggerfish_file
from tf_memory.hosts import HOSTS, triggerfish
from tf_memory.model.arguments import checked
from tf_memory.model.choice import StoreChoice
from tf_memory.model.errors import InputError, quoted
from tf_memory.sealing.master_key import MasterKey, as_master_key

STORE_VARIABLE: Final = "TF_MEMORY_STORE"
RECORDING_VARIABLE: Final = "TF_MEMORY_RECORDING"
MASTER_KEY_VARIABLE: Final = "TF_MEMORY_MASTER_KEY"


@checked
def choose_store(
    location: str | os.PathLike[str] | StoreChoice | None = None,
    *,
    config_file: str | os.PathLike[str] | None = None,
) -> StoreChoice:
    """The first of `location`, TF_MEMORY_STORE, `storage.url` and Triggerfish's database.

    `@NAME` is one of the `named_stores`; NotFoundError if there is none such. `config_file` is
    another triggerfish.yaml, which is checked even if it is overruled. Raises InputError for an
    empty location, and for a mistake in a file that it reads.
    """
    if isinstance(location, StoreChoice):
        return location
    if location is None:
        location = os.environ.get(STORE_VARIABLE) or None
    if location is None:
        return _configured(triggerfish_file.load(config_file), named_file=config_file is not None)
    if not isinstance(location, str | os.PathLike):
        raise InputError(f"{quoted(location)} is not a location", "Give a path or a URL.")
    if not location:  # an unset shell variable, which must not lead to another store
        raise InputError("The store's location is empty", "Give a file, a folder or a URL.")
    if config_file is not None:
        triggerfish_file.load(config_file)
    if not (text := os.fspath(location)).startswith("@"):
        return StoreChoice(text)
    if isinstance(location, os.PathLike):  # Path("./@a") has lost its dot
        return StoreChoice(os.path.join(os.curdir, text))
    from tf_memory.config import user_file  # tomllib is slow to import

    return user_file.find(text[1:])


@checked
def with_recording(choice: StoreChoice, folder: str | os.PathLike[str] | None) -> StoreChoice:
    """With the first of `folder`, the named store's own, and TF_MEMORY_RECORDING.

    Raises InputError for what can be no folder of this machine.
    """
    if folder is None:
        folder = choice.recording or os.environ.get(RECORDING_VARIABLE) or None
    if folder is None:
        return choice
    if not (text := os.fspath(folder)) or "://" in text or "\0" in text:
        raise InputError("A recording needs a folder of this machine", "Give its path.")
    return replace(choice, recording=Path(os.path.abspath(os.path.expanduser(text))))


@checked
def master_key_of(choice: StoreChoice, given: str | MasterKey | None) -> MasterKey | None:
    """The first of `given`, the named store's own, and TF_MEMORY_MASTER_KEY. It is not fetched.

    Raises InputError for what is no source of a key.
    """
    if given is None:
        given = choice.master_key or os.environ.get(MASTER_KEY_VARIABLE) or None
    return as_master_key(given)


def named_stores() -> dict[str, StoreChoice]:
    """Those of `$XDG_CONFIG_HOME/tf-memory/config.toml`, by name; none if there is no such file.

    Raises InputError, with the key and its line, for a mistake in the file.
    """
    from tf_memory.config import user_file

    return user_file.read()


def _configured(config: triggerfish_file.Config, *, named_file: bool) -> StoreChoice:
    """Triggerfish ignores `storage.url`, so a database beside the file may be the live one."""
    if config.path is not None:
        own = triggerfish.database_path(config.path.parent)
        if os.path.isfile(own) and not _holds(config.location, own):
            return StoreChoice(config.location, False, str(own), config.path)
    return StoreChoice(config.location, named=named_file and config.url is not None)


def _holds(store: str, database: Path) -> bool:
    """Whether the store is this file, or a folder in which it is a tenant."""
    with contextlib.suppress(OSError, ValueError):
        return any(os.path.samefile(store, path) for path in (database, *database.parents[:3]))
    return False


def names_a_hosts_file(location: str) -> bool:
    """Whether it is a path with the name of a host's own file, which is never encrypted."""
    name = None if "://" in location else os.path.basename(location)
    return any(name in host.file_names for host in HOSTS.values())
