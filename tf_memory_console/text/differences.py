"""How a key differs between two tenants or stores."""

from tf_memory import Entry
from tf_memory.editing import FieldChange, diff
from tf_memory.transfer import DiffEffect, Difference
from tf_memory_console.text import Line, Span, figures, history, previews
from tf_memory_console.text.visible import visible

RULE = "A key differs by its value, or by expiring on one side only; not by when it was written."

_ROLES = {DiffEffect.ADDED: "good", DiffEffect.REMOVED: "danger", DiffEffect.CHANGED: "warning"}
_FIELD_WIDTH = 200


def effect(difference: Difference) -> Span:
    return difference.effect.value, _ROLES[difference.effect]


def details(difference: Difference, *, reveal: bool, limit: int) -> list[Line]:
    """Up to `limit` fields or lines of the value, from the other side's to this one's."""
    before, after = difference.before, difference.after
    if before is None or after is None:
        return [[previews.value(difference.entry, reveal)]]
    lines: list[Line] = []
    if difference.value_differs:
        fields = difference.fields(reveal=reveal)
        if fields is not None:
            lines = [_field(field) for field in fields[:limit]]
            if len(fields) > limit:
                lines.append([(f"… {figures.counted(len(fields) - limit, 'more field')}", "muted")])
        elif _is_long(before, after) and not (before.is_damaged or after.is_damaged):
            found = diff(after.key, before.text, after.text, reveal=reveal)
            lines = [history.diff_line(line) for line in history.first_lines(found, limit)]
        else:
            lines = [_from_to(*(previews.value(each, reveal)[0] for each in (before, after)))]
        lines = lines or [[("the same content, stored in another form", "muted")]]
    if difference.expiry_differs:
        ends = (each.row.expires_at for each in (before, after))
        old, new = ("never" if end is None else figures.instant(end) for end in ends)
        lines.append([("expires: ", "muted"), *_from_to(old, new)])
    return lines


def _is_long(*entries: Entry) -> bool:
    return any(each.size > 100 or "\n" in each.text for each in entries)


def _field(field: FieldChange) -> Line:
    old, new = ("(absent)" if text is None else _cut(text) for text in field[1:])
    line = _from_to(old, new)
    if old == new and field.before != field.after:
        line[-1] = "  (they differ further on)", "muted"
    return [(f"{_cut(field.path)}: ", "strong")] * bool(field.path) + line


def _cut(text: str) -> str:
    return visible(text[:_FIELD_WIDTH]) + "…" * (len(text) > _FIELD_WIDTH)


def _from_to(old: str, new: str) -> list[Span]:
    line = [(old, "danger"), (" → ", "muted"), (new, "good")]
    return line + [("  (another secret)", "muted")] * (old == new)
