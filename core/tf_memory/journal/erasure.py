"""Making the journal forget keys: their values, or their names as well."""

import contextlib
import enum
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import orjson

from tf_memory.engine.batches import chunks
from tf_memory.engine.gateway import Gateway
from tf_memory.engine.operations import NOTHING, Decision, Operation, delete
from tf_memory.journal import format
from tf_memory.journal.format import Change
from tf_memory.journal.old_entries import all_entries
from tf_memory.journal.origins import Filed, before_arrival, changes_of
from tf_memory.model.errors import StoreError, quoted
from tf_memory.model.query import Query
from tf_memory.model.rows import Ref, Rows, Space, is_unicode
from tf_memory.model.whole_words import Word

_INDEX_ROWS_HELD = 50_000
_SHORTEST_NAME = 3
_UNGUESSABLE = 20
"""A secret of fewer characters could be found again by trying every one against a digest."""
_SUMMARY_IS_A_PATTERN = ("delete", "expire", "erase")


class Erasure(enum.Enum):
    """What the journal loses of a key."""

    VALUES = enum.auto()
    NAME = enum.auto()
    """Its name too. A digest stays, so that whoever knows the name can learn that it was erased."""
    NAME_AND_DIGEST = enum.auto()
    """For a pattern: names that follow one, such as `customer:7:cart`, are easy to guess."""


class Eraser:
    """One serves a whole bulk change. The keys that are `staying` lose only earlier values."""

    def __init__(self, gateway: Gateway, erasure: Erasure, staying: Container[Ref] = ()) -> None:
        self.formerly: defaultdict[str, set[Ref]] = defaultdict(set)
        """By tenant, the old names of keys that were moved, and what left the index with them."""
        self.remains: list[str] = []
        """Sentences on the tenants where those could not be reached."""
        self._staying = staying
        self._gateway = gateway
        self._erasure = erasure
        self._indexed: set[str] | None = None
        self._looked = False
        self._prose: str | None = None

    def conceal(self, change: Change) -> Change:
        """What may stay of a change to one of the keys."""
        change = replace(change, ack=None)
        if self._erasure is Erasure.VALUES or change.ref in self._staying:
            return format.without_values(change)
        if self._erasure is Erasure.NAME_AND_DIGEST:
            return format.without_name(change, None)
        if change.erased:
            return change
        guessable = any(len(secret) < _UNGUESSABLE for secret in _secrets_in(change.ref.key))
        return format.without_name(change, None if guessable else format.digest_of(change.ref))

    async def with_history(self, refs: Sequence[Ref]) -> Sequence[Ref]:
        """Those of the keys that may have a history."""
        if len(refs) > 1 and not self._looked:
            self._looked = True
            self._indexed = await self._index_prefixes()
        if not self._indexed:
            return refs if self._indexed is None else ()
        return [ref for ref in refs if format.index_prefix(ref) in self._indexed]

    async def forget(self, refs: Sequence[Ref]) -> list[Ref]:
        """Conceal every change of these keys. Gives the rows of the index that were removed."""
        removed: list[Ref] = []
        for ref in await self.with_history(refs):
            async for found in changes_of(self._gateway, ref):
                erasure = Erasure.VALUES if ref in self._staying else self._erasure
                await self._forget_origins(found, erasure)
                removed += await self._conceal_all(found)
        return removed

    async def _conceal_all(self, found: Sequence[Filed]) -> list[Ref]:
        entries: list[Operation[Any]] = []
        changes: list[Operation[Any]] = []
        unwanted: list[Ref] = []
        for index, place, change in found:
            concealed = self.conceal(change)
            if concealed != change:
                changes.append(concealing(place, self.conceal))
                if concealed.erased and (entry := format.entry_of(place.key)):
                    edit = partial(without_names, [change.ref.key])
                    entries.append(rewording(entry, edit, changed_it=True))
            if concealed.erased and not concealed.digest:
                unwanted.append(index)
        # In this order, so that what an interruption leaves can be found again.
        for steps in (entries, changes, list(map(delete, unwanted))):
            for some in chunks(steps, self._gateway.batch_rows()):
                await self._gateway.commit_each(some)
        return unwanted

    async def _forget_origins(self, found: Sequence[Filed], erasure: Erasure) -> None:
        """The earliest first, as each is found only through the move that followed it."""
        lives, seen = [(self._gateway, found)], set[tuple[str, Ref]]()
        for gateway, life in lives:
            for arrival in life:
                if arrival.is_arrival and (gateway.tenant, arrival.place) not in seen:
                    seen.add((gateway.tenant, arrival.place))
                    with self._noting_failure():
                        lives.append(await before_arrival(gateway, arrival))
        for gateway, life in reversed(lives[1:]):
            # Consent to write beside a host was given for this tenant alone.
            own = gateway.tenant == self._gateway.tenant
            eraser = Eraser(self._gateway if own else gateway, erasure)
            names = {change.ref for *_, change in life if not change.erased}
            with self._noting_failure():
                if names and erasure is not Erasure.VALUES:
                    await eraser.unquote([r.key for r in names if await gateway.read(r) is None])
                if names:
                    removed = await eraser._conceal_all(life)
                    self.formerly[gateway.tenant].update(names, removed)

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        """Another tenant that fails must not keep a key in this one from being erased."""
        try:
            yield
        except StoreError as error:
            if error.tenant in (None, self._gateway.tenant):
                raise
            self.remains.append(
                f"A key was moved here from {quoted(error.tenant)}, whose journal may keep a copy "
                f"until the key is erased there too: {error.problem}."
            )

    async def unquote(self, names: Sequence[str]) -> None:
        """Take names out of what any entry says. A plain word there may mean something else."""
        quotable = [name for name in _quotable(names) if not name.isalpha()]
        if len(quotable) > 2:
            prose = self._prose = self._prose or await self._all_prose()
            quotable = [name for name in quotable if name in prose]
        for name in quotable:
            edit = partial(without_names, [name])
            query = Query(Space.JOURNAL, format.ENTRIES, mentions=_as_in_json(name), preview=0)
            async for items in self._gateway.pages(query):
                for some in chunks(items, self._gateway.batch_rows()):
                    await self._gateway.commit_each([rewording(i.ref, edit) for i in some])

    async def _index_prefixes(self) -> set[str] | None:
        """Few keys have a history: knowing which saves a query for each of the others."""
        prefixes: set[str] = set()
        query = Query(Space.JOURNAL, format.INDEX, preview=0, limit=2000)
        async for items in self._gateway.pages(query):
            prefixes.update(item.ref.key.rpartition(":")[0] + ":" for item in items)
            if len(prefixes) > _INDEX_ROWS_HELD:
                return None
        return prefixes

    async def _all_prose(self) -> str:
        """Few names are quoted: knowing which saves a search for each of the others."""
        texts: set[str] = set()
        async for entry in all_entries(self._gateway):
            texts.update(filter(None, (entry.reason, entry.summary)))
        return "\0".join(texts) + "\0"


