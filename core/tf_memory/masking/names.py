"""Which names of keys and fields announce a secret, and which values bear that out."""

import enum
import re
from functools import lru_cache
from typing import NamedTuple

from tf_memory.masking.words import vocabulary, words_of

LONGEST_NAME = 80
STEMS = {
    **{stem: stem for stem in vocabulary("pass secret token key cred cookie jwt bearer mnemonic")},
    **{stem: stem for stem in vocabulary("phrase codes seed sessid senha contrase kennwort")},
    **{stem: f"{stem}(?![a-z])" for stem in vocabulary("api otp pin _pat salt hmac")},
    "pw": "pwd?(?![a-z])",
    "auth": "auth(?!or(?!iz))",
}
"""Every name of a secret contains one of these, where it matches the pattern beside it."""
ANY_STEM = re.compile("|".join(STEMS.values()))


class Holds(enum.Enum):
    """What a name announces, which decides the values that count as a secret."""

    PASSWORD = enum.auto()  # any value, even a word or a small number
    TOKEN = enum.auto()
    VAGUE = enum.auto()  # a secret only if some of the value looks random
    GUESS = enum.auto()  # a secret only if the whole value is one long, random token


class SecretName(NamedTuple):
    """What the name of a key or field says about the secret in it."""

    kind: Holds
    sure: bool
    """Whether the name alone proves a secret, as `db_password` does and `secret_plan` does not."""
    ambiguous: bool = False
    """Whether it could as well name an id, a lock or a cursor, which look random too."""
    count_digits: int = 0
    """A number of up to this many digits under it is a count, as under `usage:token:today`."""

    @property
    def is_weak(self) -> bool:
        """Whether only a random value bears the name out."""
        return self.kind in (Holds.VAGUE, Holds.GUESS)

    def is_sure_of(self, value: str) -> bool:
        """Whether this value under this name is certain enough for the doctor to report."""
        if self.ambiguous or (self.kind is Holds.TOKEN and _QUANTITY.fullmatch(value)):
            return False
        return self.sure or bool(_ONE_TOKEN.fullmatch(value) and looks_random(value))


_NOUNS = {
    **dict.fromkeys(
        vocabulary("password passwords passwd pwd pw passphrase passcode mnemonic")
        | vocabulary("passwort kennwort senha contrasena contrase"),
        Holds.PASSWORD,
    ),
    **dict.fromkeys(
        vocabulary("secret secrets token credential credentials creds jwt bearer authorization"),
        Holds.TOKEN,
    ),
    **dict.fromkeys(vocabulary("auth tokens cookie cookies pass"), Holds.VAGUE),
    **dict.fromkeys(vocabulary("api pat salt hmac phpsessid sessid"), Holds.GUESS),
}
_ONLY_AS_LAST_WORD = vocabulary("auth tokens pass pin otp pwd pw cookie cookies api pat salt hmac")
_PAIRS = {
    ("auth", "header"),
    *((before, "seed") for before in ("otp", "totp", "mfa", "wallet")),
    *((before, "pat") for before in ("github", "gitlab", "gh", "azure", "airtable")),
}
ANNOUNCING_WORDS = {*_NOUNS, *vocabulary("key keys pin otp phrase codes seed authheader")}
"""In every name of a secret a word ends in one of these."""
_SECRET_TOKENS = vocabulary("access refresh auth oauth api bearer bot id session personal private")
_SECRET_KEYS = vocabulary(
    """api secret private priv access signing encryption master auth ssh hmac aes jwt admin deploy
    secretaccess openai anthropic stripe sendgrid mailgun"""
)
_AMBIGUOUS_KEYS = vocabulary(
    "client app license licence account subscription service shared role session user"
)
_LOOKUP_KEYS = vocabulary(
    """unique uniq primary foreign composite natural surrogate business external internal id index
    sort order group partition shard range hash row column col table record entity entry item
    object value field map lookup join match merge search query filter parent child root node
    cache redis memory storage store state data dataset bucket blob file folder path asset image
    binary media video audio document doc sheet board card list issue ticket task project workspace
    job run execution workflow batch request response correlation trace tracking transaction
    event message msg thread chat conversation channel topic space post article content
    customer contact lead visitor member company product invoice payment booking campaign
    template translation locale label tag category name flag feature metric config setting
    source target current old new first last latest day date week month time timestamp duplicate
    public pub publishable site host"""
)
"""What ordinary keys are keys of. The services that issue secret ones are too many to list."""
_LOGINS = vocabulary("db database smtp mail email ftp sftp admin user root redis mysql pg proxy")
_PIN_OWNERS = vocabulary("card user login admin security access account door sim")
_RUN_TOGETHER = re.compile(
    r"(.+?)(password|passwd|secret|token|credentials|api)|(auth)(header)|(.+?)(api)(keys?)"
    r"|(api|secret|private|priv|access|secretaccess|master|auth|signing)(keys?)"
)
CURSOR_WORDS = vocabulary(
    """page pages paging pagination next prev previous cursor continuation continue sync delta
    resume scroll marker offset checkpoint bookmark change forward backward lock lease fencing
    idempotency dedup dedupe cancel cancellation"""
)
"""A token that is named so is a cursor or a lock, not a credential."""
_HARMLESS_TOKENS = CURSOR_WORDS | vocabulary(
    "max min per first last stop eos bos pad input output prompt completion total design public"
)
_FLAG_PREFIXES = vocabulary("has is use uses needs need requires require num max min count total")
_METADATA = vocabulary(
    """count counts counter total totals limit limits budget usage used cost costs price prices
    spend balance supply length len size type types kind name names label id ids uuid arn ref
    path file dir url uri endpoint hash hashed digest fingerprint checksum sha expiry expires
    expired expiration exp ttl lifetime age at on date time timestamp ts sent change changed updated
    created issued rotated rotation refreshed required enabled disabled valid
    invalid verified set policy rules strength hint attempts failures failed errors error status
    state version index bucket rate scope scopes prefix suffix last method mode provider source
    env var field symbol address decimals santa lock cursor check checked scan alert alerted
    warning notified reminder consent banner stats metrics estimate owner description"""
)
_EVENTS = vocabulary("refresh access reset")
"""`token:refresh` may hold that token, or the time of the last refresh."""

