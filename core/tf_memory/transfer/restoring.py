"""Restore: reading a backup, all verified before anything changes."""

import asyncio
import contextlib
import hashlib
import io
import os
import stat
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Final, TypeAlias

from tf_memory.admin.bulk import Meter, Progress
from tf_memory.api.store import Store, gateway_to_all
from tf_memory.model.arguments import checked
from tf_memory.model.columns import Columns
from tf_memory.model.errors import CorruptError, InputError, NotFoundError, quoted
from tf_memory.model.rows import Ref, Space
from tf_memory.model.sealed import Encryption, no_key, takes_only_sealed
from tf_memory.sealing.master_key import MasterKey, as_master_key
from tf_memory.transfer import manifest, routing
from tf_memory.transfer.files import explained, read_lines
from tf_memory.transfer.line_batches import Batch
from tf_memory.transfer.manifest import Manifest, Saved
from tf_memory.transfer.plan import Job, Plan, make_plan
from tf_memory.transfer.staging import Staging

if TYPE_CHECKING:
    from tf_memory.sealing.cipher import Cipher

Ciphers: TypeAlias = "Callable[[str], Cipher | None]"
"""Gives that of a tenant of a backup; None if the backup is plain."""

NO_KEY_OF_BACKUP: Final = "The backup is encrypted, and no master key was given"


