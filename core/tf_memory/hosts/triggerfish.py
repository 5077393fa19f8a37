"""Triggerfish's files: where they are, and the table that holds its records."""

import os
import re
from pathlib import Path
from typing import Final

from tf_memory.hosts.host import AccessCodes, Conversations, Host
from tf_memory.hosts.triggerfish_cautions import CAUTIONS
from tf_memory.hosts.triggerfish_search import SearchIndex
from tf_memory.model.rows import Space

FILE_NAME: Final = "triggerfish.db"

TRIGGERFISH: Final = Host(
    name="triggerfish",
    file_names=(FILE_NAME,),
    table="kv",
    schema=("CREATE TABLE IF NOT EXISTS kv (key TEXT PRIMARY KEY, value TEXT NOT NULL)",),
    own_table="memory_meta",
    waits_for_locks=False,
    space=Space.RECORDS,
    search_index=SearchIndex,
    cautions=CAUTIONS,
    access_codes=AccessCodes(
        "a pairing code",
        prefix="pairing:",
        keys=re.compile(r"pairing:(?!linked:)"),
        in_text=re.compile(r"""pairing:[^\s:"\\]{1,80}+:([0-9]{1,6}+)(?![\w:])"""),
        length=6,
    ),
    conversations=Conversations(
        message_keys=re.compile(r"conv:(.+):[0-9]{12}"),
        prefix="conv:{}:",
        session_keys=re.compile(r"(?:sessions|conv-session):(.+)"),
        pointer_keys=re.compile(r"main-session-id|session-id:.+"),
        pointer_field="id",
        role="role",
        text=("content", "tool_name", "tool_args"),
        time="timestamp",
        label="classification",
    ),
)

DOCKER_MARK = Path("/.dockerenv")
DOCKER_BASE = Path("/data")


def base_folder() -> Path:
    """The folder that Triggerfish would use in this environment."""
    if chosen := os.environ.get("TRIGGERFISH_DATA_DIR"):
        return Path(chosen).absolute()  # absolute, so that a "~" stays literal as it does there
    if os.environ.get("TRIGGERFISH_DOCKER") in ("true", "1") or DOCKER_MARK.exists():
        return DOCKER_BASE
    return Path(os.environ.get("HOME") or os.environ.get("USERPROFILE") or ".", ".triggerfish")


def database_path(base: Path | None = None) -> Path:
    return (base or base_folder()) / "data" / FILE_NAME


def folders_of(store: str | os.PathLike[str]) -> list[Path]:
    """The base folder of a store that is a Triggerfish's database, its `data/`, or that folder."""
    path = Path(os.path.abspath(os.path.expanduser(store)))
    if path.parts[-2:] == ("data", FILE_NAME):
        return [path.parent.parent]
    bases = [path.parent, path] if path.name == "data" else [path]
    return [base for base in bases if os.path.isfile(database_path(base))]
