"""The mask that stands for a secret, and the rule that it is never saved in a secret's place."""

import re
from typing import Final

from tf_memory.errors import InputError
from tf_memory.operations import Decision, Operation, Outcome
from tf_memory.rows import Ref, Rows, to_text

MASK: Final = "••••••••"

_ESCAPED_BULLET = re.compile(r"\\(?<!\\\\)\\*+u2022")  # as JSON tools write it, at any depth


def refuse_new_mask(before: str, after: str) -> None:
    if (masks := _count(after)) and masks > _count(before):
        raise InputError(
            f"The text holds the mask {MASK}, which only stands for a secret, so it was not saved",
            "Reveal the value and use the real text.",
        )


def saving_no_mask(ref: Ref, operation: Operation[Outcome]) -> Operation[Outcome]:
    """The operation, refused if it would bring a mask into the value."""

    def decide(rows: Rows, now: int) -> Decision[Outcome]:
        writes, outcome = operation.decide(rows, now)
        if (row := writes.get(ref)) is not None:
            before = "" if outcome.before is None else outcome.before.value
            refuse_new_mask(to_text(before), to_text(row.value))
        return writes, outcome

    return Operation(operation.refs, decide, operation.prefixes)


def _count(text: str) -> int:
    return _ESCAPED_BULLET.sub("•", text).count(MASK)
