"""The password file. The driver reads it too, but keeps the backslash of an escape."""

import contextlib
import getpass
import os
import re
from collections.abc import Mapping
from pathlib import Path

_FIELD = r"((?:\\.|[^\\:])*)"
_LINE = re.compile(":".join([_FIELD] * 5))


def password_for(settings: Mapping[str, str]) -> str | None:
    """From the first line that matches. As for libpq, the file must be private to its owner."""
    path = Path(os.path.expanduser(settings.get("passfile", "~/.pgpass")))
    lines = []
    with contextlib.suppress(OSError):
        if not path.stat().st_mode & 0o077:
            lines = path.read_text("utf-8-sig", "replace").split("\n")
    user = settings.get("user") or getpass.getuser()
    for host, port in zip(settings["host"].split(","), settings["port"].split(","), strict=True):
        name = "localhost" if host[:1] in ("", "/") else host.strip("[]")
        wanted = name, port, settings.get("dbname", user), user
        for line in filter(None, map(_LINE.match, lines)):
            *fields, password = (re.sub(r"\\(.)", r"\1", field) for field in line.groups())
            if all(field in ("*", text) for field, text in zip(fields, wanted, strict=True)):
                return password
    return None
