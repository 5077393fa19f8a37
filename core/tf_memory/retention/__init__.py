"""How long records are kept, and the purge of what is due. See docs/reference/retention.md."""

from tf_memory.retention.planning import PurgePlan, plan_purge
from tf_memory.retention.policy import Policy
from tf_memory.retention.purging import purge
from tf_memory.retention.rules import Keep, Permanent, Versions
from tf_memory.retention.status import RetentionState, Status
from tf_memory.retention.surveying import WEEKS, NamespaceTally, Survey, records, statuses, survey

__all__ = [
    "WEEKS",
    "Keep",
    "NamespaceTally",
    "Permanent",
    "Policy",
    "PurgePlan",
    "RetentionState",
    "Status",
    "Survey",
    "Versions",
    "plan_purge",
    "purge",
    "records",
    "statuses",
    "survey",
]
