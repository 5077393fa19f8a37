"""Encryption in SQLite: each file has a record, and triggers that refuse a plain value.

So a file opens by itself, and a program that has it open without the key, whatever its release, can
add nothing. A folder has a record too, which stands for the tenants that have no file yet.
"""

import contextlib
import os
import sqlite3
from functools import partial
from pathlib import Path
from typing import Final

from tf_memory.backends.forks import this_thread
from tf_memory.backends.sqlite import faults, schema
from tf_memory.backends.sqlite.cells import table_of
from tf_memory.backends.sqlite.file import TenantFile
from tf_memory.backends.sqlite.folder_records import folder_encryption, folder_record
from tf_memory.backends.sqlite.layout import DEFAULT_TENANT, HOST_NAMES
from tf_memory.backends.sqlite.store_files import StoreFiles
from tf_memory.backends.sqlite.wal import stat_or_none
from tf_memory.hosts import SEARCH_INDEXES
from tf_memory.hosts.host import Host
from tf_memory.model import sealed
from tf_memory.model.errors import (
    BusyError,
    CorruptError,
    InputError,
    StorageError,
    UnsupportedError,
    some_of,
)
from tf_memory.model.rows import Space
from tf_memory.model.sealed import Encryption

_TRIGGERS: Final = {
    f"tfm_sealed_{table}_{event.split()[0].lower()}": f"AFTER {event} ON {table}"
    for table in map(table_of, Space)
    for event in ("INSERT", "UPDATE OF value")
}
# An upsert fires one AFTER trigger but two BEFORE ones, and a range is quicker than substr().
_REFUSE = f"""
    WHEN NEW.value NOT BETWEEN x'{sealed.MAGIC.hex()}' AND x'{sealed.MAGIC.hex()}ff'
    BEGIN SELECT RAISE(ABORT, '{sealed.NO_KEY}'); END"""
_KEEP = "Its backups, recordings and standbys can be encrypted, under another name."


async def read(files: StoreFiles, tenant: str, *, has_key: bool) -> Encryption | None:
    """As `Backend.encryption`."""

    async def of_file(file: TenantFile) -> str | None:
        with this_thread.no_fork:
            return schema.encryption(file.point)

    if tenant:
        text = await files.use(tenant, of_file, None)
    elif not await files.folder():
        text = await files.use(DEFAULT_TENANT, of_file, None)
        text = text or await files.on_disk(partial(folder_encryption, files.layout))
    elif (text := await files.on_disk(partial(folder_encryption, files.layout))) is None:
        # Its files may have been copied without it. The first that is in use then tells.
        for name in sorted(await files.on_disk(files.layout.tenants)):
            with contextlib.suppress(StorageError):
                text = await files.use(name, of_file, None)
                if bool(text) or await files.query(name, schema.has_rows, False):
                    break
    return sealed.given_key(text, has_key=has_key)


async def swap(
    files: StoreFiles, tenant: str, seen: Encryption | None, new: Encryption | None
) -> bool:
    """As `Backend.swap_encryption`."""
    root, folder = files.layout.root, await files.folder()
    if not tenant and folder is not None:
        for name in await files.on_disk(files.layout.tenants) if seen is None else ():
            with contextlib.suppress(CorruptError):  # it is named when its turn comes
                await files.use(name, _require_ours, None)
        return await files.on_disk(partial(_swap_in_folder, folder, seen, new))
    if not tenant and await files.on_disk(lambda: bool(folder_encryption(files.layout))):
        raise InputError(f"{root} is one tenant of an encrypted store", f"Give {root.parent}.")
    if folder is None:
        _require_our_name(root)  # before it is created

    joins = bool(tenant) and seen is None and new is not None
    without_record = joins and not await files.on_disk(partial(folder_encryption, files.layout))
    of_first_file = await read(files, "", has_key=True) if without_record else None

    def job(db: sqlite3.Connection) -> bool:
        if joins:  # under the file's lock, so whoever changes the folder's record next sees this
            of_store = sealed.given_key(folder_encryption(files.layout), has_key=True)
            if not _may_join(new, of_store or of_first_file):
                return False
        return _swap(seen, new, db)

    async def work(file: TenantFile) -> bool:
        if seen is None and new is not None:
            await _require_ours(file)
        if not file.writable:
            raise faults.read_only(file.path)
        swapped = await file.writer.transact(job)
        if seen is not None:
            await file.writer.empty_wal()
        return swapped

    if not tenant:
        return await files.use(DEFAULT_TENANT, work, False, create=seen is None)
    swapped = await files.use(tenant, work, True)  # a file that is gone needs no record
    if swapped and seen and new and seen.state == new.state == "encrypted":
        await files.use(tenant, _remove_earlier_wrapping, None)
    return swapped


