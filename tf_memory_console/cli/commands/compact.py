"""`tf-memory compact`."""

from tf_memory_console.cli import options
from tf_memory_console.cli.session import Session
from tf_memory_console.text.figures import counted


@options.command(
    [options.ONLY_TENANT, options.ALWAYS_CONFIRMED],
    ["compact -s tenants/", "compact -t acme"],
    writing=True,
)
async def run(session: Session) -> None:
    """Give back the space of what was removed, leaving no trace.

    No key changes, and the journal keeps what can still be undone. Other writers wait meanwhile,
    so a running Triggerfish must be stopped first. It says what is out of its reach.
    """
    session.require_writable()
    session.if_interrupted = "No key was changed. Run it again to finish."
    with session.out.progress("Compacting") as progress:
        report = await session.operator.compact(session.settings.tenant, progress=progress)
    session.tenant_failed(*report.failures)
    session.result(
        {"compacted": report.applied, "remains": report.remains},
        ("Compacted", "danger" if report.failures else "good"),
        f" {counted(report.applied, 'tenant')}.",
    )
    session.out.warn(*report.remains)
