"""What a workflow's keys say about its life: how many there are, and which were written last."""

import bisect
import re
from operator import itemgetter
from typing import NamedTuple

from tf_memory.api.browsing import Entry
from tf_memory.api.tenant import Tenant
from tf_memory.doctor.findings import no_key
from tf_memory.model.columns import Columns
from tf_memory.model.locks import PREFIX, value_of
from tf_memory.model.query import Count
from tf_memory.model.times import SECOND

_NEWEST_KEPT = 8
_JOURNAL_AHEAD = 10 * SECOND
"""On S3, and in bulk work, a row is written a little after its entry in the journal."""
_OF_ATTEMPTS = re.compile(
    r"retr[iy]|attempt|error|fail|skip|heartbeat|last.?(run|start|check|tick)", re.IGNORECASE
)


class _Write(NamedTuple):
    at: int
    key: str
    is_lock: bool


class Activity:
    """Of one workflow. `note` all its rows, then ask. It holds no value."""

    def __init__(self, tenant: Tenant, workflow: str, now: int) -> None:
        self._tenant, self._workflow, self._now = tenant, workflow, now
        self._total = self._expired = 0
        self._newest: list[_Write] = []
        """Oldest first."""
        self._newest_live: tuple[int, str] | None = None
        self._own: dict[str, bool] = {}

    def note(self, rows: Columns) -> None:
        now, newest = self._now, self._newest
        times = [at or 0 for at in rows.updated]
        live = [n for n, at in enumerate(rows.expires) if at is None or at > now]
        self._total += len(times)
        self._expired += len(times) - len(live)
        least = min(sorted(times)[-_NEWEST_KEPT:], default=0)
        if len(newest) == _NEWEST_KEPT:
            least = max(least, newest[0].at + 1)
        for number in [n for n, at in enumerate(times) if at >= least]:
            if len(newest) < _NEWEST_KEPT or times[number] > newest[0].at:
                key = rows.keys[number]
                lock = key.startswith(PREFIX) and value_of(rows.ref(number), rows.row(number))
                bisect.insort(newest, _Write(times[number], key, bool(lock)), key=itemgetter(0))
                del newest[:-_NEWEST_KEPT]
        if live:
            number = max(live, key=times.__getitem__)
            if self._newest_live is None or times[number] > self._newest_live[0]:
                self._newest_live = times[number], rows.keys[number]

    @property
    def count(self) -> Count:
        return Count(self._total, self._expired)

    @property
    def last_write(self) -> int | None:
        return self._newest[-1].at if self._newest else None

    async def last_written(self) -> Entry:
        """The whole entry that stands for the workflow in a finding."""
        newest = self._newest_live
        entry = newest and await self._tenant.entry(self._workflow, newest[1])
        return entry or no_key(self._tenant.name, self._workflow)

    async def own_write_after(self, instant: int, *, of_progress: bool = False) -> int | None:
        """The time of its last write that is no operator's, if that is later.

        A workflow that is blocked still counts attempts and takes locks; `of_progress` omits those.
        """
        for at, key, is_lock in reversed(self._newest):
            if at <= instant:
                break
            is_attempt = is_lock or _OF_ATTEMPTS.search(key)
            if not (of_progress and is_attempt) and await self._is_own(key, at):
                return at
        return None

    async def _is_own(self, key: str, at: int) -> bool:
        if key not in self._own:
            self._own[key] = True
            async for given, change in self._tenant.journal.of_key(self._workflow, key):
                if given.at <= at and not change.is_remark:
                    self._own[key] = given.action == "write" or at - given.at > _JOURNAL_AHEAD
                    break
        return self._own[key]
