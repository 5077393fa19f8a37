"""How long records are kept, what is due, and the purge that removes it. See docs/retention.md."""

from tf_memory.retention.planning import Plan, plan_purge
from tf_memory.retention.policy import Policy
from tf_memory.retention.purging import purge
from tf_memory.retention.rules import Keep, Permanent, Versions
from tf_memory.retention.status import State, Status
from tf_memory.retention.surveying import WEEKS, Survey, Tally, records, statuses, survey

__all__ = [
    "WEEKS",
    "Keep",
    "Permanent",
    "Plan",
    "Policy",
    "State",
    "Status",
    "Survey",
    "Tally",
    "Versions",
    "plan_purge",
    "purge",
    "records",
    "statuses",
    "survey",
]
