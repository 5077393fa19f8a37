"""Commits that the callers of the blocking API make on their own threads, where the backend can.

Threads that wait share a commit, as tasks do: the first in line commits for all behind it. Each
wakes the next as it leaves, so busy threads are back in line before the next commit starts. The
main thread commits only for itself, as Ctrl-C there must not leave the others in doubt.
"""

import threading
from typing import Any, Final

from tf_memory.engine.committer import Committer
from tf_memory.engine.operations import Operation
from tf_memory.model.errors import UnknownOutcomeError

NOT_HERE: Final = object()
"""Nothing was changed: the operation must be queued on the event loop."""

_MOST_ROWS = 16
_UNDECIDED = object()


class _Waiter:
    __slots__ = ("operation", "outcome", "woken")

    def __init__(self, operation: Operation[Any]) -> None:
        self.operation = operation
        self.outcome: object = _UNDECIDED
        self.woken = threading.Lock()
        self.woken.acquire()


class ThreadCommits:
    """Those of one store in one process."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._lines: dict[str, dict[int, _Waiter]] = {}
        """For each tenant, by thread and in the order of arrival."""

    def commit(self, committer: Committer, tenant: str, operation: Operation[Any]) -> object:
        """Gives the operation's result, the error that it raised, or NOT_HERE."""
        if len(operation.refs) > _MOST_ROWS or operation.prefixes or operation.unindexed:
            return NOT_HERE
        if (thread := threading.get_ident()) == threading.main_thread().ident:
            outcomes = committer.commit_from_thread(tenant, [operation])
            return NOT_HERE if outcomes is None else outcomes[0]
        waiter = _Waiter(operation)
        with self._lock:
            line = self._lines.setdefault(tenant, {})
            # The thread is in line already if a finalizer writes in the midst of its commit.
            if line.setdefault(thread, waiter) is not waiter:
                return NOT_HERE
            is_first = len(line) == 1
        try:
            if not is_first:
                waiter.woken.acquire()
            if waiter.outcome is _UNDECIDED:
                _commit_together(committer, tenant, [*line.values()])
        finally:
            with self._lock:
                del line[thread]
                if line:
                    next(iter(line.values())).woken.release()
                else:
                    del self._lines[tenant]
        return waiter.outcome


def _commit_together(committer: Committer, tenant: str, waiters: list[_Waiter]) -> None:
    try:
        outcomes = committer.commit_from_thread(tenant, [each.operation for each in waiters])
    except BaseException:
        for waiter in waiters:
            waiter.outcome = UnknownOutcomeError("The thread that was committing this write failed")
        raise
    for waiter, outcome in zip(waiters, outcomes or [NOT_HERE] * len(waiters), strict=True):
        waiter.outcome = outcome
