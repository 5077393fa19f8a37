"""Filing staged keys under the ids that their workflows have in the target.

A host's ids are random, so a key that kept another tenant's id would be out of its sight.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePath

from tf_memory.api.store import Store
from tf_memory.api.tenant import gateway_of
from tf_memory.engine.scratch import KeyList
from tf_memory.hosts import HOSTS
from tf_memory.journal import format
from tf_memory.journal.format import Change
from tf_memory.model.catalog import Catalog
from tf_memory.model.errors import InputError, quoted, some_of
from tf_memory.model.rows import Ref, Row, Space
from tf_memory.transfer.lines import Title
from tf_memory.transfer.sorted_keys import SortedKeys
from tf_memory.transfer.staging import Details, JournalRow, StagedTenant

_IDS_OFFERED = 10


class NoMatchError(InputError):
    """Another tenant's workflow has no counterpart in the target."""


async def refile(
    staged: StagedTenant, name: str, store: Store, target: str, *, whole: bool
) -> list[str]:
    """Match the workflows that the target does not list by their names. Gives notes on it.

    What finds no match keeps its id if it is the tenant's own. So does a workflow that was gone
    in the source too, if the `whole` tenant is being brought.
    """
    tenant = store.tenant(target)
    catalog = await tenant.catalog()
    notes = _unread_by_host(staged, catalog)
    ids = staged.keys.workflows
    unlisted = sorted(filter(catalog.is_gone, {*ids, *staged.titles}))  # some have only history
    if not unlisted:
        return notes
    held = set(await gateway_of(tenant).workflows())
    is_own = name == target
    if await store.sole_tenant() is not None:
        is_own = _is_own_file(staged, is_own, name, store, catalog)
    titles = {id: staged.titles.get(id) for id in unlisted if not (is_own and id in held)}
    matches = {id: _candidates(title, catalog, is_own) for id, title in titles.items()}
    claims = Counter(matches[id][0] if matches.get(id) else id for id in ids)
    new_ids, kept, labels = {}, [], catalog.labels()
    for id, title in titles.items():
        if len(found := matches[id]) == 1 and claims[found[0]] == (id in ids):
            new_ids[id] = found[0]
        elif id not in ids:
            continue
        elif is_own or (whole and title == Title()) or (id in held and title in (None, Title())):
            kept.append(id)
        else:
            raise _no_match(id, title, found, catalog, name).at(target)
    for new in (new for id, new in new_ids.items() if id in ids):
        notes.append(
            f"The keys of {quoted(labels[new])} go to its id in the target, {quoted(new)}."
        )
    if kept:
        notes.append(f"No workflow of the target will read the keys of {some_of(kept)}.")
    if new_ids:
        pages, staged.keys = staged.keys.pages(), SortedKeys(staged.new_list)
        for page in pages:
            workflows = [id and new_ids.get(id, id) for id in page.workflows]
            staged.keys.add(page._replace(workflows=workflows))
        staged.with_masks = _refiled(staged.with_masks, staged.new_list(), new_ids)
        details, staged.details = staged.details, Details(staged.new_list())
        staged.add_history(_refiled_history(details, new_ids))
    return notes


def _is_own_file(
    staged: StagedTenant, same_name: bool, name: str, store: Store, catalog: Catalog
) -> bool:
    """Every single file's tenant has one name, so its path or its ids must tell whose it is."""
    if not same_name:
        return name in PurePath(store.absolute_location).with_suffix("").parts[-3:]
    named = {id for id, title in staged.titles.items() if title.name is not None}
    return not named or not catalog.names or not named.isdisjoint(catalog.names)


def _unread_by_host(staged: StagedTenant, catalog: Catalog) -> list[str]:
    host = HOSTS.get(catalog.host or "")
    for space, what in ((Space.RECORDS, "records"), (Space.WORKFLOWS, "keys of workflows")):
        if host and space is not host.space and next(staged.keys.pages(space), None):
            return [f"The source has {what}, which {host.name.capitalize()} does not read."]
    return []


def _candidates(title: Title | None, catalog: Catalog, is_own: bool) -> list[str]:
    """Never one of another owner in the same file."""
    if title is None:
        return []
    by_owner = is_own or (title.owner and catalog.owners)
    return [
        id
        for id, name in (catalog.names or {}).items()
        if name == title.name and (not by_owner or catalog.owners.get(id) == title.owner)
    ]


def _no_match(
    id: str, title: Title | None, found: list[str], catalog: Catalog, source: str
) -> NoMatchError:
    if title is None:
        why = "the source does not say its name"
    elif title.name is None:
        why = "it was deleted in the source too"
    elif found:
        why = f"its name {quoted(title.name)} does not tell which is meant"
    else:
        why = f"none is named {quoted(title.name)}"
    labels = catalog.labels()
    offered = [f"{quoted(id)} for {quoted(labels[id])}" for id in found or labels]
    return NoMatchError(
        f"The target has no workflow {quoted(id)} of {quoted(source)}, and {why}",
        'Import the lines of an export or a backup without its keys, or with "workflow" set to an'
        f" id of the target: {', '.join(offered[:_IDS_OFFERED]) or 'it has none yet'}.",
    )


def _moved(ref: Ref, new_ids: Mapping[str, str]) -> Ref:
    return ref._replace(scope=new_ids.get(ref.workflow or "", ref.scope))


def _refiled(keys: KeyList, into: KeyList, new_ids: Mapping[str, str]) -> KeyList:
    for ref, fields in keys.items():
        into.add(_moved(ref, new_ids), fields)
    return into


def _moved_change(change: Change, new_ids: Mapping[str, str]) -> Change:
    if (ref := _moved(change.ref, new_ids)) != change.ref:
        change = replace(change, ref=ref, digest=None)  # an erased name cannot be hashed anew
    if (source := change.came_from) and (new := new_ids.get(source.workflow or "")):
        change = replace(change, came_from=source._replace(workflow=new))
    return change


def _refiled_history(details: Details, new_ids: Mapping[str, str]) -> Iterator[JournalRow]:
    """So that a key's history, its undo and its erasure find each other under the new id."""
    for key, value in details:
        if key.startswith(format.CHANGES):
            change = _moved_change(format.read_change(Row(value)), new_ids)
            _, id, number = key.split(":")
            for ref, row in format.change_rows(id, int(number), change).items():
                yield ref.key, row.value
        elif not key.startswith(format.INDEX):
            yield key, value
