"""What can be told of a whole page of rows at once, so that few need a look of their own."""

from collections.abc import Callable, Sequence

from tf_memory.doctor.checks import NEAR_ANY_CAP
from tf_memory.doctor.flags import FLAG_NAMES, may_name_a_flag
from tf_memory.doctor.key_shapes import shapes_of
from tf_memory.masking.fields import names_a_secret
from tf_memory.masking.sieve import SECRET_NAMES, may_hold_secrets, sift
from tf_memory.model.columns import Columns
from tf_memory.model.query import Item
from tf_memory.model.rows import size_of, to_text
from tf_memory.model.sealed import damaged_among

_MOST_BYTES_IN_A_CHARACTER = 4


class Screening:
    """Of a page that has rows. Its methods give numbers of rows, in order."""

    def __init__(self, rows: Columns, sizes: Sequence[int] = ()) -> None:
        """`sizes` are those of the whole values, if these may be cut."""
        self.rows, self._sizes = rows, sizes
        self.longest = max(map(len, rows.values))
        self.shapes = shapes_of(rows.keys)
        self._distinct = list(set(self.shapes))
        self._of_flags, self._of_secrets = sift(self._distinct, FLAG_NAMES, SECRET_NAMES)

    def item(self, number: int) -> Item:
        row = self.rows.row(number)
        size = self._sizes[number] if self._sizes else size_of(row.value)
        return Item(self.rows.ref(number), row, size)

    def possible_flags(self) -> list[int]:
        return self._with_keys(self._of_flags, may_name_a_flag)

    def to_check(self) -> dict[int, bool]:
        """All the rows of which `check` can have a finding, and whether that can be a secret."""
        values = self.rows.values
        texts = [value if type(value) is str else to_text(value) for value in values]
        found = may_hold_secrets(self.rows.keys, texts)
        found.update(self._with_keys(self._of_secrets, names_a_secret))
        large = []
        if self.longest * _MOST_BYTES_IN_A_CHARACTER >= NEAR_ANY_CAP:
            large = [n for n, value in enumerate(values) if size_of(value) >= NEAR_ANY_CAP]
        return {n: n in found for n in sorted(found.union(large, damaged_among(values)))}

    def _with_keys(self, held_back: set[int], confirm: Callable[[str], bool]) -> list[int]:
        if not (chosen := set(filter(confirm, map(self._distinct.__getitem__, held_back)))):
            return []
        return [number for number, shape in enumerate(self.shapes) if shape in chosen]
