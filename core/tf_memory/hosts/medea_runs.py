"""Reading Medea's `runs`, which can be gigabytes.

A row has each step's output ahead of its times, so a scan of the table reads nearly the whole file.
There is an index on `workflow_id`, on `status` and on `started_at`, each alone. All that they have
in common is the rowid, and Medea adds its runs in the order in which they start.
"""

import bisect
import contextlib
import sqlite3
from collections import defaultdict
from typing import Any, TypeAlias

from tf_memory.model.catalog import Run
from tf_memory.model.errors import InputError
from tf_memory.model.limits import MAX_TIME_MS
from tf_memory.model.rows import to_bytes, to_text
from tf_memory.model.times import parse_time, to_iso, to_ms

_ACTIVE = "('pending', 'running', 'recovering', 'paused')"
_ITS = "workflow_id = CAST(:workflow AS TEXT)"
_SELECT = """SELECT runs.rowid, CAST(status AS TEXT), CAST(started_at AS TEXT), CAST({} AS TEXT)
    FROM runs"""
_NEAR_RUNS = 1000
"""So many runs of all workflows are searched in the index of times, where no row need be read."""
_FEW_RUNS = 200
_ACTIVE_READ = 10
_INDEXES = """
    SELECT first.name, list.name
    FROM pragma_index_list('runs') AS list, pragma_index_info(list.name) AS first
    WHERE first.seqno = 0 AND NOT list.partial
    ORDER BY (SELECT count(*) FROM pragma_index_info(list.name)) DESC"""

_Found: TypeAlias = list[tuple[int, str, str | None, str | None]]
"""The rowid, status, start and id of runs, the latest first."""


