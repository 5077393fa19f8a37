"""Which rows of a tenant came from one source, so that later copies can carry its deletions.

The target keeps a short digest of each such row as a whole: name, value and times. So it keeps no
name, and a row that anyone has written since is no longer the source's.
"""

import hashlib
import heapq
from collections.abc import Callable, Iterator
from itertools import chain, groupby
from operator import itemgetter

from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import delete, write_exactly
from tf_memory.engine.scratch import KeyList
from tf_memory.journal import format
from tf_memory.model.columns import Columns
from tf_memory.model.query import Query
from tf_memory.model.rows import Ref, Row, Space, to_bytes, to_text
from tf_memory.sealing.temporary import blinded

_DIGITS = 16
_DIGESTS_PER_ROW = 4000
_DIGESTS_HELD = 50_000


class Provenance:
    """`load` it, `add` the source's rows, `save` it before they are written, and `prune` after."""

    def __init__(self, target: Gateway, origin: str, new_list: Callable[[], KeyList]) -> None:
        self._target = target
        self._prefix = f"{format.LOCAL}from.{_digest(to_bytes(origin))}."
        self._earlier = new_list()
        self._current = new_list()
        """Runs of digests, by their first two digits, so that those can be sorted in memory."""
        self._held: list[str] = []
        self._count = self._in_all = 0
        self._rows: set[Ref] = set()

    @property
    def is_first_copy(self) -> bool:
        return not self._rows

    async def load(self) -> None:
        async for items in self._target.pages(Query(Space.JOURNAL, self._prefix)):
            for ref, row, _ in items:
                self._rows.add(ref)
                text = to_text(row.value)
                digests = (text[at : at + _DIGITS] for at in range(0, len(text), _DIGITS))
                self._earlier.extend((_place(digest), (digest,)) for digest in digests)

    def add(self, page: Columns) -> None:
        self._held += map(_digest_of, page.refs(), map(Row.fingerprint, page.rows()))
        if len(self._held) > _DIGESTS_HELD:
            self.flush()

    def keep(self, ref: Ref, fingerprint: bytes) -> None:
        """The target's row stays in place of the source's, and so does what is known of it."""
        if self.brought(ref, fingerprint):
            self._held.append(_digest_of(ref, fingerprint))

    def flush(self) -> None:
        """After the last `add`."""
        held, self._held, name = sorted(self._held), [], str(self._count)
        runs = groupby(held, itemgetter(slice(2)))
        self._current.extend((Ref(start, name), tuple(run)) for start, run in runs)
        self._count += len(held)

    def brought(self, ref: Ref, fingerprint: bytes) -> bool:
        """Whether an earlier copy brought this very row."""
        return bool(self._earlier and self._earlier.get(_place(_digest_of(ref, fingerprint))))

    async def save(self) -> None:
        """The earlier rows stay on record, so that an interrupted copy forgets none."""
        self._in_all = sum(1 for _ in self._both()) if self._earlier else self._count
        if self._in_all > len(self._earlier):
            await self._write(self._both(), self._in_all)

    async def prune(self) -> None:
        if self._in_all > self._count:
            await self._write(_sorted(self._current), self._count)

    def _both(self) -> Iterator[str]:
        if not self._earlier:
            return _sorted(self._current)
        both = heapq.merge(_sorted(self._earlier), _sorted(self._current))
        return (digest for digest, _ in groupby(both))

    async def _write(self, digests: Iterator[str], count: int) -> None:
        """In rows by their first digits, so that a few changes rewrite few rows."""
        width = 0
        while count > _DIGESTS_PER_ROW * 16**width:
            width += 1
        stale, self._rows = self._rows, set()
        async with self._target.batches() as batches:
            for start, some in groupby(digests, itemgetter(slice(width))):
                self._rows.add(ref := Ref(Space.JOURNAL, self._prefix + start))
                text = "".join(some)
                await batches.add(write_exactly(ref, Row(text)), len(text))
        async with self._target.batches() as batches:
            for ref in stale - self._rows:
                await batches.add(delete(ref))


def _sorted(digests: KeyList) -> Iterator[str]:
    for _, runs in groupby(digests.items(), lambda run: run[0].scope):
        yield from sorted(chain.from_iterable(run for _, run in runs))


def _place(digest: str) -> Ref:
    return Ref(digest[:2], blinded(digest.encode()).hex())


def _digest_of(ref: Ref, fingerprint: bytes) -> str:
    return _digest(format.digest_of(ref).encode() + fingerprint)


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=_DIGITS // 2).hexdigest()
