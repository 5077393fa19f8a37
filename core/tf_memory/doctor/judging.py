"""Deciding the health of a workflow, from its runs, its keys and its flags."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from tf_memory.api.tenant import Tenant
from tf_memory.doctor.activity import Activity
from tf_memory.doctor.findings import Action, Finding, Fix, Kind, Urgency
from tf_memory.doctor.health import Health, WorkflowHealth
from tf_memory.doctor.rhythm import Rhythm
from tf_memory.doctor.stuck import ENDINGS, LEEWAY
from tf_memory.doctor.succession import orphan_finding
from tf_memory.masking import mask_key
from tf_memory.model.catalog import RECENT_RUNS, Catalog, Run
from tf_memory.model.times import DAY, HOUR, describe_age

_FAILURES = 3
_FAILING_FOR = 6 * HOUR
"""Two failures in a row are enough if they are this far apart, as a nightly job's are."""
_LONGEST_SILENT_RUN = 2 * DAY
_RECENT = 14 * DAY


class Judge:
    """Judges the workflows of one tenant at one time."""

    def __init__(self, tenant: Tenant, catalog: Catalog, now: int) -> None:
        self._tenant, self._catalog, self._now = tenant, catalog, now

    async def health(self, workflow: str, activity: Activity) -> WorkflowHealth:
        """By all but its flags."""
        catalog = self._catalog
        runs, name = catalog.runs.get(workflow, ()), (catalog.names or {}).get(workflow)
        seen = WorkflowHealth(
            self._tenant.name, workflow, name, activity.count, activity.last_write, runs
        )
        if catalog.is_gone(workflow):
            return await self._gone(seen, activity)
        if workflow in catalog.disabled:
            return self._disabled(seen)
        rhythm = self._rhythm(seen)
        return (
            await self._failing(seen, activity)
            or await self._stalled(seen, activity, rhythm, engine_is_down=False)
            or self._ok(seen, rhythm)
        )

    async def with_engine(
        self, judged: Sequence[WorkflowHealth], activities: Sequence[Activity]
    ) -> list[WorkflowHealth]:
        """The same, but if the whole tenant fell silent, no run that it left active is alive."""
        ends = [run.last_seen for each in judged for run in each.runs]
        silent_since = max(ends, default=0)
        stalled = [
            each
            for each in judged
            if each.health is Health.STALLED
            and _last_seen(each) + 2 * self._rhythm(each).period >= silent_since
        ]
        for activity in activities if stalled else ():
            if await activity.own_write_after(silent_since + LEEWAY):
                return list(judged)
        if not stalled or sum(bool(each.runs) for each in judged) < 2:
            return list(judged)
        ago = describe_age(self._now - silent_since)
        revised = []
        for each, activity in zip(judged, activities, strict=True):
            if each.health is Health.OK and any(run.active for run in each.runs):
                rhythm = self._rhythm(each)
                each = await self._stalled(each, activity, rhythm, engine_is_down=True) or each
            if each.finding and each.health is Health.STALLED:
                said = f"{each.evidence} Nothing in this tenant has run for {ago}."
                fix = Fix(Action.MANUAL, "Check that the tenant's engine is running")
                finding = replace(each.finding, evidence=said, fix=fix)
                each = replace(each, evidence=said, finding=finding)
            revised.append(each)
        return revised

    def _rhythm(self, seen: WorkflowHealth) -> Rhythm:
        return Rhythm(self._tenant, seen.id, _ended(seen))

    async def _gone(self, seen: WorkflowHealth, activity: Activity) -> WorkflowHealth:
        gone = replace(seen, health=Health.GONE, why="deleted")
        if not seen.count.live:
            return replace(gone, evidence="It was deleted, and has left only expired keys.")
        entry, catalog = await activity.last_written(), self._catalog
        finding = await orphan_finding(self._tenant, catalog, entry, seen.count.live, self._now)
        heir = (catalog.names or {}).get(finding.fix.to_workflow or "")
        return replace(
            gone,
            why="deleted" if heir is None else f"replaced by {heir}",
            evidence=finding.evidence,
            finding=finding,
            needs_attention=finding.urgency is Urgency.CRITICAL or self._was_busy_lately(seen),
        )

    def _disabled(self, seen: WorkflowHealth) -> WorkflowHealth:
        evidence = "It is switched off in the host"
        if seen.last_run:
            evidence += f"; its last run {self._describe(seen.last_run)}"
        return replace(
            seen,
            health=Health.DISABLED,
            why="switched off",
            evidence=f"{evidence}.",
            needs_attention=self._was_busy_lately(seen),
        )

    async def _failing(self, seen: WorkflowHealth, activity: Activity) -> WorkflowHealth | None:
        ended = _ended(seen)
        decided = [run for run in ended if run.status != "cancelled"]
        failures = list(takewhile(lambda run: run.status == "error", decided))
        if len(failures) < 2:
            return None
        last, first = failures[0].last_seen, failures[-1].started_at or 0
        if len(failures) < _FAILURES and last - first < _FAILING_FOR:
            return None
        only_failures = len(failures) == len(decided)
        # A workflow can be set to keep only the runs that fail.
        if only_failures and await activity.own_write_after(last + LEEWAY, of_progress=True):
            return None
        more = only_failures and len(ended) >= RECENT_RUNS
        evidence = (
            f"Its last {len(failures)} runs{' or more' * more} failed, the latest"
            f" {self._ago(last)} and the first{' of those' * more} {self._ago(first)}."
        )
        fix = Fix(Action.MANUAL, "Read the error of its last run in the host")
        why = f"{len(failures)}{'+' * more} in a row"
        return await _troubled(seen, activity, Health.FAILING, why, evidence, fix, first)

    async def _stalled(
        self, seen: WorkflowHealth, activity: Activity, rhythm: Rhythm, *, engine_is_down: bool
    ) -> WorkflowHealth | None:
        if not rhythm.period:
            return None
        last = _ended(seen)[0]
        active = [r for r in seen.runs if r.active and (r.started_at or 0) > (last.started_at or 0)]
        if any(run.status == "paused" for run in active):
            return None
        last = min(active, key=lambda run: run.last_seen, default=last)
        # It may no longer keep its runs, or be in the midst of a long one.
        quiet_since = await activity.own_write_after(last.last_seen + LEEWAY) or last.last_seen
        if active and not engine_is_down and self._now - quiet_since < _LONGEST_SILENT_RUN:
            return None
        if not await rhythm.is_missed(quiet_since, self._now):
            return None
        evidence = f"It ran {rhythm}, but its last run {self._describe(last)}."
        what = "whether that run is dead" if active else "its trigger"
        fix, why = Fix(Action.MANUAL, f"Check {what} in the host"), f"ran {rhythm}"
        return await _troubled(seen, activity, Health.STALLED, why, evidence, fix, quiet_since)

    def _ok(self, seen: WorkflowHealth, rhythm: Rhythm) -> WorkflowHealth:
        if (last := seen.last_run) is None:
            if seen.last_write is None:
                return replace(seen, why="never ran", evidence="It has no run and no key yet.")
            evidence = "No run is on record, so only a stuck flag could show that it has stopped."
            return replace(seen, why="no run on record", evidence=evidence)
        why = str(rhythm) if rhythm.period else "no fixed times"
        usually = f"It runs {rhythm}" if rhythm.period else "It runs at no fixed times"
        return replace(seen, why=why, evidence=f"{usually}; the last {self._describe(last)}.")

    def _was_busy_lately(self, seen: WorkflowHealth) -> bool:
        return self._now - max(seen.last_write or 0, _last_seen(seen)) < _RECENT

    def _describe(self, run: Run) -> str:
        if run.active:
            return f"has been {run.status} for {describe_age(self._now - run.last_seen)}"
        return f"{ENDINGS.get(run.status, 'ended')} {self._ago(run.last_seen)}"

    def _ago(self, instant: int) -> str:
        return f"{describe_age(self._now - instant)} ago" if instant else "at an unknown time"


