"""Triggerfish's namespaces: the default rule of each, and how their records depend on others."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import groupby
from typing import Final, NamedTuple

from tf_memory.engine.batches import BATCH_ROWS
from tf_memory.model.query import PREFIX_ROWS, Item
from tf_memory.model.rows import Cell, is_unicode, new_tuple, to_text
from tf_memory.model.times import DAY, YEAR
from tf_memory.retention import timestamps
from tf_memory.retention.rules import (
    Age,
    Facts,
    Judged,
    Keep,
    NoRule,
    Permanent,
    Rule,
    Setting,
    Versions,
)
from tf_memory.retention.status import Links, RetentionState, Verdict
from tf_memory.retention.timestamps import USUAL_FIELDS, Dated, Doubt

FOLLOWERS: Final = ("conv-session:", "lineage-")
"""These keys sort before the records that they depend on, so a walk judges them last."""

_MAIN_POINTER = "main-session-id"
_POINTERS = "session-id:"
_RAW_ID = re.compile(r"[\w.:@-]{1,200}")

# The order of removal, so that what an interruption leaves is sound and still due: a counter
# outlasts its messages, a lineage record its indexes, and a taint level its session.
_COUNTER, _RECORD, _TAINT = 1, 2, 3

_MOST_STAYING = PREFIX_ROWS - BATCH_ROWS - 1
"""With a batch of due messages, this many that stay are all that one commit can read."""


class Message(Age):
    """Due by its own age, whatever its session's."""

    async def judge(self, key: str, value: Cell, facts: Facts) -> Verdict:
        links = _with_session(key.rpartition(":")[0])
        return self.counted_from(self.date(timestamps.parse(value)), facts.as_of, links)

    def passed(self, judged: Sequence[Judged], facts: Facts) -> None:
        """Notes a whole conversation that `_read_conversation` would sum up alike for any age."""
        prefixes = [key[: key.find(":", len("conv:")) + 1] for ((_, key), _, _), _ in judged]
        end = 0
        for prefix, run in groupby(prefixes):
            start, end = end, end + len(list(run))
            times = [ms for _, verdict in judged[start:end] if (ms := verdict.dated_ms)]
            is_whole = start > 0 and end < len(judged) and len(times) == end - start
            if prefix and is_whole and times[-1] == max(times):
                staying = len([ms for ms in times if facts.as_of <= ms + self.keep])
                facts.note(prefix, _Conversation(times[-1], False, staying, len(times), False))


class Session(Age):
    async def judge(self, key: str, value: Cell, facts: Facts) -> Verdict:
        document = timestamps.parse(value)
        dated = self.date(document)
        if (tainted := timestamps.latest(document, _TAINT_HISTORY)) and tainted.ms > dated.ms:
            dated = tainted
        prefix = _messages_of(key)
        talk = await _conversation(prefix, facts, self.keep)
        if talk.newest is not None and talk.newest > dated.ms:
            dated = Dated(talk.newest, "the time of its newest message")
        links = Links(key, _RECORD, scans=(prefix,), load=talk.staying)
        return _unless_unverifiable(self.counted_from(dated, facts.as_of, links), talk)


