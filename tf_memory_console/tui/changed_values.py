"""The values of a list that have just changed, from the rows that it reads anyway."""

from collections.abc import Sequence

from tf_memory import Address, Entry
from tf_memory.masking import MASK
from tf_memory.model.progress import Rate
from tf_memory_console.text import Line, figures, plain
from tf_memory_console.tui import values

_FLASH_MS = 900


class ChangedValues:
    def __init__(self) -> None:
        self._moved: dict[Address, tuple[int, Rate]] = {}

    def note(self, before: Sequence[Entry], after: Sequence[Entry], now: int) -> None:
        """It remembers only the rows that the list holds."""
        known, self._moved = self._moved, {}
        old = {entry.address: entry for entry in before}
        newest = max((entry.row.updated_at or 0 for entry in before), default=0)
        for entry in after:
            address = entry.address
            if address in known:
                self._moved[address] = known[address]
            if (was := old.get(address)) is None:
                if (entry.row.updated_at or 0) > newest:  # else it has only scrolled in
                    self._moved[address] = now, Rate()
            elif (was.value, was.size) != (entry.value, entry.size) and not entry.lock:
                rate = known[address][1] if address in known else Rate()
                if address not in known and was.row.updated_at is not None:
                    rate.note(was.row, now)
                rate.note(entry.row, now)
                self._moved[address] = now, rate

    def value(self, entry: Entry, reveal: bool, now: int) -> Line | None:
        """Its cell; None if it has not changed."""
        if (moved := self._moved.get(entry.address)) is None:
            return None
        cell, speed = values.preview(entry, reveal), moved[1].per_second(now)
        if speed is not None and MASK in plain(cell):
            speed = None
        if now - moved[0] < _FLASH_MS:
            cell = [(plain(cell), "flash")]
        return cell if speed is None else [*cell, (f" {figures.rate(speed)}", "good")]