_PLACEHOLDER = re.compile(
    r"""(?:true|false|null|none|undefined|nil|yes|no|\d|\{\s*+\}|\[\s*+\]),?|[*•]*+|x{3,}+
    |\[?redacted\]?|<[\w -]++>|\$\{[^{}]*+\}|=?(?:bearer\ )?\{\{[^{}]*+\}\}|(?-i:\$[A-Z_]++)
    |(?:secret|vault|env):[\w:/.-]++|\d{4}-\d\d-\d\d(?:[T ][\d:.]++(?:Z|[-+][\d:]++)?)?""",
    re.VERBOSE | re.IGNORECASE,
)
_QUANTITY = re.compile(r"-?(\d{1,7})(?:\.\d++)?")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{8,}+")
_ONE_TOKEN = re.compile(r'"?[\w+/=:.~-]++"?')
_FIRST_TOKEN = re.compile(r"""[\s\["\\]*+([\w+/=:.~|-]*+)(?:\\*+"|\s*+\Z)""")
_FILE_OR_URL = re.compile(r"\.[a-z][a-z0-9]{1,3}\Z|://|\d{4}-\d\d-\d\d(?!\w\w-)")
_DIGIT, _LETTER = re.compile(r"[0-9]"), re.compile(r"[A-Za-z]")
_LONGEST_PLACEHOLDER = 200


@lru_cache(maxsize=4096)
def secret_name(name: str) -> SecretName | None:
    """What this name says about its secret, or None if it announces none."""
    if not ANY_STEM.search(name.lower()):
        return None
    parts = [_words(part) for part in re.split(r"[:/]", name)]
    words = [word for part in parts for word in part]
    position, guess = len(words), False
    for part in reversed(parts):
        position -= len(part)
        for index in reversed(range(len(part))):
            rest = [word for word in part[index + 1 :] if not word.isdigit()]
            kind = _kind(part[index], part[index - 1] if index else "", last=not rest)
            before, after = words[: position + index], words[position + index + 1 :]
            if kind is None and part[index] in ("key", "keys"):
                guess = guess or _names_a_service(before, after)
            if kind is Holds.GUESS:
                guess = guess or (not after and CURSOR_WORDS.isdisjoint(before))
            if kind is None or kind is Holds.GUESS:
                continue
            if _METADATA.intersection(rest) or (after and after[-1] in _METADATA):
                return None
            if part[0] in _FLAG_PREFIXES and kind is not Holds.PASSWORD:
                return None
            if part[index] == "token" and not index and before[:1] in (["cursor"], ["lock"]):
                return None
            if after and after[-1] in _EVENTS:
                kind = Holds.VAGUE
            previous = before[-1] if before else ""
            ambiguous = (
                parts[0] in (["cursor"], ["lock"])
                or (part[index] == "token" and previous in CURSOR_WORDS)
                or (part[index] in ("key", "keys") and previous in _AMBIGUOUS_KEYS)
            )
            is_unit = part[index] in ("token", "tokens") and previous not in _SECRET_TOKENS
            counts = after or part[index] == "tokens" or not _METADATA.isdisjoint(before)
            digits = 0 if not counts else 2 if kind is Holds.PASSWORD else 7 if is_unit else 4
            return SecretName(kind, not rest and kind is not Holds.VAGUE, ambiguous, digits)
    return SecretName(Holds.GUESS, sure=False) if guess else None


