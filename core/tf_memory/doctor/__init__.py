"""The health of workflows, and what needs an operator. docs/reference/doctor.md has the rules."""

import importlib
from typing import TYPE_CHECKING

from tf_memory.doctor.findings import Action, Finding, Fix, Kind, Urgency
from tf_memory.doctor.health import Health, WorkflowHealth

if TYPE_CHECKING:
    from tf_memory.doctor.acknowledging import acknowledge
    from tf_memory.doctor.examination import (
        MOST_FINDINGS,
        Checkup,
        checkup,
        checkup_all,
        examine,
        examine_all,
        explain,
    )
    from tf_memory.doctor.fixes import FixPlan, FixStep, apply_fix, plan_fixes
    from tf_memory.doctor.succession import Successor, moving_to, successors
else:

    def __getattr__(name: str) -> object:
        """The rules are imported when they are first used, after the console's first paint."""
        for part in ("examination", "acknowledging", "succession", "fixes") * (name in __all__):
            if hasattr(module := importlib.import_module(f"{__name__}.{part}"), name):
                return getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "MOST_FINDINGS",
    "Action",
    "Checkup",
    "Finding",
    "Fix",
    "FixPlan",
    "FixStep",
    "Health",
    "Kind",
    "Successor",
    "Urgency",
    "WorkflowHealth",
    "acknowledge",
    "apply_fix",
    "checkup",
    "checkup_all",
    "examine",
    "examine_all",
    "explain",
    "moving_to",
    "plan_fixes",
    "successors",
]
