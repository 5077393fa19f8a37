"""Finding and hiding secrets. docs/reference/erasing.md lists what counts as one.

Every call takes any text, in time linear in its length, and raises nothing for it.
"""

from collections.abc import Iterable
from typing import NamedTuple

from tf_memory.masking.fields import field_secrets, may_have_fields, whole_value_secret
from tf_memory.masking.shapes import may_have_shapes, shaped_secrets
from tf_memory.masking.source import Secret, Source
from tf_memory.model.arguments import checked
from tf_memory.model.mask import MASK

__all__ = [
    "MASK",
    "Masked",
    "Secret",
    "mask",
    "mask_key",
    "replace_secrets",
    "secrets",
    "secrets_in_key",
]


class Masked(NamedTuple):
    """A value as it may be shown. It is true if anything was hidden."""

    text: str
    masked: bool
    """Whether anything was hidden."""

    def __bool__(self) -> bool:
        return self.masked


@checked
def mask(key: str, text: str, *, cut: bool = False) -> Masked:
    """The value of this key with every secret hidden. JSON stays JSON.

    `cut` says that the text is only the start of the value, and may end inside a secret.
    """
    found = secrets(key, text, cut=cut)
    return Masked(replace_secrets(text, found, [MASK] * len(found)), bool(found))


def mask_key(key: str) -> str:
    """A key, or a message that quotes one, with pairing codes and well-known tokens hidden."""
    found = secrets_in_key(key)
    return replace_secrets(key, found, [MASK] * len(found))


def secrets(key: str, text: str, *, cut: bool = False) -> list[Secret]:
    """The secrets in this key's value, in order and without overlap. `cut` is as for `mask`."""
    if whole := whole_value_secret(key, text, cut):
        return [whole]
    fields = cut or may_have_fields(text)
    shapes = cut or may_have_shapes(text)
    if not (fields or shapes):
        return []
    source = Source(key, text, cut)
    found = [*field_secrets(source)] if fields else []
    return _merge_overlaps([*found, *shaped_secrets(source)] if shapes else found)


def secrets_in_key(key: str) -> list[Secret]:
    """The tokens and pairing codes in the key itself, in order and without overlap."""
    return _merge_overlaps(shaped_secrets(Source("", key, False))) if may_have_shapes(key) else []


def replace_secrets(text: str, found: Iterable[Secret], masks: Iterable[str]) -> str:
    """The text with each secret replaced by its own mask.

    Raises ValueError unless there are as many masks as secrets.
    """
    parts, done = [], 0
    for secret, shown in zip(found, masks, strict=True):
        parts += [text[done : secret.start], secret.quote, shown, secret.quote]
        done = secret.end
    return "".join([*parts, text[done:]])


def _merge_overlaps(found: Iterable[Secret]) -> list[Secret]:
    merged: list[Secret] = []
    for secret in sorted(found, key=lambda s: (s.start, -s.end, not s.quote)):
        if not merged or secret.start > merged[-1].end:
            merged.append(secret)
            continue
        last = merged[-1]
        if secret.sure and not last.sure:
            last = last._replace(what=secret.what, sure=True)
        merged[-1] = last._replace(end=max(last.end, secret.end))
    return merged
