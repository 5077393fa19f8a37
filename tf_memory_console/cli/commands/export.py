"""`tf-memory export`."""

from tf_memory import Glob, StoreError, transfer
from tf_memory_console.cli import options
from tf_memory_console.cli.session import Session
from tf_memory_console.text import figures


@options.command(
    [options.GLOB, options.ONLY_TENANT, options.ONLY_WORKFLOW, options.ALWAYS_REVEALED],
    ["export > keys.jsonl", "export 'cursor:*' -t acme | gzip > cursors.jsonl.gz"],
)
async def run(session: Session, glob: str | None) -> None:
    """Print live keys as JSON Lines.

    It is exact, times included, and nothing is masked.
    """
    pattern, policy = None if glob is None else Glob(glob), session.settings.config.policy
    count = 0
    with session.out.progress("Exported") as progress:
        for tenant, workflow in await session.scopes():
            async for line in transfer.export_lines(
                session.store, pattern, tenants=[tenant.name], workflow=workflow, policy=policy
            ):
                if isinstance(line, StoreError):
                    session.tenant_failed(line)
                else:
                    session.out.json_line(line)
                    progress(count := count + 1, 0)
    session.out.flush()
    session.hint(f"Exported {figures.counted(count, 'key')}.")
