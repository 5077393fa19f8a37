"""Recognising locks and in-progress flags. A doubtful key is none, as flags get deleted."""

import enum
import re
from functools import lru_cache
from typing import Any

import msgspec

from tf_memory.doctor.key_shapes import shape_of
from tf_memory.masking.sieve import CaselessSieve, word_ends
from tf_memory.masking.words import vocabulary, words_of
from tf_memory.model.errors import InputError
from tf_memory.model.times import SECOND, parse_time, to_ms

_LONGEST_VALUE = 1000
LONGEST_FLAG_BYTES = 4 * _LONGEST_VALUE

_LOCKS = vocabulary("lock locks mutex semaphore lease")
_UNDER_WAY = vocabulary(
    """busy running processing syncing importing exporting executing working migrating
    refreshing crawling fetching sending uploading downloading scraping scanning generating
    rendering transcribing translating converting building rebuilding deploying publishing posting
    updating ingesting analyzing analysing enriching reindexing reconciling restoring
    inprogress inflight ongoing underway"""
)
_UNDER_WAY_IF_ASKED = vocabulary("polling indexing loading training checking saving writing typing")
"""`is_polling` is a flag, while `polling` is as likely a setting."""
_ADJECTIVES = vocabulary("busy running working ongoing")
"""These describe other things too: `working_hours`, or a machine whose status is `running`."""
_WAITING = vocabulary("waiting awaiting")
_STATUS = vocabulary("status state phase")
_TASKS = vocabulary(
    """sync job run import export task batch etl migration backup crawl process ingest refresh
    execution scrape scan upload download build deploy render transcription generation enrichment
    ingestion reindex rollout deployment"""
)
_RUNNERS = vocabulary(
    "workflow worker crawler pipeline poll poller cron scraper importer processor queue bot agent"
)
"""For these, `active` means switched on."""
_WORK = _TASKS | _RUNNERS | (_UNDER_WAY - _ADJECTIVES)
_ANY_WORK = "|".join(sorted(_WORK))
_NAMES_WORK = re.compile(rf"(?:{_ANY_WORK})(?:[-_:.]?(?:meta|info))?", re.IGNORECASE)
_FLAG_WORDS = _LOCKS | _UNDER_WAY | _UNDER_WAY_IF_ASKED | _WAITING | _STATUS
_FLAG_WORDS |= vocabulary("locked lockfile active progress flight")
FLAG_NAMES = CaselessSieve(
    {word: rf"{word}(?<![^\n]{word})(?:[-_:.]?(?:meta|info))?\n" for word in _WORK}
    | word_ends(_FLAG_WORDS)
    | {word: word for word in _WORK & _FLAG_WORDS}
)
"""It holds back each key that `may_name_a_flag`."""
_RUN_TOGETHER = re.compile(rf"\b(?:({_ANY_WORK})lock|lockfile)$")
_ASKED = re.compile(rf"\b(?:is|currently) (?:{'|'.join(sorted(_UNDER_WAY_IF_ASKED))})\b")
_FILLER = vocabulary("is already still currently current now flag")
_LOCK_DETAILS = vocabulary("held acquired taken owner holder by since at id run token started")
_NOT_A_FLAG = vocabulary(
    """last prev previous count counter total sum max min avg average timeout ttl duration
    seconds secs ms minutes interval limit retries attempts wait waits version config settings
    enabled disabled allow allowed skip use should can was not no history log stats metrics
    cursor offset checkpoint watermark done finished completed complete processed released
    cleared failed alerted notified sent seen warned errors"""
)
_OPTION_VERBS = vocabulary(
    """include exclude show hide only ignore enable disable require prevent display filter"""
)
_VERBS_BEFORE_A_STATE = vocabulary("auto keep force pause stop kill cancel track list")
"""`auto_lock` is a setting, while `auto_sync_lock` is a lock."""
_CONDITIONS = vocabulary("if when while unless after before during")
_SUBJECTS = vocabulary("config settings history log stats metrics errors cursor checkpoint")
"""These can name what is locked: `stats_lock` is a lock, while `lock_stats` is not."""
_PROGRESS = vocabulary("cursor offset checkpoint page watermark")
_LOCKED_ON_PURPOSE = vocabulary(
    """user users account accounts customer member login door screen device card price rate
    period month year payroll budget thread topic post vendor caps file package yarn smart"""
)

