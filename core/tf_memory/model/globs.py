"""Key patterns: `*` is any text, `?` is one character, and `\\` makes either literal."""

import re
from collections.abc import Callable
from typing import Self

from tf_memory.model.arguments import checked
from tf_memory.model.errors import InputError, TooLargeError
from tf_memory.model.folding import fold
from tf_memory.model.limits import MAX_PATTERN_LENGTH

_TOKEN = re.compile(r"\\[*?\\]|.", re.DOTALL)
_TOKEN_WITHOUT_ESCAPES = re.compile(r".", re.DOTALL)
_WILDCARDS = ("*", "?")


class Glob:
    """A compiled pattern. Matching never backtracks over a `*`, so no input is slow."""

    made_from_text = True  # a call that takes a Glob takes its pattern too

    @checked
    def __init__(
        self,
        pattern: str,
        *,
        ignore_case: bool = False,
        escapes: bool = True,
        only_ascii: bool = False,
    ) -> None:
        """With `only_ascii`, `ignore_case` is for the letters A to Z alone."""
        if len(pattern) > MAX_PATTERN_LENGTH:
            raise TooLargeError(
                f"The pattern is longer than {MAX_PATTERN_LENGTH:,} characters", "Shorten it."
            )
        if re.search("[\ud800-\udc7f\udd00-\udfff]", pattern):  # the others stand for bytes
            raise InputError("The pattern is not valid UTF-8 text", "Put ? in that place.")
        tokens = (_TOKEN if escapes else _TOKEN_WITHOUT_ESCAPES).findall(pattern)
        literals = [""]
        for token in tokens:
            if token in _WILDCARDS:
                literals.append("")
            else:
                literals[-1] += token[-1]

        self.pattern = pattern
        self.prefix = "" if ignore_case else literals[0]
        """Every matching key starts with this."""
        self.needle = max(literals if ignore_case else ["", *literals[1:]], key=len)
        """Every matching key contains this, case aside."""
        self.folds = ignore_case and not only_ascii
        """Whether that is Unicode's case, and not only ASCII's."""
        self.is_prefix = tokens[len(self.prefix) :] == ["*"]
        """Whether starting with `prefix` is all that a key must do."""
        self.has_wildcards = len(literals) > 1

        flags = (re.IGNORECASE if ignore_case else 0) | (0 if self.folds else re.ASCII)
        self._regex = re.compile(_source(tokens, str), flags | re.DOTALL)
        # Both are needed: in `_regex` a `?` matches a ß, and in `_folded` an `ss` does.
        self._folded = re.compile(_source(tokens, fold), re.DOTALL) if self.folds else None

    @classmethod
    @checked
    def literal(cls, key: str) -> Self:
        """The pattern that matches this key alone."""
        return cls(re.sub(r"[*?\\]", r"\\\g<0>", key))

    def matches(self, key: str) -> bool:
        """Whether the whole key matches."""
        if self._regex.fullmatch(key):
            return True
        return self._folded is not None and self._folded.fullmatch(fold(key)) is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Glob) and self._regex == other._regex

    def __hash__(self) -> int:
        return hash(self._regex)

    def __repr__(self) -> str:
        return f"Glob({self.pattern!r})"


def as_glob(pattern: Glob | str | None) -> Glob | None:
    return Glob(pattern) if isinstance(pattern, str) else pattern


def _source(tokens: list[str], spell: Callable[[str], str]) -> str:
    parts = [""]
    for token in tokens:
        if token == "*":
            parts.append("")
        else:
            parts[-1] += "." if token == "?" else re.escape(spell(token[-1]))
    middle = "".join(f"(?>.*?{part})" for part in parts[1:-1] if part)
    return parts[0] if len(parts) == 1 else f"{parts[0]}{middle}.*{parts[-1]}"
