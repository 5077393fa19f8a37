"""The SQL for "this column holds that text", whatever the database's encoding and locale.

bytea has no `lower` or `replace`, so the work is done on its escaped form. That leaves ASCII
letters as they are and adds none; the few other characters that matter are replaced one by one.
"""

from collections.abc import Callable, Iterable

from tf_memory.model.folding import needle
from tf_memory.model.rows import to_bytes

_MOST_REPLACEMENTS = 400
_BACKSLASH = r"\134"
# The text is in lower case by then, so capitals can serve as placeholders.
_ESCAPED_BACKSLASH, _OTHER_CHARACTER = "B", "X"


def can_fold(text: str) -> bool:
    """Each replacement nests one call deeper."""
    return len(needle(text).escapes()) <= _MOST_REPLACEMENTS


def holds(column: str, text: str, bind: Callable[[object], str], *, folded: bool) -> str:
    lowered = f"""lower(encode({column}, 'escape') COLLATE "C")"""

    def found(forms: Iterable[bytes], escaped: str) -> str:
        return " OR ".join(f"position({bind(f)} IN decode({escaped}, 'escape')) > 0" for f in forms)

    def replaced(escaped: str, pairs: Iterable[tuple[str, str]]) -> str:
        for old, new in pairs:
            escaped = f"replace({escaped}, {bind(old)}, {bind(new)})"
        return escaped

    if not folded:
        return found([to_bytes(text).lower()], lowered)
    wanted = needle(text)
    forms = [to_bytes(form) for form in wanted.forms]
    spellings = [(_escaped(old), _escaped(new)) for old, new in wanted.spellings().items()]
    # Then every backslash starts an octal escape, so no replacement can begin in the midst of one.
    aligned = replaced(lowered, [("\\\\", _BACKSLASH)])
    unusual = f"length(encode({column}, 'escape') COLLATE \"C\") > length({column})"
    condition = (
        f"CASE WHEN {unusual} THEN {found(forms, replaced(aligned, spellings))}"
        f" ELSE {found(forms, lowered)} END"
    )
    if column != "value":
        return condition
    escapes = {"\\\\": "\\", **wanted.escapes(), "\\/": "/", '\\"': '"'}
    pairs = [
        (_escaped(old), _ESCAPED_BACKSLASH if new == "\\" else _escaped(new))
        for old, new in escapes.items()
    ]
    others = bind(r"\\134u[0-9a-f]{4}")
    plain = f"regexp_replace({replaced(aligned, pairs)}, {others}, '{_OTHER_CHARACTER}', 'g')"
    plain = replaced(plain, [(_ESCAPED_BACKSLASH, _BACKSLASH), *spellings])
    has_escapes = found([wanted.escape_mark.encode()], lowered)
    return f"{condition} OR CASE WHEN {has_escapes} THEN {found(forms, plain)} ELSE false END"


def _escaped(text: str) -> str:
    plain = range(1, 0x80)
    return "".join(
        chr(byte) if byte in plain and chr(byte) != "\\" else f"\\{byte:03o}"
        for byte in to_bytes(text).lower()
    )
