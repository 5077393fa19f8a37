"""Which file holds which tenant. Every call here touches the disk, so run it in a thread."""

import contextlib
import errno
import os
import sqlite3
import stat
from collections.abc import Callable, Hashable, Iterator
from itertools import chain, product
from pathlib import Path
from unicodedata import normalize

from tf_memory import hosts
from tf_memory.backends.forks import this_thread
from tf_memory.backends.sqlite import schema
from tf_memory.backends.sqlite.connection import CREATING
from tf_memory.backends.sqlite.faults import FAULTS
from tf_memory.backends.sqlite.other_processes import Presence
from tf_memory.backends.sqlite.wal import Wal, stat_or_none
from tf_memory.backends.sqlite.worker import connect
from tf_memory.hosts import HOSTS
from tf_memory.model.errors import InputError, NotFoundError, StorageError, quoted

DEFAULT_TENANT = "default"
HOST_NAMES = {name: host for host in HOSTS.values() for name in host.file_names}

_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_ENDINGS = {
    "".join(letters)
    for suffix in ("", *_SUFFIXES)
    for letters in product(*zip(suffix, suffix.upper(), strict=True))
}
"""What can follow a tenant's name: nothing, or a suffix in any letter case."""
_NO_SUCH_NAME = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ)
_STRAY_NAMES = [name for host in HOSTS.values() for name in host.stray_file_names]
_HOST_FILES = [Path(folder, name) for folder in (".", "data") for name in HOST_NAMES]


