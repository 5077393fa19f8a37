"""The two themes, and styled text that names a role instead of a colour."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from rich.color import Color
from rich.style import Style
from textual.app import App
from textual.content import Content
from textual.theme import Theme

from tf_memory_console.text import Span
from tf_memory_console.text.stores import BADGES

DARK, LIGHT = "textual-dark", "tf-light"
"""The dark one takes the place of Textual's default: a switch would style the first paint twice."""


_COLOURS = {  # role: dark, light
    "text": ("#d5dbe8", "#232936"),
    "strong": ("#f2f5fb", "#0e121a"),
    "muted": ("#8791a7", "#606a7e"),
    "faint": ("#3b4459", "#c0c7d4"),
    "accent": ("#5cc8e6", "#06699b"),
    "key": ("#f5c377", "#94520a"),
    "good": ("#7fd69b", "#17713c"),
    "warning": ("#f3b85f", "#94520a"),
    "danger": ("#ff808c", "#bd2335"),
    "field": ("#82b4ff", "#1f55c0"),
    "string": ("#a3d792", "#2b7029"),
    "number": ("#f7a878", "#a8440d"),
    "constant": ("#c9a3f7", "#7638bd"),
    "past": ("#c9a3f7", "#7638bd"),
    "background": ("#11151e", "#fafbfd"),
    "surface": ("#191f2c", "#eff2f7"),
    "panel": ("#232b3c", "#e0e5ee"),
    "cursor": ("#233f58", "#cde4f7"),
}
_BOLD = ("strong", "key")
_FOUND = {  # role: ink, ground
    "match": ("strong", "faint"),
    "current": ("background", "key"),
    "flash": ("background", "good"),
    "banner": ("background", "past"),
}


def colour(role: str, dark: bool) -> str:
    return _COLOURS[role][not dark]


@cache
def style_of(role: str, dark: bool, ground: str = "background") -> Style:
    if role in BADGES:
        return Style.parse(_markup(role))
    if role in _FOUND:
        ink, ground = (colour(each, dark) for each in _FOUND[role])
        return Style(color=ink, bgcolor=ground, bold=role == "banner" or None)
    if role == "remark":
        return style_of("muted", dark, ground) + Style(italic=True)
    return Style(color=colour(role, dark), bgcolor=colour(ground, dark), bold=role in _BOLD)


def content(*lines: Iterable[Span]) -> Content:
    """For Textual's own widgets, which wrap it and follow the theme by themselves."""
    return Content("\n").join(
        Content.assemble(*((text, _markup(role)) for text, role in line)) for line in lines
    )


def _markup(role: str) -> str:
    if role in BADGES:  # the same in both themes, and on the command line
        ink, ground = (Color.from_ansi(number).get_truecolor().hex for number in BADGES[role])
        return f"bold {ink} on {ground}"
    return f"$tf-{role} bold" if role in _BOLD else f"$tf-{role}"


def use_themes(app: App[Any], dark: bool) -> None:
    """Before the app starts."""
    for each in (True, False):
        app.register_theme(_theme(each))
    app.theme = DARK if dark else LIGHT
    app.stylesheet.set_variables(app.get_css_variables())


def _theme(dark: bool) -> Theme:
    colours = {role: colour(role, dark) for role in _COLOURS}
    return Theme(
        name=DARK if dark else LIGHT,
        dark=dark,
        primary=colours["accent"],
        accent=colours["key"],
        success=colours["good"],
        warning=colours["warning"],
        error=colours["danger"],
        foreground=colours["text"],
        background=colours["background"],
        surface=colours["surface"],
        panel=colours["panel"],
        variables={f"tf-{role}": value for role, value in colours.items()}
        | {"input-selection-background": colours["cursor"]},
    )
