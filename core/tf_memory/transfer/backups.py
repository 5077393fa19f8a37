"""Backup: a private folder with one snapshot of each tenant, synced and read back."""

import asyncio
import contextlib
import hashlib
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tf_memory.admin.bulk import Meter, Progress
from tf_memory.api.browsing import Address
from tf_memory.api.store import Store
from tf_memory.api.tenant import gateway_of
from tf_memory.disk import sync_folder, sync_fully
from tf_memory.journal import ageing, format
from tf_memory.model.arguments import checked
from tf_memory.model.columns import Columns
from tf_memory.model.errors import InputError, StoreError, quoted
from tf_memory.model.rows import Ref, Row, Space
from tf_memory.model.sealed import Encryption, damaged_among
from tf_memory.model.times import to_iso
from tf_memory.sealing.master_key import MasterKey, as_master_key
from tf_memory.transfer import line_batches, manifest, routing
from tf_memory.transfer.files import explained
from tf_memory.transfer.manifest import Saved, Unread
from tf_memory.transfer.restoring import (
    Ciphers,
    ciphers_of,
    history_refs,
    read_manifest,
    read_tenant,
)

if TYPE_CHECKING:
    from tf_memory.sealing.cipher import Cipher

_DAMAGED_KEYS_NAMED = 1000


@dataclass(slots=True)
class Backup:
    """What `backup` saved. It is true if it is `complete`."""

    folder: Path
    tenants: dict[str, int] = field(default_factory=dict)
    """How many keys each tenant had, expired ones included."""
    bytes: int = 0
    failures: list[StoreError] = field(default_factory=list)
    """Tenants that could not be read, and are not in the backup."""
    encrypted: bool = False
    damaged: int = 0
    """Values that could not be decrypted, and are saved as they were found."""
    damaged_keys: list[Address] = field(default_factory=list)
    """The first thousand of those."""

    @property
    def keys(self) -> int:
        """How many keys were saved in all."""
        return sum(self.tenants.values())

    def __bool__(self) -> bool:
        return self.complete

    @property
    def complete(self) -> bool:
        """Whether every tenant that was asked for was saved."""
        return not self.failures


@checked
async def backup(
    store: Store,
    folder: str | os.PathLike[str],
    *,
    tenant: str | None = None,
    encrypt_with: str | MasterKey | None = None,
    progress: Progress | None = None,
) -> Backup:
    """Save every tenant, or one, in a folder that is new or empty. See `Backup.complete`.

    It is encrypted with the master key `encrypt_with`, else with the store's if that has one.
    Raises InputError for a folder that is in use, and the first tenant's error if none can be
    read. Whatever it raises, it takes its files away again.
    """
    store.choice.require_certain()
    await store.require_exists()
    names = routing.choose(await store.tenants(), tenant, store.location)
    master = as_master_key(encrypt_with)
    master = master or store.present.master_key
    record = await master.new_record("encrypted") if master else None
    output = _Folder(folder)
    try:
        with explained(output.path):
            output.claim()
            return await _fill(
                store, names, output, await ciphers_of(record, master), record, progress
            )
    except BaseException:
        output.remove()
        raise


async def _fill(
    store: Store,
    names: list[str],
    output: "_Folder",
    ciphers: Ciphers,
    record: Encryption | None,
    progress: Progress | None,
) -> Backup:
    result, meter, started = Backup(output.path), Meter(progress), to_iso(store.now())
    saved: list[Saved] = []
    unread: list[Unread] = []
    for number, name in enumerate(names, 1):
        stem = manifest.file_stem(number, name)
        files = f"{stem}.jsonl", f"{stem}.journal.jsonl"
        keys, journal = map(output.create, files)
        try:
            saved.append(await _save(store, name, keys, journal, ciphers(name), meter))
        except StoreError as error:
            output.discard(files)
            result.failures.append(error.at(name))
            problem = error.problem.encode(errors="backslashreplace").decode()
            unread.append(Unread(manifest.encoded_name(name), problem))
    if unread and not saved:
        raise result.failures[0]
    listing = manifest.new(started, store.absolute_location, saved, unread, record)
    output.unfinished.write(manifest.encode(listing))
    await asyncio.to_thread(output.unfinished.finish)

    meter = Meter(progress, sum(each.keys.rows + each.journal.rows for each in saved))
    for each in (await asyncio.to_thread(read_manifest, output.path, manifest.UNFINISHED)).tenants:
        async for is_history, batch in read_tenant(output.path, each, ciphers(each.tenant)):
            page = batch.columns
            meter.advance(len(page.keys))
            for at in () if is_history else damaged_among(page.values):
                result.damaged += 1
                if result.damaged <= _DAMAGED_KEYS_NAMED:
                    address = Address(each.tenant, page.workflows[at], page.keys[at])
                    result.damaged_keys.append(address)
        result.tenants[each.tenant] = each.keys.rows
        result.bytes += each.keys.bytes + each.journal.bytes
    output.publish()
    result.encrypted = record is not None
    return result


