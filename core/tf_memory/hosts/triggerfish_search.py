"""Triggerfish mirrors its `memory:` records in two search tables, and searches only those."""

import re
import sqlite3
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Final, TypeAlias

from tf_memory.model.rows import Ref, Row, Rows, Space, is_unicode, to_text
from tf_memory.model.values import load_as_javascript

_KEY = re.compile(r"memory:(.+?):(PUBLIC|INTERNAL|CONFIDENTIAL|RESTRICTED):(.*)", re.DOTALL)
_SCHEMA = (
    "CREATE VIRTUAL TABLE IF NOT EXISTS memory_fts USING"
    " fts5(agent_id, classification, key, content, tags, tokenize='porter unicode61')",
    "CREATE TABLE IF NOT EXISTS memory_meta (agent_id TEXT NOT NULL, classification TEXT NOT NULL,"
    " key TEXT NOT NULL, record_json TEXT NOT NULL, PRIMARY KEY (agent_id, classification, key))",
)
_SAME_MEMORY = "agent_id = ? AND classification = ? AND key = ?"
_HAS_A_WORD = re.compile(r"[^\0A-Za-z0-9]*+[A-Za-z0-9][^\0]*+")

Memories: TypeAlias = dict[Ref, tuple[str, ...]]
"""The agent, level and name of each."""

Unindexed: TypeAlias = Mapping[Ref, bool]
"""True for a record that is to have no search rows, False for one that is to have them."""

AS_THEY_ARE: Final[Unindexed] = MappingProxyType({})


class SearchIndex:
    """Keeps the search rows in step with the memories of one transaction."""

    TABLES: Final = {"memory_meta": "record_json", "memory_fts": "content || char(10) || tags"}
    """Each with what it holds of a memory."""

    def __init__(self, db: sqlite3.Connection, rows: Rows, memories: Memories) -> None:
        self._db = db
        tables = "SELECT count(*) FROM sqlite_master WHERE name IN ('memory_meta', 'memory_fts')"
        self.exists = db.execute(tables).fetchall() == [(2,)]
        self._memories = memories
        indexed = f"SELECT 1 FROM memory_meta WHERE {_SAME_MEMORY}"
        self.unindexed = {
            ref
            for ref, memory in self._memories.items()
            if not (self.exists and db.execute(indexed, memory).fetchall())
            and (row := rows[ref]) is not None
            and _searchable_text(row)
        }
        """A scheduler session saves memories without search rows, and an edit must add none."""

    @staticmethod
    def among(refs: Iterable[Ref]) -> Memories:
        """The records that the index could mirror."""
        return {
            ref: found.groups()
            for ref in refs
            if ref.scope is Space.RECORDS and (found := _KEY.match(ref.key)) and is_unicode(ref.key)
        }

    @classmethod
    def copies(cls, db: sqlite3.Connection, table: str, rowids: str) -> list[tuple[Ref, Row]]:
        """Rows of one of its `TABLES`, under their memories' keys. They can outlive the record."""
        key = "'memory:' || agent_id || ':' || classification || ':' || key"
        found = db.execute(f"SELECT {key}, {cls.TABLES[table]} FROM {table} WHERE {rowids}")
        return [(Ref(Space.RECORDS, key), Row(text or "")) for key, text in found if key]

    @staticmethod
    def rebuild(db: sqlite3.Connection) -> None:
        """A delete only marks a memory's words. This makes the index anew, without them."""
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'memory_fts'").fetchall():
            db.execute("INSERT INTO memory_fts (memory_fts) VALUES ('rebuild')")

    def follow(self, writes: Rows, unindexed: Unindexed) -> None:
        """Triggerfish never builds its index from the records, so a file with none is given one.

        That takes a memory that is put back, or one in Triggerfish's whole form.
        """
        for ref, memory in self._memories.items():
            if ref not in writes:
                continue
            if self.exists:
                self._remove(memory)
            row = writes[ref]
            if row is None or unindexed.get(ref, ref in self.unindexed):
                continue
            text = _searchable_text(row)
            if text and (self.exists or ref in unindexed or _names_itself(row, memory)):
                self._add(memory, text, row)

    def _add(self, memory: tuple[str, ...], text: tuple[str, str], row: Row) -> None:
        for statement in () if self.exists else _SCHEMA:
            self._db.execute(statement)
        self.exists = True
        self._db.execute(
            "INSERT INTO memory_fts (agent_id, classification, key, content, tags)"
            " VALUES (?, ?, ?, ?, ?)",
            (*memory, *text),
        )
        self._db.execute(
            "INSERT INTO memory_meta (agent_id, classification, key, record_json)"
            " VALUES (?, ?, ?, ?)",
            (*memory, row.value),
        )

    def _remove(self, memory: tuple[str, ...]) -> None:
        self._db.execute(f"DELETE FROM memory_meta WHERE {_SAME_MEMORY}", memory)
        sql, name = f"DELETE FROM memory_fts WHERE {_SAME_MEMORY}", memory[2]
        if _HAS_A_WORD.fullmatch(name):
            # Without a MATCH, FTS5 reads every memory while we hold the lock.
            phrase = name.replace('"', '""')
            self._db.execute(f"{sql} AND memory_fts MATCH ?", (*memory, f'key : "{phrase}"'))
        else:
            self._db.execute(sql, memory)


def _names_itself(row: Row, memory: tuple[str, ...]) -> bool:
    record = load_as_javascript(to_text(row.value))
    return tuple(map(record.get, ("agentId", "classification", "key"))) == memory


def _searchable_text(row: Row) -> tuple[str, str] | None:
    """The content and tags of a memory; None if it is soft-deleted, or is none."""
    if not is_unicode(row.value):
        return None
    try:
        record = load_as_javascript(row.value)  # a search row that it refuses would fail searches
    except ValueError:
        return None
    if not isinstance(record, dict) or record.get("expired"):
        return None
    content, tags = record.get("content"), record.get("tags", [])
    if not isinstance(content, str) or not isinstance(tags, list):
        return None
    content, words = (
        text.encode(errors="replace").decode() for text in (content, " ".join(map(str, tags)))
    )
    return content, words
