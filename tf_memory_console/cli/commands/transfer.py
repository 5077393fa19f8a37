"""`export`, `import`, `backup`, `restore` and `copy`."""

import click

import tf_memory
from tf_memory import CorruptError, Glob, InputError, StoreError, transfer
from tf_memory.transfer import Effect
from tf_memory_console import figures
from tf_memory_console.cli import changing, options, reading
from tf_memory_console.cli.listing import Listing, retention_of
from tf_memory_console.cli.options import command
from tf_memory_console.cli.output import Styled
from tf_memory_console.cli.session import NOTHING_CHANGED, Session
from tf_memory_console.cli.status import Status
from tf_memory_console.visible import visible

_PLANNED = [options.YES, options.ONLY_TENANT, options.ALWAYS_CREATES, *options.CHANGING]
_LOSSES = (Effect.REPLACE, Effect.REMOVE)
_into = click.option("--into", metavar="TENANT", help="Write one tenant's keys into this tenant.")
_dry_run = click.option("--dry-run", is_flag=True, help="List what would change, and stop.")


def _local(ctx: click.Context, _: click.Parameter, path: str) -> str:
    """As a path, s3://bucket would be a folder named s3: on this machine."""
    if "://" in path and not ctx.resilient_parsing:
        raise click.BadParameter("Give a path on this machine. Between stores, use copy.")
    return path


@command(
    "export",
    [options.ONLY_TENANT, options.ONLY_WORKFLOW, options.ALWAYS_REVEALED],
    ["export > keys.jsonl", "export 'cursor:*' -t acme | gzip > cursors.jsonl.gz"],
)
@click.argument("glob", required=False)
async def export_command(session: Session, glob: str | None) -> None:
    """Print live keys as JSON Lines.

    It is exact, times included, and nothing is masked.
    """
    pattern, policy = None if glob is None else Glob(glob), session.settings.config.policy
    count = 0
    with changing.progress(session, "Exported") as progress:
        for tenant, workflow in await session.scopes():
            async for line in transfer.export_lines(
                session.store, pattern, tenants=[tenant.name], workflow=workflow, policy=policy
            ):
                if isinstance(line, StoreError):
                    session.spare(line)
                else:
                    session.out.json_line(line)
                    progress(count := count + 1, 0)
    session.out.flush()
    session.aside(f"Exported {figures.counted(count, 'key')}.")


@command(
    "import",
    _PLANNED,
    ["import keys.jsonl -s tenants/", "import - -t staging --yes < acme.jsonl"],
    writing=True,
    creating=True,
)
@click.argument("file", type=click.Path(readable=False), callback=_local)
@_into
@_dry_run
async def import_command(session: Session, file: str, into: str | None, dry_run: bool) -> None:
    """Read keys from JSON Lines, in a file or -.

    Every line is checked before any is written. Replacing keys that exist needs --yes. If the
    lines are of one tenant, -t is where they go; if of several, it is the one to take.
    """
    _check_mode(session, dry_run)
    async with reading.source(file) as source:
        with changing.progress(session, "Reading") as progress:
            plan = await transfer.plan_import(
                session.store, source, tenant=session.settings.tenant, into=into, progress=progress
            )
    await _carry_out(session, plan, "Imported", dry_run)


@command("backup", [options.ONLY_TENANT], ["backup backups/2027-01-31", "backup acme/ -t acme"])
@click.argument("folder", metavar="DIR", type=click.Path(readable=False), callback=_local)
async def backup_command(session: Session, folder: str) -> None:
    """Save a consistent copy of a live store.

    DIR is a new or empty folder. The backup holds keys and journal, is private to you, and is read
    back before it is called done.
    """
    session.so_far = "No backup was made."
    if not await session.store.tenants():  # in cron, an empty backup would pass for a good one
        raise InputError(
            f"{session.store.location} has no tenants to back up",
            "Check the location, and that its volume is mounted.",
        )
    with changing.progress(session, "Saving and verifying") as progress:
        saved = await transfer.backup(
            session.store, folder, tenant=session.settings.tenant, progress=progress
        )
    session.so_far = "The backup was made."
    for failure in saved.failures:
        session.spare(failure)
    if session.settings.json:
        fields = {"folder": str(saved.folder), "tenants": saved.tenants, "keys": saved.keys}
        session.out.json(fields | {"bytes": saved.bytes, "complete": saved.complete})
        return
    keys, tenants = (
        figures.counted(saved.keys, "key"),
        figures.counted(len(saved.tenants), "tenant"),
    )
    session.out.line(
        Styled("Saved and verified", "good"),
        f" {keys} of {tenants} ({figures.size(saved.bytes)}) in {visible(str(saved.folder))}",
    )
    if not saved.complete:
        session.out.warn(f"The backup lacks {figures.counted(len(saved.failures), 'tenant')}.")