def explains(flag: Finding, seen: WorkflowHealth) -> bool:
    """Whether the flag is why the workflow fails or has stalled: no run has succeeded since."""
    later = (run.status for run in seen.runs if (run.started_at or 0) > (flag.since or 0))
    return seen.health in (Health.FAILING, Health.STALLED) and "success" not in later


def with_flags(seen: WorkflowHealth, flags: Sequence[Finding]) -> WorkflowHealth:
    """`flags` are its findings of stuck flags that the evidence bears out."""
    for flag in sorted(flags, key=lambda flag: flag.sort_key):
        if explains(flag, seen) or (seen.health is Health.OK and not flag.acknowledged):
            return replace(
                seen,
                health=Health.STUCK,
                why=mask_key(flag.entry.key),
                evidence=flag.evidence,
                finding=flag,
                needs_attention=not flag.acknowledged,
            )
    return seen


async def _troubled(
    seen: WorkflowHealth,
    activity: Activity,
    health: Health,
    why: str,
    evidence: str,
    fix: Fix,
    since: int,
) -> WorkflowHealth:
    entry = await activity.last_written()
    finding = Finding(Kind(health), entry, evidence, fix, urgency=Urgency.CRITICAL, since=since)
    return replace(
        seen, health=health, why=why, evidence=evidence, finding=finding, needs_attention=True
    )


def _ended(seen: WorkflowHealth) -> list[Run]:
    return [run for run in seen.runs if not run.active]


def _last_seen(seen: WorkflowHealth) -> int:
    return max((run.last_seen for run in seen.runs), default=0)
