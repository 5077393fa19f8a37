"""`tf-memory purge`."""

from collections.abc import AsyncIterator

from tf_memory import InputError, Report, retention
from tf_memory.model.times import parse_moment
from tf_memory_console.cli import changes, options
from tf_memory_console.cli.commands.retention import print_rules_source
from tf_memory_console.cli.key_table import KeyTable
from tf_memory_console.cli.session import Session
from tf_memory_console.text import figures, labels, reports


@options.command(
    [options.AS_OF, options.YES, options.ONLY_TENANT, *options.CHANGE_OPTIONS],
    ["purge", "purge --as-of 2027-03-01", "purge --yes --reason 'nightly job'"],
    writing=True,
)
async def run(session: Session, as_of: str) -> None:
    """Preview, or remove, due records and expired keys.

    A purge keeps no copy and cannot be undone. With no --yes it previews, and asks only on a
    terminal. Each record is checked again as it is removed.
    """
    policy, moment = session.settings.config.policy, parse_moment(as_of, session.store.now())
    in_future = moment > session.store.now()
    plans = _plans(session, policy, moment)
    if session.settings.yes:
        session.require_writable()
        if in_future:
            raise InputError(
                f"{figures.instant(moment)} is in the future, which is for previews only",
                "Leave out --as-of, or --yes.",
            )
        await _purge(session, plans)
        return
    previewed, surveys = [], []
    with KeyTable(session, reasons=True) as table:
        async for plan in plans:
            with session.continue_on_error():
                async for entry, status in plan.entries():
                    await table.add_entry(entry, status)
                surveys.append(plan.survey)
                if len(plan) and changes.can_ask(session):
                    previewed.append(plan)
    count, extent = sum(s.due + s.expired for s in surveys), reports.purge_extent(surveys)
    if count:
        session.out.warn(reports.NO_UNDO)
    if in_future:
        session.preview(f"At {figures.instant(moment)} a purge would remove {extent}.")
    elif await changes.confirm_preview(session, f"Remove {extent}", count):
        await _purge(session, _each(previewed))


async def _plans(
    session: Session, policy: retention.Policy, moment: int
) -> AsyncIterator[retention.PurgePlan]:
    """One at a time, so that thousands of tenants need no more memory than one."""
    namespaces = set()
    for tenant in await session.tenants():
        with session.continue_on_error():
            with session.out.progress(f"Reading {labels.name(tenant.name)}") as progress:
                plan = await retention.plan_purge(tenant, policy, moment, progress)
            session.out.warn(*await plan.cautions())
            namespaces |= {tally.namespace for tally in plan.survey.namespaces}
            yield plan
    print_rules_source(session, namespaces)


async def _each(plans: list[retention.PurgePlan]) -> AsyncIterator[retention.PurgePlan]:
    for plan in plans:
        yield plan


async def _purge(session: Session, plans: AsyncIterator[retention.PurgePlan]) -> None:
    total = Report()
    with changes.bulk_work(session, "Removing") as progress:

        def advance(done: int, planned: int) -> None:
            progress(total.seen + done, total.seen + planned)

        async for plan in plans:
            with session.continue_on_error():
                total.add(await retention.purge(session.operator, plan, session.reason, advance))
    await changes.print_report(session, total, "Removed")
    if total.applied:
        session.summary(reports.NO_UNDO)
