"""What every change shares: the cautions, the question, progress, the report and the undo."""

import contextlib
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence

import click

from tf_memory import Address, InputError, Progress, Receipt, Report, StoreError
from tf_memory.cautions import cautions
from tf_memory_console.cli import stdin
from tf_memory_console.cli.exit_status import ExitStatus
from tf_memory_console.cli.json_fields import address_fields
from tf_memory_console.cli.missing_key import warn_if_workflow_forgotten
from tf_memory_console.cli.session import Session
from tf_memory_console.text import plain, reports

_SKIPPED_NAMED = 20


async def change_one(
    session: Session,
    address: Address,
    verb: str,
    change: Callable[..., Awaitable[Receipt]],
    *,
    deleting: bool = False,
    erase: bool = False,
    prints_value: bool = False,
) -> Receipt:
    """Caution, make the change, and report it. An erase asks first, on a terminal.

    `change` is a call of the operator that lacks only its `reason`. With `prints_value`, standard
    output gets the new value in place of the report.
    """
    out, place = session.out, plain(await session.path(address))
    out.warn(*await cautions(session.store.tenant(address.tenant), [address], deleting=deleting))
    if erase:
        out.warn(reports.NO_UNDO)
        question = f"Erase {'' if deleting else 'the earlier values of '}{place}?"
        if not session.settings.yes and can_ask(session) and not await ask(session, question):
            raise click.exceptions.Exit
    session.if_interrupted = (
        "The change was made whole or not at all: tf-memory history shows which."
    )
    receipt = await change(reason=session.reason)
    session.if_interrupted = "The change was made."
    await _warn_of_accidents(session, receipt)
    undo = None
    if receipt.id and reports.is_undoable(receipt, erased=erase):
        undo = _undo_command(session, address.tenant, receipt.id)
    if session.settings.json:
        await _print_receipt_json(session, address, receipt, undo)
        _warn_of_remains(session, receipt.remains, [address.tenant])
        return receipt
    if prints_value and receipt.after:
        out.line(receipt.after.text)
    say = session.hint if prints_value else out.line
    say(*reports.one_key(receipt, verb, place, erased=erase))
    session.name_store(say)
    if undo is not None:
        say(("To undo: ", "muted"), undo)
    _warn_of_remains(session, receipt.remains, [address.tenant])
    return receipt


async def confirm_preview(session: Session, action: str, count: int) -> bool:
    """After a preview: whether to do what it shows."""
    if session.settings.yes:
        return True
    if not count:
        session.preview(f"There is nothing to {action.split()[0].lower()}.")
    elif can_ask(session):
        return await ask(session, f"{action}?")
    else:
        how = "" if session.settings.read_only else " To go ahead, add --yes."
        if session.store.choice.read_only and session.store.frozen:
            how = " To go ahead, add --write and --yes."
        session.preview(f"Preview: this would {action[0].lower()}{action[1:]}.{how}")
    return False


def can_ask(session: Session) -> bool:
    """Only on a terminal, where someone has seen the preview."""
    out = session.out
    on_terminal = stdin.is_terminal() and out.is_terminal and out.notes_on_terminal
    return on_terminal and not session.settings.read_only


async def ask(session: Session, question: str) -> bool:
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # typed-ahead input must not answer
    session.out.note()
    session.name_store(session.out.note)
    session.out.note((f"{question} [y/N]", "strong"), end=" ")
    if (await stdin.chunk()).strip().lower() in (b"y", b"yes"):
        return True
    session.out.note(reports.NOTHING_CHANGED)
    return False


@contextlib.contextmanager
def bulk_work(session: Session, doing: str, *, repeatable: bool = True) -> Iterator[Progress]:
    """Progress for work that commits as it goes, so that Ctrl-C can say how far it got."""
    again = "Run it again to finish" if repeatable else "Undo it before you run it again"
    advice = f"The batch under way was applied whole or not at all. {again}; "
    advice += "tf-memory history shows what was done."
    with session.out.progress(doing) as show:

        def advance(done: int, total: int) -> None:
            session.if_interrupted = f"It had dealt with {done:,} of {total:,}. {advice}"
            show(done, total)

        session.if_interrupted = advice
        yield advance
    session.if_interrupted = "The work was done."


