"""The mask that stands for a secret, and the rule that it is never saved in a secret's place."""

import re
from typing import Final

from tf_memory.model.errors import InputError
from tf_memory.model.rows import Cell, to_text

MASK: Final = "••••••••"

_ESCAPED_BULLET = re.compile(r"\\(?<!\\\\)\\*+u2022")  # as JSON tools write it, at any depth


def refuse_new_mask(before: Cell, after: Cell) -> None:
    if (masks := count_masks(after)) and masks > count_masks(before):
        raise InputError(
            f"The text holds the mask {MASK}, which only stands for a secret, so it was not saved",
            "Reveal the value and use the real text.",
        )


def count_masks(cell: Cell) -> int:
    text = to_text(cell)
    return (_ESCAPED_BULLET.sub("•", text) if "\\u2022" in text else text).count(MASK)
