"""The user's own file, which gives stores a name, a colour and a read-only default."""

import bisect
import contextlib
import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Final

from tf_memory.config.locations import location_in
from tf_memory.model.choice import COLOURS, StoreChoice
from tf_memory.model.errors import InputError, NotFoundError, TooLargeError, quoted, suggest
from tf_memory.sealing.sources import Source

MAX_BYTES: Final = 100_000
_EXAMPLE = 'Write a line [stores.NAME], and under it location = "PATH or URL".'


def user_file() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME", "")
    if not os.path.isabs(folder):  # the XDG specification has a relative one ignored
        folder = os.path.expanduser("~/.config")
    return Path(folder, "tf-memory", "config.toml")


def _location(value: object) -> str:
    if not isinstance(value, str):
        raise InputError("Text is expected", "Put the location in quotes.")
    return location_in(user_file(), value.strip())


def _folder(value: object) -> Path:
    if not isinstance(value, str) or not value.strip() or "://" in value or "\0" in value:
        raise InputError("A folder of this machine is expected", "Put its path in quotes.")
    return user_file().parent / os.path.expanduser(value.strip())


def _colour(value: object) -> str:
    colour = str(value).strip().lower()
    if colour not in COLOURS:
        hint = suggest(colour, COLOURS) or f"The colours are {', '.join(COLOURS)}."
        raise InputError("Unknown colour", hint)
    return colour


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError("true or false is expected", "Write it without quotes.")
    return value


def _master_key(value: object) -> str:
    if not isinstance(value, str):
        raise InputError("Text is expected", "Put the source in quotes.")
    return ":".join(Source.parse(value, user_file().parent))


_KEYS: Final[Mapping[str, Callable[[object], Any]]] = {
    "location": _location,
    "colour": _colour,
    "read_only": _flag,
    "recording": _folder,
    "master_key": _master_key,
}
"""What checks each key of a store, and gives the `StoreChoice` field of that name."""


def find(name: str) -> StoreChoice:
    stores = read()
    if name not in stores:
        names = ", ".join(f"@{each}" for each in stores)
        hint = suggest(name, stores, "@{}".format) or (f"It has {names}." if names else _EXAMPLE)
        raise NotFoundError(f"There is no store named {quoted(name)} in {user_file()}", hint)
    return stores[name]


def read() -> dict[str, StoreChoice]:
    file = user_file()
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(
            f"Cannot read {file}: {error.strerror}", "Check its permissions."
        ) from None
    if len(data) > MAX_BYTES:
        raise TooLargeError(f"{file} is larger than {MAX_BYTES:,} bytes", "Shorten it.")
    return _Document(file, data).stores()


class _Document:
    def __init__(self, file: Path, data: bytes) -> None:
        self._file = file
        try:
            self._text = data.decode("utf-8-sig")
            self._root = tomllib.loads(self._text)
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            problem, hint = f"{file}, line {line} is not UTF-8 text", "Save the file as UTF-8."
        except (ValueError, RecursionError) as error:
            last = self._text.rstrip().count("\n") + 1
            said = str(error).replace("at end of document", f"at the end, line {last}")
            problem, hint = f"{file} is not valid TOML: {said}", "Correct the file."
        else:
            return
        raise InputError(problem, hint)  # out here, so that no traceback holds the file's text

    def stores(self) -> dict[str, StoreChoice]:
        self._table([], self._root, ["stores"])
        stores = {}
        for name, table in self._table(["stores"], self._root.get("stores", {})).items():
            path, fields = ["stores", name], {}
            for key, value in self._table(path, table, _KEYS).items():
                with self._blaming([*path, key]):
                    fields[key] = _KEYS[key](value)
            with self._blaming(path):
                if not re.fullmatch(r"[^@\s].{0,99}", name) or not name.isprintable():
                    raise InputError("That is not a name", "Give a short one, without its @.")
                if "location" not in fields:
                    raise InputError("The location is missing", _EXAMPLE)
            stores[name] = StoreChoice(name=name, **fields)
        return stores

    def _table(
        self, path: Sequence[str], value: object, keys: Collection[str] | None = None
    ) -> dict[str, object]:
        with self._blaming(path):
            if not isinstance(value, dict):
                raise InputError("A table is expected", _EXAMPLE)
        for key in value:
            with self._blaming([*path, key]):
                if keys is not None and key not in keys:
                    others = f"The keys here are {', '.join(keys)}." if path else _EXAMPLE
                    raise InputError("Unknown key", suggest(key, keys) or others)
        return value

    @contextlib.contextmanager
    def _blaming(self, path: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            name = ".".join(key if re.fullmatch(r"[\w-]{1,100}", key) else "…" for key in path)
            place = f"{name} ({self._file}, line {self._line_of(path)})"
            raise InputError(f"{error.problem} at {place}", error.hint) from None

    def _line_of(self, path: Sequence[str]) -> int:
        """tomllib keeps no positions, so ask it how much of the file it takes to have the key."""
        lines = self._text.split("\n")

        def has_key(count: int) -> bool:
            for end in range(count, len(lines) + 1):  # a value may run on over several lines
                with contextlib.suppress(ValueError):
                    found = tomllib.loads("\n".join([*lines[:end], ""]))
                    for key in path:
                        found = found.get(key)  # type: ignore[assignment]
                        if found is None:
                            return False
                    break
            return True

        return bisect.bisect_left(range(len(lines)), True, key=has_key)
