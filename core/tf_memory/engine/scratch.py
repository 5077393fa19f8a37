"""Lists of keys that may not fit in memory: selections, plans, and rows on their way in."""

import contextlib
import sqlite3
import weakref
from collections.abc import Generator, Iterable, Iterator
from itertools import count
from typing import Any, Self, TypeAlias

from tf_memory.backends import forks
from tf_memory.backends.forks import this_thread
from tf_memory.model.errors import StorageError, UnsupportedError
from tf_memory.model.rows import EVERY_SPACE, Ref, Scope, new_tuple, to_bytes, to_text
from tf_memory.sealing.temporary import pack, unpack

Fields: TypeAlias = tuple[Any, ...]
"""What a list holds for a key: a plain tuple of text, bytes, numbers, None and such tuples."""

_CACHE_PAGES = 4000
_SCHEMA = f"""
    PRAGMA page_size = 4096;
    PRAGMA journal_mode = OFF;
    PRAGMA cache_size = {_CACHE_PAGES};
    CREATE TABLE rows (list, space, workflow, key, grp, rank, fields,
        UNIQUE (list, space, workflow, key));
    CREATE INDEX grouped ON rows (list, grp, rank DESC) WHERE grp IS NOT NULL;
    BEGIN;"""
_ADD = "INSERT OR IGNORE INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)"
_AT = "list = ? AND space = ? AND workflow = ? AND key = ?"
_IN_KEY_ORDER = "ORDER BY rows.space, rows.workflow, rows.key"
_BESIDE = """LEFT JOIN rows AS other ON other.list = {:d} AND other.space = rows.space
    AND other.workflow = rows.workflow AND other.key = rows.key"""


class Scratch:
    """A temporary database. SQLite keeps it private and unlinked, so even a kill leaves nothing."""

    def __init__(self) -> None:
        self.numbers = count()
        self.failed = False
        """It has no journal, so after an error what it holds cannot be trusted."""
        self._is_parents = False
        with this_thread.no_fork:
            self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
            self.close = weakref.finalize(self, _close, self._db)
            self.close.atexit = False  # a watch on another thread may still be using it
            self._db.executescript(_SCHEMA)
            _every_scratch.add(self)

    def new_list(self) -> "KeyList":
        return KeyList(self, next(self.numbers))

    def change(self, sql: str, arguments: Iterable[tuple[Any, ...]]) -> int:
        try:
            with this_thread.no_fork:
                return self._own_db().executemany(sql, arguments).rowcount
        except sqlite3.Error as error:
            self.failed = True
            raise _explain(error) from error

    def select(
        self, sql: str, arguments: tuple[Any, ...], at_once: int = 1
    ) -> Generator[Any, None, None]:
        """It fetches rows `at_once`, which is quicker where they are known to be small."""
        cursor = None
        try:
            with this_thread.no_fork:
                cursor = self._own_db().execute(sql, arguments)
            while True:
                with this_thread.no_fork:
                    self._own_db()
                    if not (rows := cursor.fetchmany(at_once)):
                        return
                yield from rows
        except sqlite3.Error as error:
            self.failed = True
            raise _explain(error) from error
        finally:
            with this_thread.no_fork:
                del cursor  # not close(), which fails once the database is closed

    def note_fork(self) -> None:
        """What fits in the cache is the child's own copy. The file of a larger one is shared."""
        with contextlib.suppress(sqlite3.ProgrammingError):  # it is closed
            if not self._is_parents:
                (pages,) = self._db.execute("PRAGMA page_count").fetchone()
                self._is_parents = pages > _CACHE_PAGES * 3 // 4

    def _own_db(self) -> sqlite3.Connection:
        if self._is_parents:
            raise UnsupportedError(
                "This selection or plan was made before a fork, and is too large to be inherited",
                "Make it in the process that uses it.",
            )
        return self._db


class HoldsScratch:
    """A plan whose keys wait in a temporary file, which `with` frees."""

    _scratch: Scratch

    def close(self) -> None:
        """Free the temporary file."""
        self._scratch.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _close(db: sqlite3.Connection) -> None:
    with this_thread.no_fork:
        db.close()


def _note_fork(inherited: list[Scratch]) -> None:
    for scratch in inherited:
        scratch.note_fork()


_every_scratch: weakref.WeakSet[Scratch] = weakref.WeakSet()
forks.in_child(_every_scratch, _note_fork)