async def _save(
    store: Store, name: str, keys: "_File", journal: "_File", cipher: "Cipher | None", meter: Meter
) -> Saved:
    gateway = gateway_of(store.tenant(name))
    aged, catalog = await ageing.past_their_values(gateway), await gateway.catalog()
    async with contextlib.aclosing(gateway.dump_columns()) as pages:
        async for space, page in pages:
            is_history = space is Space.JOURNAL
            rows = _history_to_keep(page, aged) if is_history else page
            if cipher is not None:
                refs = history_refs(rows) if is_history else rows.refs()
                rows = rows._replace(values=list(map(cipher.seal, refs, rows.values)))
            if is_history:
                journal.write(line_batches.encode_history(rows), len(rows.keys))
            else:
                keys.write(line_batches.encode(name, rows, catalog), len(rows.keys))
            meter.advance(len(page.keys))
    listed = [await asyncio.to_thread(file.finish) for file in (keys, journal)]
    return Saved(manifest.encoded_name(name), *listed)


def _history_to_keep(page: Columns, aged: Collection[Ref]) -> Columns:
    """Without local rows, and without the values of the `aged` entries."""
    page = page.where([not key.startswith(format.LOCAL) for key in page.keys])
    values = list(page.values)
    for at, key in enumerate(page.keys) if aged else ():
        if key.startswith(format.CHANGES) and format.entry_of(key) in aged:
            change = format.read_change(Row(values[at]))
            values[at] = format.change_row(format.without_values(change)).value
    return page._replace(values=values)


class _File:
    """A new private file, which keeps count of what the manifest says about it."""

    def __init__(self, path: Path) -> None:
        self._name = path.name
        self._file = open(path, "xb", opener=partial(os.open, mode=0o600))  # noqa: SIM115
        self._digest = hashlib.sha256()
        self._rows = 0

    def write(self, data: bytes, rows: int = 1) -> None:
        self._file.write(data)
        self._digest.update(data)
        self._rows += rows

    def finish(self) -> manifest.File:
        with self._file as file:
            file.flush()
            sync_fully(file.fileno())
            return manifest.File(self._name, self._rows, file.tell(), self._digest.hexdigest())

    def close(self) -> None:
        with contextlib.suppress(OSError):  # it is finished, or about to be removed
            self._file.close()


class _Folder:
    """Knows what it made, so that it never removes anything else."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not os.fspath(path):
            raise InputError(f"{quoted(path)} is not a folder", "Give a new or empty one.")
        self.path = Path(path).expanduser()
        self._folders: list[Path] = []
        self._files: dict[str, _File] = {}

    def claim(self) -> None:
        """Of two backups into one folder, only one can create the unfinished manifest."""
        if os.path.lexists(self.path) and (not self.path.is_dir() or os.listdir(self.path)):
            taken = (self.path / manifest.NAME).exists()
            raise InputError(
                f"{self.path} {'holds a backup already' if taken else 'is not an empty folder'}",
                "Give a new or empty folder: nothing is ever overwritten.",
            )
        for folder in (*reversed(self.path.parents), self.path):
            if not folder.is_dir():
                folder.mkdir(0o700, exist_ok=True)
                self._folders.append(folder)
        self.path.chmod(0o700)
        self.unfinished = self.create(manifest.UNFINISHED)

    def create(self, name: str) -> _File:
        self._files[name] = _File(self.path / name)
        return self._files[name]

    def publish(self) -> None:
        """The files are on disk before the manifest's name says that they are."""
        sync_folder(self.path)
        (self.path / manifest.UNFINISHED).rename(self.path / manifest.NAME)
        self._files[manifest.NAME] = self._files.pop(manifest.UNFINISHED)
        for folder in (self.path, *(made.parent for made in self._folders)):
            sync_folder(folder)

    def discard(self, names: Iterable[str]) -> None:
        for name in names:
            self._files.pop(name).close()
            with contextlib.suppress(OSError):
                (self.path / name).unlink()

    def remove(self) -> None:
        self.discard(list(reversed(self._files)))
        with contextlib.suppress(OSError):
            for folder in reversed(self._folders):
                folder.rmdir()
