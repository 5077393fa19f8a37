"""Where a master key is kept. No message here quotes what a source holds, prints or is given."""

import base64
import contextlib
import os
import shlex
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple, Self

from tf_memory.disk import sync_folder, sync_fully
from tf_memory.model.errors import InputError, MasterKeyError, quoted
from tf_memory.model.extras import needing_extra
from tf_memory.model.key_text import key_in, without_keys

WAIT_SECONDS: Final = 20.0
"""For a command or a keychain, either of which may ask a person first."""

_SERVICE = "tf-memory"
_MOST_BYTES = 4096
_LAST_OUTPUT_SECONDS = 1.0
_OF_A_SHELL = frozenset(("|", "||", "&&", ";", "<", ">"))
_MAKE_ONE = "`tf-memory encryption new-key` makes one, and so does `openssl rand -base64 32`."


class Source(NamedTuple):
    kind: str
    where: str

    @classmethod
    def parse(cls, text: str, folder: str | Path = "") -> Self:
        """A relative path starts from `folder`. Raises InputError."""
        kind, _, where = text.strip().partition(":")
        kind, where = kind.lower(), where.strip()
        if kind not in ("keychain", "file", "env", "command") or not where or "\0" in where:
            raise InputError(
                "That is not the source of a master key",
                "Give keychain:NAME, file:PATH, env:VARIABLE or command:LINE, and never the key.",
            )
        named = where.split()[0] if kind == "command" else where  # an argument may be an id
        if without_keys(named) != named and not os.path.lexists(named):
            raise InputError(f"What follows {kind}: looks like a key", "Name where it is kept.")
        if kind == "command":
            try:
                words = shlex.split(where)
            except ValueError as error:
                problem = f"The master key's command cannot be read: {str(error).lower()}"
                raise InputError(problem, "Quote it as for a shell.") from None
            if _OF_A_SHELL.intersection(words):
                raise InputError("No shell runs the master key's command", "Use sh -c 'LINE'.")
        if kind == "file":
            where = os.path.abspath(os.path.join(folder, os.path.expanduser(where)))
        return cls(kind, where)

    @property
    def is_fit_to_print(self) -> bool:
        """Whether `str` gives all of it."""
        return self.kind != "command" or not str(self).endswith(" …")

    def __str__(self) -> str:
        """A command's arguments may hold a token, so only its program is named."""
        if self.kind != "command":
            return f"{self.kind}:{self.where}"
        program, *rest = shlex.split(self.where)
        return f"command:{program.partition('=')[0]}{' …' * bool(rest or '=' in program)}"

    def __repr__(self) -> str:
        return str(self)

    def fetch(self) -> bytes:
        """It blocks. Raises MasterKeyError."""
        if (key := key_in(text := self._text())) is None:
            found = "is not 32 bytes in base64 or hex" if text.strip() else "is empty"
            if "\0" in text:
                found = "is not UTF-8 text"
            raise MasterKeyError(f"The master key from {self} {found}", _MAKE_ONE)
        return key

    def create(self) -> None:
        """Keep a new random key here, never in the place of another, and read it back."""
        text = base64.b64encode(key := os.urandom(32)).decode()
        if self.kind == "file":
            self._write_file(text)
        elif self.kind == "keychain":
            with self._keychain():
                import keyring

                if keyring.get_password(_SERVICE, self.where) is not None:
                    raise self._taken()
                keyring.set_password(_SERVICE, self.where, text)
        else:
            raise InputError(
                f"A new key cannot be put into {self}, and is never printed",
                "Make it in a file: or a keychain:, then move it from there.",
            )
        with contextlib.suppress(MasterKeyError):
            if self.fetch() == key:
                return
        raise MasterKeyError(f"{self} did not keep the new key", "Keep it somewhere else.")

    def timed_out(self) -> MasterKeyError:
        return self._failed(
            f"there was no answer in {WAIT_SECONDS:g} seconds", "Unlock it or sign in first."
        )

    def _text(self) -> str:
        if self.kind == "env":
            if self.where not in os.environ:
                raise self._failed("the variable is not set", "Export it.")
            return os.environ[self.where]
        if self.kind == "keychain":
            with self._keychain():
                import keyring

                text = keyring.get_password(_SERVICE, self.where)
            if text is None:
                raise self._failed("the keychain has no such key", "Check the name and the user.")
            return text
        try:
            data = self._read_file() if self.kind == "file" else self._run()
        except OSError as error:
            raise self._failed(str(error.strerror).lower(), "Check the path.") from None
        return data.decode("utf-8-sig", "replace")

    def _read_file(self) -> bytes:
        with open(self.where, "rb") as file:
            return file.read(_MOST_BYTES)

    def _write_file(self, text: str) -> None:
        path = Path(self.where)
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with open(path, "x", opener=partial(os.open, mode=0o600)) as file:
                try:
                    print(text, file=file, flush=True)
                    sync_fully(file.fileno())
                except OSError:  # half a key would be in the way of the next try
                    path.unlink()
                    raise
            sync_folder(path.parent)
        except OSError as error:
            if isinstance(error, FileExistsError) and os.path.lexists(path):
                raise self._taken() from None
            raise MasterKeyError(f"Cannot write {path}: {error.strerror}") from None

    def _run(self) -> bytes:
        """With no shell. It keeps the terminal, on which a password manager may ask."""
        import subprocess

        program, *rest = shlex.split(self.where)
        none, line = subprocess.DEVNULL, [os.path.expanduser(program), *rest]
        child = subprocess.Popen(line, bufsize=0, stdin=none, stdout=subprocess.PIPE, stderr=none)
        data = bytearray()

        def read() -> None:
            assert child.stdout is not None
            with child.stdout as pipe:
                while len(data) < _MOST_BYTES and (more := pipe.read(_MOST_BYTES)):
                    data.extend(more)
            if len(data) >= _MOST_BYTES:
                child.kill()

        (reader := threading.Thread(target=read, daemon=True)).start()
        with contextlib.suppress(subprocess.TimeoutExpired):  # which quotes the arguments
            child.wait(WAIT_SECONDS)
        if (status := child.returncode) is None:
            child.kill()
            child.wait()
            raise self.timed_out()
        reader.join(_LAST_OUTPUT_SECONDS)  # an agent that it started may keep the pipe open
        if status and len(data) < _MOST_BYTES:
            raise self._failed(f"it ended with status {status}", "Run it by hand to see why.")
        return bytes(data)

    @contextlib.contextmanager
    def _keychain(self) -> Iterator[None]:
        with needing_extra("A key in the keychain"):
            from keyring import errors
        other = "Or keep the key in a file:, or get it by a command:."
        try:
            yield
        except errors.KeyringLocked:
            raise self._failed("the keychain is locked", "Unlock it.") from None
        except errors.NoKeyringError:
            raise self._failed("this login has no keychain", f"Start one. {other}") from None
        except InputError:
            raise
        except Exception as error:  # each system's keychain raises its own
            cause = f"the keychain failed with {quoted(type(error).__name__)}"
            raise self._failed(cause, f"Check that it runs and is unlocked. {other}") from None

    def _failed(self, cause: str, hint: str) -> MasterKeyError:
        return MasterKeyError(f"Cannot get the master key from {self}: {cause}", hint)

    def _taken(self) -> InputError:
        return InputError(f"{self} exists already", "Give a new name: no key is ever replaced.")
