"""The state that workflows and agents keep between runs.

Applications need `open` and the names here. The operator's larger tools are in the public modules
`config`, `doctor`, `find`, `retention`, `transfer` and their like; see docs/reference/tools.md.
"""

import importlib
import os
from collections.abc import Awaitable, Callable
from datetime import datetime
from types import ModuleType
from typing import TYPE_CHECKING, Literal

from tf_memory.admin.bulk import Progress, Report
from tf_memory.admin.changeset import Changeset
from tf_memory.admin.compaction import compacting_helps
from tf_memory.admin.operator import Operator, Receipt
from tf_memory.admin.selection import Selection
from tf_memory.api.browsing import Address, Entry, State, Summary, View, Workflow, namespace_of
from tf_memory.api.listing import Listing
from tf_memory.api.lock import Lock
from tf_memory.api.memory import WorkflowMemory
from tf_memory.api.records import Records, StorageProvider
from tf_memory.api.results import GetResult, ListResult, SetResult
from tf_memory.api.store import Store, only_at
from tf_memory.api.tenant import Tenant
from tf_memory.api.transaction import Transaction
from tf_memory.api.watching import Event, EventKind, Trouble
from tf_memory.backends.backup_folder import is_backup
from tf_memory.backends.protocol import Backend, Options
from tf_memory.backends.registry import create_backend
from tf_memory.config import StoreChoice, choose_store, master_key_of, with_recording
from tf_memory.hosts.host import RunningHost
from tf_memory.journal.format import Change, Detail, JournalEntry
from tf_memory.journal.history import Journal, LaterWrite
from tf_memory.model.arguments import checked
from tf_memory.model.catalog import Catalog, Run
from tf_memory.model.counters import parse_number
from tf_memory.model.errors import (
    BusyError,
    ClosedError,
    ConflictError,
    CorruptError,
    ExpiredError,
    HostRunningError,
    InexactWarning,
    InputError,
    LimitError,
    LockHeldError,
    LockLostError,
    MasterKeyError,
    MissingKeyError,
    NewerFormatError,
    NotFoundError,
    ReadOnlyError,
    StandbyError,
    StorageError,
    StoreError,
    TooLargeError,
    UnknownOutcomeError,
    UnreachableError,
    UnsupportedError,
    quoted,
)
from tf_memory.model.globs import Glob
from tf_memory.model.locks import LockInfo
from tf_memory.model.query import Count, Order
from tf_memory.model.rows import Ref, Row, Space
from tf_memory.model.standby import Standby
from tf_memory.model.times import KEEP, Clock, Extend, system_clock
from tf_memory.sealing.master_key import MasterKey

__version__ = "0.2.0"

__all__ = [
    "KEEP",
    "Address",
    "BusyError",
    "Catalog",
    "Change",
    "Changeset",
    "ClosedError",
    "ConflictError",
    "CorruptError",
    "Count",
    "Detail",
    "Entry",
    "Event",
    "EventKind",
    "ExpiredError",
    "Extend",
    "GetResult",
    "Glob",
    "HostRunningError",
    "InexactWarning",
    "InputError",
    "Journal",
    "JournalEntry",
    "LaterWrite",
    "LimitError",
    "ListResult",
    "Listing",
    "Lock",
    "LockHeldError",
    "LockInfo",
    "LockLostError",
    "MasterKey",
    "MasterKeyError",
    "MissingKeyError",
    "NewerFormatError",
    "NotFoundError",
    "Operator",
    "Order",
    "Progress",
    "ReadOnlyError",
    "Receipt",
    "Records",
    "Ref",
    "Report",
    "Row",
    "Run",
    "RunningHost",
    "Selection",
    "SetResult",
    "Space",
    "Standby",
    "StandbyError",
    "State",
    "StorageError",
    "StorageProvider",
    "Store",
    "StoreError",
    "Summary",
    "Tenant",
    "TooLargeError",
    "Transaction",
    "Trouble",
    "UnknownOutcomeError",
    "UnreachableError",
    "UnsupportedError",
    "View",
    "Workflow",
    "WorkflowMemory",
    "compacting_helps",
    "namespace_of",
    "open",
    "parse_number",
]