class Layout:
    """One file, or a folder of tenants. A new location with no suffix becomes a folder."""

    def __init__(self, location: str) -> None:
        self.root = Path(os.path.expanduser(location)).absolute()
        self._new_as_folder = location.endswith(("/", os.sep)) or not self.root.suffix
        self._found: dict[str, list[Path]] = {}
        self._last_at: dict[str, Path] = {}
        self._examined: dict[Path, tuple[Hashable, bool]] = {}

    def exists(self) -> bool:
        return _mode(self.root) is not None

    def holds_data(self) -> bool:
        """False also for an empty folder or file, which is what a failed mount leaves."""
        if not self.exists():
            return False
        paths = (path for _, path in self._files()) if self.is_folder() else [self.root]
        return not all(map(_is_empty, paths))

    def is_folder(self) -> bool:
        mode = _mode(self.root)
        return self._new_as_folder if mode is None else stat.S_ISDIR(mode)

    def encryption_record(self) -> Path:
        """Where that of the folder would be, or of the folder that the single file is in."""
        return (self.root if self.is_folder() else self.root.parent) / schema.ENCRYPTED_FOLDER

    def tenants(self) -> list[str]:
        if not self.exists():
            return []
        if not self.is_folder():
            return [] if _is_dropped(self.root) else [DEFAULT_TENANT]
        found: dict[str, list[Path]] = {}
        for tenant, path in self._files():
            found.setdefault(tenant, []).append(path)
        self._found = found
        marks = set(self.root.glob(drop_mark(Path("*")).name))
        return [
            tenant
            for tenant, (path, *others) in found.items()
            if others or not (marks and drop_mark(path) in marks and _is_dropped(path))
        ]

    def dropped_tenants(self) -> list[str]:
        """Those whose files had to stay."""
        if not self.exists():
            return []
        files = self._files() if self.is_folder() else [(DEFAULT_TENANT, self.root)]
        return [tenant for tenant, path in files if _is_dropped(path)]

    def has_tenants(self) -> bool:
        """Of a folder, which it reads no further than the first."""
        return not all(_is_dropped(path) for _, path in self._files())

    def has_tenant(self, tenant: str) -> bool:
        """Whether `tenants` would list it."""
        if not self.is_folder():
            return tenant in self.tenants()
        paths = self._files_of(tenant)
        return len(paths) > 1 or not all(map(_is_dropped, paths))

    def forget(self, tenant: str) -> None:
        """Its file was removed on purpose, so a new one may take its place."""
        self._last_at.pop(tenant, None)

    def locate(self, tenant: str) -> Path | None:
        """The tenant's file, or None if it has none yet."""
        path = self._locate(tenant)
        if path is None:
            return None
        if self._last_at.get(tenant, path) != path and not self._may_be_hosts(path):
            # Its own file is missing for now, and this other one must not stand in for it.
            return None
        self._last_at[tenant] = path
        return path

    def _locate(self, tenant: str) -> Path | None:
        if not self.is_folder():
            if tenant != DEFAULT_TENANT:
                raise NotFoundError(
                    f"{self.root} is a single file, whose one tenant is {DEFAULT_TENANT!r}",
                    "Open a folder to have several tenants.",
                )
            return self.root if self.exists() else None
        if tenant.startswith(".") or any(mark in tenant for mark in ("/", "\\", os.sep, "\0")):
            raise InputError(
                "In a folder, a tenant's name cannot start with a dot or contain a slash",
                "Choose a name that can be a file's.",
            )
        try:
            os.fsencode(tenant)
        except UnicodeEncodeError as error:
            raise InputError(
                f"The tenant's name cannot be a file's in this locale's {error.encoding}",
                "Use a UTF-8 locale, such as LC_ALL=C.UTF-8.",
            ) from None
        paths = self._candidates(self._found.get(tenant, []))
        if len(paths) != 1 or _mode(paths[0]) is None:
            found = self._files_of(tenant)
            if paths := self._candidates(found):
                self._found[tenant] = found
        if len(paths) > 1:
            raise StorageError(
                f"Several files could be this tenant: {', '.join(map(str, sorted(paths)))}",
                "Move the stale one away, or open the right file by itself.",
            )
        return paths[0] if paths else None

    def create(self, tenant: str) -> Path:
        """The tenant's file. A missing one is made empty, and private to its owner."""
        if path := self.locate(tenant):
            return path
        path = self.root / f"{tenant}.db" if self.is_folder() else self.root
        if path.parent != self.root and path != self.root:  # a drive letter, on Windows
            raise InputError(f"{quoted(tenant)} cannot be a file's name", "Choose another name.")
        self._require_new(tenant, path)
        for folder in reversed(path.parents):
            if not folder.is_dir():
                folder.mkdir(0o700, exist_ok=True)
        try:
            with CREATING:
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except FileExistsError:
            # Else another process was quicker, and may even have dropped it again.
            if self.locate(tenant) != path and os.path.lexists(path):
                raise StorageError(
                    f"{path} is taken by something that is not this tenant's file",
                    "Look for a folder, a broken link, or the same name in another letter case.",
                ) from None
        return path

    def _require_new(self, tenant: str, path: Path) -> None:
        """A file that is away for a moment must not find another in its place, or beside it."""
        last, folder = self._last_at.get(tenant), self.root / tenant
        if last is not None and (last != path or last.name in HOST_NAMES) and _mode(path) is None:
            raise StorageError(
                f"{last} is gone, and nothing was written",
                "Try again when it is back. To start anew without it, open the store again.",
            )
        if path != self.root and os.path.lexists(folder) and not os.path.isfile(folder):
            raise StorageError(
                f"{folder} holds no database of Medea or Triggerfish, and nothing was written",
                f"Try again when it does. If it is no tenant's folder, create an empty {path}.",
            )

    def _candidates(self, paths: list[Path]) -> list[Path]:
        """Less a host's other files: the empty one of Medea's janitor, or its mail database."""
        if len(paths) == 1 and paths[0].name not in _STRAY_NAMES:
            return paths
        with_tables = list(filter(self._may_be_hosts, paths))
        return with_tables or [path for path in paths if path.parent == self.root]

    def _may_be_hosts(self, path: Path) -> bool:
        """It is read only if it has changed. One that cannot be read may be; opening will tell."""
        try:
            found, wal = path.stat(), Wal(path.resolve())
            stamp = found.st_ino, found.st_size, found.st_mtime_ns, wal.size() and wal.written_at()
            if (known := self._examined.get(path)) is None or known[0] != stamp:
                known = stamp, bool(found.st_size) and _peek(path, _has_host_tables)
                self._examined[path] = known
        except FileNotFoundError:
            return False
        except FAULTS:
            return True
        return known[1]

    def _files(self) -> Iterator[tuple[str, Path]]:
        with os.scandir(self.root) as entries:
            for entry in entries:
                yield from _tenants_files(entry)

    def _files_of(self, tenant: str) -> list[Path]:
        """It tries each name that they can have, as a listing would take longer for each tenant."""
        if os.path.basename(tenant) != tenant:
            return []
        start = os.path.join(self.root, tenant)
        taken = [tenant + ending for ending in _ENDINGS if _is_taken(start + ending)]
        if any(_is_taken(os.path.join(self.root, alias)) for alias in _aliases(taken)):
            files = self._files()  # the file system may ignore case: only a listing has true names
        else:
            files = chain.from_iterable(_tenants_files(self.root / name) for name in taken)
        return [path for owner, path in files if owner == tenant]


