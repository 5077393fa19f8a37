"""`tf-memory doctor`."""

from functools import partial

import click

from tf_memory import Address, Glob
from tf_memory.doctor import Action, Finding, FixPlan, Kind, plan_fixes
from tf_memory.masking import mask_key
from tf_memory.model.times import to_iso
from tf_memory_console.cli import changes, options
from tf_memory_console.cli.checkups import checkups
from tf_memory_console.cli.exit_status import ExitStatus
from tf_memory_console.cli.json_fields import optional_iso, row_tag
from tf_memory_console.cli.key_table import KeyTable, entry_json
from tf_memory_console.cli.session import Session
from tf_memory_console.text import history, labels, reports, triage
from tf_memory_console.text.figures import counted

_INDENT = " " * (max(map(len, Kind)) + 2)
_KINDS = click.Choice([kind.value for kind in Kind])


@options.command(
    [
        options.value("--only", "KIND", "Only this kind; repeatable.", type=_KINDS, multiple=True),
        options.flag("--all every", "Acknowledged findings too."),
        options.value("--fix", "KIND", "Preview the fixes of this kind.", type=_KINDS),
        *(options.YES, options.ONLY_TENANT, options.ONLY_WORKFLOW, *options.CHANGE_OPTIONS),
        options.flag("--all-tenants", None),
    ],
    [
        "doctor -s tenants/",
        "doctor --only stuck-flag --only failing --only stalled --json",
        "doctor --fix missing-ttl --yes",
    ],
    writing="fix",
)
async def run(session: Session, only: tuple[str, ...], every: bool, fix: str | None) -> None:
    """Find stuck flags, stopped workflows and other trouble.

    Each finding comes with its evidence and its fix, most urgent first. If any is not acknowledged,
    the status is 1. With --fix and --yes, one undo takes all the fixes back.

    \b
    KIND is host-stuck, stuck-flag, failing, stalled, went-backwards, secret,
    damaged, near-cap, missing-ttl or orphaned.
    """
    if fix is not None and (every or (only and fix not in only)):
        raise click.UsageError("--fix takes its own kind, and never an acknowledged finding.")
    kinds = [fix] if fix else only or list(Kind)
    quick = all(Kind(kind).quick for kind in kinds)
    findings = [each for seen in await checkups(session, quick=quick) for each in seen.findings]
    findings = sorted((each for each in findings if each.kind in kinds), key=lambda f: f.sort_key)
    standing = [finding for finding in findings if not finding.acknowledged]
    if fix is not None:
        await _fix(session, await plan_fixes(session.store, standing))
        return
    if standing:
        session.raise_status(ExitStatus.FINDINGS)
    for finding in findings if every else standing:
        with session.continue_on_error():
            await (_print_json if session.settings.json else _print)(session, finding)
    if not session.settings.json:
        total = len(standing) + sum(finding.more for finding in standing)
        said = counted(total, "finding") if total else "No findings"
        said += " in the tenants that could be read" * (session.status is ExitStatus.TROUBLE)
        if silenced := len(findings) - len(standing):
            said += f"; {silenced:,} acknowledged{'' if every else ', which --all shows'}"
        session.out.line(f"{said}.")


async def _fix(session: Session, plan: FixPlan) -> None:
    erases, moves = plan.action is Action.ERASE, plan.action is Action.MOVE
    if not session.settings.yes:
        with KeyTable(session, effects=True, targets=moves) as table:
            async for step in plan.steps():
                entry, fix = step.entry, step.finding.fix
                to = Address(entry.tenant, fix.to_workflow, entry.key) if moves else None
                label = labels.sentence(fix.label) if fix.ttl else None
                await table.add_one(entry, triage.fix_effect(step), to, value=label)
    notes = [*plan.notes, triage.left_out(plan), reports.NO_UNDO * erases]
    if plan.taken:
        notes.append(
            f"The successor has {counted(plan.taken, 'key')} of the same name, so those stay."
            " tf-memory mv can replace them."
        )
    if more := sum(finding.more for finding in [*plan.findings, *plan.left]):
        notes.append(f"{more:,} more are past the doctor's limit: run this again for those.")
    session.out.warn(*filter(None, notes))
    if await changes.confirm_preview(session, triage.fix_extent(plan), plan.count):
        change = partial(plan.apply, session.operator, erase=erases)
        await changes.change_many(session, "Fixing", triage.fix_done(plan), change)


