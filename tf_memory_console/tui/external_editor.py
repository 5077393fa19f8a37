"""A draft's trip through `$EDITOR`, which is run as git runs it."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from textual.app import App

from tf_memory import InputError
from tf_memory.editing import from_file, to_file

_NOT_RUN = (126, 127)  # the shell's statuses for a command that it cannot run or find
_CHECK_SECONDS = 0.1
_MOUNTS = Path("/proc/self/mounts")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")
_ENDING = ("SIGTERM", "SIGHUP")


def editor_command() -> str | None:
    return os.environ.get("VISUAL") or os.environ.get("EDITOR") or None


def folder_in_memory() -> str:
    """Where an editor's file reaches no disk. Raises InputError if there is no such place."""
    with contextlib.suppress(OSError):
        mounts = (line.split() for line in _MOUNTS.read_bytes().splitlines())
        kinds = {os.fsdecode(point): kind for _, point, kind, *_ in mounts}
        for folder in (os.environ.get("XDG_RUNTIME_DIR"), "/dev/shm", tempfile.gettempdir()):
            if folder and os.access(path := Path(folder).resolve(), os.W_OK):
                kind = next((kinds[at] for at in map(str, (path, *path.parents)) if at in kinds), 0)
                if kind in (b"tmpfs", b"ramfs"):
                    return str(path)
    raise InputError(
        "The editor's file would put an encrypted value on a disk, as no folder here is in memory",
        "Edit it here, or pipe it from tf-memory get into tf-memory set.",
    )


def edit_externally(
    app: App[Any], text: str, keep: Callable[[str], None], *, is_json: bool, under: str | None
) -> str:
    """Hands the terminal over until the editor ends. No other user can read its file.

    Raises InputError if the editor fails, after giving `keep` whatever it had saved.
    """
    command = editor_command() or "vi"
    try:
        with tempfile.TemporaryDirectory(prefix="tf-memory-", dir=under) as folder:
            path = Path(folder, "value.json" if is_json else "value.txt").resolve()
            path.touch(0o600)
            path.write_bytes(to_file(text))
            status = _run(app, command, path)
            data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot run the editor {command!r}: {error}", "Check $EDITOR.") from None
    if status in _NOT_RUN:
        raise InputError(f"Cannot run the editor {command!r}", "Check $EDITOR.")
    try:
        if status:
            ending = "was interrupted" if status < 0 else f"ended with status {status}"
            raise InputError(f"The editor {ending}", "")
        return from_file(data)
    except InputError as error:
        error.hint = "The draft is as it was."
        if data != to_file(text):
            keep(from_file(data.decode(errors="replace").encode()))
            error.hint += " ctrl+r loads what the editor saved."
        raise


def _run(app: App[Any], command: str, path: Path) -> int:
    quoted = f'"{path}"' if sys.platform == "win32" else shlex.quote(str(path))
    with (
        _signals_held() as ending,
        contextlib.nullcontext() if app.is_headless else app.suspend(),
    ):
        try:
            print("Waiting for your editor to close the file...", file=sys.stderr)
            editor = subprocess.Popen(f"{command} {quoted}", shell=True)
        except OSError:  # Textual does not take the terminal back if an exception passes through
            return _NOT_RUN[0]
        while not ending:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = editor.wait(_CHECK_SECONDS)
                if not ending:
                    return status
        editor.terminate()
        return 0  # what it has saved is the draft that the console keeps as it ends


@contextlib.contextmanager
def _signals_held() -> Iterator[list[int]]:
    """Ctrl-C is for the editor alone. Signals that end the console are listed, and raised after."""
    ending: list[int] = []

    def handle(number: int, _: object) -> None:
        if signal.Signals(number).name in _ENDING:
            ending.append(number)

    names = (*_FROM_THE_KEYBOARD, *_ENDING)
    before = {each: signal.signal(each, handle) for each in signal.Signals if each.name in names}
    try:
        yield ending
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if ending:
            signal.raise_signal(ending[0])