def is_secret(name: SecretName, value: str, *, cut: bool = False) -> bool:
    """Whether this can be the secret that its name announces: a flag or a reference cannot.

    `cut` says that this is only the start of the value.
    """
    if name.kind is Holds.GUESS:
        token = _FIRST_TOKEN.match(value)
        return token is not None and (
            _is_generated(token[1]) or (cut and token.end(1) == len(value))
        )
    if cut:
        return True
    if len(value) <= _LONGEST_PLACEHOLDER and _PLACEHOLDER.fullmatch(value.strip()):
        return False
    if name.kind is Holds.VAGUE:
        return looks_random(value)
    number = _QUANTITY.fullmatch(value)
    return number is None or len(number[1]) > name.count_digits


def is_password(value: str) -> bool:
    """Whether this, in a password's place, is one and not a placeholder."""
    return is_secret(SecretName(Holds.PASSWORD, sure=True), value)


def looks_random(value: str) -> bool:
    """Whether the value has a long run that mixes letters and digits, or upper and lower case."""
    return any(
        _LETTER.search(run) and (_DIGIT.search(run) or (len(run) >= 16 and _is_jumbled(run)))
        for found in _LONG_RUN.finditer(value)
        if (run := found[0])
    )


def _is_jumbled(text: str) -> bool:
    return len(words_of(text)) * 3 > len(text)


def _is_generated(token: str) -> bool:
    if len(token) < 16 or _FILE_OR_URL.search(token) or not _LETTER.search(token):
        return False
    return _is_jumbled(token) or any(
        len(run) >= 12 and looks_random(run) for run in _LONG_RUN.findall(token)
    )


def _names_a_service(before: list[str], after: list[str]) -> bool:
    """Whether the words around `key` may say who issued it, as in `jina_key` or `KEY_JINA`."""
    before, after = ([word for word in side if not word.isdigit()] for side in (before, after))
    nearest = before[-1:] or after[:1]
    if not nearest or nearest[0].endswith("ed") or not _METADATA.isdisjoint(after):
        return False
    return _LOOKUP_KEYS.isdisjoint(nearest) and _HARMLESS_TOKENS.isdisjoint(before[:1] + nearest)


def _words(name: str) -> list[str]:
    words: list[str] = []
    for word in words_of(name):
        joined = _RUN_TOGETHER.fullmatch(word)
        words += filter(None, joined.groups()) if joined else [word]
    return words


def _kind(word: str, before: str, *, last: bool) -> Holds | None:
    if (before, word) in _PAIRS:
        return Holds.TOKEN
    if word in _ONLY_AS_LAST_WORD and not last:
        return None
    if word in ("key", "keys"):
        if before in _AMBIGUOUS_KEYS:
            return Holds.VAGUE
        return Holds.TOKEN if before in _SECRET_KEYS else None
    if word in ("token", "tokens", "pass"):
        if before in _HARMLESS_TOKENS or before.endswith("page"):
            return None
        if before in _SECRET_TOKENS and word != "pass":
            return Holds.TOKEN
    if (
        word in ("pin", "otp")
        or (word == "pass" and (not before or before in _LOGINS))
        or (word in ("phrase", "codes") and before in ("pass", "seed", "recovery", "backup"))
    ):
        return Holds.PASSWORD if word != "pin" or before in _PIN_OWNERS else None
    return _NOUNS.get(word)
