"""Finding and loading triggerfish.yaml."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Final

from tf_memory.hosts import triggerfish
from tf_memory.model.arguments import checked
from tf_memory.model.choice import StoreChoice
from tf_memory.model.errors import InputError, NotFoundError, StoreError, TooLargeError

if TYPE_CHECKING:
    from tf_memory.retention import Policy

FILE_NAME: Final = "triggerfish.yaml"
MAX_FILE_BYTES: Final = 1_000_000


@cache
def _policy(*, known: bool = True) -> Policy:
    from tf_memory.retention import Policy  # slow to import, and `open` needs no rules

    return Policy() if known else Policy.without_rules()


@dataclass(frozen=True, slots=True)
class Config:
    """What triggerfish.yaml says of storage: the store, and the retention `policy`."""

    url: str | None = None
    """The store, if the file names one. A path is made absolute."""
    rules: Policy | None = None
    """The file's own; None if there is no file."""
    path: Path | None = None
    """The file; None if there is none."""
    unread: StoreError | None = None
    """Why Triggerfish's own file could not be read, or even looked for. If it is known to be
    there, the policy has no rules, so that no record falls due which the file may keep."""

    @property
    def policy(self) -> Policy:
        """The retention rules that apply."""
        return _policy() if self.rules is None else self.rules

    @property
    def location(self) -> str:
        """The store that the file names, else Triggerfish's database."""
        return self.url or str(triggerfish.database_path())


@checked
def load(
    path: str | os.PathLike[str] | None = None, *, store: str | os.PathLike[str] | None = None
) -> Config:
    """Read this file, which must exist, or else Triggerfish's own if there is one.

    `store` is one that was named. If it is in a Triggerfish folder, that folder's file governs it.
    Raises InputError, with the key and its line, for a mistake in the file. Triggerfish's own
    file may be unreadable if a `store` is given: see `Config.unread`.
    """
    if path is not None:
        file = Path(os.path.expanduser(path)).absolute()
        return _parse(_read(file), file, named=True)
    beside = [folder / FILE_NAME for folder in triggerfish.folders_of(store)] if store else []
    file = next(filter(os.path.lexists, beside), triggerfish.base_folder() / FILE_NAME).absolute()
    if os.path.isdir(file):  # what Docker mounts in place of a missing file
        return Config()
    try:
        data = _read(file)
    except StoreError as error:
        is_there = os.path.lexists(file)
        if isinstance(error, NotFoundError) and not is_there:
            return Config()
        if not store:  # the file may name it
            raise
        return Config(None, _policy(known=not is_there), file if is_there else None, error)
    return _parse(data, file, named=False)


@checked
def load_for(choice: StoreChoice, path: str | os.PathLike[str] | None = None) -> Config:
    """The configuration that governs the chosen store. Raises as `load` does."""
    return load(path, store=choice.location if choice.named else None)


def _read(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        raise NotFoundError(f"There is no configuration at {file}", "Check the path.") from None
    except OSError as error:
        raise InputError(
            f"Cannot read the configuration {file}: {error.strerror}",
            "Check the path and its permissions, or name another file with path=.",
            argument="path=",
        ) from None
    if len(data) > MAX_FILE_BYTES:
        raise TooLargeError(
            f"{file} is larger than {MAX_FILE_BYTES:,} bytes", "Check that it is the right file."
        )
    return data


def _parse(data: bytes, file: Path, *, named: bool) -> Config:
    from tf_memory.config.section import read_storage  # PyYAML is slow to import

    return Config(*read_storage(data, file, named=named), file)
