"""Declaring a command: the shared options, and running it on its store."""

import asyncio
import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import click

from tf_memory import MasterKeyError
from tf_memory.model.times import KEEP, Expiry, parse_ttl
from tf_memory_console.cli import completion
from tf_memory_console.cli.arguments import Command, StoreOption
from tf_memory_console.cli.session import KeyUse, Session
from tf_memory_console.cli.settings import Settings
from tf_memory_console.text.reports import NOTHING_CHANGED

PATH = click.Path(readable=False)


def flag(names: str, help: str | None) -> click.Option:
    """With no help it is hidden: accepted from scripts, where the command does that anyway."""
    return click.Option(names.split(), is_flag=True, help=help, hidden=help is None)


def value(names: str, metavar: str, help: str, **settings: Any) -> click.Option:
    """An option that takes a value. `settings` are those of `click.Option`."""
    return click.Option(names.split(), metavar=metavar, help=help, **settings)


def of_store(names: str, metavar: str | None, help: str, **settings: Any) -> click.Option:
    """An option that the help lists under "The store". With no `metavar` it is a flag."""
    kind = {"metavar": metavar} if metavar else {"is_flag": True}
    return StoreOption(names.split(), help=help, **{**kind, **settings})


def tenant(help: str) -> click.Option:
    return value("-t --tenant", "NAME", help, shell_complete=completion.tenants)


def workflow(help: str, **settings: Any) -> click.Option:
    return value("-w --workflow", "ID|NAME", help, shell_complete=completion.workflows, **settings)


def local_path(name: str, metavar: str, *, required: bool = True) -> click.Argument:
    """It refuses a URL: as a path, s3://bucket would be a folder named s3: on this machine."""

    def check(ctx: click.Context, _: click.Parameter, path: str | None) -> str | None:
        if path and "://" in path and not ctx.resilient_parsing:
            raise click.BadParameter("Give a path on this machine. Between stores, use copy.")
        return path

    return click.Argument([name], metavar=metavar, type=PATH, callback=check, required=required)


KEY = click.Argument(["key"], shell_complete=completion.keys)
OPTIONAL_KEY = click.Argument(["key"], required=False, shell_complete=completion.keys)
GLOB = click.Argument(["glob"], required=False, shell_complete=completion.keys)
VALUE = click.Argument(["value"])

_LOCATIONS = "File, folder, postgresql:// or s3:// URL, or @NAME."
STORE = of_store("-s --store", "LOCATION", _LOCATIONS, shell_complete=completion.stores)
AT = of_store("--at", "TIME", "As it was recorded then, such as 02:00 or -3h.")
RECORDING = of_store("--recording", "DIR", "Where its recording is.", type=PATH)
CONFIG = of_store("--config config_file", "FILE", "The triggerfish.yaml to read.", type=PATH)
READ_ONLY = of_store("--read-only", None, "Refuse every change.")
WRITE = of_store("--write", None, "Allow changes to an @NAME that is read-only.")
LIVE = of_store("--live", None, "Allow writes beside a running Triggerfish.")
MASTER_KEY = of_store(
    "--master-key", "SOURCE", "keychain:NAME, file:PATH, env:VAR or command:LINE."
)
STORE_OPTIONS = (STORE, MASTER_KEY, RECORDING, CONFIG, READ_ONLY, WRITE)
"""Those of every command that opens a store."""

TENANT = tenant("The tenant; needed unless the store has just one.")
ONLY_TENANT = tenant("Only this tenant.")
ALL_TENANTS = flag("--all-tenants", "In every tenant.")
WORKFLOW = workflow("The key's workflow. Without it, the key is a record.")
ONLY_WORKFLOW = workflow("Only this workflow.")
REASON = value("--reason", "TEXT", "Why, for the history.")
TTL = value("--ttl", "TTL", "90s, 24h, 7d, 2027-01-31T09:00Z, +1h or never.")
NO_TTL = flag("--no-ttl", "Remove the expiry.")
AS_OF = value("--as-of", "TIME", "As at a time, such as 2027-01-31, +30d or -7d.", default="now")
EXPIRED = flag("--expired", "Only the expired keys that are not yet removed.")
CREATE = flag("--create", "Create a missing store, tenant or workflow.")
ENCRYPT_WITH = value("--encrypt-with", "SOURCE", "Encrypt what is written, with this master key.")
YES = flag("-y --yes", "Go ahead without asking.")
REVEAL = flag("--reveal", "Show what looks like a secret.")
JSON = flag("--json", "Print one JSON object a line.")

