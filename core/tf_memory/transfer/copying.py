"""Copy: from any store into any other."""

import contextlib

from tf_memory.admin.bulk import Meter, Progress
from tf_memory.api.store import Store, gateway_to_all
from tf_memory.api.tenant import Tenant, gateway_of
from tf_memory.model.arguments import checked
from tf_memory.model.errors import InputError, MasterKeyError, StoreError, quoted
from tf_memory.model.rows import Space
from tf_memory.transfer import routing
from tf_memory.transfer.lines import Title
from tf_memory.transfer.plan import Job, Plan, make_plan
from tf_memory.transfer.restoring import encrypts_writes
from tf_memory.transfer.staging import Staging

_NAMES_STAY = (
    "Workflow names and runs are in Medea's own tables and are not copied: "
    "the target knows each workflow by its id."
)


@checked
async def plan_copy(
    source: Store,
    target: Store,
    *,
    tenant: str | None = None,
    into: str | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Take every row of the source, or of one `tenant`, which may go `into` another name.

    Apply the plan with an operator of the target. It removes only keys that an earlier copy
    brought and the source no longer has, erases what the source has erased, and reads all back.
    Raises NotFoundError for a missing source or tenant, InputError for an impossible target, and
    MasterKeyError for a plain one if the source is encrypted.
    """
    source.choice.require_certain()
    await source.require_exists()
    await target.exists()  # a server that cannot be reached fails now, not after the long read
    await require_as_encrypted(source, target)
    names = routing.choose(await source.tenants(), tenant, source.location)
    routes = await routing.route(target, names, into)
    for name, destination in routes.items():
        if await _same(source.tenant(name), target.tenant(destination)):
            raise InputError(
                f"The tenant {quoted(name)} of {source.location} would be copied onto itself",
                "Give another store as the target.",
            )
    staging, meter = Staging(source.location), Meter(progress)
    for name in names:
        try:
            await _stage(staging, source.tenant(name), meter)
        except StoreError as error:
            staging.failures.append(error.at(name))
            del routes[name]
    return await make_plan(target, Job.COPY, staging, routes, progress)


async def require_as_encrypted(source: Store, target: Store) -> None:
    """The target of a copy is encrypted if its source is. A new one will be, given a key."""
    if source.present.master_key is None:
        return
    if source.as_of is None and await gateway_to_all(source).encryption() is None:
        return  # the key is that of its recording
    if await encrypts_writes(target):
        return
    raise MasterKeyError(
        f"{source.location} is encrypted, and {target.location} would hold its values in plain",
        "Open the target with master_key=, and encrypt it first if it has keys already.",
        argument="master_key=",
    )


async def _same(one: Tenant, other: Tenant) -> bool:
    try:
        return await gateway_of(one).identity() == await gateway_of(other).identity()
    except StoreError:
        return False  # a broken tenant, which is reported when it is read


async def _stage(staging: Staging, tenant: Tenant, meter: Meter) -> None:
    catalog = await tenant.catalog()
    if catalog.names and _NAMES_STAY not in staging.notes:
        staging.notes.append(_NAMES_STAY)
    staged = staging.tenants[tenant.name]
    staged.origin = await gateway_of(tenant).origin()
    async with contextlib.aclosing(gateway_of(tenant).dump_columns()) as pages:
        async for space, page in pages:
            if space is Space.JOURNAL:
                staged.add_history(zip(page.keys, page.values, strict=True))
            else:
                staged.add_keys(page)
            meter.advance(len(page.keys))
    if catalog.names is not None:
        for id in {*catalog.names, *staged.keys.workflows}:
            staged.titles[id] = Title(catalog.names.get(id), catalog.owners.get(id))
