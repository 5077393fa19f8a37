"""When a busy writer leaves the write lock to other processes that may be waiting for it.

A waiting program cannot be seen: SQLite's busy handler holds nothing while it sleeps. It tries
again after 1, 3, 8, 18, 33, 53, 78 and 103 ms (`sqliteDefaultBusyCallback`). So it has the lock
by 78 ms if, before that, the lock stays free for longer than its longest sleep.

Busy writers therefore rest at the end of each round. Rounds go by the system's monotonic clock,
so that all of our threads and processes rest at the same time without a word between them.
"""

import sqlite3
from collections.abc import Callable
from time import monotonic
from typing import Any, TypeVar

T = TypeVar("T")

_ROUND, _REST = 0.090, 0.029
_LONGEST_SLEEP = 0.026
_LIGHT_USE = 0.010
"""Who wants the lock for no more of a round is in nobody's way, and is never delayed."""
_REFUSAL = 0.003
"""A try that found the lock taken counts as the pause before the next."""
_FOR_OUR_OWN = 0.006
"""Our other processes try more often. Only a writer that had most of the round rests for them."""
_ALONE_KNOWN = 0.005


class Turns:
    """For one file. Threads share it with no lock: a lost update only misjudges one round."""

    def __init__(self, has_host: Callable[[], bool], has_company: Callable[[], bool]) -> None:
        self._has_host = has_host
        """Whether a program that is not ours may be using the file."""
        self._has_company = has_company
        """Whether any other process may."""
        self._round_ends = self._look_at = self._resume_at = 0.0
        self._held = self._refused = self._last_hold = self._last_try = 0.0

    def rest(self) -> float:
        """The seconds to wait before a try for the lock."""
        now = monotonic()
        if now + self._last_hold < self._look_at:
            return 0
        if now >= self._resume_at:
            self._resume_at = self._end_of_rest()
        if now < self._resume_at:
            return self._resume_at - now
        if now >= self._round_ends:
            self._round_ends = now - now % _ROUND + _ROUND
            self._held = self._refused = 0.0
        self._look_at = max(self._round_ends - _REST, min(now + _ALONE_KNOWN, self._round_ends))
        return 0

    def hold(self, transaction: Callable[..., T], *arguments: Any) -> T:
        """Run something that takes the lock."""
        started = monotonic()
        try:
            return transaction(*arguments)
        except sqlite3.OperationalError:
            self._refused += _REFUSAL
            raise
        finally:
            self._last_try = now = monotonic()
            self._last_hold = now - started
            self._held += now - started

    def _end_of_rest(self) -> float:
        end = 0.0
        if self._held + self._refused > _LIGHT_USE and self._has_host():
            end = max(self._round_ends, self._last_try + _LONGEST_SLEEP)
        if self._held > _ROUND / 2 and self._has_company():
            end = max(end, self._last_try) + _FOR_OUR_OWN
            self._held = _LIGHT_USE  # once in a round
        return end
