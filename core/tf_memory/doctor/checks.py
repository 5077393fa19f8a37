"""The checks that need only one row, and that of the host.

To add a kind, give it a member in `Kind` and yield its finding from `check`. An examination calls
that only for the rows that `Screening.to_check` gives.
"""

from collections.abc import Iterator

from tf_memory.api.browsing import Entry
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.doctor.findings import Action, Finding, Fix, Kind, Urgency, no_key
from tf_memory.masking import secrets, secrets_in_key
from tf_memory.model.limits import MAX_RECORD_BYTES, MAX_VALUE_BYTES
from tf_memory.model.sealed import CANNOT_OPEN

_NEAR_CAP = 0.8
NEAR_ANY_CAP = min(MAX_RECORD_BYTES, MAX_VALUE_BYTES) * _NEAR_CAP


def check(entry: Entry, *, in_use: bool, for_secrets: bool = True) -> Iterator[Finding]:
    """The findings for one live, whole entry. If nothing uses it, only a secret matters."""
    if entry.is_damaged:
        evidence = f"{CANNOT_OPEN}. Every call that reads it fails."
        fix = Fix(Action.MANUAL, "Restore it from a backup, replace it, or delete it")
        yield Finding(Kind.DAMAGED, entry, evidence, fix, urgency=Urgency.CRITICAL)
        return
    if for_secrets and (secret := _secret_finding(entry)):
        yield secret
    limit = MAX_RECORD_BYTES if entry.workflow is None else MAX_VALUE_BYTES
    if entry.size >= limit * _NEAR_CAP and in_use:
        share = f"{entry.size * 100 // limit}% of the limit of {limit:,}"
        evidence = f"It has {entry.size:,} bytes, {share}; a write past the limit fails."
        fix = Fix(Action.MANUAL, "Trim the value, or spread it over several keys")
        yield Finding(Kind.NEAR_CAP, entry, evidence, fix, urgency=Urgency.WARNING)


async def host_finding(tenant: Tenant) -> Finding | None:
    if (keeper := await gateway_of(tenant).write_lock_keeper()) is None:
        return None
    host = keeper.host.capitalize()
    evidence = (
        f"The write lock is kept by {keeper.program}, which commits nothing. If that is {host},"
        " its writes seem to succeed but are not saved."
    )
    fix = Fix(Action.MANUAL, "Restart that program; what it has not committed is lost")
    entry = no_key(tenant.name, None)
    return Finding(Kind.HOST_STUCK, entry, evidence, fix, urgency=Urgency.CRITICAL)


def _secret_finding(entry: Entry) -> Finding | None:
    text = entry.text
    hidden = secrets(entry.key, text)
    if hidden and hidden[0][:2] == (0, len(text)) and not hidden[0].sure:
        hidden = secrets("", text)  # the key's name proves nothing, so judge the value alone
    if found := [secret for secret in hidden if secret.sure]:
        first = found[0]
        where, alone = "It holds", first.start <= 1 and first.end >= len(text.rstrip()) - 1
    elif found := [secret for secret in secrets_in_key(entry.key) if secret.sure]:
        where, alone = "Its key holds", True
    else:
        return None
    others = f", and {len(found) - 1:,} more" if len(found) > 1 else ""
    evidence = f"{where} what looks like {found[0].what}{others}; secrets belong in a vault."
    if alone:
        fix = Fix(Action.ERASE, "Move the secret to a vault, then erase the key for good")
    else:
        advice = "Replace the secret where it was issued, and edit it out"
        fix = Fix(Action.MANUAL, advice, erases=True)
    return Finding(Kind.SECRET, entry, evidence, fix, urgency=Urgency.WARNING)
