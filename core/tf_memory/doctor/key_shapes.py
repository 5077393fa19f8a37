"""A key's shape is the key with 0 for each digit. What its name says is judged once for a shape."""

from collections.abc import Sequence

from tf_memory.model.rows import to_bytes, to_text

_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def shape_of(key: str) -> str:
    return to_text(to_bytes(key).translate(_ZEROS))


def shapes_of(keys: Sequence[str]) -> list[str]:
    shapes = shape_of("\0".join(keys)).split("\0")
    return shapes if len(shapes) == len(keys) else list(map(shape_of, keys))
