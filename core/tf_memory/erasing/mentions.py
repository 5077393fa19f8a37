"""What names a customer in a store, and is beyond an erase or was not asked of it."""

import enum
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from tf_memory.admin.traces import past_copies
from tf_memory.api.browsing import Address, Entry, View
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.engine.scratch import Scratch
from tf_memory.journal.old_entries import all_entries
from tf_memory.model.errors import StoreError
from tf_memory.model.rows import KEY_SPACES
from tf_memory.model.whole_words import Match, Word

_NAMED = 1000


class Where(enum.StrEnum):
    """What has the text."""

    KEY = "key"
    VALUE = "value"
    PAST = "past"
    """The name or a value of a past copy, where the key itself does not have it."""
    JOURNAL = "journal"
    """An entry's reason, summary or actor, or the tenant to or from which it moved keys."""
    WORKFLOW = "workflow"
    """A workflow's id or name."""
    TENANT = "tenant"
    TABLE = "table"
    """Rows of a host's own table."""


@dataclass(frozen=True, slots=True)
class Mention:
    """One place that has the text. It holds no value."""

    tenant: str
    where: Where
    match: Match
    address: Address | None = None
    """The key, if it is one."""
    name: str | None = None
    """Else the id of the entry or the workflow, or the name of the table."""
    rows: int = 1


@dataclass(slots=True)
class Mentions:
    """What an erase leaves. It is true if anything has the text as a whole word, or nearly so."""

    count: int = 0
    found: list[Mention] = field(default_factory=list)
    """The first thousand of those."""
    similar_count: int = 0
    """Places that have it only within a longer word, as `cus_88410` has `cus_8841`."""
    similar: list[Mention] = field(default_factory=list)
    """The first thousand of those."""
    unsearched: set[str] = field(default_factory=set)
    """The names of a host's tables that are never read."""
    failures: list[StoreError] = field(default_factory=list)
    """Tenants that could not be searched."""

    def __bool__(self) -> bool:
        return self.count > 0

    def add(self, mention: Mention) -> None:
        """Count it, and keep it if there is room."""
        if mention.match is Match.INSIDE:
            self.similar_count += 1
            self.similar += [mention] * (self.similar_count <= _NAMED)
        elif mention.match is not Match.NONE:
            self.count += 1
            self.found += [mention] * (self.count <= _NAMED)


async def in_tenant(
    tenant: Tenant, word: Word, goes: Callable[[Entry, bool], bool] | None
) -> AsyncIterator[Mention | str]:
    """Each mention, and the name of each table that is not searched.

    Ahead of an erase, `goes` says whether that takes this row, or with True this past copy.
    """
    name, gateway, scratch = tenant.name, gateway_of(tenant), Scratch()
    surest, past, workflows = scratch.new_list(), scratch.new_list(), set(await gateway.workflows())
    for space in KEY_SPACES:
        async for entry in tenant.entries(View(space, mentions=word.needle)):
            in_key, in_value = word.find(entry.key), word.find(entry.value)
            if (match := max(in_key, in_value)) and not (goes and goes(entry, False)):
                surest.add(entry.ref, (int(match),))
                where = Where.KEY if in_key is match else Where.VALUE
                yield Mention(name, where, match, entry.address)
    async for copy in past_copies(tenant):
        workflows.add(copy.workflow or "")
        match = max(word.find(copy.key), word.find(copy.value))
        left = match and not (goes and goes(copy, True))
        if left and (match,) > max(each.get(copy.ref) or () for each in (surest, past)):
            past.discard(copy.ref)
            past.add(copy.ref, (int(match),))
    for ref, (match,) in past.items():
        yield Mention(name, Where.PAST, Match(match), Address(name, ref.workflow, ref.key))
    async for each in all_entries(gateway):
        said = [text for text in (each.reason, each.summary) if text]
        if goes:
            said = [word.replace(text, " ") for text in said]
        texts = [*said, each.actor, (each.route and each.route.other) or ""]
        if match := max(map(word.find, texts)):
            yield Mention(name, Where.JOURNAL, match, name=each.id)
    names = (await tenant.catalog()).names or {}
    for id in sorted({*workflows, *names}):
        if match := max(word.find(id), word.find(names.get(id, ""))):
            yield Mention(name, Where.WORKFLOW, match, name=id)
    if match := word.find(name):
        yield Mention(name, Where.TENANT, match)
    for table, counts in (await gateway.other_tables(word)).items():
        if counts is None:
            yield table
        for match, rows in (counts or {}).items():
            yield Mention(name, Where.TABLE, match, name=table, rows=rows)