@checked
async def plan_restore(
    store: Store,
    folder: str | os.PathLike[str],
    *,
    tenant: str | None = None,
    into: str | None = None,
    master_key: str | MasterKey | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Take every tenant of a backup, or one `tenant`, which may go `into` another name.

    The plan makes the keys of those tenants exactly the backup's, so it removes newer ones.
    `master_key` opens an encrypted backup, and is by default the store's.
    Raises NotFoundError if there is no such backup or tenant, and CorruptError if it is damaged.
    Raises InputError if it would replace or remove keys in a store that nobody named, and that
    is not the one which was saved.
    """
    path = Path(folder).expanduser()  # noqa: ASYNC240 - reads no disk
    contents = await asyncio.to_thread(read_manifest, path)
    master = as_master_key(master_key)
    ciphers = await ciphers_of(contents.encryption, master or store.master_key)
    saved = {each.tenant: each for each in contents.tenants}
    unread = {each.tenant: each for each in contents.unread}
    names = routing.choose([*saved, *unread], tenant, f"the backup in {path}")
    routes = await routing.route(store, names, into)
    staging = Staging(f"the backup of {contents.created_at} in {path}")
    chosen = [saved[name] for name in names if name in saved]
    meter = Meter(progress, sum(each.keys.rows + each.journal.rows for each in chosen))
    for each in chosen:
        staged = staging.tenants[each.tenant]
        async for is_history, (_, columns, _, titles) in read_tenant(
            path, each, ciphers(each.tenant)
        ):
            if is_history:
                staged.add_history(zip(columns.keys, columns.values, strict=True))
            else:
                staged.add_keys(columns)
                staged.titles |= titles
            meter.advance(len(columns.keys))
    for name in filter(unread.__contains__, names):
        staging.failures.append(unread[name].error())
        del routes[name]
    if tenant is None and (others := len({*await store.tenants()} - {*routes.values(), *names})):
        staging.notes.append(f"Tenants that are not in the backup stay as they are: {others:,}.")
    if contents.encryption and not await encrypts_writes(store):
        staging.notes.append(
            f"The backup is encrypted, and {store.location} will hold its values in plain."
        )
    plan = await make_plan(store, Job.RESTORE, staging, routes, progress)
    if plan.needs_consent and not store.choice.named and not _is_source(store, contents.source):
        plan.close()
        raise InputError(
            f"The backup is of {contents.source}, and no store was named: restoring it would "
            f"{plan.losses} in {store.location}, so nothing was written",
            "Name the store to restore with location= or TF_MEMORY_STORE.",
            argument="location=",
        )
    return plan


@checked
def is_encrypted_backup(folder: str | os.PathLike[str]) -> bool:
    """It reads the backup's manifest, and raises as `plan_restore` does if there is none."""
    return read_manifest(Path(folder).expanduser()).encryption is not None


async def ciphers_of(record: Encryption | None, master: MasterKey | None) -> Ciphers:
    if record is None:
        return lambda tenant: None
    if master is None:
        raise no_key(NO_KEY_OF_BACKUP)
    return partial((await master.unlock(record, "the backup")).cipher, record)


async def encrypts_writes(store: Store) -> bool:
    """Whether it is encrypted, or is new and will be."""
    if store.master_key is None:
        return False
    record = await gateway_to_all(store).encryption()
    return takes_only_sealed(record) or not (record or await store.tenants())


def _is_source(store: Store, source: str) -> bool:
    """An older backup may give a relative path, and from where is not known."""
    with contextlib.suppress(OSError, ValueError):
        if os.path.isabs(source) and os.path.samefile(source, store.absolute_location):
            return True
    return source == store.absolute_location


def read_manifest(folder: Path, name: str = manifest.NAME) -> Manifest:
    with explained(folder):
        present = os.listdir(folder)
        if name in present:
            with _open(folder, name) as file:
                return manifest.decode(file.read(manifest.MAX_BYTES), folder)
    if manifest.UNFINISHED in present or any(file.endswith(".jsonl") for file in present):
        raise CorruptError(
            f"The backup in {folder} is unfinished: it has no {name}", "Use another backup."
        )
    raise NotFoundError(f"There is no backup in {folder}", f"Give the folder that has the {name}.")


async def read_tenant(
    folder: Path, saved: Saved, cipher: "Cipher | None" = None
) -> AsyncIterator[tuple[bool, Batch]]:
    """The keys, then the journal, each batch with whether it is the journal's.

    CorruptError unless both are as the manifest says, and every value opens with the `cipher`.
    """
    for listed in (saved.keys, saved.journal):
        with explained(folder / listed.name), _open(folder, listed.name) as file:
            await asyncio.to_thread(_check_bytes, folder, listed, file)
            count = 0
            try:
                text = io.TextIOWrapper(file, "utf-8", "surrogateescape")
                async for batch in read_lines(text, listed.name):
                    count += len(batch.columns.keys)
                    is_history = listed is saved.journal
                    yield (
                        is_history,
                        batch if cipher is None else _opened(batch, cipher, is_history),
                    )
            except InputError as error:
                raise manifest.damaged(folder, error.problem) from None
        if count != listed.rows:
            raise manifest.damaged(folder, f"{listed.name} has {count} rows, not {listed.rows}")


def history_refs(columns: Columns) -> list[Ref]:
    """The journal's lines look like those of records."""
    return [Ref(Space.JOURNAL, key) for key in columns.keys]


def _opened(batch: Batch, cipher: "Cipher", is_history: bool) -> Batch:
    columns, values = batch.columns, []
    refs = history_refs(columns) if is_history else columns.refs()
    for ref, value in zip(refs, columns.values, strict=True):
        if (opened := cipher.open(ref, value)) is None:
            raise InputError(f"the value of {quoted(ref.key)} was changed or moved")
        values.append(opened)
    return batch._replace(columns=columns._replace(values=values))


def _open(folder: Path, name: str) -> io.BufferedReader:
    path = folder / name
    if not os.path.lexists(path):
        raise manifest.damaged(folder, f"{name} is missing")
    if not stat.S_ISREG(path.lstat().st_mode):
        raise manifest.damaged(folder, f"{name} is a link, or otherwise no plain file")
    return path.open("rb")


def _check_bytes(folder: Path, listed: manifest.File, file: io.BufferedReader) -> None:
    if (size := os.fstat(file.fileno()).st_size) != listed.bytes:
        raise manifest.damaged(folder, f"{listed.name} has {size:,} bytes, not {listed.bytes:,}")
    if hashlib.file_digest(file, "sha256").hexdigest() != listed.sha256:
        raise manifest.damaged(folder, f"{listed.name} does not match its checksum")
    file.seek(0)
