"""The record of what is peculiar to a host. Other code asks it, and never compares names."""

import re
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tf_memory.hosts.triggerfish_search import SearchIndex
from tf_memory.model.catalog import Catalog, Run
from tf_memory.model.errors import HostRunningError, InputError
from tf_memory.model.rows import Space


class Caution(NamedTuple):
    """What follows from a change to some keys. An empty text means that there is nothing to say."""

    keys: str
    """A regular expression for the whole key."""
    on_delete: str
    on_edit: str | None = None
    """None if it is the same as `on_delete`."""
    on_purge: bool = True
    """False if the retention rules never make such a key due while `on_delete` holds."""


class AccessCodes(NamedTuple):
    """Short codes that a host keeps in its own keys, and that let their holder in."""

    what: str
    prefix: str
    """What those keys start with."""
    keys: re.Pattern[str]
    """The keys whose value is such a code, or has one in its field `code`."""
    in_text: re.Pattern[str]
    """Finds such a key in any text. Its first group is the code, or the start of it."""
    length: int


class Conversations(NamedTuple):
    """How a host stores its conversations: a JSON record for each message, in key order."""

    message_keys: re.Pattern[str]
    """Its first group is the session."""
    prefix: str
    """Of one session's messages, with `{}` for the session."""
    session_keys: re.Pattern[str]
    """Other keys whose first group is a session."""
    pointer_keys: re.Pattern[str]
    """Keys whose value is a session, or has one in `pointer_field`."""
    pointer_field: str
    role: str
    text: Sequence[str]
    time: str
    label: str
    """These four name the fields of a message."""


@dataclass(frozen=True, slots=True)
class Host:
    """A program whose live SQLite files we open."""

    name: str
    file_names: Sequence[str]
    table: str
    """The table that we share with it, and that files of our own have too."""
    schema: Sequence[str]
    own_table: str
    """A table that only its files have."""
    waits_for_locks: bool
    """If not, one of its writes fails when it meets our write lock."""
    space: Space
    """What it reads: the keys of workflows, or records."""
    can_get: Callable[[str], bool] = lambda key: True
    """Whether it could ask for this key."""
    key_rule: str = ""
    """What `can_get` demands, to follow the host's name in a sentence."""
    stray_file_names: Sequence[str] = ()
    """Those of its `file_names` under which it also leaves files that are not its database."""
    read_catalog: Callable[[sqlite3.Connection, bool], Catalog] = lambda db, runs: Catalog()
    read_runs: Callable[[sqlite3.Connection, str, int | None, int], list[Run]] = lambda *_: []
    """As `HostedBackend.runs`."""
    read_tables: Sequence[str] = ()
    """Those of its other tables that we may read. The rest can hold its credentials."""
    search_index: type[SearchIndex] | None = None
    """Its second copy of some records, which must change together with them."""
    cautions: Sequence[Caution] = ()
    """The first that matches a key applies."""
    access_codes: AccessCodes | None = None

    def refusal_as_standby(self, place: str) -> InputError:
        return InputError(
            f"{place} is {self.name.capitalize()}'s own file, which is never made a standby",
            "Follow into a new file or folder, or into a server.",
        )

    conversations: Conversations | None = None


class RunningHost(NamedTuple):
    """A program that has a tenant's file open, and whose writes fail if they meet our lock."""

    host: str
    """Whose file it is, as in `Catalog.host`."""
    program: str
    """Such as `deno (pid 7)`."""

    @property
    def risk(self) -> str:
        """What someone who consents to a write must know, with no full stop at its end."""
        name = self.host.capitalize()
        return (
            f"This {name} file is open in {self.program}. A write of {name}'s that meets our lock "
            "fails, which can end its process or make it lose later writes"
        )

    def refusal(self) -> HostRunningError:
        """The error of a write that nobody consented to."""
        hint = "Stop it first, or accept that risk with live=True."
        return HostRunningError(self.risk, hint, argument="live=True")
