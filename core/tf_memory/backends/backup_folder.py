"""Telling a backup from a folder of tenants, also one that is damaged or unfinished."""

import os
import re
from typing import Final

MANIFEST: Final = "manifest.json"
UNFINISHED: Final = "manifest.json.unfinished"
KIND: Final = "tf-memory backup"

_ROWS = re.compile(r"\d{4,}-[\w-]*(\.journal)?\.jsonl")


def is_backup(location: object) -> bool:
    """A folder that has tenants is their store, whatever else is in it."""
    if not isinstance(location, str | os.PathLike):
        return False
    folder = os.path.expanduser(location)
    if not os.path.isdir(folder):
        return False
    from tf_memory.backends.sqlite.layout import Layout  # most other stores need no SQLite

    try:
        if Layout(folder).has_tenants():
            return False
        names = os.listdir(folder)
        files = sum(1 for name in names if _ROWS.fullmatch(name))
        marked = UNFINISHED in names or files + (MANIFEST in names) > 1
        if not marked and os.path.isfile(manifest := os.path.join(folder, MANIFEST)):
            with open(manifest, "rb") as file:
                marked = KIND.encode() in file.read(200)
    except (OSError, ValueError):  # its backend will say what is wrong
        return False
    return marked
