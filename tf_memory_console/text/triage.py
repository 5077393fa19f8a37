"""The health of workflows, and the doctor's findings."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tf_memory.doctor import Action, Finding, Health, Urgency, WorkflowHealth
from tf_memory.model.times import describe_age
from tf_memory_console.text import Line, Span, figures, history, labels, reports

if TYPE_CHECKING:
    from tf_memory.doctor import FixPlan, FixStep

_ROLES = {Urgency.CRITICAL: "danger", Urgency.WARNING: "warning", Urgency.NOTICE: "muted"}
_ENDINGS = {"success": ("ok", "text"), "error": ("failed", "danger")}
_VERBS = {
    Action.DELETE: ("Delete", "Deleted"),
    Action.EXPIRE: ("Set the TTL of", "Set the TTL of"),
    Action.ERASE: ("Erase", "Erased"),
    Action.MOVE: ("Move", "Moved"),
    None: ("Fix", "Fixed"),
}


def role(finding: Finding) -> str:
    return "muted" if finding.acknowledged else _ROLES[finding.urgency]


def health(workflow: WorkflowHealth) -> Span:
    """Red if it has stopped by itself, amber if someone stopped it, dim if it needs nobody."""
    if not workflow.needs_attention:
        return workflow.health.value, "good" if workflow.health is Health.OK else "muted"
    stopped_by_hand = workflow.health in (Health.DISABLED, Health.GONE)
    return workflow.health.value, "warning" if stopped_by_hand else "danger"


def why(workflow: WorkflowHealth) -> Span:
    acknowledged = "acknowledged: " * bool(workflow.finding and workflow.finding.acknowledged)
    shade = "text" if workflow.needs_attention else "muted"
    return acknowledged + labels.sentence(workflow.why), shade


def last_run(workflow: WorkflowHealth, now: int) -> Span:
    """Such as `failed 5h ago`, or `running`."""
    if (run := workflow.last_run) is None:
        return "-", "muted"
    if run.active:
        return labels.name(run.status), "accent"
    word, shade = _ENDINGS.get(run.status, (labels.name(run.status), "warning"))
    return f"{word} {age(run.last_seen or None, now)[0]}", shade


def age(instant: int | None, now: int) -> Span:
    if instant is None:
        return "-", "muted"
    return f"{describe_age(now - instant)} ago" if instant <= now else "just now", "text"


def need(count: int) -> str:
    return f"{count:,} need{'s' * (count == 1)} you"


def place(finding: Finding, catalogs: labels.Catalogs, *, reveal: bool = False) -> Line:
    """Its key; or its workflow or tenant, if it is about all of that."""
    entry = finding.entry
    if finding.kind.about_one_key:
        return catalogs.path(entry.address, reveal=reveal, whole=True)
    return catalogs.scope(entry.tenant, entry.workflow)


def acknowledgement(finding: Finding, now: int, *, reveal: bool = False) -> str:
    """Who silenced it, when and why; empty if nobody did."""
    if (given := finding.acknowledged) is None:
        return ""
    reason = f": {history.reason(given, reveal=reveal)}" if given.reason else "."
    return f"Acknowledged by {labels.name(given.actor)} {figures.relative(given.at, now)}{reason}"


def fix_extent(plan: FixPlan) -> str:
    """Such as `Delete 12 keys in 10 tenants`."""
    tenants = len({finding.entry.tenant for finding in plan.findings})
    return f"{_VERBS[plan.action][0]} {reports.extent(plan.count, tenants)}"


def fix_done(plan: FixPlan) -> str:
    return _VERBS[plan.action][1]


def fix_effect(step: FixStep) -> str:
    """What would happen to the key, in a word."""
    return "stay" if step.stays else "replace" if step.replaces else step.finding.fix.action.value


def left_out(plan: FixPlan) -> str:
    """Which findings the plan does not fix; empty if it fixes all."""
    by_hand = sum(not finding.fix.automatic for finding in plan.left)
    parts = {"with no automatic fix": by_hand, "to be fixed apart": len(plan.left) - by_hand}
    said = [f"{figures.counted(n, 'finding')} {what}" for what, n in parts.items() if n]
    return f"Left out: {', and '.join(said)}." if said else ""
