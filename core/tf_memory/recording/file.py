"""A recording's SQLite file. docs/formats.md describes it; changing it needs a new version.

It has a rollback journal and no WAL, so that what is erased from it is in no second file.
"""

import asyncio
import contextlib
import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Any, Final, Self, TypeVar

from tf_memory.backends.sqlite import faults
from tf_memory.backends.sqlite.connection import CREATING
from tf_memory.backends.sqlite.worker import Worker, connect
from tf_memory.model import sealed
from tf_memory.model.errors import (
    BusyError,
    CorruptError,
    InputError,
    MasterKeyError,
    NewerFormatError,
    NotFoundError,
    StorageError,
    StoreError,
)
from tf_memory.model.rows import to_bytes, to_text
from tf_memory.recording import places
from tf_memory.recording.seal import Seal
from tf_memory.sealing.master_key import MasterKey

T = TypeVar("T")

FORMAT: Final = 1
"""That of a plain one."""

_APPLICATION = int.from_bytes(b"TFMR")
_READABLE = FORMAT, sealed.FORMAT
_WAIT_MS = 10_000
_LARGE_PAGES = 4096
_START_ANEW = "Move it away to start a new one."
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    BEGIN;
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {FORMAT};
    CREATE TABLE meta (name PRIMARY KEY, value) WITHOUT ROWID;
    CREATE TABLE spans (first INTEGER PRIMARY KEY, last);
    CREATE TABLE tenants (
        id INTEGER PRIMARY KEY AUTOINCREMENT, name UNIQUE, since, incarnation, erasures DEFAULT 0);
    CREATE TABLE gaps (tenant, first, last, missing, problem);
    CREATE INDEX gaps_of_tenant ON gaps (tenant, first);
    CREATE TABLE keys (tenant, space, workflow, key, id, since, version, expires_at, erased,
        PRIMARY KEY (tenant, space, workflow, key)) WITHOUT ROWID;
    CREATE UNIQUE INDEX keys_by_id ON keys (id);
    CREATE INDEX erased_keys ON keys (tenant, erased) WHERE erased NOT NULL;
    CREATE TABLE versions (id INTEGER PRIMARY KEY, tenant, key, at, after, seen, in_gap,
        fell, unindexed, updated_at, expires_at, value);
    CREATE INDEX versions_of_key ON versions (key, at);
    CREATE INDEX changes ON versions (tenant, at) WHERE after NOT NULL;
    CREATE INDEX falls ON versions (tenant, key, fell, at) WHERE fell NOT NULL;
    CREATE TABLE runs (tenant, workflow, started_at, id, status, active_status, ended_at, over_by,
        PRIMARY KEY (tenant, workflow, started_at)) WITHOUT ROWID;
    CREATE TABLE erasures (tenant, entry, state, PRIMARY KEY (tenant, entry)) WITHOUT ROWID"""


class _Resealed(Exception):
    """Has the record of the encryption, which is not the one that a job was about to go by."""


class Recording:
    """One connection to the recording of the store that `origin` names. Use it in `async with`.

    If it is encrypted and `master` is not its key, every job raises MasterKeyError. Unless it
    `needs_key`, only one that adds a value does, and the others find every value marked.
    """

    def __init__(
        self, folder: Path, origin: str, master: MasterKey | None, *, needs_key: bool
    ) -> None:
        self.folder = folder
        self.origin = origin
        self.name = f"the recording in {folder}"
        self.master = master
        self.stays_encrypted = False
        """Whether every job is refused once someone has decrypted it."""
        self._needs_key = needs_key
        self._seal: tuple[str | None, Seal] = None, Seal()
        """With its record as that is stored."""
        self._path = folder / places.FILE
        self._worker: Worker | None = None
        self._in_transaction = False

    async def open(self) -> Self:
        """Raises if it is missing, damaged, of a newer format, or of another store."""
        if self._worker is None:
            with self._explained():
                if not await asyncio.to_thread(places.may_hold_one, self.folder):
                    raise NotFoundError(
                        f"There is no recording of {self.origin} in {self.folder}",
                        "Record the store, or name its recording's folder with recording=.",
                        argument="recording=",
                    )
                self._worker = await Worker.start(self._path, "mode=rw", self._check)
        return self

    async def read(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """The job sees one state."""
        return await self._run(job, "BEGIN")

    async def write(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """The job is applied whole or not at all."""
        return await self._run(job, "BEGIN IMMEDIATE")

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """Keep other writers out, and make one transaction of the jobs within."""
        try:
            await self._run(lambda db: db.execute("BEGIN IMMEDIATE"), None)
            self._in_transaction = True
            yield
            await self._run(sqlite3.Connection.commit, None)
        finally:
            self._in_transaction = False
            await self._run(sqlite3.Connection.rollback, None)

    async def scrub(self, *, unless_large: bool = False) -> None:
        """Rewrite the file if something was erased: a page's gaps can keep bytes that had moved.

        A purge goes tenant by tenant, so it leaves a large file to the recorder's next ageing.
        """

        def rewrite(db: sqlite3.Connection) -> None:
            put_off = unless_large and one(db, "PRAGMA page_count") > _LARGE_PAGES
            if not put_off and (owed := get(db, "scrub")):
                db.execute("VACUUM")
                db.execute("DELETE FROM meta WHERE name = 'scrub' AND value = ?", (owed,))

        await self._run(rewrite, None)

    async def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker is not None:
            await worker.close()

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def take_lock(self) -> sqlite3.Connection | None:
        """Become its one recorder until this is closed, and create the recording if there is none.

        None if another recorder has it. It touches the disk, so run it in a thread.
        """
        with self._explained(), contextlib.ExitStack() as undo:
            self._prepare_folder()
            lock = connect(_touch(self.folder / places.LOCK), "mode=rw")
            undo.callback(lock.close)
            try:
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                    return None
                raise
            if not places.may_hold_one(self.folder):
                self._create()
            undo.pop_all()
        return lock

    def _prepare_folder(self) -> None:
        folder, store = Path(os.path.realpath(self.folder)), Path(self.origin)
        if folder.is_relative_to(store):
            raise InputError(
                f"{self.folder} is inside the store", "A recording needs a folder outside it."
            )
        places.make_private(folder)
        if not places.may_hold_one(folder):
            ours = (places.FILE, places.LOCK, "lost+found")
            if not all(name.startswith(ours) for name in os.listdir(folder)):
                raise InputError(
                    f"{self.folder} holds other files, and no recording",
                    "Give a new or empty folder.",
                )
            folder.chmod(0o700)

    def _create(self) -> None:
        """Under another name first, so that a file with this one is whole."""
        new = self._path.with_name(f"{places.FILE}.new")
        for stale in self.folder.glob(f"{places.FILE}[.-]*"):
            stale.unlink()
        with contextlib.closing(connect(_touch(new), "mode=rw")) as db:
            for statement in _SCHEMA.split(";"):
                db.execute(statement)
            put(db, store=to_bytes(self.origin), next=1, latest=0)
            db.commit()
        new.replace(self._path)

    def _check(self, db: sqlite3.Connection) -> None:
        db.execute(f"PRAGMA busy_timeout = {_WAIT_MS}")
        if db.execute("PRAGMA application_id").fetchall() != [(_APPLICATION,)]:
            raise self._damaged("it is empty, or another program's")
        if (found := db.execute("PRAGMA user_version").fetchall()[0][0]) not in _READABLE:
            error = NewerFormatError(found, max(_READABLE))
            error.problem = error.problem.replace("The data", f"The recording in {self.folder}")
            raise error
        if (store := to_text(get(db, "store") or "")) != self.origin:
            raise InputError(
                f"The recording in {self.folder} is of another store: {store}, not {self.origin}",
                "Give each store a folder of its own with recording=.",
                argument="recording=",
            )
        for setting in ("secure_delete = ON", "fullfsync = ON", "cache_size = -4000"):
            db.execute(f"PRAGMA {setting}").fetchall()

    async def _run(self, job: Callable[[sqlite3.Connection], T], begin: str | None) -> T:
        def whole(db: sqlite3.Connection) -> T:
            with db:
                db.execute(str(begin))
                return by_its_seal(db)

        def by_its_seal(db: sqlite3.Connection) -> T:
            text, seal = self._seal
            if (stored := get(db, "encryption")) != text:
                raise _Resealed(stored)
            if self._needs_key:
                seal.require_key()
            if self.stays_encrypted and seal.record is None:
                problem = f"The recording in {self.folder} is no longer encrypted"
                raise MasterKeyError(problem, "Start the recorder again.")
            vars(db)["seal"] = seal
            return job(db)

        worker = (await self.open())._worker  # noqa: SLF001
        assert worker is not None
        run = job if begin is None else by_its_seal if self._in_transaction else whole
        while True:
            try:
                with self._explained():
                    return await worker.run(run, stoppable=begin == "BEGIN")
            except _Resealed as found:
                text = found.args[0]
            self._seal = text, Seal() if text is None else await self._unlock(text)

    async def _unlock(self, text: str) -> Seal:
        try:
            record = sealed.Encryption.read(text)
            if self.master is None or self.master.source is None:
                problem = f"The recording in {self.folder} is encrypted"
                raise sealed.no_key(f"{problem}, and no master key was given")
            return Seal(record, await self.master.unlock(record, self.name))
        except MasterKeyError as error:
            return Seal(record, refusal=error)
        except CorruptError:
            raise self._damaged("the record of its encryption was changed") from None

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except faults.FAULTS as error:
            raise self._explain(error) from error

    def _explain(self, error: sqlite3.Error | OSError) -> StoreError:
        code, name = getattr(error, "sqlite_errorcode", 0), f"The recording in {self.folder}"
        if code == sqlite3.SQLITE_READONLY_DBMOVED:
            return NotFoundError(f"{name} was removed or replaced", "Start the recorder again.")
        if code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            return self._damaged(str(error))
        if code & 0xFF in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            return StorageError(f"{name} cannot be opened or written", "It is its owner's alone.")
        if code & 0xFF == sqlite3.SQLITE_BUSY:
            return BusyError(f"{name} is locked by another program", "Try again.")
        return faults.explain(error, self._path)

    def _damaged(self, how: str) -> CorruptError:
        return CorruptError(f"The recording in {self.folder} is damaged: {how}", _START_ANEW)


def get(db: sqlite3.Connection, name: str) -> Any:
    return one(db, "SELECT value FROM meta WHERE name = ?", name)


def put(db: sqlite3.Connection, **values: object) -> None:
    db.executemany("INSERT OR REPLACE INTO meta VALUES (?, ?)", values.items())


def owe_scrub(db: sqlite3.Connection) -> None:
    put(db, scrub=(get(db, "scrub") or 0) + 1)


def one(db: sqlite3.Connection, sql: str, *arguments: object) -> Any:
    """The first column of the first row, or None."""
    return next((row[0] for row in db.execute(sql, arguments).fetchall()), None)


def _touch(path: Path) -> Path:
    """Never opens a file that is there, as closing it would drop this process's locks."""
    with CREATING, contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    return path
