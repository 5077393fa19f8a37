"""`tf-memory retention`."""

from tf_memory import retention
from tf_memory.model.exact import cell_fields
from tf_memory.model.times import parse_moment
from tf_memory_console.cli import options
from tf_memory_console.cli.exit_status import ExitStatus
from tf_memory_console.cli.json_fields import optional_iso
from tf_memory_console.cli.session import Session
from tf_memory_console.cli.table import Cell, Column, Table
from tf_memory_console.text import figures, labels, reports

_BARS = "▁▂▃▄▅▆▇█"
_STATES = ("kept", "due", "permanent", "unknown")


@options.command(
    [options.AS_OF, options.ONLY_TENANT],
    ["retention", "retention --as-of +30d", "retention --config triggerfish.yaml --json"],
)
async def run(session: Session, as_of: str) -> None:
    """Show each namespace's rule, and what is kept and due.

    FREES is what a purge would free, and the chart is of what falls due in each coming week.
    """
    policy, moment = session.settings.config.policy, parse_moment(as_of, session.store.now())
    columns = [
        Column("namespace"),
        *(Column(title, right=True) for title in _STATES),
        Column("frees", right=True, optional=True),
        Column("next due"),
        Column(f"next {retention.WEEKS} weeks", optional=True),
        Column("rule", elastic=True),
    ]
    records = due = expired = 0
    namespaces = set()
    with Table(session.out, columns, ["tenant"]) as table:
        for tenant in await session.tenants():
            with session.continue_on_error():
                with session.out.progress(f"Reading {labels.name(tenant.name)}") as progress:
                    survey = await retention.survey(tenant, policy, moment, progress)
                due, expired = due + survey.due, expired + survey.expired
                for tally in survey.namespaces:
                    records += tally.total
                    namespaces.add(tally.namespace)
                    if session.settings.json:
                        session.out.json(_tally_fields(tenant.name, tally))
                    else:
                        table.add(_tally_cells(tally), [labels.name(tenant.name)])
    print_rules_source(session, namespaces)
    if not session.settings.json:
        if records:
            session.out.line()
        of_all = f"{due:,} of {figures.counted(records, 'record')}"
        keys = figures.counted(expired, "expired key")
        session.summary(f"At {figures.instant(moment)}, a purge removes {of_all} and {keys}.")


def print_rules_source(session: Session, namespaces: set[str | None]) -> None:
    """Say which file the rules came from, and warn of a rule that matched no namespace."""
    config = session.settings.config
    if config.unread is not None:
        session.out.warn(reports.unread_rules(config))
        if config.path is not None and namespaces:
            session.raise_status(ExitStatus.TROUBLE)
    elif config.path is None:
        session.hint("The default rules apply, as there is no triggerfish.yaml.")
    else:
        session.hint(f"The rules are those of {labels.name(str(config.path), whole=True)}.")
    known = {*namespaces, *retention.Policy().known_namespaces}
    for name in config.policy.settings.keys() - known:
        session.out.warn(f"The rule for {name!r} in {config.path} matches no record.")


def _tally_fields(tenant: str, tally: retention.NamespaceTally) -> dict[str, object]:
    fields = cell_fields("tenant", tenant) | cell_fields("namespace", tally.namespace)
    names = ("rule", *_STATES, "bytes", "due_bytes", "weeks")
    fields |= {name: getattr(tally, name) for name in names}
    return fields | {"next_due": optional_iso(tally.next_due_ms)}


def _tally_cells(tally: retention.NamespaceTally) -> list[Cell]:
    most = max(tally.weeks)
    chart = "".join(_BARS[(len(_BARS) * n - 1) // most] if n else "·" for n in tally.weeks)
    return [
        (labels.namespace(tally.namespace), "strong"),
        *(figures.number(getattr(tally, s), "warning" if s == "due" else "text") for s in _STATES),
        figures.size(tally.due_bytes) if tally.due else "",
        "" if tally.next_due is None else f"{tally.next_due:%Y-%m-%d}",
        (chart if most else "", "muted"),
        labels.sentence(tally.rule),
    ]