def _tenants_files(entry: os.DirEntry[str] | Path) -> Iterator[tuple[str, Path]]:
    """The tenant that an entry of the folder is, if any, with each file that may be its own."""
    name = entry.name
    if name.startswith(".") or name == "lost+found":
        return
    stem, suffix = os.path.splitext(name)
    is_file_name = suffix.lower() in _SUFFIXES
    try:
        is_folder = entry.is_dir() if isinstance(entry, os.DirEntry) else _is_folder(entry)
        paths = _host_files(Path(entry)) if is_folder else None
    except OSError:  # such as a link that loops: listed, so that opening it names it
        paths = None if is_file_name else [Path(entry)]
    if paths:
        yield from ((name, path) for path in paths)
    elif paths is None and is_file_name:
        yield stem, Path(entry)


def _is_folder(path: Path) -> bool:
    """As `DirEntry.is_dir`, which raises where `Path.is_dir` would say no."""
    return stat.S_ISDIR(_mode(path) or 0)


def _is_taken(path: str) -> bool:
    try:
        os.lstat(path)
    except OSError as error:
        if error.errno not in _NO_SUCH_NAME:
            raise
        return False
    except ValueError:  # it has a character that no file's name can have
        return False
    return True


def _aliases(names: list[str]) -> Iterator[str]:
    """Other spellings, which some file systems take for the same name."""
    for name in names:
        yield from {name.swapcase(), normalize("NFC", name), normalize("NFD", name)} - {name}


def _host_files(folder: Path) -> list[Path]:
    """If there are none, a path that cannot be looked at stands in, so that opening it says why."""
    files, unknown = [], []
    for path in (folder / name for name in _HOST_FILES):
        try:
            if (found := stat_or_none(path)) and stat.S_ISREG(found.st_mode):
                files.append(path)
        except OSError:
            unknown.append(path)
    return files or unknown[:1]


def drop_mark(path: Path) -> Path:
    """It says that the file's tenant was dropped while the file was in use."""
    return path.with_name(f".{path.name}.dropped")


def _is_dropped(path: Path) -> bool:
    try:
        return drop_mark(path).exists() and not _peek(path, schema.has_rows)
    except FAULTS:  # opening it will say what is wrong
        return False


def _has_host_tables(db: sqlite3.Connection) -> bool:
    return hosts.host_of(schema.table_names(db), created_by_us=False) is not None


def _peek(path: Path, question: Callable[[sqlite3.Connection], bool]) -> bool:
    """Where it can, it takes no lock and makes no -wal or -shm."""
    presence = Presence(path := path.resolve())
    try:
        access = "mode=ro" if Wal(path).size() else "immutable=1"
        with this_thread.no_fork, contextlib.closing(connect(path, access)) as db:
            presence.arrive()
            return question(db)
    finally:
        presence.leave()


def _is_empty(path: Path) -> bool:
    try:
        found = path.stat()
    except OSError:  # opening it will say what is wrong
        return False
    return stat.S_ISREG(found.st_mode) and not found.st_size


def _mode(path: Path) -> int | None:
    try:
        return path.stat().st_mode
    except FileNotFoundError:
        return None
