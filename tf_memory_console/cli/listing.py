"""Lists of keys, for `ls` and for every preview."""

from collections.abc import AsyncIterator
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from tf_memory import Entry, Tenant
from tf_memory.masking import mask
from tf_memory_console import figures
from tf_memory_console.cli import wording
from tf_memory_console.cli.fields import entry_fields
from tf_memory_console.cli.output import Styled
from tf_memory_console.cli.session import Session
from tf_memory_console.cli.table import Column, Table, shortened
from tf_memory_console.visible import visible

if TYPE_CHECKING:
    from tf_memory.retention import Status

_PAGE_ROWS = 200
_PAGE_BYTES = 2_000_000
_MASKED_LENGTH = 20_000
"""How much of a value is searched for a secret that reaches into the part that is shown."""
_VALUE_WIDTH = 100


class Listing:
    """With `effects`, each row says what would happen to it; with `reasons`, why it is due."""

    def __init__(self, session: Session, *, effects: bool = False, reasons: bool = False) -> None:
        session.settings.require_config()
        self.count = 0
        self._session = session
        self._reasons = reasons
        columns = [
            *([Column("would")] if effects else []),
            Column("key"),
            Column("size", right=True, optional=True),
            Column("updated", right=True, optional=True),
            Column("expires", optional=reasons),
            Column("why" if reasons else "value", elastic=True),
        ]
        self._table = Table(session.out, columns, ("tenant", "workflow"))

    async def add_all(self, tenant: Tenant, entries: AsyncIterator[Entry]) -> None:
        page: list[Entry] = []
        held = 0
        async for entry in entries:
            page.append(entry)
            held += entry.size
            if len(page) == _PAGE_ROWS or held > _PAGE_BYTES:
                await self._add_page(tenant, page)
                page, held = [], 0
        await self._add_page(tenant, page)

    async def add(self, entry: Entry, status: "Status | None", effect: str | None = None) -> None:
        session = self._session
        reveal, now = session.settings.reveal, session.store.now()
        self.count += 1
        if session.settings.json:
            fields = entry_fields(entry, status, reveal=reveal)
            session.out.json(fields if effect is None else fields | {"effect": effect})
            return
        updated_at = entry.row.updated_at
        cells = [
            *([] if effect is None else [Styled(effect, "" if effect == "create" else "warning")]),
            Styled(wording.key_label(entry.key, reveal=reveal), "strong"),
            Styled(figures.size(entry.size), "faint"),
            Styled("-" if updated_at is None else wording.relative(updated_at, now), "faint"),
            _end(entry, status, now),
            _why(status) if self._reasons and status else _value(entry, reveal),
        ]
        labels = await session.labels(entry.tenant)
        self._table.add(cells, (visible(entry.tenant), labels.workflow(entry.workflow)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._table.__exit__(kind, error, traceback)

    async def _add_page(self, tenant: Tenant, page: list[Entry]) -> None:
        statuses = await retention_of(self._session, tenant, page)
        for entry, status in zip(page, statuses, strict=True):
            await self.add(entry, status)


async def retention_of(
    session: Session, tenant: Tenant, entries: list[Entry]
) -> "list[Status] | list[None]":
    """The rules are loaded only once a record is met."""
    if all(entry.workflow is not None for entry in entries):
        return [None] * len(entries)
    from tf_memory.retention import statuses

    return await statuses(tenant, entries, session.settings.config.policy)


async def one_entry(session: Session, entry: Entry, *, reveal: bool) -> dict[str, Any]:
    [status] = await retention_of(session, session.store.tenant(entry.tenant), [entry])
    return entry_fields(entry, status, reveal=reveal)


def _end(entry: Entry, status: "Status | None", now: int) -> Styled:
    if entry.workflow is None:
        if status is None:
            return Styled("-", "faint")
        if status.state == "kept" and status.due_ms is not None and status.due_ms > now:
            return Styled(f"due {wording.relative(status.due_ms, now)}")
        return Styled(status.state.value, "warning" if status.state == "due" else "faint")
    if (end := entry.row.expires_at) is None:
        return Styled("never", "faint")
    if entry.expired(now):
        return Styled(f"expired {wording.relative(end, now)}", "warning")
    return Styled(wording.relative(end, now))


def _why(status: "Status") -> Styled:
    return Styled(visible(f"{status.reason} ({status.rule})"))


def _value(entry: Entry, reveal: bool) -> Styled:
    text = entry.text[:_MASKED_LENGTH]
    if not text:
        return Styled("(empty)", "faint")
    if not reveal:
        text = mask(entry.key, text, cut=entry.size > _MASKED_LENGTH).text
    mark = "" if entry.is_text else "(blob) " if isinstance(entry.value, bytes) else "(not UTF-8) "
    shown = shortened(mark + visible(text[: _VALUE_WIDTH * 2]), _VALUE_WIDTH)
    return Styled(shown, "warning" if mark else "")
