"""A master key: fetched once, when it is first needed, and then used by every thread and loop."""

import asyncio
import contextlib
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, overload

from tf_memory.model.arguments import checked
from tf_memory.model.errors import InputError, MasterKeyError
from tf_memory.model.extras import needing_extra
from tf_memory.model.sealed import Encryption, State, no_key
from tf_memory.sealing import sources, temporary

if TYPE_CHECKING:
    from tf_memory.sealing.cipher import DataKey

T = TypeVar("T")

_FAILURE_KEPT_SECONDS = 2.0
"""So that a job on many tenants does not run a failing command for each."""


class MasterKey:
    """The key at a source. Give one object to several stores to have it fetched only once.

    With no source it opens nothing. Raises InputError for what is no source.
    """

    @checked
    def __init__(self, source: str | None) -> None:
        self.source = None if source is None else sources.Source.parse(source)
        self._secret: bytes | None = None
        self._fetches: dict[int, tuple[float, Future[bytes]]] = {}
        """By process, as a forked child has no thread that would finish its parent's."""
        self._data_keys: dict[str, DataKey] = {}
        with needing_extra("Encryption"):
            from tf_memory.sealing import cipher
        self._data_key_type = cipher.DataKey
        temporary.seal_from_now_on()

    async def secret(self) -> bytes:
        """The key's bytes. Raises MasterKeyError if the source does not give one."""
        if (source := self.source) is None:
            raise no_key()
        if self._secret is None:
            pid, now, new = os.getpid(), time.monotonic(), Future[bytes]()
            due, fetch = self._fetches.setdefault(pid, (now + sources.WAIT_SECONDS, new))
            if fetch is not new and now > due + _FAILURE_KEPT_SECONDS:
                due, fetch = self._fetches[pid] = now + sources.WAIT_SECONDS, new
            try:
                self._secret = await ask(source, source.fetch if fetch is new else None, fetch, due)
            except MasterKeyError:
                self._fetches[pid] = min(due, time.monotonic()), fetch
                raise
        return self._secret

    async def unlock(
        self, record: Encryption, what: str = "the store", *, afresh: bool = False
    ) -> "DataKey":
        """The record's data key. Raises MasterKeyError if this is not its master key.

        Unless `afresh`, one that it has opened stays open, so a program outlives a rotation.
        """
        if afresh or record.id not in self._data_keys:
            if (found := self._data_key_type.unwrap(await self.secret(), record)) is None:
                raise MasterKeyError(
                    f"The master key from {self.source} is not that of {what}",
                    "Give the key that it was encrypted with, or last rotated to.",
                )
            self._data_keys[record.id] = found
        (key := self._data_keys[record.id]).verify(record)
        return key

    async def new_record(self, state: State) -> Encryption:
        """The record of a new data key."""
        key = self._data_key_type.new()
        return key.changed(Encryption(key.id, key.wrap(await self.secret()), state))

    async def with_state(self, record: Encryption, state: State) -> Encryption:
        """The record in that state. Raises as `unlock` does."""
        key = await self.unlock(record)
        return record if record.state == state else key.changed(record, state=state)

    def require_outside(self, origin: str) -> None:
        """Raises InputError if it is kept in a file within the store at this origin."""
        if self.source is not None and self.source.kind == "file":
            key = Path(os.path.realpath(self.source.where))
            if key.is_relative_to(origin):
                raise InputError(
                    f"{key} is inside the store, so whoever has the data would have its key",
                    "Move it out, best to another disk or a vault.",
                )

    def __reduce__(self) -> tuple[type["MasterKey"], tuple[str | None]]:
        """A pickle has only the source, from which another process fetches the key itself."""
        return type(self), (self.source and ":".join(self.source),)

    def __repr__(self) -> str:
        return f"<MasterKey {self.source}>"


@overload
def as_master_key(given: str | MasterKey) -> MasterKey: ...
@overload
def as_master_key(given: None) -> None: ...
def as_master_key(given: str | MasterKey | None) -> MasterKey | None:
    return MasterKey(given) if isinstance(given, str) else given


async def ask(
    source: sources.Source, work: Callable[[], T] | None, answer: Future[T], due: float
) -> T:
    """Wait for the answer, which `work` gives on a thread that cannot keep the program alive."""

    def run(work: Callable[[], T]) -> None:
        try:
            answer.set_result(work())
        except Exception as error:
            answer.set_exception(error)

    if work is not None:
        answer.set_running_or_notify_cancel()  # so that no waiter can cancel it for the others
        threading.Thread(target=run, args=(work,), daemon=True).start()
    if answer.done():
        return answer.result()
    with contextlib.suppress(TimeoutError):
        # A little longer, for a command to be killed first.
        return await asyncio.wait_for(asyncio.wrap_future(answer), due + 0.5 - time.monotonic())
    raise source.timed_out()
