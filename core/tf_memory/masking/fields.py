"""Secrets that a name gives away: a key's, a JSON field's, or the one in `password=...`.

Nothing is parsed, so that cut, broken and nested JSON are read like any other text.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from typing import NamedTuple

from tf_memory.hosts import ACCESS_CODES
from tf_memory.masking.literals import LONG_TEXT, Literals, Words, pieces
from tf_memory.masking.names import (
    ANY_STEM,
    CURSOR_WORDS,
    LONGEST_NAME,
    STEMS,
    Holds,
    SecretName,
    is_secret,
    looks_random,
    secret_name,
)
from tf_memory.masking.pairs import Pair, Span, bracketed_pairs, indented_pairs
from tf_memory.masking.siblings import REST_OF_LINE, assigned_pairs, element_pairs
from tf_memory.masking.source import (
    OPENING_QUOTE,
    Secret,
    Source,
    closing_quote,
    quoted_span,
    unescape,
)
from tf_memory.masking.words import words_of
from tf_memory.masking.yaml_values import YamlValue, yaml_value

_SPACE = r"(?:\s|\\++[nrt])*+"
# What follows makes it a quoted field, a bare one, or a string that may be the name in a pair.
_AFTER_STEM = rf"""(?:
    (?:[^"'\\\n=]|\\{{1,8}}+u[0-9a-f]{{4}}){{0,{LONGEST_NAME}}}+
    (?P<quote>\\{{0,63}}+["']) {_SPACE} (?:=>|[:=]) {_SPACE}
  | [\w.-]{{0,{LONGEST_NAME}}}+ (?P<sign>[ \t]*+(?:=>?+(?!=)|:(?!//))[ \t]*+|>)
  | (?=(?:[^"'\\\n=/]|\\{{1,8}}+u){{0,40}}+ (?P<string>\\{{0,63}}+["'])
       (?:{_SPACE}(?:[,}})/>]|\Z)|\ \w{{1,40}}+=))
)"""
_STARTS = {**STEMS, "code": "code", "\\u00": r"\\u00[4-7][0-9a-f]"}
"""What a text must contain for a field's pattern to be tried, and how that pattern starts."""
_ANY_FIELD = re.compile("|".join(_STARTS.values()))
_UNQUOTED_PAIR = ("value:", "values:", "kind: secret", "- - ")
_SHORT = 80  # up to here, one search for any stem is quicker than one for each
# These two are matched against the reversed text before a stem, to find where the name starts.
_QUOTED_START = re.compile(r"""[^"'\n]*""")
_BARE_START = re.compile(r"[\w.-]*(?: [A-Za-z]+)?")

_STRUCTURE = re.compile(r"""\\++["']?|["'{}\[\]]""")
_JSON_VALUE = re.compile(r"""["'{\[\\0-9]|-[0-9]|true|false|null|NaN|-?Infinity|\Z""")
_LIST_OF_TOKENS = re.compile(r"""\[[\s\\",\w+/=:.~|-]*+(?:\]|\Z)""")
_SCHEME = re.compile(r"(?:bearer|basic|token|digest|bot|apikey) ++")
_BARE_ITEM = re.compile(r"""[^\s,}\]"'\\]*+""")
# These signs end a value only before the next name, or where a quotation ends.
_INNER_SIGN = r"""[&;](?![\w .-]{1,40}+=|[\s"]|\Z)|'(?=\w)"""
# Keyed by (the value is inside a JSON string, it ends at a space and not with its line).
_BARE_VALUES = {
    (True, True): re.compile(rf"""(?:[^\s&;'"\\]|\\[\\/u]|{_INNER_SIGN})*+"""),
    (True, False): re.compile(r"""(?:[^"\\]|\\[\\/u])*+"""),
    (False, True): re.compile(rf"""(?:[^\s&;'"]|"(?=\w)|{_INNER_SIGN})*+"""),
    (False, False): re.compile(r"[^\r\n]*+"),
}
_ELEMENT_TEXT = re.compile(r"""(?:[^<"\\]|\\[\\/u])*+""")
_PLAIN_WORDS = re.compile(r"[A-Za-z]{1,15}+(?![\w@#$%^&*+/=-])|\W*+$|\W(?!\w)")
_SETTING = re.compile(r"(?:\A([ \t]*+)|; ?(?:\w++ )?)[\w.-]++\Z")
_TO_NEXT_SETTING = re.compile(r"(?:(?!;[\w .-]{1,40}+=|;(?!\S)|[ \t&]++[\w.-]++=)[ \t]*+\S)*+")
_CONTINUED = re.compile(r"[ \t\r]*+\n([ \t]++)[^\s=][^=\r\n]*+(?!=)")
_PAIRED_ELEMENT = re.compile(r"(?:val|value|key)(?:>| [\w:]++=)")
_PAIRED_ASSIGNMENT = re.compile(r"val(?:ue)?s?[ \t]*+=")
# A name that goes on for too long to be read from each start counts as one.
_TO_A_VALUE = r"""(?:[\w.?-]{0,300}+[ \t]*+[=:>]|[^"'\n=]{0,300}+[^\n=])"""
NEEDED_FOR_A_FIELD = {
    **{stem: stem + _TO_A_VALUE for stem in STEMS},
    **{mark: re.escape(mark) for mark in (*_UNQUOTED_PAIR, "\\u00")},
    "key": rf"key(?:{_TO_A_VALUE}| [\w:?]++=)",
    "val": r"val(?:(?:ue)?(?:>| [\w:?]++=)|(?:ue)?s?[ \t]*+=)",
}
"""For a sieve. A whole text in which `field_secrets` finds a name of a secret has a match."""
_WORD = re.compile(r"\w*+")
_CODE = SecretName(Holds.PASSWORD, sure=False)
_UNSEEN_NAME = SecretName(Holds.PASSWORD, sure=False, ambiguous=True)


class _Field(NamedTuple):
    position: int
    label: str
    name: SecretName
    read: Callable[[], Secret | None]
    """Finds the value. Fields inside a hidden value are not read, which keeps the time linear."""


def whole_value_secret(key: str, text: str, cut: bool) -> Secret | None:
    """The whole value as a secret, if the key's name makes it one; else None."""
    if text.strip().isdigit() and (code := _access_code_under(key)):
        return Secret(0, len(text), code, sure=False)
    name = secret_name(key) if ANY_STEM.search(key.lower()) else None
    if name is None or not text or not is_secret(name, text.strip().strip('"'), cut=cut):
        return None
    if text.lstrip().startswith("{") and _holds_settings(name, key):
        return None
    return Secret(0, len(text), "a credential, by the key's name", name.is_sure_of(text))


def names_a_secret(key: str) -> bool:
    """Whether the key's name can make a secret of its value, or of a field in that."""
    return secret_name(key) is not None or _access_code_under(key) is not None


def may_have_fields(text: str) -> bool:
    """A quick test that is false only if the whole text has nothing for `field_secrets`."""
    if ":" not in text and "=" not in text and "," not in text and ">" not in text:
        return False
    return len(text) > _SHORT or _ANY_FIELD.search(text.lower()) is not None


def field_secrets(source: Source) -> Iterator[Secret]:
    """The values of the fields and pairs that are named like secrets, in order."""
    hidden = 0
    rejected = dict.fromkeys(Holds, 0)  # reading each weak name inside another would be quadratic
    for position, label, name, read in sorted(_fields(source), key=lambda field: field.position):
        if position < hidden or (name.is_weak and position < rejected[name.kind]):
            continue
        if (span := read()) is None:
            continue
        value = source.text[span.start : span.end]
        rejected[name.kind] = span.end
        if value and is_secret(name, value, cut=source.is_cut_at(span.end)):
            hidden = span.end
            sure = span.sure and name.is_sure_of(value)
            yield span._replace(sure=sure and not _is_cursor_token(source, label, position))


def _fields(source: Source) -> Iterator[_Field]:
    text, lower = source.text, source.lower
    has_code = _access_code_under(source.key) is not None
    stems = [stem for stem in _stems_in(lower) if has_code or stem != "code"]
    has_pairs = source.cut and ("val" in lower or '"v' in lower)
    for found in (found for stem in stems for found in _field_pattern(stem).finditer(lower)):
        stem, quoted = found.start(), found.lastgroup != "sign"
        name_end = found.start(found.lastgroup or 0)
        label = _label(text, stem, name_end, quoted)
        name = _CODE if has_code and label == "code" else secret_name(label)
        if name and found["string"]:
            has_pairs = True
        elif name:
            read = _quoted_field if quoted else _bare_field
            yield _Field(
                stem, label, name, partial(read, source, name, label, stem, name_end, found.end())
            )
    unquoted = bool(stems or source.cut) and any(mark in lower for mark in _UNQUOTED_PAIR)
    pairs = [*bracketed_pairs(source)] if has_pairs or unquoted else []
    pairs += indented_pairs(source) if unquoted else ()
    if stems or source.cut:
        if "<" in text and (has_pairs or _PAIRED_ELEMENT.search(lower)):
            pairs += element_pairs(source)
        pairs += assigned_pairs(source) if _PAIRED_ASSIGNMENT.search(lower) else ()
    for pair in pairs:
        name = secret_name(pair.label or "") or _UNSEEN_NAME
        yield _Field(pair.value.start, pair.label or "", name, partial(_paired, source, name, pair))


def _stems_in(lower: str) -> list[str]:
    if len(lower) < LONG_TEXT:
        return [stem for stem in _STARTS if stem in lower]
    literals = Literals(_STARTS)
    found = {s for piece in pieces(lower) for s in literals.in_any_case(Words(piece)) if s in piece}
    return [stem for stem in _STARTS if stem in found]


@cache
def _field_pattern(stem: str) -> re.Pattern[str]:
    """Compiled when first needed, as compiling them all would delay every start."""
    return re.compile(_STARTS[stem] + _AFTER_STEM, re.VERBOSE)


def _label(text: str, stem: int, end: int, quoted: bool) -> str:
    start = text.rfind('"', max(stem - LONGEST_NAME, 0), stem) + 1
    if quoted and start and text[start:end].isidentifier():
        return text[start:end]
    before = unescape(text[max(stem - LONGEST_NAME, 0) : stem])
    run = (_QUOTED_START if quoted else _BARE_START).match(before[::-1])
    return (run[0][::-1] if run else "") + unescape(text[stem:end])


def _holds_settings(name: SecretName, label: str) -> bool:
    """Whether an object under this name stays visible, with each field judged by its own name."""
    return name.is_weak and not label.lower().endswith(("tokens", "cookies"))


def _paired(source: Source, name: SecretName, pair: Pair) -> Secret | None:
    text, label, value = source.text, pair.label or "", pair.value
    what, sure = _describe(label), " " not in label
    if isinstance(value, Span):
        if name.kind is Holds.GUESS and value.quote:
            return None
        return Secret(value.start, value.end, what, sure, value.quote)
    if value.style == "inline" and (quoted := quoted_span(text, value.start, value.limit)):
        return Secret(*quoted, what, sure)
    return _yaml_field(source, name, label, value)


def _yaml_field(source: Source, name: SecretName, label: str, value: YamlValue) -> Secret | None:
    if name.kind is Holds.GUESS:
        end = source.match_end(_BARE_ITEM, value.start, value.limit)
        return Secret(value.start, end, _describe(label))
    if value.style == "mapping" and _holds_settings(name, label):
        return None
    is_prose = value.style == "inline" and _PLAIN_WORDS.match(source.text, value.start, value.limit)
    return Secret(value.start, value.end(source), _describe(label), not is_prose)


def _quoted_field(
    source: Source, name: SecretName, label: str, stem: int, name_end: int, start: int
) -> Secret | None:
    text, what = source.text, _describe(label)
    quote = text[name_end : source.match_end(OPENING_QUOTE, name_end, len(text))]
    limit = source.string_end(stem)
    if limit is None or limit < name_end + len(quote):  # the name is that string, or is in none
        limit, quote = len(text), quote[-1] if limit is not None else quote
    if quoted := quoted_span(text, start, limit):
        return Secret(*quoted, what)
    if start < limit and text[start] in "{[":
        if text[start] == "{" and _holds_settings(name, label):
            return None
        if name.kind is Holds.GUESS and not _LIST_OF_TOKENS.match(text, start, limit):
            return None
        return Secret(start, _subtree_end(text, quote, start, limit), what, quote=quote)
    colon = text.find(":", name_end, start)
    is_yaml = colon >= 0 and not _JSON_VALUE.match(text, start, limit)
    if is_yaml and (value := yaml_value(source, name_end, colon, limit)):
        return _yaml_field(source, name, label, value)
    return Secret(start, source.match_end(_BARE_ITEM, start, limit), what, quote=quote)


def _bare_field(
    source: Source, name: SecretName, label: str, stem: int, name_end: int, start: int
) -> Secret | None:
    text, what, sign = source.text, _describe(label), source.text[name_end:start]
    string_end = source.string_end(stem)
    limit = len(text) if string_end is None else string_end
    if sign == ">":
        tag = text[max(stem - LONGEST_NAME, 0) : stem].rpartition("<")
        opens = tag[1] and re.fullmatch(r"[\w:.-]*", tag[2])
        return Secret(start, source.match_end(_ELEMENT_TEXT, start, limit), what) if opens else None
    if quoted := quoted_span(text, start, limit):
        return Secret(*quoted, what, "=" in sign or looks_random(text[start : quoted[1]]))
    if start < limit and text[start] in "{[" and not text.startswith("{{", start):
        quote = '"' if string_end is None else '\\"'
        if name.is_weak:
            return None
        return Secret(start, _subtree_end(text, quote, start, limit), what, sure=False)
    if scheme := _SCHEME.match(source.lower, start, limit):
        start = scheme.end()
    elif ":" in sign and not text.startswith("{{", start):
        value = yaml_value(source, name_end, name_end + sign.index(":"), limit)
        if value and not (name.is_weak and value.style == "inline"):
            return _yaml_field(source, name, label, value)
    # After a colon this may be prose, such as "invalid token: expired", or a key's name.
    assigned = "=" in sign or scheme is not None
    wordy = _PLAIN_WORDS.match(text, start, min(limit, start + LONGEST_NAME)) is not None
    prose = wordy and not assigned and name.kind is not Holds.PASSWORD
    if text.startswith("{{", start) or (
        prose and not source.is_cut_at(source.match_end(_WORD, start, limit))
    ):
        return None
    whole_line = not assigned and (name.kind is Holds.PASSWORD or "cookie" in label.lower())
    end = source.match_end(_BARE_VALUES[string_end is not None, not whole_line], start, limit)
    if "=" in sign and not name.is_weak and is_secret(name, text[start:end]):
        end = max(end, _setting_end(source, name_end, sign, start, limit))
    return Secret(start, end, what, assigned or (sign != ":" and not wordy))


def _setting_end(source: Source, name_end: int, sign: str, start: int, limit: int) -> int:
    """In an INI file or a connection string, a value goes on past a space. Else this is `start`."""
    lines = source.lines
    lead = _SETTING.search(
        lines[max(name_end - 2 * LONGEST_NAME, 0) : name_end].rpartition("\n")[2]
    )
    if lead is None:
        return start
    is_spaced = lead[1] is not None and sign[0] != "="
    words = (REST_OF_LINE if is_spaced else _TO_NEXT_SETTING).match(lines, start, limit)
    assert words is not None
    more = _CONTINUED.match(lines, words.end(), limit)
    if more and lead[1] is not None and len(more[1]) > len(lead[1]):
        return YamlValue(start, limit, len(lead[1]), "inline").end(source)
    return words.end()


def _subtree_end(text: str, quote: str, position: int, limit: int) -> int:
    depth = 0
    while found := _STRUCTURE.search(text, position, limit):
        position = found.end()
        if found[0] == quote:
            position = min(closing_quote(text, quote, position, limit) + len(quote), limit)
        depth += (found[0] in "{[") - (found[0] in "}]")
        if not depth:
            return position
    return limit


@lru_cache(maxsize=256)
def _describe(label: str) -> str:
    words = words_of(label)[-3:]
    plain = words and all(word.isalpha() and len(word) < 15 for word in words)
    return f"a credential, named “{' '.join(words)}”" if plain else "a credential, by its name"


def _is_cursor_token(source: Source, label: str, stem: int) -> bool:
    """Whether this is a plain `token` in a cursor or a lock."""
    if label.lower() != "token":
        return False
    around = words_of(f"{source.key} {source.text[max(stem - LONGEST_NAME, 0) : stem]}")
    return "auth" not in around and not CURSOR_WORDS.isdisjoint(around)


def _access_code_under(key: str) -> str | None:
    return next((codes.what for codes in ACCESS_CODES if codes.keys.match(key)), None)