def _may_join(new: Encryption | None, of_store: Encryption | None) -> bool:
    if new is None or of_store is None:
        return False
    return sealed.takes_only_sealed(of_store) and of_store.wrapped == new.wrapped


async def _remove_earlier_wrapping(file: TenantFile) -> None:
    if not await file.writer.empty_wal():
        raise BusyError(
            f"Another program is reading {file.path}, which so may still hold the store's key as "
            "the old master key wrapped it",
            "Rotate again when it has finished.",
        )


def _holds(db: sqlite3.Connection, seen: Encryption | None) -> bool:
    return sealed.given_key(schema.encryption(db), has_key=True) == seen


def _swap(seen: Encryption | None, new: Encryption | None, db: sqlite3.Connection) -> bool:
    if not _holds(db, seen):
        return False
    if new == seen:
        return True
    for space in Space:
        schema.create(db, space)
    _save(db, new)
    for name, event in _TRIGGERS.items():
        if sealed.takes_only_sealed(new):
            db.execute(f"CREATE TRIGGER IF NOT EXISTS {name} {event} {_REFUSE}")
        else:
            db.execute(f"DROP TRIGGER IF EXISTS {name}")
    if sealed.takes_only_sealed(new):
        for table in (table for kind in SEARCH_INDEXES for table in kind.TABLES):
            db.execute(f"DROP TABLE IF EXISTS {table}")  # they mirror records in plain text
    return True


def _save(db: sqlite3.Connection, record: Encryption | None) -> None:
    schema.create_notes(db)
    db.execute("DELETE FROM tfm_meta WHERE key IN ('format', 'encryption', 'sealing')")
    notes = {"format": str(schema.FORMAT if record is None else sealed.FORMAT)}
    if record is not None:
        notes |= {"encryption": record.text(), "sealing": sealed.sealing_of(record)}
    db.executemany("INSERT INTO tfm_meta VALUES (?, ?)", notes.items())


def _swap_in_folder(folder: Path, seen: Encryption | None, new: Encryption | None) -> bool:
    """With no record yet, a file's may have been seen, and whoever comes first wins."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with folder_record(path := folder / schema.ENCRYPTED_FOLDER, "mode=rwc") as db, db:
        opened = stat_or_none(path)
        db.execute("BEGIN IMMEDIATE")
        if not (opened and (now := stat_or_none(path)) and os.path.samestat(opened, now)):
            return False  # whoever had the lock has removed it
        if schema.encryption(db) is None:
            if seen is not None and not seen.salt:  # the folder's own, which has been removed
                path.unlink()
                return False
        elif not _holds(db, seen):
            return False
        if new is None:
            path.unlink()
        else:
            _save(db, new)
    return True


async def _require_ours(file: TenantFile) -> None:
    _require_our_name(file.path, await file.query(schema.host_of))
    if others := await file.query(schema.foreign_tables):
        raise UnsupportedError(
            f"{file.path} has tables of another program, so it is not encrypted: {some_of(others)}",
            _KEEP,
        )


def _require_our_name(path: Path, host: Host | None = None) -> None:
    if (host := host or HOST_NAMES.get(path.name)) is not None:
        name = host.name.capitalize()
        raise UnsupportedError(
            f"{path} is {name}'s own file, which is never encrypted, as {name} must read it", _KEEP
        )