_ON = _UNDER_WAY | vocabulary("true 1 yes y on locked held acquired taken started active")
_STATUS_ON = (
    _UNDER_WAY | _UNDER_WAY_IF_ASKED | vocabulary("locked started starting finishing retrying")
)
_OFF = vocabulary(
    """false 0 no n off null none nil undefined idle done free released unlocked open ok ready
    finished complete completed success succeeded failed error stopped cancelled canceled
    not available inactive cleared expired never disabled"""
)
_HOLDERS = vocabulary(
    "run execution owner holder by pid host worker since started acquired locked at ts timestamp"
)
_FLAG_FIELDS = _HOLDERS | _STATUS | _LOCKS | _UNDER_WAY | _LOCK_DETAILS
_FLAG_FIELDS |= vocabulary("time reason job token expires until ttl")
_ID = re.compile(r"[\w.:@/+-]{3,128}", re.ASCII)
_ID_IN_A_NAME = re.compile(r"(?<![A-Za-z0-9])(?=(?:[A-Za-z]*+[0-9]++[A-Za-z]){2})[A-Za-z0-9]++")
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_INSTANT = re.compile(r"1[0-9]{9}([0-9]{3}|\.[0-9]+)?|[0-9]{4}-[0-9-]{5}[T ][0-9:.]{5,}+\S*")


class Flag(enum.Enum):
    """Whether a flag that is set is all that its key holds."""

    ALONE = enum.auto()
    WITH_DATA = enum.auto()  # deleting the key would lose something else, such as a cursor


class _Role(enum.Enum):
    LOCK = enum.auto()  # whoever holds it may write anything in it
    MARK = enum.auto()  # such as `sync_running`: set by true, an id or a time
    SWITCH = enum.auto()  # a name that could mean other things: only true counts
    STATUS = enum.auto()  # set by a word such as `running`
    OTHER_STATUS = enum.auto()  # of something that is no job: set only by work, as in `uploading`


def flag_in(key: str, text: str, now: int) -> Flag | None:
    """The flag if the key and its value say that work is under way at `now`; else None."""
    if len(text) > _LONGEST_VALUE:
        return None
    role = _role_of(shape_of(key))
    if role is None and text.startswith("{") and _NAMES_WORK.fullmatch(key):
        role = _Role.STATUS  # `sync` can hold {"running": true}
    if role is None:
        return None
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        value = text
    if isinstance(value, dict):
        return None if role is _Role.OTHER_STATUS else _flag_in_fields(role, value, now)
    if isinstance(value, list):
        return None
    stated = (value if isinstance(value, str) else text).strip()
    return Flag.ALONE if _is_set(role, stated) else None


def may_name_a_flag(key: str) -> bool:
    """False if `flag_in` finds none under this key, whatever its value."""
    return _role_of(key) is not None or _NAMES_WORK.fullmatch(key) is not None


def reads_as_a_note(text: str) -> bool:
    """Whether a flag's value is a person's words, such as `legal-hold`, and no run's mark."""
    words = re.fullmatch(r"[a-z]+(?:[-_. ][a-z]+)*", text.strip('"'), re.IGNORECASE)
    return words is not None and not _is_set(_Role.SWITCH, words[0])


@lru_cache(maxsize=256)
def _role_of(key: str) -> _Role | None:
    key = _ID_IN_A_NAME.sub("0", key)
    parts = [words for part in re.split(r"[:/.]", key) if (words := _words(part))]
    words = [word for part in parts for word in part]
    if not words:
        return None
    if len(parts) > 1 and len(parts[0]) == 1 and words[0] in _LOCKS:
        # What follows names the thing that is locked, which can be anything.
        last = set(parts[-1]) - _SUBJECTS - {"at"}
        if parts[-1][0] == "last" or (last and last <= _NOT_A_FLAG):
            return None
        return _Role.MARK if words[0] == "lease" else _Role.LOCK
    subjects = _SUBJECTS.intersection(parts[-1]) if words[-1] in ("lock", "inprogress") else ()
    if not _NOT_A_FLAG.isdisjoint(set(words).difference(subjects)) or any(map(_is_option, parts)):
        return None
    following: list[str] = []
    for part in reversed(parts):
        if role := _role_of_part(part, words):
            # `processing:order:7` marks an order; `processing:page` may hold a position.
            of_work = any(word.isdigit() or word in _WORK | _LOCK_DETAILS for word in following)
            return role if of_work or not following else _Role.SWITCH
        following += part
    if _STATUS.isdisjoint(words):
        return None
    is_of_work = len(words) == 1 or any(_is_work(word) for word in words)
    return _Role.STATUS if is_of_work else _Role.OTHER_STATUS


def _is_option(part: list[str]) -> bool:
    """Whether this reads as a setting: `include_running`, `auto_lock`, `notify_when_busy`."""
    if not _CONDITIONS.isdisjoint(part[1:]):
        return True
    if part[0] in _VERBS_BEFORE_A_STATE and len(part) > 1:
        return part[1] in _ADJECTIVES | _LOCKS | {"locked"}
    return part[0] in _OPTION_VERBS or part[-1] in ("only", "mode")


