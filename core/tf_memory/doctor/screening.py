"""What can be told of a whole page of rows at once, so that few need a look of their own."""

from collections.abc import Callable, Sequence
from operator import itemgetter

from tf_memory.doctor.checks import NEAR_ANY_CAP
from tf_memory.doctor.flags import FLAG_NAMES, may_name_a_flag
from tf_memory.doctor.key_shapes import shapes_of
from tf_memory.masking.fields import names_a_secret
from tf_memory.masking.sieve import SECRET_NAMES, Sieve, may_hold_secrets
from tf_memory.model.query import Item
from tf_memory.model.rows import to_text
from tf_memory.model.sealed import damaged_among


class Screening:
    """Of a page that has rows. Its methods give numbers of rows, in order."""

    def __init__(self, items: Sequence[Item]) -> None:
        refs, self._rows, self._sizes = zip(*items, strict=True)
        self.scopes, self.keys = zip(*refs, strict=True)
        self.largest: int = max(self._sizes)
        self.shapes = shapes_of(self.keys)
        self._distinct = list(set(self.shapes))

    def possible_flags(self) -> list[int]:
        return self._with_keys(FLAG_NAMES, may_name_a_flag)

    def to_check(self) -> dict[int, bool]:
        """All the rows of which `check` can have a finding, and whether that can be a secret."""
        values = list(map(itemgetter(0), self._rows))
        texts = [value if type(value) is str else to_text(value) for value in values]
        found = may_hold_secrets(self.keys, texts)
        found.update(self._with_keys(SECRET_NAMES, names_a_secret))
        sizes = self._sizes if self.largest >= NEAR_ANY_CAP else ()
        large = (number for number, size in enumerate(sizes) if size >= NEAR_ANY_CAP)
        damaged = damaged_among(values)
        return {number: number in found for number in sorted(found.union(large, damaged))}

    def _with_keys(self, sieve: Sieve, confirm: Callable[[str], bool]) -> list[int]:
        held_back = [self._distinct[number] for number in sieve.among(self._distinct)]
        if not (chosen := set(filter(confirm, held_back))):
            return []
        return [number for number, shape in enumerate(self.shapes) if shape in chosen]