class KeyList:
    """One tenant's keys, each with its fields, in key order: workflows' first, then records."""

    def __init__(self, scratch: Scratch, number: int) -> None:
        self._scratch = scratch
        self.number = number
        self._length = 0

    def add(self, ref: Ref, fields: Fields, group: str | None = None, rank: int = 0) -> bool:
        """False, and nothing changes, if the key is in the list already."""
        return self._add([(*self._place(ref), group, rank, pack(fields))]) == 1

    def extend(self, rows: Iterable[tuple[Ref, Fields]]) -> None:
        self._add((*self._place(ref), None, 0, pack(fields)) for ref, fields in rows)

    def extend_groups(self, rows: Iterable[tuple[Ref, Fields, str | None, int]]) -> None:
        """Each row has the arguments of `add`."""
        self._add([(self.number, *place_of(r), group, rank, pack(f)) for r, f, group, rank in rows])

    def get(self, ref: Ref) -> Fields | None:
        found = list(self._scratch.select(f"SELECT fields FROM rows WHERE {_AT}", self._place(ref)))
        return unpack(found[0][0]) if found else None

    def discard(self, ref: Ref) -> None:
        self._length -= self._scratch.change(f"DELETE FROM rows WHERE {_AT}", [self._place(ref)])

    def items(self, scope: Scope | None = None) -> Iterator[tuple[Ref, Fields]]:
        return ((ref, fields) for ref, fields, _ in self._select(scope))

    def beside(
        self, other: "KeyList", scope: Scope | None = None
    ) -> Iterator[tuple[Ref, Fields, Fields | None]]:
        """As `items`, each with what the other list holds for its key."""
        return self._select(scope, other)

    def missing_from(
        self, other: "KeyList", scope: Scope | None = None
    ) -> Iterator[tuple[Ref, Fields]]:
        found = self._select(scope, other, f"AND other.list IS NULL {_IN_KEY_ORDER}")
        return ((ref, fields) for ref, fields, _ in found)

    def by_group(self) -> Iterator[tuple[Ref, Fields]]:
        """As `items`, but the keys in no group come first, then each group from its top rank."""
        for end in (
            f"AND grp IS NULL {_IN_KEY_ORDER}",
            "AND grp IS NOT NULL ORDER BY grp, rank DESC, rowid",
        ):
            sql = f"SELECT space, workflow, key, fields FROM rows WHERE list = ? {end}"
            for space, workflow, key, fields in self._scratch.select(sql, (self.number,), 100):
                yield ref_at(space, workflow, key), unpack(fields)

    def workflows(self) -> list[str]:
        sql = "SELECT DISTINCT workflow FROM rows WHERE list = ? AND space = 0"
        return [to_text(id) for (id,) in self._scratch.select(sql, (self.number,))]

    def __len__(self) -> int:
        return self._length

    def _add(self, rows: Iterable[tuple[Any, ...]]) -> int:
        added = self._scratch.change(_ADD, rows)
        self._length += added
        return added

    def _select(
        self, scope: Scope | None, other: "KeyList | None" = None, end: str = _IN_KEY_ORDER
    ) -> Iterator[tuple[Ref, Fields, Fields | None]]:
        known = 1 if scope is None else 3 if isinstance(scope, str) else 2
        where = " AND ".join(f"rows.{name} = ?" for name in ("list", "space", "workflow")[:known])
        theirs, join = (
            ("NULL", "") if other is None else ("other.fields", _BESIDE.format(other.number))
        )
        sql = f"SELECT rows.space, rows.workflow, rows.key, rows.fields, {theirs} FROM rows {join}"
        for space, workflow, key, fields, others in self._scratch.select(
            f"{sql} WHERE {where} {end}", self._place(Ref(scope or "", ""))[:known]
        ):
            ref = ref_at(space, workflow, key)
            yield ref, unpack(fields), None if others is None else unpack(others)

    def _place(self, ref: Ref) -> tuple[int, int, bytes, bytes]:
        return self.number, *place_of(ref)


class Spool:
    """Blocks that are put aside and fetched by their number. `with` frees the temporary file."""

    def __init__(self) -> None:
        self._scratch: Scratch | None = None
        self._blocks: KeyList

    def put(self, block: Fields) -> int:
        if self._scratch is None:
            self._scratch = Scratch()
            self._blocks = self._scratch.new_list()
        self._blocks.add(Ref("", str(number := len(self._blocks))), block)
        return number

    def get(self, number: int) -> Fields:
        return self._blocks.get(Ref("", str(number))) or ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._scratch is not None:
            self._scratch.close()


def place_of(ref: Ref) -> tuple[int, bytes, bytes]:
    """A key's space, workflow and name, as columns that sort in key order."""
    scope, key = ref
    if isinstance(scope, str):
        return 0, to_bytes(scope), to_bytes(key)
    return EVERY_SPACE.index(scope), b"", to_bytes(key)


def ref_at(space: int, workflow: bytes, key: bytes) -> Ref:
    ref: Ref = new_tuple(Ref, (EVERY_SPACE[space] if space else to_text(workflow), to_text(key)))
    return ref


def _explain(error: sqlite3.Error) -> StorageError:
    return StorageError(
        f"Cannot hold the keys in a temporary file: {error}",
        "Point TMPDIR at a folder with room for them.",
    )
