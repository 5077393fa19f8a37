"""Getting bytes onto the disk itself, and where a user's own files go."""

import contextlib
import os
import struct
import sys
from functools import partial
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_AT_FDCWD, _STATX_BTIME = -100, 0x800


def state_folder() -> Path:
    """Ours, in the user's XDG state folder. It may not be there."""
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not state.is_absolute():
        state = Path(os.path.expanduser("~"), ".local", "state")
    return state / "tf-memory"


def birth_time(path: Path) -> float | None:
    """When the file was made, if the system keeps that. It is not opened."""
    if sys.platform != "linux":
        return getattr(path.stat(), "st_birthtime", None)
    import ctypes  # Python has no statx

    statx, found = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, found):
        return None
    mask, seconds, nanoseconds = struct.unpack_from("=I76xqI", found)
    return seconds + nanoseconds / 1e9 if mask & _STATX_BTIME else None


def sync_fully(descriptor: int) -> None:
    """As `os.fsync`, which on macOS leaves the bytes in the drive's cache."""
    if sys.platform == "darwin":
        with contextlib.suppress(OSError):  # some file systems cannot, and fsync is their best
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """Make the names in it last."""
    if os.name == "posix":  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync_fully(descriptor)
        finally:
            os.close(descriptor)


def replace_file(path: Path, data: bytes) -> None:
    """With a private one. After a crash it is the old or the new, whole."""
    new = path.with_name(f".{path.name}.new")
    with open(new, "wb", opener=partial(os.open, mode=0o600)) as file:
        file.write(data)
        file.flush()
        sync_fully(file.fileno())
    new.replace(path)
    sync_folder(path.parent)
