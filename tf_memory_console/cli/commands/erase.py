"""`tf-memory erase`."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from tf_memory import InputError
from tf_memory.erasing import ErasePlan, Match, Mention, Mentions, Where, plan_erase
from tf_memory.model.exact import cell_fields
from tf_memory.model.rows import to_text
from tf_memory_console.cli import changes, options, stdin, targets
from tf_memory_console.cli.exit_status import ExitStatus
from tf_memory_console.cli.json_fields import address_fields
from tf_memory_console.cli.key_table import KeyTable
from tf_memory_console.cli.session import Session
from tf_memory_console.text import erasing, reports

_MENTIONS_NAMED, _SIMILAR_NAMED = 50, 5
_LONGEST_LINE = 4000


@options.command(
    [
        click.Argument(["text"]),
        options.flag("--values", "Also keys whose value holds TEXT, or once did."),
        options.ALL_TENANTS,
        *(options.YES, options.TENANT, *options.CHANGE_OPTIONS),
    ],
    [
        "erase cus_8841 -t acme",
        "erase cus_8841 --values --all-tenants --yes --reason 'ticket 4711'",
        "erase 8899d818-977d-46aa-8246-692996dcc594 --yes",
    ],
    writing=True,
)
async def run(session: Session, text: str, values: bool) -> None:
    """Forget a customer or a session, leaving no copy.

    It takes every key whose name holds TEXT as a whole word, with its expired and past copies, and
    all that a Triggerfish session of that id owns. With no --yes it previews. It ends with what
    still mentions TEXT, and then has status 1. For - it reads TEXT from standard input.
    """
    out, settings = session.out, session.settings
    if text == "-":
        text = await _typed(session)
    tenants = [tenant.name for tenant, _ in await targets.scopes(session)]
    with out.progress("Found") as progress:
        plan = await plan_erase(
            session.store, text, values=values, tenants=tenants, progress=progress
        )
    if not settings.yes:
        await _preview(session, plan)
    out.warn(*plan.notes, *[reports.NO_UNDO] * bool(plan))
    if not await changes.confirm_preview(session, f"Erase {erasing.extent(plan)}", bool(plan)):
        return
    with changes.bulk_work(session, "Erasing") as progress:
        report = await plan.apply(session.operator, reason=session.reason, progress=progress)
    left = await _search(session, plan)
    fields = {
        "quotations": plan.quotations,
        "still_mentions": [_fields(session, mention) for mention in left.found],
        "mention_count": left.count,
        "similar_count": left.similar_count,
        "unsearched": sorted(left.unsearched),
    }
    await changes.print_report(session, report, "Erased", more_fields=fields)
    if plan.quotations and not (settings.json or report.failures):
        out.line(erasing.unquoted(plan))
    await _print_mentions(session, plan, left, {each.tenant for each in report.failures}, done=True)
    if left:
        session.raise_status(ExitStatus.FINDINGS)


async def _typed(session: Session) -> str:
    """The text from standard input, which keeps it out of the shell's history and out of ps."""
    session.hint("Type the text, and end it with Enter.")
    found: list[bytes | None] = []
    async for line in stdin.lines(_LONGEST_LINE):
        found += [line] * (line is None or bool(line.strip()))
        if None in found or len(found) > 1:
            raise InputError("Standard input must be one short line", "Erase one text at a time.")
        if stdin.is_terminal():
            break
    return to_text(b"".join(filter(None, found))).lstrip("\ufeff")


async def _preview(session: Session, plan: ErasePlan) -> None:
    session.tenant_failed(*plan.failures)
    with KeyTable(session) as table:
        async for trace in plan.traces():
            if trace.entry is None or trace.stays:
                await table.add_past(trace.address, stays=trace.stays)
            else:
                await table.add_one(trace.entry)
    failed = {failure.tenant for failure in plan.failures}
    await _print_mentions(session, plan, await _search(session, plan), failed, done=False)


async def _search(session: Session, plan: ErasePlan) -> Mentions:
    with session.out.progress("Searching tenants") as progress:
        return await plan.mentions(progress=progress)


async def _print_mentions(
    session: Session, plan: ErasePlan, left: Mentions, failed: set[str | None], *, done: bool
) -> None:
    """Ahead of the erase they are a remark, so that standard output lists only what goes."""
    out = session.out
    for failure in left.failures:
        if failure.tenant not in failed:
            session.tenant_failed(failure)
    say = out.line if done and not session.settings.json else out.note
    say(*erasing.verdict(left, done=done))
    await _print_places(session, say, left.found[:_MENTIONS_NAMED], left.count)
    if left.similar_count:
        out.note(erasing.LEFT_ALONE)
        await _print_places(session, out.note, left.similar[:_SIMILAR_NAMED], left.similar_count)
    for sentence in erasing.out_of_sight(left):
        say(sentence)
    for sentence in _advice(plan, left):
        out.note(sentence)


async def _print_places(
    session: Session, say: Callable[..., None], some: Sequence[Mention], count: int
) -> None:
    for mention in some:
        catalogs = await session.catalogs(mention.tenant)
    if some:
        for line in erasing.places(some, count, catalogs, reveal=session.settings.reveal):
            say(*line)


def _advice(plan: ErasePlan, left: Mentions) -> list[str]:
    """Only ways that keep no copy: a plain set or rm would put the text in the journal again."""
    in_keys = [mention for mention in left.found if mention.address is not None]
    whole = [mention for mention in in_keys if mention.match is Match.WHOLE]
    here = set(plan.searched)
    ways = {
        "To erase such keys whole, add --values. To keep one, edit it with set --erase.": (
            not plan.values and any(m.where is not Where.KEY and m.tenant in here for m in whole)
        ),
        "For the other tenants, give --all-tenants.": any(
            mention.tenant not in here for mention in whole
        ),
        "If a near miss is theirs, give it as it is spelled, or use rm --match GLOB --erase.": (
            len(whole) < len(in_keys)
        ),
    }
    return [sentence for sentence, applies in ways.items() if applies]


def _fields(session: Session, mention: Mention) -> dict[str, Any]:
    fields = cell_fields("tenant", mention.tenant)
    if mention.address is not None:
        fields = address_fields(mention.address, reveal=session.settings.reveal)
    elif mention.name is not None:
        fields |= cell_fields("name", mention.name) | {"rows": mention.rows}
    return fields | {"where": mention.where.value, "match": mention.match.name.lower()}
