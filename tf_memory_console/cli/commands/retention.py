"""`retention` and `purge`."""

import click

from tf_memory import InputError, Report, retention
from tf_memory.exact import cell_fields
from tf_memory.times import parse_duration, parse_time, to_datetime, to_ms
from tf_memory_console.cli import changing, options, wording
from tf_memory_console.cli.fields import optional_iso
from tf_memory_console.cli.listing import Listing
from tf_memory_console.cli.options import command
from tf_memory_console.cli.output import Styled
from tf_memory_console.cli.session import Session
from tf_memory_console.cli.table import Column, Table
from tf_memory_console.visible import visible

_BARS = "▁▂▃▄▅▆▇█"
_STATES = ("kept", "due", "permanent", "unknown")
_as_of = click.option(
    "--as-of", metavar="TIME", help="As at this time, such as 2027-01-31, +30d or -7d."
)


@command(
    "retention",
    [options.ONLY_TENANT],
    ["retention", "retention --as-of +30d", "retention --config triggerfish.yaml --json"],
)
@_as_of
async def retention_command(session: Session, as_of: str | None) -> None:
    """Show each namespace's rule, and what is kept and due.

    FREES is what a purge would free, and the chart is of what falls due in each coming week.
    """
    policy, moment = session.settings.config.policy, _moment(session, as_of)
    columns = [
        Column("namespace"),
        *(Column(title, right=True) for title in (*_STATES, "frees")),
        Column("next due"),
        Column(f"next {retention.WEEKS} weeks"),
        Column("rule", elastic=True),
    ]
    records = due = expired = 0
    with Table(session.out, columns, ["tenant"]) as table:
        for tenant in await session.tenants():
            with session.sparing_others():
                with changing.progress(session, f"Reading {visible(tenant.name)}") as progress:
                    survey = await retention.survey(tenant, policy, moment, progress)
                due, expired = due + survey.due, expired + survey.expired
                for tally in survey.namespaces:
                    records += tally.total
                    if session.settings.json:
                        session.out.json(_tally_fields(tenant.name, tally))
                    else:
                        table.add(_tally_cells(tally), [visible(tenant.name)])
    if not session.settings.json:
        if records:
            session.out.line()
        of_all = f"{due:,} of {wording.counted(records, 'record')}"
        keys = wording.counted(expired, "expired key")
        session.out.line(f"At {wording.instant(moment)}, a purge removes {of_all} and {keys}.")


@command(
    "purge",
    [options.YES, options.ONLY_TENANT, *options.CHANGING],
    ["purge", "purge --as-of 2027-03-01", "purge --yes --reason 'nightly job'"],
    writing=True,
)
@_as_of
async def purge_command(session: Session, as_of: str | None) -> None:
    """Preview, or remove, due records and expired keys.

    A purge keeps no copy and cannot be undone. With no --yes it previews, and asks only on a
    terminal. Each record is checked again as it is removed.
    """
    settings, out = session.settings, session.out
    policy, moment = settings.config.policy, _moment(session, as_of)
    in_future = moment > session.store.now()
    if settings.yes:
        session.require_writable()
        if in_future:
            raise InputError(
                f"{wording.instant(moment)} is in the future, which is for previews only",
                "Leave out --as-of, or --yes.",
            )
    plans = []
    with Listing(session, reasons=True) as listing:
        for tenant in await session.tenants():
            with session.sparing_others():
                with changing.progress(session, f"Reading {visible(tenant.name)}") as progress:
                    plan = await retention.plan_purge(tenant, policy, moment, progress)
                if not settings.yes:
                    async for entry, status in plan.entries():
                        await listing.add(entry, status)
                plans.append(plan)
    count, what = sum(map(len, plans)), _extent(plans)
    if count and not settings.yes:
        out.warn(changing.NO_WAY_BACK)
    if in_future:
        session.summary(f"At {wording.instant(moment)} a purge would remove {what}.")
    elif await changing.goes_ahead(session, f"Remove {what}", count):
        report = await _purge(session, plans)
        await changing.tell_report(session, report, "Removed")
        if report.applied:
            session.summary(changing.NO_WAY_BACK)


async def _purge(session: Session, plans: list[retention.Plan]) -> Report:
    total, count = Report(), sum(map(len, plans))
    with changing.bulk_work(session, "Removing") as progress:
        for plan in plans:
            with session.sparing_others():
                report = await retention.purge(
                    session.operator,
                    plan,
                    session.reason,
                    lambda done, _: progress(total.seen + done, count),
                )
                total.applied += report.applied
                total.unchanged += report.unchanged
                total.skipped += report.skipped
                total.skipped_keys += report.skipped_keys
                total.entries |= report.entries
                total.failures += report.failures
    return total


def _moment(session: Session, typed: str | None) -> int:
    now, text = session.store.now(), "now" if typed is None else typed.strip()
    if text.lower() == "now":
        return now
    if text.startswith(("+", "-")):
        step = round(parse_duration(text[1:]).total_seconds() * 1000)
        return to_ms(to_datetime(now + step if text[0] == "+" else now - step))
    return to_ms(parse_time(text))


def _extent(plans: list[retention.Plan]) -> str:
    records = wording.counted(sum(plan.records for plan in plans), "due record")
    expired = wording.counted(sum(plan.expired for plan in plans), "expired key")
    return f"{records} and {expired} ({wording.size(sum(plan.bytes for plan in plans))})"


def _tally_fields(tenant: str, tally: retention.Tally) -> dict[str, object]:
    fields = cell_fields("tenant", tenant) | cell_fields("namespace", tally.namespace)
    names = ("rule", *_STATES, "bytes", "due_bytes", "weeks")
    fields |= {name: getattr(tally, name) for name in names}
    return fields | {"next_due": optional_iso(tally.next_due_ms)}


def _tally_cells(tally: retention.Tally) -> list[str | Styled]:
    name = "(other)" if tally.namespace is None else wording.key_label(tally.namespace)
    most = max(tally.weeks)
    chart = "".join(_BARS[(len(_BARS) * n - 1) // most] if n else "·" for n in tally.weeks)
    return [
        Styled(name, "strong"),
        *(wording.number(getattr(tally, s), "warning" if s == "due" else "") for s in _STATES),
        wording.size(tally.due_bytes) if tally.due else "",
        "" if tally.next_due is None else f"{tally.next_due:%Y-%m-%d}",
        Styled(chart if most else "", "faint"),
        visible(tally.rule),
    ]
