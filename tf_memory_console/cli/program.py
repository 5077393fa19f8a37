"""The program as a whole: which command runs, and how it ends."""

import os
import pkgutil
from collections.abc import Sequence
from itertools import chain

import click

from tf_memory import StoreError, __version__
from tf_memory.model.times import Clock, system_clock
from tf_memory_console.cli import commands
from tf_memory_console.cli.arguments import (
    command_first,
    options_by_name,
    write_examples,
    write_options,
    write_section,
)
from tf_memory_console.cli.exit_status import ExitStatus
from tf_memory_console.cli.output import Output, OutputError
from tf_memory_console.cli.session import Session

NAME = "tf-memory"

_SECTIONS = {
    "Start": ("console", "demo"),
    "Find trouble": ("workflows", "doctor", "ack", "diff", "watch"),
    "Look": ("ls", "get", "find", "tenants"),
    "Change": ("set", "rm", "expire", "incr", "append", "mv", "cp"),
    "Go back": ("undo", "history", "rewind", "record"),
    "Clean up": ("retention", "purge", "erase", "compact", "drop"),
    "Protect and transfer": (
        "backup",
        "restore",
        "export",
        "import",
        "copy",
        "promote",
        "encryption",
    ),
    "Integrate": ("metrics", "exec", "completion"),
}
"""The help's commands by task, the most used first. The console's help has the same headings."""

_MODULES = {found.name.rstrip("_"): found.name for found in pkgutil.iter_modules(commands.__path__)}
_OWN_OPTIONS = ("-h", "--help", "--version")
_STATUSES = [
    ("0", "Done."),
    ("1", "The key was not found, or there are findings or differences."),
    ("2", "Bad usage, or refused input."),
    ("3", "Conflict, busy, or something could not be read or written."),
]
_EXAMPLES = [
    "demo",
    "-s tenants/",
    "doctor -s tenants/",
    "rm lock:sync -s tenants/ -t acme -w 'Order sync'",
    "undo -s tenants/ -t acme",
    "rm --help",
]


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in _MODULES else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args and ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        if not args or (args[0].startswith("-") and args[0] not in _OWN_OPTIONS):
            known = options_by_name(_load("console"), ctx)
            args = command_first(args, _MODULES, known) or ["console", *args]
        if args[0] not in (*_MODULES, *_OWN_OPTIONS) and not ctx.resilient_parsing:
            raise click.UsageError(
                f"There is no command {args[0]!r}. {_unknown_command_hint(args[0])}", ctx
            )
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width, placed = max(map(len, _MODULES)), set(chain(*_SECTIONS.values()))
        sections = {**_SECTIONS, "More": [name for name in _MODULES if name not in placed]}
        for title, names in sections.items():
            rows = [(name.ljust(width), _load(name).get_short_help_str(70)) for name in names]
            write_section(formatter, title, rows)
        write_options(formatter, "Options", self.get_params(ctx), ctx)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_examples(formatter, _EXAMPLES)
        write_section(formatter, "Exit status", _STATUSES)


@click.group(
    NAME,
    cls=_Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    options_metavar="",
    subcommand_metavar="[COMMAND] [OPTIONS] [ARGUMENTS]",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def program() -> None:
    """Inspect and repair the state that workflows and agents keep between runs.

    \b
    With no command, it opens the console. The store is -s/--store, else
    TF_MEMORY_STORE, else storage.url in triggerfish.yaml, else Triggerfish's
    database. @NAME is one that you named in ~/.config/tf-memory/config.toml.
    """


def run(args: Sequence[str], clock: Clock = system_clock) -> int:
    """Run one command line, and give its exit status."""
    out = Output()
    session = Session(out, clock)
    try:
        try:
            _dispatch(list(args), session)
        finally:
            out.flush()
    except BrokenPipeError:
        out.discard_pending()
    except OutputError as error:
        out.discard_pending()
        error.hint = f"{error.hint} {session.if_interrupted}"
        session.fail(error)
    except StoreError as error:
        session.fail(error)
    except click.UsageError as error:
        from tf_memory.model.key_text import without_keys

        out.error(without_keys(error.format_message()))  # click repeats what it did not expect
        out.note(f"See: {error.ctx.command_path if error.ctx else NAME} --help")
        return ExitStatus.REFUSED
    except KeyboardInterrupt:
        out.note(f"Interrupted. {session.if_interrupted}".strip())
        return ExitStatus.INTERRUPTED
    except OSError as error:  # click writes help and completions by itself
        out.discard_pending()
        out.error(str(error))
        return ExitStatus.TROUBLE
    return session.status


def _load(name: str) -> click.Command:
    command: click.Command = pkgutil.resolve_name(f"{commands.__name__}.{_MODULES[name]}:run")
    return command


def _dispatch(args: list[str], session: Session) -> None:
    # Not program.main(), which would end a closed pipe and Ctrl-C with the status of "not found".
    if instruction := os.environ.get("_TF_MEMORY_COMPLETE"):
        from tf_memory_console.cli.commands.completion import complete

        if not complete(program, session, instruction):
            session.status = ExitStatus.REFUSED
        return
    try:
        with program.make_context(NAME, args, obj=session) as ctx:
            program.invoke(ctx)
    except click.exceptions.Exit:  # after --help, --version, or the answer no
        session.out.require_open()


def _unknown_command_hint(typed: str) -> str:
    from difflib import get_close_matches

    if "://" in typed or os.path.exists(typed):
        return "To open a store, put -s before it."
    familiar = {"list": "ls", "delete": "rm", "del": "rm", "increment": "incr", "help": "--help"}
    near = [familiar[typed]] if typed in familiar else get_close_matches(typed.lower(), _MODULES)
    return f"Did you mean {' or '.join(near)}?" if near else ""
