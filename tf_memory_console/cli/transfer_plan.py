"""What `import`, `restore` and `copy` share: previewing a plan, asking, and applying it."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from tf_memory import transfer
from tf_memory.transfer import Effect
from tf_memory_console.cli import changes, options
from tf_memory_console.cli.exit_status import ExitStatus
from tf_memory_console.cli.key_table import KeyTable
from tf_memory_console.cli.session import Session
from tf_memory_console.text.figures import counted

OPTIONS = [
    options.value("--into", "TENANT", "Write one tenant's keys into this tenant."),
    options.flag("--dry-run", "List what would change, and stop."),
    *(options.YES, options.ONLY_TENANT, options.ALWAYS_CREATES, *options.CHANGE_OPTIONS),
]
_LOSSES = (Effect.REPLACE, Effect.REMOVE)


async def make(
    session: Session, planner: Callable[..., Awaitable[transfer.Plan]], *source: Any
) -> transfer.Plan:
    """Call one of the library's `plan_*` functions with the options that they share."""
    settings = session.settings
    if not settings.dry_run:
        session.require_writable()
    with session.out.progress("Reading") as progress:
        return await planner(
            session.store, *source, tenant=settings.tenant, into=settings.into, progress=progress
        )


async def apply(session: Session, plan: transfer.Plan, verb: str) -> None:
    with plan:
        consent, dry_run, total = session.settings.yes, session.settings.dry_run, plan.total
        counts = {"create": total.create, "replace": total.replace, "remove": total.remove}
        counts["erase the past values of"] = total.erase
        parts = [f"{effect} {counted(count, 'key')}" for effect, count in counts.items() if count]
        extent, asks = ", ".join(parts) or "change no key", plan.needs_consent and not consent
        if asks and not dry_run and not changes.can_ask(session):
            session.raise_status(ExitStatus.REFUSED)  # now, as a closed pipe may end the preview
        if dry_run or asks:
            with KeyTable(session, effects=True) as table:
                async for step in plan.steps((Effect.CREATE, *_LOSSES) if dry_run else _LOSSES):
                    await table.add_one(step.entry, step.effect.value)
        for note in plan.notes:
            session.out.note(("Note: ", "warning"), note)
        session.plan_failed(plan.failures)
        if total.damaged:
            session.raise_status(ExitStatus.TROUBLE)
        if dry_run:
            session.preview(f"Preview: this would {extent}.")
            return
        if asks and changes.can_ask(session):
            consent = await changes.ask(session, f"{extent.capitalize()}?")
            if not consent:
                session.raise_status(ExitStatus.REFUSED)
                return
        write = partial(plan.apply, session.operator, replace=consent)
        report = await changes.change_many(session, "Writing", verb, write)
        if total.remove and report.applied == total.writes:
            session.summary(f"Of those, {total.remove:,} were removed, as the source lacks them.")
