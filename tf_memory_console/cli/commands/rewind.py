"""`tf-memory rewind`."""

from functools import partial

from tf_memory.model.times import parse_past
from tf_memory.past import plan_rewind
from tf_memory_console.cli import changes, options, targets
from tf_memory_console.cli.key_table import KeyTable
from tf_memory_console.cli.session import Session
from tf_memory_console.text import figures, labels, past

_HOW_TO_REVIVE = "With --revive, each gets the time that it had left then."


@options.command(
    [
        options.GLOB,
        options.value("--to", "TIME", "02:00, -3h or 2027-01-31T02:00Z.", required=True),
        options.flag("--revive", "Also put back what would have expired by now."),
        options.ALL_TENANTS,
        *(options.YES, options.TENANT, options.ONLY_WORKFLOW, *options.CHANGE_OPTIONS),
    ],
    [
        "rewind cursor:orders -t acme -w 'Order sync' --to 02:00",
        "rewind -w 'Order sync' --all-tenants --to -3h --yes",
    ],
    writing=True,
)
async def run(session: Session, glob: str | None, to: str, revive: bool) -> None:
    """Put keys back as the recording has them at a time.

    Keys that were not there then are removed. With no --yes it previews, and asks only on a
    terminal. One undo takes it all back. What was erased or purged never returns.
    """
    settings, time = session.settings, parse_past(to, session.store.now())
    await targets.choose_tenant(session)
    with session.out.progress("Compared") as progress:
        plan = await plan_rewind(
            session.store,
            time,
            glob,
            tenant=settings.tenant,
            workflow=settings.workflow,
            revive=revive,
            progress=progress,
        )
    with plan:
        with KeyTable(session, effects=True) as table:
            for step in () if settings.yes else plan.steps():
                effect = step.move.value if step.move.writes else "keep"
                why = None if step.move.writes else f"({step.move} since)"
                await table.add_one(step.entry, effect, replaces=step.then and step.now, value=why)
        session.out.warn(*map(labels.sentence, plan.notes), *past.withheld(plan, _HOW_TO_REVIVE))
        session.plan_failed(plan.failures)
        action = f"{past.rewind_extent(plan)} to {figures.instant(plan.to)}"
        if await changes.confirm_preview(session, action, plan.writes):
            rewind = partial(plan.apply, session.operator)
            await changes.change_many(session, "Rewinding", "Rewound", rewind)
