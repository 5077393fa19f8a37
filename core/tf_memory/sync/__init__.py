"""The same store with blocking calls, for scripts, threads and forking servers.

Results, errors and the other types are those of `tf_memory`. See docs/reference/library.md.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec

import tf_memory
from tf_memory.sync.memory import Records, WorkflowMemory
from tf_memory.sync.store import Journal, Store, Tenant
from tf_memory.sync.transaction import Lock, Transaction

__all__ = ["Journal", "Lock", "Records", "Store", "Tenant", "Transaction", "WorkflowMemory", "open"]

P = ParamSpec("P")


def _blocking(open_async: Callable[P, tf_memory.Store]) -> Callable[P, Store]:
    def open(*arguments: P.args, **named: P.kwargs) -> Store:
        return Store(open_async(*arguments, **named))

    return functools.update_wrapper(open, open_async)


open = _blocking(tf_memory.open)
