"""The state that workflows and agents keep between runs.

Applications need `open` and the names here. The operator's larger tools are in the public modules
`config`, `doctor`, `find`, `retention`, `transfer` and their like; see docs/library.md.
"""

from tf_memory.backends.protocol import Catalog, Run
from tf_memory.backends.query import Count, Order
from tf_memory.browsing import Address, Entry, State, Summary, View, Workflow, namespace_of
from tf_memory.bulk import Progress, Report
from tf_memory.counters import parse_number
from tf_memory.errors import (
    BusyError,
    ClosedError,
    ConflictError,
    CorruptError,
    ExpiredError,
    HostRunningError,
    InputError,
    MissingKeyError,
    NewerFormatError,
    NotFoundError,
    ReadOnlyError,
    StorageError,
    StoreError,
    TooLargeError,
    UnknownOutcomeError,
    UnreachableError,
    UnsupportedError,
)
from tf_memory.globs import Glob
from tf_memory.journal.format import Change, Detail, JournalEntry
from tf_memory.journal.history import Journal
from tf_memory.memory import WorkflowMemory
from tf_memory.operator import Operator, Receipt
from tf_memory.records import Records, StorageProvider
from tf_memory.results import GetResult, ListResult, SetResult
from tf_memory.rows import Ref, Row, Space
from tf_memory.selection import Selection
from tf_memory.store import Store, open
from tf_memory.tenant import Tenant
from tf_memory.times import KEEP
from tf_memory.transaction import Transaction

__all__ = [
    "KEEP",
    "Address",
    "BusyError",
    "Catalog",
    "Change",
    "ClosedError",
    "ConflictError",
    "CorruptError",
    "Count",
    "Detail",
    "Entry",
    "ExpiredError",
    "GetResult",
    "Glob",
    "HostRunningError",
    "InputError",
    "Journal",
    "JournalEntry",
    "ListResult",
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
    "Selection",
    "SetResult",
    "Space",
    "State",
    "StorageError",
    "StorageProvider",
    "Store",
    "StoreError",
    "Summary",
    "Tenant",
    "TooLargeError",
    "Transaction",
    "UnknownOutcomeError",
    "UnreachableError",
    "UnsupportedError",
    "View",
    "Workflow",
    "WorkflowMemory",
    "namespace_of",
    "open",
    "parse_number",
]