@command(
    "restore",
    _PLANNED,
    ["restore backups/2027-01-31 --dry-run", "restore backups/2027-01-31 -t acme --yes"],
    writing=True,
    creating=True,
)
@click.argument("folder", metavar="DIR", type=click.Path(readable=False), callback=_local)
@_into
@_dry_run
async def restore_command(session: Session, folder: str, into: str | None, dry_run: bool) -> None:
    """Bring tenants back to what a backup holds.

    Replacing keys, or removing those that are newer than the backup, needs --yes. A damaged or
    unfinished backup is refused before anything changes.
    """
    _check_mode(session, dry_run)
    try:
        with changing.progress(session, "Reading") as progress:
            plan = await transfer.plan_restore(
                session.store, folder, tenant=session.settings.tenant, into=into, progress=progress
            )
    except CorruptError as error:  # the backup, which is input; a damaged target is in the plan
        raise InputError(error.problem, error.hint) from error
    await _carry_out(session, plan, "Restored", dry_run)


@command(
    "copy",
    _PLANNED,
    ["copy postgresql://tf@db.example.com/state -s tenants/", "copy staging/ -t acme --yes"],
)
@click.argument("to", type=click.Path(readable=False))
@_into
@_dry_run
async def copy_command(session: Session, to: str, into: str | None, dry_run: bool) -> None:
    """Copy the store into another, on any backend.

    The copy is exact and is read back. It removes no key, and is safe to run again. Replacing keys
    that exist in TO needs --yes.
    """
    _check_mode(session, dry_run)
    session.so_far = NOTHING_CHANGED
    async with tf_memory.open(to, clock=session.clock) as target:
        with changing.progress(session, "Reading") as progress:
            plan = await transfer.plan_copy(
                session.store, target, tenant=session.settings.tenant, into=into, progress=progress
            )
        session.turn_to(target)
        await _carry_out(session, plan, "Copied", dry_run)


def _check_mode(session: Session, dry_run: bool) -> None:
    if not dry_run:
        session.require_writable()


async def _carry_out(session: Session, plan: transfer.Plan, verb: str, dry_run: bool) -> None:
    with plan:
        consent, extent = session.settings.yes, _extent(plan.total)
        asks = plan.needs_consent and not consent
        if asks and not dry_run and not changing.can_ask(session):
            session.worsen(Status.REFUSED)  # now, as a closed pipe may end the preview
        if dry_run or asks:
            await _preview(session, plan, (Effect.CREATE, *_LOSSES) if dry_run else _LOSSES)
        for note in plan.notes:
            session.out.note(Styled("Note: ", "warning"), note)
        while plan.failures:
            session.spare(plan.failures.pop(0))
        if dry_run:
            session.summary(f"Preview: this would {extent}.")
            return
        if asks and changing.can_ask(session):
            consent = await changing.agrees(session, f"{extent.capitalize()}?")
            if not consent:
                session.worsen(Status.REFUSED)
                return
        with changing.bulk_work(session, "Writing") as progress:
            report = await plan.apply(
                session.operator, replace=consent, reason=session.reason, progress=progress
            )
        await changing.tell_report(session, report, verb)
        if plan.total.remove and report.applied == plan.total.writes:
            session.summary(
                f"Of those, {plan.total.remove:,} were removed, as the backup lacks them."
            )


async def _preview(session: Session, plan: transfer.Plan, effects: tuple[Effect, ...]) -> None:
    with Listing(session, effects=True) as listing:
        async for step in plan.steps(effects):
            [status] = await retention_of(
                session, plan.store.tenant(step.entry.tenant), [step.entry]
            )
            await listing.add(step.entry, status, step.effect.value)


def _extent(total: transfer.Tally) -> str:
    counts = {"create": total.create, "replace": total.replace, "remove": total.remove}
    parts = [f"{verb} {figures.counted(count, 'key')}" for verb, count in counts.items() if count]
    return ", ".join(parts) or "change no key"
