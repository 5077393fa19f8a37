"""Editing a value so that only what the operator changed changes."""

from tf_memory.editing.diffs import DiffLine, brief_diff, diff
from tf_memory.editing.draft import MAX_EDIT_LENGTH, Draft
from tf_memory.editing.editor_text import from_file, to_file
from tf_memory.editing.fields import FieldChange, changed_fields
from tf_memory.editing.merging import Merge, OverlapError, save_merged
from tf_memory.editing.rescue import Rescue
from tf_memory.editing.syntax import JsonSyntaxError, check_json, check_stays_json, pretty
from tf_memory.journal.kept_drafts import LEFT_OUT, without_secrets

__all__ = [
    "LEFT_OUT",
    "MAX_EDIT_LENGTH",
    "DiffLine",
    "Draft",
    "FieldChange",
    "JsonSyntaxError",
    "Merge",
    "OverlapError",
    "Rescue",
    "brief_diff",
    "changed_fields",
    "check_json",
    "check_stays_json",
    "diff",
    "from_file",
    "pretty",
    "save_merged",
    "to_file",
    "without_secrets",
]
