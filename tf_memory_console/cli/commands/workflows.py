"""`tf-memory workflows`."""

from typing import Any

from tf_memory.doctor import WorkflowHealth
from tf_memory.model.exact import cell_fields
from tf_memory_console.cli import options
from tf_memory_console.cli.checkups import checkups
from tf_memory_console.cli.json_fields import optional_iso
from tf_memory_console.cli.session import Session
from tf_memory_console.cli.table import Column, Table
from tf_memory_console.text import figures, labels, triage

_COLUMNS = [
    *map(Column, ("health", "tenant", "workflow")),
    *(Column(title, optional=True) for title in ("last run", "last write")),
    Column("why", elastic=True),
]


@options.command(
    [options.ONLY_TENANT, options.ONLY_WORKFLOW],
    ["workflows -s tenants/", "workflows -w 'Order sync' --json"],
)
async def run(session: Session) -> None:
    """List the workflows with their health, worst first.

    The health is stuck, failing, stalled, disabled, gone or ok. The doctor has the fixes.
    """
    workflows = [each for seen in await checkups(session, quick=True) for each in seen.workflows]
    workflows.sort(key=lambda workflow: workflow.sort_key)
    if session.settings.json:
        for workflow in workflows:
            session.out.json(_fields(workflow))
        return
    now = session.store.now()
    with Table(session.out, _COLUMNS) as table:
        for each in workflows:
            label = (await session.catalogs(each.tenant)).label(each.tenant, each.id)
            times = triage.last_run(each, now), triage.age(each.last_write, now)
            tenant = labels.name(each.tenant), "strong"
            table.add([triage.health(each), tenant, label, *times, triage.why(each)])
    needy = sum(workflow.needs_attention for workflow in workflows)
    session.hint(f"{figures.counted(len(workflows), 'workflow')}; {triage.need(needy)}.")


def _fields(workflow: WorkflowHealth) -> dict[str, Any]:
    run, finding = workflow.last_run, workflow.finding
    return {
        **cell_fields("tenant", workflow.tenant),
        **cell_fields("workflow", workflow.id),
        **cell_fields("name", workflow.name),
        "health": workflow.health.value,
        "needs_attention": workflow.needs_attention,
        "acknowledged": bool(finding and finding.acknowledged),
        "last_run_at": optional_iso(run.last_seen or None if run else None),
        "last_run_status": run and labels.name(run.status),
        "last_write_at": optional_iso(workflow.last_write),
        "keys": workflow.count.live,
        "why": labels.sentence(workflow.why),
        "evidence": labels.sentence(workflow.evidence),
    }