@dataclass(frozen=True)
class Taint(Rule):
    longer: Age | None = None
    """A configured age can keep it past its session, but never takes it from a live one."""

    @property
    def text(self) -> str:
        return (
            f"with its session, at least {self.longer.text}" if self.longer else "with its session"
        )

    def changed(self, setting: Setting) -> Rule:
        if isinstance(setting, Keep):
            return replace(self, longer=Age.of(setting))
        return super().changed(setting)

    async def judge(self, key: str, value: Cell, facts: Facts) -> Verdict:
        session = f"sessions:{key.partition(':')[2]}"
        others: tuple[str, ...] = ()
        if (row := await facts.read(session)) is not None:
            status = await facts.judge(session, row.value)
            status = _as_leader(status, self, "its session", status.links)
        else:
            status = await self._without_record(key, facts)
            others = _other_sessions(key, value) if status.state is RetentionState.DUE else ()
            if any([await facts.read(other) for other in others]):
                raise Doubt("its key names no session, but it may belong to one that is there")
        if status.state is RetentionState.DUE and self.longer is not None:
            own = await self.longer.judge(key, value, facts)
            if own.state is not RetentionState.DUE:
                return own._replace(rule=self.text)
        scans = (_messages_of(key), _POINTERS)
        reads = (session, _MAIN_POINTER, *others)
        links = Links(session, _TAINT, reads, scans, load=status.links.load)
        return status._replace(links=links)

    async def _without_record(self, key: str, facts: Facts) -> Verdict:
        """Main, channel and scheduler sessions have no record, yet are not gone."""
        rule = facts.rule("sessions")
        if not isinstance(rule, Age):
            return Verdict(RetentionState.PERMANENT, self.text, "sessions are never purged")
        if await _is_current(key, facts):
            return Verdict(RetentionState.KEPT, self.text, "its session is a current one")
        talk = await _conversation(_messages_of(key), facts, rule.keep)
        if talk.newest is None:
            return _unless_unverifiable(
                Verdict(RetentionState.DUE, self.text, "its session is gone"), talk
            )
        dated = Dated(talk.newest, "the time of its session's newest message")
        status = rule.counted_from(dated, facts.as_of, Links(load=talk.staying))
        return _unless_unverifiable(status._replace(rule=self.text), talk)


@dataclass(frozen=True)
class Counter(Rule):
    """Without it, a session numbers its messages from 0 again and overwrites those that remain."""

    text = "with its last message"

    async def judge(self, key: str, value: Cell, facts: Facts) -> Verdict:
        if not isinstance(timestamps.parse(value), dict):
            raise Doubt("the value is not a JSON object")
        if await _is_current(key, facts):
            return Verdict(RetentionState.KEPT, self.text, "its session is a current one")
        rule, prefix = facts.rule("conv"), _messages_of(key)
        if not isinstance(rule, Age):
            return Verdict(RetentionState.PERMANENT, self.text, "messages are never purged")
        talk = await _conversation(prefix, facts, rule.keep)
        session = f"sessions:{key.partition(':')[2]}"
        links = Links(session, _COUNTER, (_MAIN_POINTER,), (prefix, _POINTERS), prefix)
        if talk.newest is None:
            status = Verdict(
                RetentionState.DUE, self.text, "its session has no messages", links=links
            )
        else:
            dated = Dated(talk.newest, "the time of its newest message")
            status = rule.counted_from(dated, facts.as_of, links)._replace(rule=self.text)
        return _unless_unverifiable(status, talk)


class Lineage(Age):
    async def judge(self, key: str, value: Cell, facts: Facts) -> Verdict:
        dated = self.date(timestamps.parse(value))
        return self.counted_from(dated, facts.as_of, Links(key, _RECORD))

    def passed(self, judged: Sequence[Judged], facts: Facts) -> None:
        for item, verdict in judged:
            if verdict.dated_ms is not None:
                facts.note(item.ref.key, (verdict.dated_ms, verdict.basis))


@dataclass(frozen=True)
class LineageIndex(Rule):
    """It belongs to the record that its value names: equal content shares one hash index."""

    text = "with its lineage record"

    async def judge(self, key: str, value: Cell, facts: Facts) -> Verdict:
        record, rule = f"lineage:{(id := to_text(value))}", facts.rule("lineage")
        is_id = _RAW_ID.fullmatch(id)
        if is_id and (dated := facts.notes.get(record)) and isinstance(rule, Age):
            status = rule.counted_from(dated, facts.as_of)
        elif is_id and (row := await facts.read(record)) is not None:
            status = await facts.judge(record, row.value, rule)
        else:  # an import or a restore writes the indexes first, and may be under way
            raise Doubt("it names no stored lineage record")
        links = new_tuple(Links, (record, 0, (record,), (), "", 0))
        return _as_leader(status, self, "its record", links)


