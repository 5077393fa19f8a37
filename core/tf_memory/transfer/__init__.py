"""Moving keys between stores and files: export, import, backup, restore and copy.

Import, restore and copy each give a `Plan`, which says what would change and is then applied:

    with await plan_import(store, "keys.jsonl") as plan:
        report = await plan.apply(Operator(store), replace=False)
"""

from tf_memory.transfer.backups import Backup, backup
from tf_memory.transfer.comparison import Effect, Tally
from tf_memory.transfer.copying import plan_copy
from tf_memory.transfer.differences import DiffEffect, Difference, compare
from tf_memory.transfer.exporting import export_lines
from tf_memory.transfer.importing import plan_import
from tf_memory.transfer.lines import entry_fields
from tf_memory.transfer.moving import MovePlan, MoveStep, plan_move
from tf_memory.transfer.plan import ConsentError, Plan, Step
from tf_memory.transfer.restoring import is_encrypted_backup, plan_restore

__all__ = [
    "Backup",
    "ConsentError",
    "DiffEffect",
    "Difference",
    "Effect",
    "MovePlan",
    "MoveStep",
    "Plan",
    "Step",
    "Tally",
    "backup",
    "compare",
    "entry_fields",
    "export_lines",
    "is_encrypted_backup",
    "plan_copy",
    "plan_import",
    "plan_move",
    "plan_restore",
]