async def change_many(
    session: Session,
    doing: str,
    verb: str,
    change: Callable[..., Awaitable[Report]],
    *,
    repeatable: bool = True,
) -> Report:
    """Make the change and report it. `change` lacks only its `reason` and its `progress`."""
    with bulk_work(session, doing, repeatable=repeatable) as progress:
        report = await change(reason=session.reason, progress=progress)
    await print_report(session, report, verb)
    return report


async def print_report(
    session: Session,
    report: Report,
    verb: str,
    *,
    undo_label: str = "To undo",
    more_fields: Mapping[str, object] | None = None,
) -> None:
    out = session.out
    session.tenant_failed(*report.failures)
    if report.skipped:
        session.raise_status(ExitStatus.TROUBLE)
        named = [plain(await session.path(each)) for each in report.skipped_keys[:_SKIPPED_NAMED]]
        out.warn(reports.skipped(report, named, "\n  "))
    undo = await _undo_commands(session, report)
    if session.settings.json:
        counts = {name: getattr(report, name) for name in ("applied", "unchanged", "skipped")}
        skipped = [address_fields(a, reveal=session.settings.reveal) for a in report.skipped_keys]
        fields: dict[str, object] = {"skipped_keys": skipped, "ids": report.entries, "undo": undo}
        fields |= more_fields or {}
        out.json(counts | fields | session.store_fields() | _remains_field(report.remains))
    else:
        out.line(*reports.many_keys(report, verb))
        session.name_store()
        for command in undo:
            out.line((f"{undo_label}: ", "muted"), command)
    _warn_of_remains(session, report.remains, list(report.entries))


def _warn_of_remains(session: Session, remains: Sequence[str], tenants: Sequence[str]) -> None:
    only_one = len(tenants) == 1 and not session.settings.all_tenants
    command = session.command_line("compact", *(["-t", *tenants] if only_one else []))
    session.out.warn(*remains)
    for line in reports.finish_erasing(remains, command):
        session.out.note(line)


def _remains_field(remains: Sequence[str]) -> dict[str, list[str]]:
    return {"remains": list(remains)} if remains else {}


async def _warn_of_accidents(session: Session, receipt: Receipt) -> None:
    """A forgotten -w, or broken JSON. Neither is refused, as a script may mean it."""
    from tf_memory.editing import check_stays_json

    before, after = receipt.before, receipt.after
    if changed := after or before:
        await warn_if_workflow_forgotten(session, changed.address)
    if after is None:
        return
    try:
        check_stays_json(before.text if before else None, after.text)
    except InputError as error:
        session.out.warn(f"{error.problem}.")


async def _print_receipt_json(
    session: Session, address: Address, receipt: Receipt, undo: str | None
) -> None:
    from tf_memory_console.cli.key_table import entry_json

    if receipt.after is None:
        fields = address_fields(address, reveal=session.settings.reveal) | {"value": None}
    else:
        fields = await entry_json(session, receipt.after, reveal=session.settings.reveal)
    outcome: dict[str, object] = {"existed": bool(receipt.before), "changed": bool(receipt.id)}
    outcome |= {"id": receipt.id, "undo": undo} | session.store_fields()
    session.out.json(fields | outcome | _remains_field(receipt.remains))


def _undo_command(session: Session, tenant: str, id: str, *more: str) -> str:
    consent = ["--live"] * session.settings.live + ["--write"] * session.store.choice.read_only
    return session.command_line("undo", id, "-t", tenant, *more, *consent)


async def _undo_commands(session: Session, report: Report) -> list[str]:
    """One command for the whole operation, or none if it kept no values."""
    for tenant, id in report.entries.items():
        if await _can_undo(session, tenant, id):
            everywhere = ["--all-tenants"] * (len(report.entries) > 1)
            return [_undo_command(session, tenant, id, *everywhere)]
    return []


async def _can_undo(session: Session, tenant: str, id: str) -> bool:
    try:
        entry = await session.store.tenant(tenant).journal.entry(id)
    except StoreError:  # of a tenant that has failed, which is reported
        return False
    return entry.has_values(session.store.now())
