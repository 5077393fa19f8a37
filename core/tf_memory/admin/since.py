"""What has happened since a change, which whoever takes it back should know."""

from tf_memory.api.browsing import View
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.journal.format import JournalEntry
from tf_memory.journal.history import replacements
from tf_memory.model import locks
from tf_memory.model.catalog import Catalog
from tf_memory.model.errors import some_of
from tf_memory.model.query import Order

_KEYS_ASKED = 10


async def what_happened_since(tenant: Tenant, entry: JournalEntry) -> list[str]:
    """Sentences for someone who takes this change back."""
    found = []
    purges: list[str] = []
    async for later in tenant.journal.standing(entry.actor):
        if later.action != "purge":
            if later.id == entry.id and purges:
                found.append(
                    f"This passes over a later purge ({purges[0]}), which cannot be undone: "
                    "the keys that it removed stay removed."
                )
            break
        purges.append(later.id)
    workflows, has_lock = set(), False
    async for change in replacements(gateway_of(tenant), entry):
        if locks.value_of(change.ref, change.before):
            has_lock |= not locks.is_same_turn(change.ref, change.before, change.after)
        elif change.effect == "deleted":
            workflows.add(str(change.ref.workflow))
    if has_lock:
        found.append("A lock that was broken stays so: its key comes back as expired.")
    if workflows:
        catalog = await tenant.catalog(runs=True)
        ran = [w for w in sorted(workflows) if await _has_run(tenant, w, catalog, entry.at)]
        if ran:
            names = some_of([(catalog.names or {}).get(id, id) for id in ran])
            found.append(
                f"{'The workflow' if len(ran) == 1 else 'The workflows'} {names} "
                f"{'has' if len(ran) == 1 else 'have'} run since the delete: what comes back may "
                "be out of date, and a lock or a flag would hold again."
            )
    return found


async def _has_run(tenant: Tenant, workflow: str, catalog: Catalog, since: int) -> bool:
    """By its host's runs; else by its newest key, unless that is an operator's write."""
    if any((run.ended_at or run.started_at or 0) > since for run in catalog.runs.get(workflow, ())):
        return True
    newest = await tenant.page(View(workflow, order=Order.UPDATED, reverse=True), limit=_KEYS_ASKED)
    for key in newest:
        if (key.row.updated_at or 0) > since:
            history = tenant.journal.of_key(workflow, key.key)
            last = await anext((each async for each in history if not each[1].is_remark), None)
            if last is None or last[0].action == "write" or await tenant.journal.later_write(*last):
                return True
    return False
