"""The errors of the library. Each says what failed, where, and what to try."""

import copy
import difflib
from collections.abc import Callable, Collection, Iterable
from typing import Any, Self

from tf_memory.model.rows import Ref, Row, Space

_LONGEST_QUOTE = 120


def quoted(text: object) -> str:
    """Someone's text for a message: quoted, short, and with no control characters."""
    shown = repr(text[: _LONGEST_QUOTE + 1] if isinstance(text, str | bytes) else text)
    return shown if len(shown) <= _LONGEST_QUOTE else shown[:_LONGEST_QUOTE] + "…"


def suggest(typed: str, names: Iterable[str], spell: Callable[[str], str] = str) -> str:
    """A hint that names the near matches, or nothing if there are none."""
    by_folded = {name.casefold(): name for name in names}
    near = difflib.get_close_matches(typed.casefold(), by_folded, n=3)
    options = " or ".join(repr(spell(by_folded[name])) for name in near)
    return f"Did you mean {options}?" if near else ""


def some_of(names: Collection[str], most: int = 5) -> str:
    """The first few names, for a message."""
    return ", ".join(map(quoted, sorted(names)[:most])) + (", …" if len(names) > most else "")


class StoreError(Exception):
    """The base of every error that the library raises.

    `problem` says what failed, `tenant`, `workflow` and `key` where, and `hint` what to try. If the
    hint names an argument of the call, `argument` is that text, for a view to put its own option.
    """

    def __init__(self, problem: str, hint: str = "", *, argument: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.hint = hint
        self.argument = argument
        self.tenant: str | None = None
        self.workflow: str | None = None
        self.key: str | None = None

    def at(self, tenant: str, ref: Ref | None = None) -> Self:
        """A copy that knows where it happened. One failed commit can concern many callers."""
        placed = copy.copy(self).with_traceback(self.__traceback__)
        placed.__cause__ = self.__cause__
        placed.tenant = self.tenant or tenant or None
        if ref is not None and self.key is None and ref.scope is not Space.JOURNAL:
            placed.workflow, placed.key = ref.workflow, ref.key
        return placed

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses take other arguments than `args`, so copy and pickle bypass __init__.
        return type(self).__new__, (type(self), *self.args), self.__dict__

    def __str__(self) -> str:
        parts = {"tenant": self.tenant, "workflow": self.workflow, "key": self.key}
        place = ", ".join(f"{n} {quoted(part)}" for n, part in parts.items() if part is not None)
        said = f"{self.problem} ({place})." if place else f"{self.problem}."
        return f"{said} {self.hint}".rstrip()


class InexactWarning(UserWarning):
    """What is read of the past may not be what the store held, as in a gap of its recording."""


class InputError(StoreError, ValueError):
    """An argument, a file or a stored value is not what the call needs. Nothing was written."""


class TooLargeError(InputError):
    """A key, value, number or nesting is past its limit. Nothing was written."""


class NotFoundError(StoreError):
    """A store, tenant, workflow or journal entry that was named does not exist."""


class MissingKeyError(NotFoundError):
    """The call needs a live key, and there is none."""


class ReadOnlyError(StoreError):
    """The store was opened read-only, or we may not write to it."""


class StandbyError(ReadOnlyError):
    """The store is a standby, which only its follower writes until it is promoted."""


class MasterKeyError(StoreError):
    """The master key is missing, wrong or cannot be fetched, or the store is not encrypted."""


class UnsupportedError(StoreError):
    """This backend or installation cannot do what was asked."""


class ClosedError(StoreError):
    """The store was used after `close()`."""


def closed_error() -> ClosedError:
    return ClosedError("The store is closed", "Open it again.")


class ConflictError(StoreError):
    """A row is no longer as the caller saw it. Nothing was written."""

    def __init__(self, problem: str, hint: str = "", *, current: Row | None = None) -> None:
        super().__init__(problem, hint)
        self.current = current


class ExpiredError(ConflictError):
    """The key that the caller saw has expired since. Nothing was revived."""


class LimitError(StoreError):
    """A sum would have passed its `limit`. Nothing was written; `current` is the number's text."""

    def __init__(self, problem: str, hint: str = "", *, current: str = "0") -> None:
        super().__init__(problem, hint)
        self.current = current


class LockHeldError(StoreError):
    """A lock was not free within the time to wait. `holder` says who has it, if that is known."""

    def __init__(self, problem: str, hint: str = "", *, holder: str | None = None) -> None:
        super().__init__(problem, hint)
        self.holder = holder


class LockLostError(StoreError):
    """A lock lapsed or was broken while its holder was at work. Another may have it by now."""


class BusyError(StoreError):
    """Another program held a lock for longer than the timeout. Nothing was written."""


class HostRunningError(StoreError):
    """A write was refused because a host that does not wait for locks has the file open."""


class UnreachableError(StoreError):
    """The server cannot be reached, or does not let us in. Nothing was written."""


class UnknownOutcomeError(StoreError):
    """The commit was sent but not confirmed. It is applied once or never, and perhaps later."""

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(
            problem,
            hint
            or "It may still be applied later, even if a read does not show it yet. Repeat it only"
            " in a way that is safe twice: with compare_and_set from the old value, or in a"
            " transact that also sets a key to mark it done.",
        )


OUTAGES = (BusyError, UnknownOutcomeError, UnreachableError)
"""What may pass by itself."""


class StorageError(StoreError):
    """The storage failed: a full disk, a file that cannot be opened, a refused statement."""


class CorruptError(StorageError):
    """A file or object is damaged, or is not what a store holds."""


class NewerFormatError(StorageError):
    """The data was written by a newer version of tf-memory."""

    def __init__(self, found: object, known: int) -> None:
        super().__init__(
            f"The data has format version {quoted(found)}, and this release reads up to {known}",
            "Upgrade tf-memory.",
        )
