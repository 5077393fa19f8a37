"""`tf-memory metrics`."""

from tf_memory.doctor.metrics import measure
from tf_memory_console.cli import options
from tf_memory_console.cli.session import Session


@options.command(
    [options.ONLY_TENANT],
    ["metrics -s tenants/", "metrics -t acme --json"],
)
async def run(session: Session) -> None:
    """Print counts, findings and ages for Prometheus.

    No label holds a key or a value. Findings do not change the status. A tenant that cannot be read
    has tf_memory_tenant_up 0, and makes the status 3.
    """
    named = None if session.settings.tenant is None else [(await session.tenant()).name]
    metrics = await measure(session.store, named)
    if session.settings.json:
        for gauge in metrics.collect():
            for sample in gauge.samples:
                fields = {"metric": sample.name, "labels": sample.labels}
                session.out.json(fields | {"value": float(sample.value)})
    else:
        session.out.write(metrics.text().encode())
    session.tenant_failed(*metrics.failures)