CHANGE_OPTIONS = (REASON, LIVE, REVEAL)
SET_OPTIONS = (TENANT, WORKFLOW, CREATE, *CHANGE_OPTIONS)

ALWAYS_CREATES = flag("--create", None)
ALWAYS_REVEALED = flag("--reveal", None)
ALWAYS_CONFIRMED = flag("-y --yes", None)


def _refuse_at(ctx: click.Context, _: click.Parameter, time: str | None) -> None:
    if time is not None and not ctx.resilient_parsing:
        problem = "--at is for looking at the past. To put keys back, use rewind with --to."
        raise click.UsageError(problem, ctx)


_NO_AT = click.Option(["--at"], hidden=True, callback=_refuse_at)
_SHARED = [field.name for field in dataclasses.fields(Settings)]


def command(
    params: Sequence[click.Parameter],
    examples: Sequence[str],
    *,
    writing: bool | str = False,
    creating: bool = False,
    of_the_past: bool = True,
    key_use: KeyUse | Callable[[dict[str, Any]], KeyUse] = KeyUse.OPENS,
    name: str | None = None,
) -> Callable[[Callable[..., Any]], Command]:
    """Make a command of a function.

    The function gets a `Session`, and those of its parameters that are no field of `Settings`.
    An async one runs with the store open, and has the options that every such command has.
    `writing` can name the parameter without which the command only reads. One that only reads
    takes --at, unless it is not `of_the_past`. `key_use` can be a function of the parameters. The
    `name` is by default the module's.
    """

    def declare(function: Callable[..., Any]) -> Command:
        on_store = inspect.iscoroutinefunction(function)

        async def with_store(session: Session, arguments: dict[str, Any]) -> None:
            writes = bool(arguments[writing]) if isinstance(writing, str) else writing
            session.if_interrupted = NOTHING_CHANGED if writes else ""
            _wake_every_second()
            use = key_use(arguments) if callable(key_use) else key_use
            try:
                async with session.opened(writing=writes, can_create=CREATE in params, key_use=use):
                    await function(session, **arguments)
            except MasterKeyError as error:
                if ENCRYPT_WITH in params and error.problem.endswith("is not encrypted"):
                    error.hint += " To encrypt only what this writes, use --encrypt-with."
                raise

        @click.pass_obj
        def start(session: Session, /, **arguments: Any) -> None:
            shared = {name: arguments.pop(name) for name in _SHARED if name in arguments}
            session.settings = Settings(**shared)
            session.settings.create |= creating
            if on_store:
                asyncio.run(with_store(session, arguments))
            else:
                function(session, **arguments)

        called = name or function.__module__.rpartition(".")[2].rstrip("_")
        at = AT if of_the_past and writing is not True else _NO_AT
        every = [*([*STORE_OPTIONS, at] * on_store), *params, *([JSON] * on_store)]
        return Command(called, examples, callback=start, params=every, help=function.__doc__)

    return declare


def _wake_every_second() -> None:
    """A signal that comes as the loop falls asleep, or to another thread, does not wake it."""
    asyncio.get_running_loop().call_later(1, _wake_every_second)


def either_side_if(parameter: str) -> Callable[[dict[str, Any]], KeyUse]:
    """A `key_use`: given this parameter, the master key may be meant for the other side."""
    return lambda arguments: KeyUse.OPENS if arguments[parameter] is None else KeyUse.EITHER


def either(alternatives: dict[str, str | None]) -> str | None:
    """The one of them that was given, if any."""
    given = [each for each in alternatives.values() if each is not None]
    if len(given) > 1:
        raise click.UsageError(f"Give {' or '.join(alternatives)}, not both.")
    return given[0] if given else None


def expiry(ttl: str | None, no_ttl: bool) -> Expiry:
    typed = either({"a TTL": ttl, "--no-ttl": "never" if no_ttl else None})
    return KEEP if typed is None else parse_ttl(typed)