class Runs(Age):
    """A list of runs, which goes only as a whole."""

    async def judge(self, key: str, value: Cell, facts: Facts) -> Verdict:
        runs = timestamps.parse(value)
        if not isinstance(runs, list):
            raise Doubt("the value is not a list of runs")
        if not runs:
            return Verdict(RetentionState.KEPT, self.text, "it has no runs yet")
        try:
            newest = max(map(self.date, runs))
        except Doubt:
            raise Doubt("one of its runs has no readable time") from None
        return self.counted_from(Dated(newest.ms, f"its last run's {newest.field}"), facts.as_of)


_TAINT_HISTORY = [("history[].timestamp", timestamps.path_of("history[].timestamp"))]
_DELIVERY = ("deliveredAt", "delivered_at")

RULES: Final[Mapping[str, Rule]] = {
    "sessions": Session(30 * DAY, since="the last activity"),
    "taint": Taint(),
    "lineage": Lineage(90 * DAY, ("origin.accessed_at", *USUAL_FIELDS)),
    "audit": Age(YEAR, time_in_key=True),
    "cron": Age(30 * DAY, definition_field="expression"),
    "notifications": Age(7 * DAY, _DELIVERY, since="delivery", delivery_fields=_DELIVERY),
    "exec": Age(30 * DAY),
    "skills": Permanent(),
    "config": Versions(10),
    "conv": Message(30 * DAY),
    "conv-session": Counter(),
    "lineage-session": LineageIndex(),
    "lineage-hash": LineageIndex(),
    "lineage-fwd": LineageIndex(),
    "cron-history": Runs(30 * DAY, since="the last run"),
    "browser": NoRule(),
    "delegation": NoRule(),
    "memory": NoRule(),
    "pairing": NoRule(("expiresAt",)),  # not linkedAt: age must not revoke a user's access
    "prefs": NoRule(),
    "session-id": NoRule(),
    "team": NoRule(("members[].lastActivityAt",)),
    "todos": NoRule(("todos[].updated_at",)),
    "trigger": NoRule(("firedAt",)),
    "workflow-runs": NoRule(),
    "workflow-versions": NoRule(("version.proposedAt", "version.resolvedAt")),
    "workflows": NoRule(("savedAt",)),
}

FOLLOWS: Final[Mapping[str, str]] = {
    "taint": "sessions",
    "conv": "sessions",
    "conv-session": "conv",
    "lineage-session": "lineage",
    "lineage-hash": "lineage",
    "lineage-fwd": "lineage",
    "cron-history": "cron",
}
"""Whose setting carries over to a namespace that has none. A leader comes before its followers."""


def session_of(key: str, value: Cell) -> str | None:
    """The id of the session that owns a record, or that a pointer names."""
    namespace, _, rest = key.partition(":")
    if namespace in ("sessions", "taint", "conv-session"):
        return rest
    if namespace in ("conv", "lineage-session"):
        return rest.rpartition(":")[0]
    if key == _MAIN_POINTER or key.startswith(_POINTERS):
        return _session_named(value)
    with contextlib.suppress(Doubt):
        if namespace == "lineage" and isinstance(record := timestamps.parse(value), dict):
            session = record.get("sessionId")
            return session if isinstance(session, str) else None
    return None


def lineage_record_of(key: str, value: Cell) -> str | None:
    """The key of the record that an index belongs to now. The last writer owns a shared one."""
    is_index = FOLLOWS.get(key.partition(":")[0]) == "lineage"
    return f"lineage:{to_text(value)}" if is_index and value else None


class _Conversation(NamedTuple):
    newest: int | None
    undated: bool
    staying: int
    read: int
    unfinished: bool


def _other_sessions(key: str, value: Cell) -> tuple[str, ...]:
    """The records that a taint could follow if its key is more than `taint:` and a session id."""
    ids: list[object] = [key.split(":")[1]]
    with contextlib.suppress(Doubt):
        if isinstance(document := timestamps.parse(value), dict):
            ids += [document.get("sessionId"), document.get("session_id")]
    return tuple(f"sessions:{id}" for id in ids if isinstance(id, str) and _RAW_ID.fullmatch(id))


