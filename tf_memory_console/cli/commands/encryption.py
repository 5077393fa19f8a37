"""`tf-memory encryption` and its commands."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import asdict

import click

from tf_memory import Progress, Report, encryption
from tf_memory_console.cli import changes, options
from tf_memory_console.cli.arguments import Group
from tf_memory_console.cli.exit_status import ExitStatus
from tf_memory_console.cli.json_fields import address_fields
from tf_memory_console.cli.session import KeyUse, Session
from tf_memory_console.cli.table import Column, Table
from tf_memory_console.text import labels, stores
from tf_memory_console.text.figures import counted

_SOURCE = click.Argument(["source"])
_AGAIN = "Nothing is lost. Run it again to finish."
_KEEP_IT = "Keep a copy in a safe place, apart from the data. If the key is lost, so is the data."


@options.command(
    [_SOURCE, *options.STORE_OPTIONS, options.ALWAYS_CONFIRMED, options.JSON],
    ["encryption new-key keychain:prod", "encryption new-key file:~/keys/prod.key"],
    name="new-key",
)
def new_key(session: Session, source: str) -> None:
    """Make a random master key, in a file: or a keychain:.

    The key is never printed, and never replaces another. No store is changed. If the key is lost,
    so is all that it encrypts.
    """
    made = str(asyncio.run(encryption.new_key(source)).source)
    if session.settings.json:
        session.out.json({"source": made})
    else:
        session.out.line(("Made", "good"), f" a master key in {labels.name(made, whole=True)}")
    session.out.warn(_KEEP_IT)


@options.command(
    [options.ALWAYS_CONFIRMED],
    ["encryption enable -s tenants/ --master-key keychain:prod"],
    name="enable",
    writing=True,
    key_use=KeyUse.MANAGED,
)
async def enable(session: Session) -> None:
    """Encrypt the store in place, with its journal.

    From then on every program needs the master key, and one that runs without it can no longer
    write. If it is cut short, run it again. It says where plain values may be left.
    """
    with _converting(session, "Encrypting") as progress:
        report = await encryption.enable(session.store, progress=progress)
    await _report(session, report, "Encrypted", counted(report.applied, "row"))


@options.command(
    [_SOURCE, options.ALWAYS_CONFIRMED],
    ["encryption rotate keychain:prod-2 -s tenants/ --master-key keychain:prod"],
    name="rotate",
    writing=True,
    key_use=KeyUse.MANAGED,
)
async def rotate(session: Session, source: str) -> None:
    """Change to the master key at SOURCE.

    No value is rewritten, and running programs carry on. Afterwards the old key does not open this
    store. Backups and standbys keep the old key until each is rotated. If it is cut short, run it
    again.
    """
    to = session.settings.keys.at(source)
    assert to is not None
    session.if_interrupted = f"{_AGAIN} Keep both keys until then."
    report = await encryption.rotate(session.store, to)
    named = labels.name(str(to.source), whole=True)
    if not (report.applied or report.failures):
        await _report(session, report, "Nothing changed:", f"it has the key at {named} already")
        return
    await _report(session, report, "Rotated", f"to {named}")
    if (choice := session.store.choice).master_key is not None:
        session.out.warn(f"Set master_key of @{choice.name} in your config.toml to the new key.")
    session.out.warn("Give each program the new key before its next start.")


@options.command(
    [options.YES],
    ["encryption disable -s tenants/ --master-key keychain:prod"],
    name="disable",
    writing=True,
    key_use=KeyUse.MANAGED,
)
async def disable(session: Session) -> None:
    """Decrypt the store in place.

    On a terminal it asks first. If it is cut short, run it again.
    """
    if not session.settings.yes and changes.can_ask(session):
        await session.store.require_exists()  # a wrong key is told ahead of the question
        if not await changes.ask(session, "Decrypt it, and write every value in plain?"):
            session.raise_status(ExitStatus.REFUSED)
            return
    with _converting(session, "Decrypting") as progress:
        report = await encryption.disable(session.store, progress=progress)
    await _report(session, report, "Decrypted", counted(report.applied, "row"))


@options.command(
    [options.ALWAYS_CONFIRMED],
    ["encryption status -s tenants/", "encryption status --master-key keychain:prod --json"],
    name="status",
    of_the_past=False,
    key_use=KeyUse.OPTIONAL,
)
async def status(session: Session) -> None:
    """Say whether the store is encrypted, and how far each tenant is.

    It needs no key, but checks one that is given. The rows include the journal's. The status is 1
    while enable or disable is unfinished.
    """
    with session.out.progress("Counted") as progress:
        found = await encryption.status(session.store, progress=progress)
    session.tenant_failed(*found.failures)
    if found.unfinished:
        session.raise_status(ExitStatus.FINDINGS)
    state = stores.ENCRYPTION[found.state]
    if not session.settings.json:
        columns = [Column("tenant"), Column("encrypted", right=True), Column("plain", right=True)]
        with Table(session.out, columns) as table:
            for each in found.tenants:
                role = "warning" if each.plain and found.state else "text"
                table.add([labels.name(each.tenant), f"{each.sealed:,}", (f"{each.plain:,}", role)])
        for past in found.recordings:
            said = stores.ENCRYPTION["encrypted" if past.encrypted else None]
            session.out.line(f"Recording {labels.name(str(past.folder), whole=True)}: ", said)
    fields = {"state": found.state or "plain", "unfinished": found.unfinished}
    tenants = {"tenants": [asdict(each) for each in found.tenants]}
    pasts = [{"folder": str(each.folder), "encrypted": each.encrypted} for each in found.recordings]
    session.result(
        fields | tenants | {"recordings": pasts},
        "State: ",
        state,
        ", unfinished" * found.unfinished,
    )
    if found.unfinished:
        step = "disable" if found.state == "disabling" else "enable"
        session.out.note(("To finish: ", "muted"), session.command_line("encryption", step))


@contextlib.contextmanager
def _converting(session: Session, doing: str) -> Iterator[Progress]:
    session.require_writable()
    session.if_interrupted = _AGAIN
    with session.out.progress(doing) as progress:
        yield progress


async def _report(session: Session, report: Report, verb: str, extent: str) -> None:
    session.if_interrupted = ""
    session.tenant_failed(*report.failures)
    damaged = [address_fields(each) for each in report.skipped_keys]
    session.result(
        {"finished": not report.failures, "applied": report.applied, "remains": report.remains}
        | {"skipped": report.skipped, "skipped_keys": damaged},
        ("Unfinished. ", "danger") if report.failures else "",
        (verb, "text" if report.failures else "good"),
        f" {extent}{', so far' * bool(report.failures)}.",
    )
    await session.met_damage(report.skipped, report.skipped_keys)
    session.out.warn(*report.remains)
    if report.failures:
        session.out.note(f"Mend what failed. {_AGAIN}")


run = Group(
    "encryption",
    [new_key, enable, status, rotate, disable],
    help="""Encrypt the store's values, with a key that is kept elsewhere.

    A SOURCE is keychain:NAME, file:PATH, env:VARIABLE or command:LINE, and never the key itself.
    Key names, times and sizes stay visible. A host's own file cannot be encrypted, but its
    backups, copies and recordings can, with --encrypt-with.
    """,
)
