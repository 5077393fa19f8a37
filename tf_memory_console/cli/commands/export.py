"""`tf-memory export`."""

from tf_memory import Address, Glob, StoreError, transfer
from tf_memory.model.sealed import CANNOT_OPEN
from tf_memory_console.cli import options
from tf_memory_console.cli.exit_status import ExitStatus
from tf_memory_console.cli.session import Session
from tf_memory_console.text import figures


@options.command(
    [options.GLOB, options.ONLY_TENANT, options.ONLY_WORKFLOW, options.ALWAYS_REVEALED],
    ["export > keys.jsonl", "export 'cursor:*' -t acme | gzip > cursors.jsonl.gz"],
)
async def run(session: Session, glob: str | None) -> None:
    """Print live keys as JSON Lines.

    It is exact, times included, and nothing is masked. An encrypted store's values come in plain.
    """
    pattern, policy = None if glob is None else Glob(glob), session.settings.config.policy
    count, damaged = 0, []
    with session.out.progress("Exported") as progress:
        for tenant, workflow in await session.scopes():
            async for line in transfer.export_lines(
                session.store, pattern, tenants=[tenant.name], workflow=workflow, policy=policy
            ):
                if isinstance(line, StoreError) and line.problem == CANNOT_OPEN:
                    session.raise_status(ExitStatus.TROUBLE)
                    damaged.append(Address(tenant.name, line.workflow, line.key or ""))
                elif isinstance(line, StoreError):
                    session.tenant_failed(line)
                else:
                    session.out.json_line(line)
                    progress(count := count + 1, 0)
    session.out.flush()
    session.hint(f"Exported {figures.counted(count, 'key')}.")
    if damaged:
        lacking = figures.counted(len(damaged), "key")
        session.out.error(f"The export lacks {lacking} whose value cannot be decrypted:")
        for address in damaged:
            session.out.note("  ", *await session.path(address))
