"""ASCII in place of our symbols, for a terminal whose encoding lacks them."""

from typing import Final

_GROUPS = {
    "-": "─━–—╌",
    "|": "│┃▌▐",
    "+": "╭╮╰╯┌┐└┘├┤┬┴┼✓",
    "*": "•●◆◈▪",
    ".": "·…▁▂▫",
    ":": "▃▄▅",
    "#": "▆▇█",
    "<": "‹←◀",
    ">": "›→▸",
    "^": "▴↑",
    "v": "▾↓▼",
    '"': "“”",
    "_": "␣",
    "!": "⚠⊘",
    "x": "✗",
    "$": "⏎",
}
LOOK_ALIKES: Final = {symbol: plain for plain, symbols in _GROUPS.items() for symbol in symbols}
