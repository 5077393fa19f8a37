"""What every change shares: cautions, the question, progress, the report and the way back."""

import contextlib
import os
import shlex
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from tf_memory import Address, Entry, Progress, Receipt, Report, Row, Selection, StoreError
from tf_memory.cautions import cautions
from tf_memory_console import figures
from tf_memory_console.cli import reading
from tf_memory_console.cli.fields import address_fields
from tf_memory_console.cli.output import Styled
from tf_memory_console.cli.session import NOTHING_CHANGED, Session
from tf_memory_console.cli.settings import STORE_VARIABLE
from tf_memory_console.cli.status import Status

NO_WAY_BACK = "No copy is kept: this cannot be undone."

_SKIPPED_NAMED = 20
_PROGRESS_SECONDS = 0.2


class Cautions:
    """Gathers the keys of a change as they stream by, to say what their host makes of it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._records: defaultdict[bool, Selection] = defaultdict(Selection)

    def add(self, address: Address, *, deleting: bool) -> None:
        if address.workflow is None:
            self._records[deleting].add(Entry.of(address.tenant, address.ref, Row("")))

    async def tell(self) -> None:
        session = self._session
        for deleting, records in self._records.items():
            for name, some in groupby(records, lambda address: address.tenant):
                with session.sparing_others():
                    for text in await cautions(session.store.tenant(name), some, deleting=deleting):
                        session.out.warn(text)


@contextlib.contextmanager
def single_change(session: Session) -> Iterator[None]:
    session.so_far = "The change was made whole or not at all: tf-memory history shows which."
    yield
    session.so_far = "The change was made."


async def tell_receipt(
    session: Session,
    address: Address,
    receipt: Receipt,
    verb: str,
    *,
    undoable: bool = True,
    aside: bool = False,
) -> None:
    """It never repeats the value, which may be a secret. `aside` spares standard output."""
    id, before, after = receipt.id, receipt.before, receipt.after
    undo = undo_command(session, address.tenant, id) if id and undoable else None
    if id is not None:
        concerned = Cautions(session)
        concerned.add(address, deleting=after is None)
        await concerned.tell()
    if session.settings.json:
        from tf_memory_console.cli.listing import one_entry

        reveal = session.settings.reveal
        if after is None:
            fields = address_fields(address, reveal=reveal) | {"value": None}
        else:
            fields = await one_entry(session, after, reveal=reveal)
        outcome = {"existed": before is not None, "changed": id is not None}
        session.out.json(fields | outcome | {"id": id, "undo": undo})
        return
    say = session.aside if aside else session.out.line
    place = (await session.labels(address.tenant)).address(address, reveal=session.settings.reveal)
    if id is None:
        rest = NOTHING_CHANGED if undoable else "Any value that the journal had of it is erased."
        say(f"{place} is {'not there' if after is None else 'so already'}. {rest}")
        return
    end = "" if after is None or address.workflow is None else _expiry(after)
    say(
        Styled("Created" if after and not before else verb, "good"),
        f" {place}",
        Styled(end, "faint"),
    )
    if undo is not None:
        say(Styled("To undo: ", "faint"), undo)


async def goes_ahead(session: Session, deed: str, count: int) -> bool:
    """After a preview: whether to do what it shows."""
    if session.settings.yes:
        return True
    if not count:
        session.summary(f"There is nothing to {deed.split()[0].lower()}.")
    elif can_ask(session):
        return await agrees(session, f"{deed}?")
    else:
        how = "" if session.settings.read_only else " To go ahead, add --yes."
        session.summary(f"Preview: this would {deed[0].lower()}{deed[1:]}.{how}")
    return False


def can_ask(session: Session) -> bool:
    """Only someone who saw the preview can agree to it."""
    out = session.out
    on_terminal = reading.is_terminal() and out.is_terminal and out.notes_on_terminal
    return on_terminal and not session.settings.read_only


async def agrees(session: Session, question: str) -> bool:
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed ahead is no answer
    session.out.note()
    session.out.prompt(f"{question} [y/N]")
    if (await reading.chunk()).strip().lower() in (b"y", b"yes"):
        return True
    session.out.note(NOTHING_CHANGED)
    return False


@contextlib.contextmanager
def progress(session: Session, doing: str) -> Iterator[Progress]:
    """Shows itself only on a terminal, and only once the work proves long."""
    next_at = time.monotonic() + _PROGRESS_SECONDS

    def show(done: int, total: int) -> None:
        nonlocal next_at
        if (now := time.monotonic()) >= next_at:
            next_at = now + _PROGRESS_SECONDS
            share = f" of {total:,} ({done * 100 // total}%)" if done <= total > 0 else ""
            session.out.status(f"{doing}: {done:,}{share}")

    try:
        yield show
    finally:
        session.out.status("")


@contextlib.contextmanager
def bulk_work(session: Session, doing: str) -> Iterator[Progress]:
    """As `progress`, for work that commits as it goes, so that Ctrl-C can say how far it got."""
    advice = "The batch under way was applied whole or not at all. Run it again to finish; "
    advice += "tf-memory history shows what was done."
    with progress(session, doing) as show:

        def advance(done: int, total: int) -> None:
            session.so_far = f"It had dealt with {done:,} of {total:,}. {advice}"
            show(done, total)

        session.so_far = advice
        yield advance
    session.so_far = "The work was done."


async def tell_report(
    session: Session, report: Report, verb: str, *, way_back: str = "To undo"
) -> None:
    out, reveal = session.out, session.settings.reveal
    for failure in report.failures:
        session.spare(failure)
    if report.skipped:
        session.worsen(Status.TROUBLE)
        out.warn(f"Skipped {figures.counted(report.skipped, 'key')} that changed meanwhile:")
        for address in report.skipped_keys[:_SKIPPED_NAMED]:
            labels = await session.labels(address.tenant)
            out.note(f"  {labels.address(address, reveal=reveal)}")
        if report.skipped > _SKIPPED_NAMED:
            out.note(f"  and {report.skipped - _SKIPPED_NAMED:,} more")
    undo = [
        undo_command(session, tenant, id)
        for tenant, id in report.entries.items()
        if await _can_undo(session, tenant, id)
    ]
    if session.settings.json:
        counts = {name: getattr(report, name) for name in ("applied", "unchanged", "skipped")}
        skipped = [address_fields(each, reveal=reveal) for each in report.skipped_keys]
        out.json(counts | {"skipped_keys": skipped, "ids": report.entries, "undo": undo})
        return
    same = f"; {report.unchanged:,} needed no change" if report.unchanged else ""
    style = "good" if session.status is Status.DONE else "warning"
    out.line(Styled(verb, style), f" {figures.counted(report.applied, 'key')}{same}.")
    for command in undo:
        out.line(Styled(f"{way_back}: ", "faint"), command)


def undo_command(session: Session, tenant: str, id: str) -> str:
    live = ["--live"] if session.settings.live else []
    return pasteable(session, ["undo", id, "-t", tenant, *live])


def pasteable(session: Session, words: list[str]) -> str:
    """A command line for the same store, with no password in it."""
    settings = session.settings
    # A variable with a password in it is left to do its work.
    if settings.store is not None or os.environ.get(STORE_VARIABLE) == session.store.location:
        where = ["-s", session.store.location]
    else:
        where = [] if settings.config_file is None else ["--config", settings.config_file]
    end = words.index("--") if "--" in words else len(words)
    return " ".join(map(_quoted, ["tf-memory", *words[:end], *where, *words[end:]]))


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    data = word.encode("utf-8", "surrogateescape")
    plain = (chr(b) if 32 <= b < 127 and chr(b) not in "'\\!" else f"\\{b:03o}" for b in data)
    return f"$'{''.join(plain)}'"


async def _can_undo(session: Session, tenant: str, id: str) -> bool:
    try:
        entry = await session.store.tenant(tenant).journal.entry(id)
    except StoreError:  # of a tenant that has failed, which is reported
        return False
    return entry.has_values(session.store.now())


def _expiry(entry: Entry) -> str:
    if (end := entry.row.expires_at) is None:
        return "  (never expires)"
    return f"  (expires {figures.instant(end)})"
