"""A key's shape is the key with 0 for each digit. What its name says is judged once for a shape."""

from collections.abc import Callable, Sequence

from tf_memory.model.rows import to_bytes, to_text

_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def shape_of(key: str) -> str:
    return to_text(to_bytes(key).translate(_ZEROS))


def shapes_of(keys: Sequence[str]) -> list[str]:
    return at_once(shape_of, keys)


def at_once(change: Callable[[str], str], keys: Sequence[str]) -> list[str]:
    """Each key changed, in one call. `change` must keep every NUL, and not look past one."""
    changed = change("\0".join(keys)).split("\0")
    return changed if len(changed) == len(keys) else list(map(change, keys))