def _is_work(word: str) -> bool:
    return word in _WORK or word.removesuffix("s") in _WORK


def _role_of_part(part: list[str], key: list[str]) -> _Role | None:
    head = list(part)
    while len(head) > 1 and (head[-1] in _LOCK_DETAILS | _STATUS or head[-1].isdigit()):
        head.pop()
    if part[-1] == "id" and "run" not in part and head[-1] != "lock":
        return None
    of_work = any(map(_is_work, key))
    if head[-1] in _LOCKS or not {"lock", "mutex", "semaphore"}.isdisjoint(head):
        if not of_work and not _LOCKED_ON_PURPOSE.isdisjoint(key):
            return None
        if head[-1] in _LOCKS - {"lease"}:
            return _Role.LOCK
        return _Role.MARK if head[-1] == "lease" or head[0] in _LOCKS else _Role.SWITCH
    if head[-1] == "locked":  # a locked sync is a flag, and a locked account is a decision
        return _Role.MARK if of_work or key == part == ["locked"] else None
    if head[-1] in _UNDER_WAY:
        if part[-1] == "at":  # when it last happened
            return None
        counted = len(head) > 1 and head[-2].endswith("s") and head[-1] != "inprogress"
        return _Role.SWITCH if counted else _Role.MARK
    if head[-1] == "active" and len(head) > 1 and head[-2] in _TASKS:
        return _Role.MARK
    if not _STATUS.isdisjoint(part):
        return None
    if head[0] in _UNDER_WAY - _ADJECTIVES or "inprogress" in head or head[0] in _WAITING:
        return _Role.SWITCH
    return _Role.SWITCH if of_work and not _UNDER_WAY.isdisjoint(head) else None


def _words(name: str) -> list[str]:
    joined = re.sub(r"\bin (progress|flight)\b", r"in\1", " ".join(words_of(name)))
    joined = _ASKED.sub("running", joined)
    joined = _RUN_TOGETHER.sub(r"\1 lock", joined)
    return [word for word in joined.split() if word not in _FILLER]


def _is_set(role: _Role, stated: str) -> bool:
    word = re.sub(r"[ _-]", "", stated.lower()) if not stated.startswith("-") else stated
    if role is _Role.STATUS:
        return word in _STATUS_ON
    if role is _Role.OTHER_STATUS:
        return word in _UNDER_WAY - _ADJECTIVES - {"processing", "inprogress", "inflight"}
    if word in _ON:
        return role is not _Role.SWITCH or word != "1"
    if role is _Role.SWITCH or word in _OFF:
        return False
    if _INSTANT.fullmatch(stated):
        return not stated.startswith("1970")
    if _NUMBER.fullmatch(stated):  # a process id, or else a count
        return role is _Role.LOCK and stated.isdigit() and len(stated) >= 4
    if not _ID.fullmatch(stated) or not _OFF.isdisjoint(re.split(r"[_:.-]", stated.lower())[:1]):
        return False
    return role is _Role.LOCK or bool(re.search(r"[0-9]|[a-z][A-Z]", stated))


def _flag_in_fields(role: _Role, fields: dict[str, Any], now: int) -> Flag | None:
    stated: list[bool] = []
    held = other = False
    for name, value in fields.items():
        words = _words(name) or [""]
        if words[0] in ("expires", "expiry") or words[-1] == "until":
            if (_instant(value) or 0) > now:
                return None
        elif words[0] in ("released", "finished", "completed", "ended", "done") and value:
            return None
        elif words[-1] in _STATUS:
            stated.append(_is_set(_Role.STATUS, str(value)) or _is_held(role, value))
        elif words[-1] in _UNDER_WAY | _LOCKS | {"locked", "held", "active", "value"}:
            if role is not _Role.STATUS or words[-1] not in ("active", "value"):
                stated.append(str(value).lower() in _ON)
        elif _NOT_A_FLAG.isdisjoint(words) and not _HOLDERS.isdisjoint(words):
            held = held or bool(value)
            stated += [False] * (not value and words[0] in ("owner", "holder", "run"))
        elif not _FLAG_FIELDS.issuperset(words):
            other = True
    implied = held and (role is _Role.LOCK or (role is _Role.MARK and not other))
    if not (all(stated) if stated else implied):
        return None
    if role is _Role.LOCK:  # its holder may describe itself in any fields
        other = not _PROGRESS.isdisjoint(_words(" ".join(fields)))
    return Flag.WITH_DATA if other else Flag.ALONE


def _is_held(role: _Role, status: object) -> bool:
    return role is _Role.LOCK and str(status).lower() in _ON


def _instant(value: object) -> int | None:
    if isinstance(value, int | float):
        return int(value if value > 10**11 else value * SECOND)
    try:
        return to_ms(parse_time(str(value)))
    except InputError:
        return None