_TOOLS = (
    "cautions",
    "doctor",
    "editing",
    "encryption",
    "erasing",
    "find",
    "masking",
    "past",
    "retention",
    "standby",
    "sync",
    "transcripts",
    "transfer",
)


@checked
def open(
    location: str | os.PathLike[str] | StoreChoice | None = None,
    *,
    read_only: bool = False,
    durable: bool = True,
    clock: Clock = system_clock,
    timeout: float = 5.0,
    live: bool = False,
    writable: bool = False,
    at: datetime | None = None,
    recording: str | os.PathLike[str] | None = None,
    master_key: str | MasterKey | Literal[False] | None = None,
) -> Store:
    """A store. It is not read or created until it is used.

    `location` is a SQLite file, a folder of tenants, or a `memory://`, `postgresql://` or
    `s3://` URL. With none it is TF_MEMORY_STORE, else `storage.url` in triggerfish.yaml, else
    Triggerfish's database; see `config.choose_store`, whose result it takes too. The folder of a
    backup is a read-only store. `@NAME` is a store of the user's own file, and `writable` lifts
    the read-only default that it may have there.
    `durable=False` risks the last commits before a power cut for speed. `timeout` is how many
    seconds to wait for a lock or a server. With `live`, writes go ahead beside a running
    Triggerfish, which can fail on our lock.

    With `at` it is the store as it was then; see `Store.at`. `recording` is the folder of the
    store's recording, by default TF_MEMORY_RECORDING, else one in the user's state folder.

    `master_key` opens an encrypted store, and has a new one encrypted: `keychain:NAME`,
    `file:PATH`, `env:VARIABLE` or `command:LINE`, by default TF_MEMORY_MASTER_KEY. If it is missing
    or wrong, every call raises MasterKeyError. So it does for a plain store, unless it is the key
    of that store's encrypted recording. False gives none, whatever the variable or a name says.

    Raises InputError for what is no location, and UnsupportedError if its extra is not installed.
    """
    if not 0 <= timeout < float("inf"):
        raise InputError(f"The timeout {quoted(timeout)} is not a number of seconds", "Try 5.")
    choice = with_recording(choose_store(location), recording)
    key = None if master_key is False else master_key_of(choice, master_key)
    if at is not None:
        present = open(
            choice, read_only=True, clock=clock, timeout=timeout, master_key=key or False
        )
        return only_at(present, at)
    guarded = choice.read_only and not writable
    options = Options(read_only or guarded, durable, timeout, has_key=key is not None)
    backend: Backend
    if is_backup(choice.location):
        from tf_memory.transfer.backup_store import BackupBackend

        backend = BackupBackend(choice.location, options)
    else:
        backend = create_backend(choice.location, options)
        if guarded and not read_only:
            backend.frozen = (
                f"That is the default of @{choice.name}. To change it, add writable=True."
            )
    if key is not None:
        from tf_memory.backends.encrypted import encrypted

        backend = encrypted(backend, key, _opens_a_recording(key, choice))
    return Store(backend, read_only=read_only or guarded, clock=clock, live=live, choice=choice)


def _opens_a_recording(key: MasterKey, choice: StoreChoice) -> Callable[[str], Awaitable[bool]]:
    known = set[str]()

    async def ask(origin: str) -> bool:
        from tf_memory.recording.encryption import opens_one  # which an encrypted store can skip

        if origin not in known and await opens_one(key, origin, choice.recording):
            known.add(origin)
        return origin in known

    return ask


if TYPE_CHECKING:
    from tf_memory import sync as sync
else:  # a type checker would take this to accept any name

    def __getattr__(name: str) -> ModuleType:
        """The tools are imported when they are first used, which keeps a program's start short."""
        if name not in _TOOLS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module(f"{__name__}.{name}")