def concealing(place: Ref, conceal: Callable[[Change], Change]) -> Operation[None]:
    def decide(rows: Rows, now: int) -> Decision[None]:
        row = rows[place]
        if row is None or (kept := conceal(change := format.read_change(row))) == change:
            return NOTHING, None
        return {place: format.change_row(kept)}, None

    return Operation((place,), decide)


def without_names(names: Iterable[str], text: str | None) -> str | None:
    """A reason that quotes none of these keys, and no secret that masking knows."""
    from tf_memory.masking import mask  # slow to import, and only an erase needs it

    if not text:
        return text
    for name in sorted(filter(text.__contains__, _quotable(names)), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", format.ERASED, text)
    return mask("", text).text


def _quotable(names: Iterable[str]) -> list[str]:
    """Each name, and then each secret in it."""
    return [
        part
        for name in filter(is_unicode, names)
        for part in dict.fromkeys([name, *_secrets_in(name)])
        if len(part) >= _SHORTEST_NAME
    ]


def _secrets_in(name: str) -> list[str]:
    from tf_memory.masking import secrets_in_key  # slow to import, and only an erase needs it

    return [name[secret.start : secret.end] for secret in secrets_in_key(name)]


def _as_in_json(text: str) -> str:
    return orjson.dumps(text).decode()[1:-1]


async def quoting(gateway: Gateway, word: Word) -> list[Ref]:
    """The entries whose reason or summary has the word."""
    return [
        format.entry_ref(entry.id)
        async for entry in all_entries(gateway)
        if word.is_in(entry.reason or "") or word.is_in(entry.summary or "")
    ]


def rewording(
    ref: Ref, edit: Callable[[str | None], str | None], *, changed_it: bool = False
) -> Operation[None]:
    def decide(rows: Rows, now: int) -> Decision[None]:
        if (row := rows[ref]) is None:
            return NOTHING, None
        entry = format.entry_at(ref, row)
        summary = None if changed_it and entry.action in _SUMMARY_IS_A_PATTERN else entry.summary
        kept = replace(entry, reason=edit(entry.reason), summary=edit(summary))
        return NOTHING if kept == entry else {ref: format.entry_row(kept)}, None

    return Operation((ref,), decide)
