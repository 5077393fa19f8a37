"""Shell completion of named stores, and of the tenants, workflows and keys of the line's store."""

import asyncio
from collections.abc import Awaitable, Callable

import click
from click.shell_completion import CompletionItem

from tf_memory import Space, State, Store, StoreError, View, config
from tf_memory_console.cli.settings import Settings
from tf_memory_console.master_keys import open_even_if_plain

_MAX_COMPLETIONS = 200
_TIMEOUT_SECONDS = 2


def stores(ctx: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    if not typed.startswith("@"):
        return [CompletionItem(typed, type="file")]
    try:
        names = [f"@{name}" for name in config.named_stores()]
    except StoreError:  # the command itself will say what is wrong
        return []
    return [CompletionItem(name) for name in names if name.startswith(typed) and _is_one_word(name)]


def tenants(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    return _complete(ctx, typed, Store.tenants)


def workflows(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    async def look(store: Store) -> list[str]:
        tenant = await store.find_tenant(ctx.params.get("tenant"))
        found = (await tenant.summary()).workflows
        # Some shells insert a completion unquoted, so a name with a space would become two words.
        names = [each.name for each in found if each.name and " " not in each.name]
        return [*names, *(each.id for each in found)]

    return _complete(ctx, typed, look)


def keys(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    async def look(store: Store) -> list[str]:
        from tf_memory.masking import mask_key

        tenant = await store.find_tenant(ctx.params.get("tenant"))
        named = ctx.params.get("workflow")
        scope = await tenant.find_workflow(named) if isinstance(named, str) else Space.RECORDS
        page = await tenant.page(
            View(scope, typed, state=State.LIVE), limit=_MAX_COMPLETIONS, preview=0
        )
        return [entry.key for entry in page if mask_key(entry.key) == entry.key]

    return _complete(ctx, typed, look)


def _complete(
    ctx: click.Context, typed: str, look: Callable[[Store], Awaitable[list[str]]]
) -> list[str]:
    async def names() -> list[str]:
        choice = Settings(ctx.params.get("store"), ctx.params.get("config_file")).choice
        choice.require_certain()
        key = config.master_key_of(choice, ctx.params.get("master_key"))
        if key and key.source and key.source.kind == "command":
            key = None  # Tab must neither run a half-typed command nor ask for a password
        async with (
            asyncio.timeout(_TIMEOUT_SECONDS),
            await open_even_if_plain(
                choice, key, read_only=True, clock=ctx.obj.clock, timeout=1
            ) as store,
        ):
            return await look(store)

    try:
        found = asyncio.run(names())
    except (StoreError, TimeoutError):  # the command itself will say what is wrong
        return []
    offered = [name for name in found if name.startswith(typed) and _is_one_word(name)]
    return offered[:_MAX_COMPLETIONS]


def _is_one_word(name: str) -> bool:
    """Whether a shell would take it as it is. A stored name must never become a command."""
    return all(mark.isalnum() or mark in "_-.:/@%+=," for mark in name)
