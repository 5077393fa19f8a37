"""Lists of keys, for `ls` and for every preview."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from tf_memory import Address, Entry
from tf_memory.model.exact import cell_fields
from tf_memory_console.cli.json_fields import address_fields, entry_fields
from tf_memory_console.cli.session import Session
from tf_memory_console.cli.table import Cell, Column, Table, shortened
from tf_memory_console.text import Span, erasing, figures, labels, previews

if TYPE_CHECKING:
    from tf_memory.retention import Status

_PAGE_ROWS = 200
_PAGE_BYTES = 2_000_000
_VALUE_WIDTH = 100
_EFFECT_ROLES = {"create": "text", "unchanged": "muted", "keep": "muted"}


class KeyTable(Table):
    """With `effects`, each row says what would happen to it; with `reasons`, why it is due; with
    `targets`, where it would go.
    """

    def __init__(
        self,
        session: Session,
        *,
        effects: bool = False,
        reasons: bool = False,
        targets: bool = False,
    ) -> None:
        session.settings.require_config()
        self.count = 0
        self._session = session
        self._reasons = reasons
        columns = [
            *([Column("would")] if effects else []),
            Column("key"),
            *([Column("to")] if targets else []),
            Column("size", right=True, optional=True),
            Column("updated", right=True, optional=True),
            Column("expires", optional=reasons or targets),
            Column("why" if reasons else "value", elastic=True),
        ]
        super().__init__(session.out, columns, ("tenant", "workflow"))

    async def add_all(self, entries: AsyncIterator[Entry]) -> None:
        """One tenant's entries. Their retention is read a page at a time."""
        page: list[Entry] = []
        held = 0
        async for entry in entries:
            page.append(entry)
            held += entry.size
            if len(page) == _PAGE_ROWS or held > _PAGE_BYTES:
                await self._add_page(page)
                page, held = [], 0
        await self._add_page(page)

    async def _add_page(self, page: list[Entry]) -> None:
        for entry, status in zip(page, await _retention_of(self._session, page), strict=True):
            await self.add_entry(entry, status)

    async def add_one(
        self,
        entry: Entry,
        effect: str | None = None,
        to: Address | None = None,
        replaces: Entry | None = None,
        *,
        value: str | None = None,
    ) -> None:
        """`replaces` is what writing it would lose. `value` is shown in place of its start."""
        [status] = await _retention_of(self._session, [entry])
        await self.add_entry(entry, status, effect, to, replaces, value)

    async def add_entry(
        self,
        entry: Entry,
        status: "Status | None",
        effect: str | None = None,
        to: Address | None = None,
        replaces: Entry | None = None,
        value: str | None = None,
    ) -> None:
        session = self._session
        reveal, now = session.settings.reveal, session.store.now()
        self.count += 1
        if session.settings.json:
            fields = entry_fields(entry, status, reveal=reveal) | await _owner(session, entry)
            if to is not None:
                fields["to"] = address_fields(to, reveal=reveal)
            if replaces is not None:
                fields["replaces"] = entry_fields(replaces, reveal=reveal)
            session.out.json(fields if effect is None else fields | {"effect": effect})
            return
        if self._reasons and status:
            last = labels.sentence(f"{status.reason} ({status.rule})"), "text"
        else:
            text, role = previews.value(entry, reveal)
            if replaces is not None:
                old = shortened(previews.value(replaces, reveal)[0], _VALUE_WIDTH // 2)
                text = f"{old} → {text}"
            last = shortened(value or text, _VALUE_WIDTH), role
        updated_at, is_record = entry.row.updated_at, entry.workflow is None
        cells: list[Cell] = [
            *([] if effect is None else [(effect, _EFFECT_ROLES.get(effect, "warning"))]),
            (labels.key(entry.key, reveal=reveal, whole=True), "strong"),
            *([] if to is None else [await self._way(entry.address, to)]),
            (figures.size(entry.size), "muted"),
            ("-" if updated_at is None else figures.relative(updated_at, now), "muted"),
            previews.retention(status, now) if status and is_record else _end(entry, now),
            last,
        ]
        catalogs = await session.catalogs(entry.tenant)
        self.add(cells, (labels.name(entry.tenant), catalogs.label(entry.tenant, entry.workflow)))

    async def add_past(self, address: Address, *, stays: bool = False) -> None:
        """The past copies of a key that is gone, or that `stays` as it is now."""
        session, reveal = self._session, self._session.settings.reveal
        self.count += 1
        if session.settings.json:
            fields = {"value": None, "past": True} | ({"stays": True} if stays else {})
            session.out.json(address_fields(address, reveal=reveal) | fields)
            return
        key = labels.key(address.key, reveal=reveal, whole=True), "strong"
        cells: list[Cell] = [key, *[("-", "muted")] * 3, (erasing.past(stays), "warning")]
        workflow = (await session.catalogs(address.tenant)).label(address.tenant, address.workflow)
        self.add(cells, (labels.name(address.tenant), workflow))

    async def _way(self, source: Address, target: Address) -> str:
        catalogs = await self._session.catalogs(target.tenant)
        return catalogs.way(source, target, reveal=self._session.settings.reveal)


async def entry_json(session: Session, entry: Entry, *, reveal: bool) -> dict[str, Any]:
    """One entry's JSON form, with a record's retention."""
    [status] = await _retention_of(session, [entry])
    return entry_fields(entry, status, reveal=reveal) | await _owner(session, entry)


async def _owner(session: Session, entry: Entry) -> dict[str, Any]:
    owners = (await session.catalogs(entry.tenant)).of(entry.tenant).owners
    owner = owners.get(entry.workflow or "")
    return {} if owner is None else cell_fields("workflow_owner", owner)


async def _retention_of(session: Session, entries: list[Entry]) -> "list[Status] | list[None]":
    """The rules are loaded only once a record is met."""
    if all(entry.workflow is not None for entry in entries):
        return [None] * len(entries)
    from tf_memory.retention import statuses

    tenant = session.store.tenant(entries[0].tenant)
    return await statuses(tenant, entries, session.settings.config.policy)


def _end(entry: Entry, now: int) -> Span:
    if state := previews.lock_state(entry, now):
        return state
    if (end := entry.row.expires_at) is None:
        return "never", "muted"
    when = figures.relative(end, now)
    return (f"expired {when}", "warning") if entry.expired(now) else (when, "text")
