"""What a host said of its workflows and their runs, as a recording keeps it."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any

from tf_memory.model.catalog import RECENT_RUNS, Catalog, Run
from tf_memory.model.query import NEVER
from tf_memory.model.rows import Row, to_bytes, to_text
from tf_memory.model.sealed import is_damaged
from tf_memory.recording import keys
from tf_memory.recording.timeline import time_of

# `over_by` is when a run was known to have ended, for one whose end the host did not give.
_END = f"coalesce(ended_at, over_by, {NEVER})"
_SELECT = f"SELECT status, active_status, started_at, ended_at, {_END}, id FROM runs"
_ITS = "tenant = ? AND workflow = ?"
_NOTE = f"""
    INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (tenant, workflow, started_at) DO UPDATE SET status = excluded.status,
        active_status = coalesce(excluded.active_status, active_status),
        ended_at = CASE WHEN excluded.active_status IS NULL
            THEN coalesce(excluded.ended_at, ended_at) END,
        over_by = CASE WHEN excluded.active_status IS NULL THEN coalesce(over_by, ?) END
    WHERE status <> excluded.status OR (excluded.ended_at NOT NULL AND ended_at IS NULL)
        OR (excluded.active_status NOT NULL AND {_END} < {NEVER})"""


def add(db: sqlite3.Connection, tenant: int, catalog: Catalog, now: int) -> None:
    about = {field.name: getattr(catalog, field.name) for field in fields(catalog)}
    del about["runs"], about["writable"]
    row = Row(json.dumps(about, sort_keys=True, default=sorted))
    keys.add(db, tenant, [(keys.CATALOG, row)], keys.Seen(now, now, False))
    active = set()
    for workflow, runs in catalog.runs.items():
        for run in runs:
            if run.started_at is not None:
                place = tenant, to_bytes(workflow), run.started_at
                state = (run.status, None, None) if run.active else (None, run.ended_at, place[2])
                db.execute(_NOTE, (*place, run.id, run.status, *state, now))
                active |= {place} if run.active else set()
    sql = f"SELECT tenant, workflow, started_at FROM runs WHERE tenant = ? AND {_END} = {NEVER}"
    db.executemany(
        f"UPDATE runs SET over_by = {now:d} WHERE {_ITS} AND started_at = ?",
        set(db.execute(sql, (tenant,)).fetchall()) - active,
    )


def at(db: sqlite3.Connection, tenant: int, position: int, *, runs: bool) -> Catalog:
    if (row := keys.held_at(db, tenant, keys.CATALOG, position)) is None or is_damaged(row.value):
        return Catalog(writable=False)
    about, time = json.loads(row.value), time_of(position)
    about["disabled"] = frozenset(about["disabled"])
    catalog = Catalog(writable=False, **about)
    if not runs:
        return catalog
    found = {}
    sql = "SELECT DISTINCT workflow FROM runs WHERE tenant = ?"
    for (workflow,) in db.execute(sql, (tenant,)).fetchall():
        going = f"{_SELECT} WHERE {_ITS} AND started_at <= ?3 AND {_END} > ?3"
        active = _runs(db.execute(f"{going} ORDER BY 3 DESC", (tenant, workflow, time)), time)
        if both := active + ended(db, tenant, to_text(workflow), time, time, RECENT_RUNS):
            found[to_text(workflow)] = both
    return replace(catalog, runs=found)


def ended(
    db: sqlite3.Connection, tenant: int, workflow: str, before: int, time: int, limit: int
) -> list[Run]:
    """The last runs that started by `before`, and had ended at that time."""
    sql = f"{_SELECT} WHERE {_ITS} AND started_at <= ? AND {_END} <= ? ORDER BY 3 DESC LIMIT ?"
    return _runs(db.execute(sql, (tenant, to_bytes(workflow), before, time, limit)), time)


def during(
    db: sqlite3.Connection, tenant: int, workflow: str, start: int, end: int, time: int
) -> list[Run]:
    """The latest runs that were active at some moment of an interval, as they were at a time."""
    last = (
        f"SELECT * FROM runs WHERE {_ITS} AND started_at <= ? ORDER BY 3 DESC LIMIT {RECENT_RUNS}"
    )
    sql = _SELECT.replace("FROM runs", f"FROM ({last}) WHERE {_END} >= ? ORDER BY 3 DESC")
    return _runs(db.execute(sql, (tenant, to_bytes(workflow), end, start)), time)


def age(db: sqlite3.Connection, start: int) -> None:
    """The last runs before the start stay, as the doctor judges a workflow by them."""
    db.execute(
        f"""DELETE FROM runs WHERE {_END} < ?1 AND (tenant, workflow, started_at) IN (
            SELECT tenant, workflow, started_at FROM (
                SELECT *, row_number() OVER (
                    PARTITION BY tenant, workflow ORDER BY started_at DESC) AS later
                FROM runs WHERE {_END} < ?1)
            WHERE later > {RECENT_RUNS})""",
        (time_of(start),),
    )


def _runs(rows: Iterable[Any], time: int) -> list[Run]:
    return [
        Run(active_status or "running", True, started_at, None, id)
        if end > time
        else Run(status, False, started_at, ended_at, id)
        for status, active_status, started_at, ended_at, end, id in rows
    ]
