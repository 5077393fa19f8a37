"""The JSON forms of keys and values, with secrets left out unless they are asked for."""

from typing import TYPE_CHECKING, Any

from tf_memory import Address, Entry, Standby
from tf_memory.masking import mask, mask_key
from tf_memory.model.exact import cell_fields
from tf_memory.model.times import SECOND, to_iso, to_ms

if TYPE_CHECKING:
    from tf_memory.retention import Status


def address_fields(address: Address, *, reveal: bool = False) -> dict[str, Any]:
    key = address.key if reveal else mask_key(address.key)
    fields = cell_fields("tenant", address.tenant) | cell_fields("workflow", address.workflow)
    return fields | cell_fields("key", key) | ({"masked": True} if key != address.key else {})


def entry_fields(entry: Entry, status: "Status | None" = None, *, reveal: bool) -> dict[str, Any]:
    """As in an export. `status` is a record's retention."""
    from tf_memory import transfer

    fields = transfer.entry_fields(entry)
    if not reveal and (mask_key(entry.key) != entry.key or mask(entry.key, entry.text).masked):
        exact = ("key_base64", "key_type", "value_base64", "value_type")
        fields = {name: field for name, field in fields.items() if name not in exact}
        fields |= address_fields(entry.address) | {"value": None, "masked": True}
    if entry.is_damaged:
        fields = {name: field for name, field in fields.items() if not name.startswith("value_")}
        fields |= {"value": None, "damaged": True}
    if (lock := entry.lock) and fields["value"] is not None:
        times = {name: to_iso(to_ms(getattr(lock, name))) for name in ("since", "until")}
        fields["lock"] = {"holder": lock.holder, **times, "token": lock.token}
    if status is not None and entry.workflow is None:
        fields["retention"] = status.state.value
        fields["retention_rule"], fields["retention_reason"] = status.rule, status.reason
        fields["retention_due_at"] = optional_iso(status.due_ms)
    return fields


def standby_fields(standby: Standby, now: int) -> dict[str, Any]:
    return {
        "source": standby.source,
        "lag_seconds": standby.lag(now) / SECOND,
        "synced_at": optional_iso(standby.synced_at),
        "behind": list(standby.behind),
    }


def optional_iso(ms: int | None) -> str | None:
    return None if ms is None else to_iso(ms)


def row_tag(entry: Entry) -> str:
    """The tag for --if-row: a hash of the row, too short to reveal its value."""
    return entry.row.fingerprint()[:4].hex()