class RunTable:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        has_id = self._rows("SELECT 1 FROM pragma_table_info('runs') WHERE name = 'id'")
        self._select = _SELECT.format("id" if has_id else "NULL")
        self._near_runs: dict[str, Any] = {}
        # Named, as SQLite would rather look a rowid up in the table than in an index.
        self._by = {
            column: 'INDEXED BY "{}"'.format(index.replace('"', '""'))
            for column, index in db.execute(_INDEXES).fetchall()
        }

    def workflows(self) -> list[str]:
        sql = "SELECT DISTINCT CAST(workflow_id AS TEXT) FROM runs WHERE workflow_id NOT NULL"
        return [workflow for (workflow,) in self._rows(sql)]

    def active(self) -> dict[str, list[Run]]:
        """By workflow. Of a long queue, only both ends."""
        rowids = defaultdict(list)
        sql = f"SELECT rowid, CAST(workflow_id AS TEXT) FROM runs WHERE status IN {_ACTIVE}"
        for rowid, workflow in sorted(self._rows(sql), reverse=True):
            rowids[workflow].append(rowid)
        for found in rowids.values():
            del found[_ACTIVE_READ:-_ACTIVE_READ]
        return {
            workflow: [
                Run(status, True, read_time(start), None, id)
                for rowid in found
                for _, status, start, id in self._rows(
                    f"{self._select} WHERE rowid = :id", id=rowid
                )
            ]
            for workflow, found in rowids.items()
        }

    def ended(self, workflow: str, before: int | None, limit: int) -> list[Run]:
        """The last that started by that time, latest first."""
        edge = to_iso(MAX_TIME_MS if before is None else before)
        runs: list[Run] = []
        for rowid, status, start, id in self._find(to_bytes(workflow), edge, limit):
            ends = []
            if all(run.status != status for run in runs):
                ends = self._rows("SELECT ended_at FROM runs WHERE rowid = :id", id=rowid)
            times = read_time(start), read_time(ends and ends[0][0])
            runs.append(Run(status, False, *times, id))
        return runs

    def _find(self, workflow: bytes, edge: str, limit: int) -> _Found:
        if not {"workflow_id", "started_at"} <= self._by.keys():
            return self._latest(f"WHERE {_ITS}", workflow, "", edge, limit)
        [(first, last)] = self._rows(
            f"SELECT (SELECT min(rowid) FROM runs WHERE {_ITS}),"
            f" (SELECT max(rowid) FROM runs WHERE {_ITS})",
            workflow=workflow,
        )
        if first is None:
            return []
        by_time, its = self._by["started_at"], f"runs AS its {self._by['workflow_id']} WHERE {_ITS}"
        near, since, low, high = self._near(edge)
        if not near:
            return []
        its_near = f"SELECT its.rowid FROM {its} AND its.rowid BETWEEN {low:d} AND {high:d}"
        source = f"{by_time} WHERE +runs.rowid IN ({its_near})"
        found = self._latest(source, workflow, since, edge, limit)
        if len(found) == limit or near < _NEAR_RUNS:
            return found
        in_order = self._by_rowid(workflow, range(first, last + 1), edge, limit)
        if in_order is not None and set(found) <= set(in_order):
            return in_order
        many = f"SELECT 1 FROM runs WHERE {_ITS} LIMIT 1 OFFSET {_FEW_RUNS}"
        if not self._rows(many, workflow=workflow):
            return self._latest(
                f"{self._by['workflow_id']} WHERE {_ITS}", workflow, "", edge, limit
            )
        walk = f"{by_time} WHERE EXISTS (SELECT 1 FROM {its} AND its.rowid = runs.rowid)"
        return self._latest(walk, workflow, "", edge, limit)  # longer, but through indexes alone

    def _near(self, edge: str) -> Any:
        """Of all workflows' last runs: their count, first start, and least and greatest rowid."""
        if edge not in self._near_runs:
            [self._near_runs[edge]] = self._rows(
                "SELECT count(*), min(started_at), min(id), max(id) FROM ("
                " SELECT started_at, rowid AS id FROM runs WHERE started_at BETWEEN '' AND :edge"
                f" ORDER BY started_at DESC LIMIT {_NEAR_RUNS})",
                edge=edge,
            )
        return self._near_runs[edge]

    def _latest(self, source: str, workflow: bytes, start: str, edge: str, limit: int) -> _Found:
        return self._rows(
            f"{self._select} {source} AND started_at BETWEEN :start AND :edge"
            f" AND +status NOT IN {_ACTIVE} ORDER BY started_at DESC LIMIT {limit:d}",
            workflow=workflow,
            start=start,
            edge=edge,
        )

    def _by_rowid(self, workflow: bytes, rowids: range, edge: str, limit: int) -> _Found | None:
        """A binary search. None if the rows that it meets are in no order of time, either way."""
        met: dict[int, str] = {}

        def back_from(rowid: int, limit: int) -> _Found:
            side, order = ("<=", "DESC") if rowids.step > 0 else (">=", "ASC")
            found = self._rows(
                f"{self._select} {self._by['workflow_id']} WHERE {_ITS} AND rowid {side} :id"
                f" AND +status NOT IN {_ACTIVE} ORDER BY rowid {order} LIMIT {limit:d}",
                workflow=workflow,
                id=rowid,
            )
            met.update((id, start or "") for id, _, start, _ in found)
            return found

        def start_of(rowid: int) -> str:
            return next((start or "" for _, _, start, _ in back_from(rowid, 1)), "")

        if start_of(rowids[0]) > start_of(rowids[-1]):  # as after an import of the latest first
            rowids = rowids[::-1]
        begun = bisect.bisect(rowids, edge, key=start_of)
        found = back_from(rowids[begun - 1], limit) if begun else []
        starts = [met[rowid] for rowid in sorted(met, reverse=rowids.step < 0)]
        return found if starts == sorted(starts) else None

    def _rows(self, sql: str, **arguments: object) -> list[Any]:
        return self._db.execute(sql, arguments).fetchall()


def read_time(stored: object) -> int | None:
    if isinstance(stored, str | bytes):
        with contextlib.suppress(InputError):
            return to_ms(parse_time(to_text(stored)))
    return None
