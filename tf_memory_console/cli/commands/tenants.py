"""`tf-memory tenants`."""

from tf_memory import Summary
from tf_memory.model.exact import cell_fields
from tf_memory_console.cli import options
from tf_memory_console.cli.session import Session
from tf_memory_console.cli.table import Column, Table
from tf_memory_console.text import figures, labels


@options.command([options.ONLY_TENANT], ["tenants -s tenants/", "tenants -t acme --json"])
async def run(session: Session) -> None:
    """List the tenants, with their counts.

    With -t, it lists that tenant's workflows too.
    """
    out, tenants = session.out, await session.tenants()
    counts = [Column(title, right=True) for title in ("workflows", "keys", "expired", "records")]
    with Table(out, [Column("tenant"), *counts, Column("host")]) as table:
        for tenant in tenants:
            with session.continue_on_error():
                summary = await tenant.summary()
                memory, workflows = summary.memory, len(summary.workflows)
                numbers = (workflows, memory.live, memory.expired, summary.records)
                if session.settings.json:
                    fields = {c.title: n for c, n in zip(counts, numbers, strict=True)}
                    out.json(cell_fields("tenant", tenant.name) | fields | {"host": summary.host})
                    continue
                name = labels.name(tenant.name), "strong"
                table.add([name, *map(figures.number, numbers), summary.host or ""])
                if session.settings.tenant is not None and summary.workflows:
                    table.flush()
                    _print_workflows(session, summary)
    if not tenants:
        session.hint("The store has no tenant yet.")


def _print_workflows(session: Session, summary: Summary) -> None:
    session.out.line()
    counts = [Column("keys", right=True), Column("expired", right=True)]
    owned = any(workflow.owner for workflow in summary.workflows)
    columns = [*[Column("owner")] * owned, Column("workflow"), Column("id"), *counts]
    with Table(session.out, columns) as table:
        for workflow in summary.workflows:
            name = ("(deleted)", "muted") if workflow.gone else labels.name(workflow.label)
            numbers = map(figures.number, (workflow.count.live, workflow.count.expired))
            owner = [labels.name(workflow.owner or "")] * owned
            table.add([*owner, name, labels.name(workflow.id), *numbers])
