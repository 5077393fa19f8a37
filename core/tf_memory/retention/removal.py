"""The operation that removes planned rows, if they and all that they depend on are still due."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from tf_memory.admin.bulk import Outcomes
from tf_memory.engine.operations import Decision, Operation
from tf_memory.model.rows import Ref, Row, Rows, Space
from tf_memory.retention.facts import CommitFacts
from tf_memory.retention.planning import Planned
from tf_memory.retention.policy import Policy
from tf_memory.retention.status import RetentionState

_rank = attrgetter("links.rank")


class Group(NamedTuple):
    """Linked rows, or the part of them that fits in one commit."""

    heads: Sequence[Planned]
    """If one has changed, every member stays."""
    members: Sequence[Planned]
    """What to remove now, heads included."""


def removal(groups: Sequence[Group], policy: Policy, as_of: int) -> Operation[Outcomes]:
    def decide(rows: Rows, now: int) -> Decision[Outcomes]:
        facts = CommitFacts(rows, scans, policy, as_of)
        outcomes: Outcomes = {}
        for group in groups:
            going = _going(group, rows, facts)
            for member in group.members:
                ref = member.ref
                outcomes[ref] = False if rows[ref] is None else ref in going or None
        return {ref: None for ref, removed in outcomes.items() if removed}, outcomes

    members = [member for group in groups for member in group.members]
    refs = [
        *(member.ref for member in members),
        *(head.ref for group in groups for head in group.heads),
        *(Ref(Space.RECORDS, key) for key in {k: 0 for m in members for k in m.links.reads}),
    ]
    scans = {prefix for member in members for prefix in member.links.scans}
    prefixes = [Ref(Space.RECORDS, prefix) for prefix in sorted(scans)]
    return Operation(list(dict.fromkeys(refs)), decide, prefixes)


def _going(group: Group, rows: Rows, facts: CommitFacts) -> set[Ref]:
    due_by_itself: tuple[str, ...] = ()
    for head in group.heads:
        if (row := rows[head.ref]) is not None:
            if not head.matches(row):
                return set()
            if head.ref.key == head.links.group and not (head.links.reads or head.links.scans):
                due_by_itself = (head.ref.key,)
    going: set[Ref] = set()
    for member in sorted(group.members, key=_rank):
        if (row := rows[member.ref]) is None:
            continue
        links = member.links
        rests_on_the_unchanged = not links.scans and links.reads in ((), due_by_itself)
        is_same = links.rank > 0 or member.matches(row)  # the heads were compared above
        if is_same and (rests_on_the_unchanged or _still_due(member, row, rows, facts, going)):
            going.add(member.ref)
            facts.dates[member.ref] = member.status.dated_ms
        elif links.rank:
            return set()
    return going


def _still_due(member: Planned, row: Row, rows: Rows, facts: CommitFacts, going: set[Ref]) -> bool:
    links = member.links
    if links.outlasts and any(rows[r] and r not in going for r in facts.under(links.outlasts)):
        return False
    return facts.judge_at_once(member.ref.key, row.value).state is RetentionState.DUE
