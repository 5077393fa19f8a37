"""`tf-memory import`."""

from tf_memory import transfer
from tf_memory_console.cli import options, stdin, transfer_plan
from tf_memory_console.cli.session import Session


@options.command(
    [options.local_path("file", "FILE"), *transfer_plan.OPTIONS],
    ["import keys.jsonl -s tenants/", "import - -t staging --yes < acme.jsonl"],
    writing=True,
    creating=True,
)
async def run(session: Session, file: str) -> None:
    """Read keys from JSON Lines, in a file or -.

    Every line is checked before any is written. Replacing keys that exist needs --yes. If the
    lines are of one tenant, -t is where they go; if of several, it is the one to take.
    """
    async with stdin.source(file) as source:
        plan = await transfer_plan.make(session, transfer.plan_import, source)
    await transfer_plan.apply(session, plan, "Imported")