async def _print_json(session: Session, finding: Finding) -> None:
    reveal = session.settings.reveal
    fields = await entry_json(session, finding.entry, reveal=reveal)
    if not finding.has_key:  # there is no row, of which more could be said
        fields = {n: v for n, v in fields.items() if not n.startswith(("retention", "over_limit"))}
    fields |= {"finding": finding.kind.value, "evidence": finding.evidence}
    fields |= {"fix": finding.fix.label, "fix_command": _fix_command(session, finding)}
    fields |= {"urgency": finding.urgency.value, "since": optional_iso(finding.since)}
    if given := finding.acknowledged:
        reason = history.reason(given, reveal=reveal) or None
        who = {"id": given.id, "at": to_iso(given.at), "actor": given.actor, "reason": reason}
        fields["acknowledged"] = who
    session.out.json(fields | ({"more": finding.more} if finding.more else {}))


async def _print(session: Session, finding: Finding) -> None:
    out, entry, reveal = session.out, finding.entry, session.settings.reveal
    place = triage.place(finding, await session.catalogs(entry.tenant), reveal=reveal)
    if finding.has_key and not finding.kind.about_one_key:
        key = labels.key(entry.key, reveal=reveal, whole=True)
        place = [*place, (f"  (last wrote {key})", "muted")]
    out.line((finding.kind.ljust(len(_INDENT)), triage.role(finding)), *place)
    out.paragraph(labels.sentence(finding.evidence), _INDENT)
    if given := finding.acknowledged:
        out.paragraph(triage.acknowledgement(finding, session.store.now(), reveal=reveal), _INDENT)
        out.line(_INDENT, (session.command_line("undo", given.id, "-t", entry.tenant), "muted"))
        out.line()
        return
    fix = _fix_command(session, finding)
    out.paragraph(labels.sentence(finding.fix.label) + (":" if fix else "."), _INDENT)
    if fix:
        out.line(_INDENT, (fix, "muted"))
    if finding.fix.erases:
        out.paragraph("Save the edit with tf-memory set --erase, which keeps no copy.", _INDENT)
    if finding.fix.action is Action.MOVE and not fix:
        out.paragraph("tf-memory mv moves them, and rm --match deletes them.", _INDENT)
    out.line()


def _fix_command(session: Session, finding: Finding) -> str | None:
    entry, fix = finding.entry, finding.fix
    is_hidden = mask_key(entry.key) != entry.key and not session.settings.reveal
    has_command = fix.automatic or fix.rewind_to is not None
    if not has_command or is_hidden or "\0" in entry.key + (entry.workflow or ""):
        return None
    words = ["-t", entry.tenant, *([] if entry.workflow is None else ["-w", entry.workflow])]
    if fix.to_workflow is not None:
        to = ["--to-workflow", fix.to_workflow, "--if-absent", "--yes"]
        return session.command_line("mv", "*", *words, *to)
    if fix.rewind_to is not None:
        words += ["--to", to_iso(fix.rewind_to)]
        return session.command_line("rewind", *_with_key(Glob.literal(entry.key).pattern, words))
    words += ["--if-row", row_tag(entry)]
    if fix.action is Action.ERASE:
        words.append("--erase")
    if fix.ttl is not None:
        hours, rest = divmod(round(fix.ttl.total_seconds()), 3600)
        words += ["--ttl", f"{hours * 3600 + rest}s" if rest else f"{hours}h"]
    verb = "expire" if fix.action is Action.EXPIRE else "rm"
    return session.command_line(verb, *_with_key(entry.key, words))


def _with_key(key: str, options: list[str]) -> list[str]:
    return [*options, "--", key] if key.startswith(("-", "–", "—")) else [key, *options]