@lru_cache(maxsize=1)  # a session's messages are neighbours
def _with_session(conversation: str) -> Links:
    session = conversation.partition(":")[2]
    return Links(f"sessions:{session}" if session else "")


def _messages_of(key: str) -> str:
    return f"conv:{key.partition(':')[2]}:"


async def _conversation(prefix: str, facts: Facts, keep: int) -> _Conversation:
    """A session's counter, record and taint all ask this, far apart in key order."""
    talk: _Conversation | None = facts.notes.get(prefix) or facts.notes.get((prefix, keep))
    if talk is None:
        facts.note((prefix, keep), talk := await _read_conversation(prefix, facts, keep))
    return talk


async def _read_conversation(prefix: str, facts: Facts, keep: int) -> _Conversation:
    """Reads back until a message is younger than `keep`: numbers need not follow the clock."""
    rule = facts.rule("conv")
    dating = rule if isinstance(rule, Age) else Age(keep)
    newest, undated, staying, read = None, False, 0, 0
    after: Item | None = None
    while True:
        page = await facts.page(prefix, after)
        for ref, row, _ in page.items:
            try:
                ms = facts.dates.get(ref) or dating.date(timestamps.parse(row.value)).ms
            except Doubt:
                undated = True
                continue
            undated = undated or not is_unicode(ref.key)
            newest = ms if newest is None else max(newest, ms)
            staying += dating is not rule or facts.as_of <= ms + dating.keep
        read += len(page.items)
        settled = not page.more or undated or (newest is not None and facts.as_of <= newest + keep)
        if settled or read >= facts.depth:
            return _Conversation(newest, undated, staying, read, not settled)
        after = page.items[-1]


def _unless_unverifiable(status: Verdict, talk: _Conversation) -> Verdict:
    if talk.undated and status.state is RetentionState.DUE:
        raise Doubt("a message of the session has no readable time")
    if talk.staying > _MOST_STAYING and status.state is RetentionState.DUE:
        raise Doubt(f"over {_MOST_STAYING} messages of the session stay, too many to check again")
    if talk.unfinished:
        return status._replace(basis=f"going by its last {talk.read:,} messages, {status.basis}")
    return status


def _as_leader(status: Verdict, rule: Rule, leader: str, links: Links) -> Verdict:
    state, _, basis, dated_ms, due_ms, _ = status
    return Verdict(state, rule.text, f"{leader} is {state!s}: {basis}", dated_ms, due_ms, links)


async def _is_current(key: str, facts: Facts) -> bool:
    named, doubt = await facts.once(_POINTERS, partial(_current_sessions, facts))
    if key.partition(":")[2].casefold() in named:
        return True
    if doubt:
        raise Doubt(doubt)
    return False


async def _current_sessions(facts: Facts) -> tuple[set[str | None], str]:
    """The ids that pointers name, and why there may be others."""
    page = await facts.page(_POINTERS)
    rows = [item.row for item in page.items]
    while page.more and len(rows) < PREFIX_ROWS:
        page = await facts.page(_POINTERS, page.items[-1])
        rows += [item.row for item in page.items]
    if len(rows) >= PREFIX_ROWS:
        return set(), f"there are over {PREFIX_ROWS - 1} session pointers, too many to check again"
    if (main := await facts.read(_MAIN_POINTER)) is not None:
        rows.append(main)
    named = {id and id.casefold() for id in (_session_named(row.value) for row in rows)}
    return named, "a session pointer is unreadable, and may name it" if None in named else ""


def _session_named(pointer: Cell) -> str | None:
    """From `{"id": ...}`, or from the bare id that older versions wrote."""
    if isinstance(pointer, str) and _RAW_ID.fullmatch(raw := pointer.strip()):
        return None if raw in ("null", "undefined") else raw
    try:
        document = timestamps.parse(pointer)
    except Doubt:
        return None
    id = document.get("id") if isinstance(document, dict) else document
    return id if isinstance(id, str) and id else None
