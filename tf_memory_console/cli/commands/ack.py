"""`tf-memory ack`."""

import click

from tf_memory import Address, InputError, Tenant
from tf_memory.doctor import Finding, acknowledge, checkup, explain
from tf_memory_console.cli import changes, options
from tf_memory_console.cli.missing_key import no_such_key
from tf_memory_console.cli.session import Session


@options.command(
    [
        *(options.OPTIONAL_KEY, options.TENANT, options.WORKFLOW),
        *(options.ALWAYS_CONFIRMED, *options.CHANGE_OPTIONS),
    ],
    [
        "ack import_lock -t acme -w 'CRM enrichment' --reason 'legal hold, ticket 4711'",
        "ack -t acme -w 'Order sync' --reason 'the shop is closed until Monday'",
    ],
    writing=True,
)
async def run(session: Session, key: str | None) -> None:
    """Silence a key's findings until its value changes.

    With -w and no KEY, it silences what ails that workflow. The key is not written. doctor --all
    still shows the finding, and undo brings it back.
    """
    if key is None and session.settings.workflow is None:
        raise click.UsageError("Give a KEY, or a workflow with -w.")
    session.require_writable()
    tenant, address = await session.address(key or "")
    findings = [] if key is None else await _of_key(session, tenant, address)
    if address.workflow is not None:
        for workflow in (await checkup(tenant, quick=True)).workflows:
            found = workflow.finding
            if workflow.id == address.workflow and found and key in (None, found.entry.key):
                findings = [found, *(each for each in findings if each.kind is not found.kind)]
    if not findings:
        problem = InputError("There is no finding to acknowledge", "The doctor lists them.")
        raise problem.at(tenant.name, None if key is None else address.ref)
    report = await acknowledge(session.operator, findings, session.reason)
    kinds = " and ".join(finding.kind for finding in findings)
    await changes.print_report(session, report, f"Acknowledged {kinds} on")


async def _of_key(session: Session, tenant: Tenant, address: Address) -> list[Finding]:
    entry = await tenant.entry(address.workflow, address.key)
    if entry is None or entry.expired(session.store.now()):
        raise await no_such_key(session, address, entry)
    return await explain(tenant, entry)
