"""What `cp` and `mv` share."""

from functools import partial

import click

from tf_memory import Glob, Selection
from tf_memory.find import matching
from tf_memory.transfer import Effect, MovePlan, plan_move
from tf_memory_console.cli import changes, completion, options, targets
from tf_memory_console.cli.key_table import KeyTable
from tf_memory_console.cli.session import Session
from tf_memory_console.iterators import take
from tf_memory_console.text import plain, reports

OPTIONS = [
    click.Argument(["glob"], shell_complete=completion.keys),
    options.value("--to-tenant", "NAME", "To this tenant.", shell_complete=completion.tenants),
    options.value(
        "--to-workflow", "ID|NAME", "To this workflow.", shell_complete=completion.workflows
    ),
    options.value("--to-key", "KEY", "Under this name; for one key."),
    options.flag("--if-absent", "Leave alone a key whose target exists."),
    options.flag("--all-tenants", "From every tenant."),
    *(options.YES, options.TENANT, options.ONLY_WORKFLOW, options.CREATE, *options.CHANGE_OPTIONS),
]
_REPLACED_NAMED = 20


async def run(
    session: Session,
    *,
    copy: bool,
    glob: str,
    if_absent: bool,
    to_tenant: str | None,
    to_workflow: str | None,
    to_key: str | None,
) -> None:
    settings, pattern, chosen = session.settings, Glob(glob), Selection()
    if to_tenant is to_workflow is to_key is None:
        raise click.UsageError("Give --to-tenant, --to-workflow or --to-key.")
    with session.out.progress("Found") as progress:
        for tenant, workflow in await targets.scopes(session):
            with session.continue_on_error():
                async for entry in matching(tenant, pattern, workflow=workflow):
                    chosen.add(entry)
                    progress(len(chosen), 0)
    with session.suggest_create(), session.out.progress("Planning") as progress:
        plan = await plan_move(
            session.store,
            chosen,
            to_tenant=to_tenant,
            to_workflow=to_workflow,
            to_key=to_key,
            copy=copy,
            if_absent=if_absent,
            create=settings.create,
            progress=progress,
        )
    await _preview(session, plan)
    if await changes.confirm_preview(session, reports.move_extent(plan), plan.count):
        doing, done = ("Copying", "Copied") if copy else ("Moving", "Moved")
        move = partial(plan.apply, session.operator, replace=True)
        await changes.change_many(session, doing, done, move)


async def _preview(session: Session, plan: MovePlan) -> None:
    """With --yes, only what is replaced."""
    if not session.settings.yes:
        with KeyTable(session, effects=True, targets=True) as table:
            async for step in plan.steps():
                await table.add_one(
                    step.entry, reports.move_effect(step), step.target, step.replaces
                )
    elif plan.needs_consent:
        steps = await take(plan.steps([Effect.REPLACE]), _REPLACED_NAMED)
        named = [plain(await session.path(step.target)) for step in steps]
        more = plan.total.replace - len(named)
        session.out.warn(
            "\n  ".join(["This replaces:", *named, *[f"and {more:,} more"] * (more > 0)])
        )
    session.out.warn(*plan.notes)
    session.plan_failed(plan.failures)
