"""Telling options from data: `-5` is a value, and a mistyped `--tll` is an error."""

import re
from collections.abc import Container, Iterable, Sequence
from typing import Any

import click

_OPTION = re.compile(r"-{1,3}[A-Za-z]")
_DASHES = "-–—"  # a chat or a word processor turns two hyphens into one of the longer ones
_NAMES_WIDTH = len("-w, --workflow ID|NAME")
_AS_DATA = "To give a key or value that looks like an option, put -- before it, after the options."


class StoreOption(click.Option):
    """Says which store is meant, or how to open it. The help lists these apart."""


class Command(click.Command):
    """A command with examples in its help, whose arguments can start with a dash."""

    def __init__(self, name: str, examples: Sequence[str], **settings: Any) -> None:
        super().__init__(name, **settings)
        self.examples = examples

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:  # completing a line that is not finished
            return super().parse_args(ctx, args)
        options, data = self._separate(ctx, args)
        return super().parse_args(ctx, [*options, "--", *data])

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        every = self.get_params(ctx)
        of_store = [each for each in every if isinstance(each, StoreOption)]
        write_options(formatter, "Options", [each for each in every if each not in of_store], ctx)
        write_options(formatter, "The store", of_store, ctx)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_examples(formatter, self.examples)

    def _separate(self, ctx: click.Context, args: list[str]) -> tuple[list[str], list[str]]:
        known = options_by_name(self, ctx)
        options: list[str] = []
        data: list[str] = []
        given: dict[click.Option, str] = {}
        words = iter(args)
        for word in words:
            if word == "--":
                data += words
                break
            _refuse_wrong_dashes(ctx, word, known)
            if not _OPTION.match(word):
                data.append(word)
                continue
            name, value = _split(word)
            if (option := known.get(name)) is None:
                raise _unknown(ctx, name, known)
            if option.is_flag:
                if value is not None:
                    raise click.UsageError(f"The option {name} takes no value.", ctx)
                options.append(word)
                continue
            if value is None and ((value := next(words, None)) is None or value in known):
                raise click.UsageError(f"The option {name} needs a value.", ctx)
            if not option.multiple and given.setdefault(option, value) != value:
                raise click.UsageError(f"The option {name} is given twice. {_AS_DATA}", ctx)
            options += [name, value]
        return options, data


class Group(click.Group):
    """Commands under one name. Their options may stand before theirs."""

    def __init__(self, name: str, commands: Sequence[Command], help: str) -> None:
        super().__init__(name, commands, help=help, options_metavar="")
        self.subcommand_metavar = "COMMAND [OPTIONS] [ARGUMENTS]"
        self._members = commands

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        known = {n: o for each in self._members for n, o in options_by_name(each, ctx).items()}
        if moved := command_first(args, self.commands, known):
            return super().parse_args(ctx, moved)
        if ctx.resilient_parsing:
            return super().parse_args(ctx, args)
        if set(args) & set(ctx.help_option_names):
            return super().parse_args(ctx, ["--help"])
        raise click.UsageError(f"Give one of its commands: {', '.join(self.commands)}.", ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_examples(formatter, [each.examples[0] for each in self._members])


def command_first(
    args: list[str], names: Container[str], known: dict[str, click.Option]
) -> list[str] | None:
    """With the command moved ahead of any options before it; None if there is no command."""
    at = 0
    while at < len(args) and args[at].startswith("-"):
        at += 2 if args[at] in known and not known[args[at]].is_flag else 1
    return [args[at], *args[:at], *args[at + 1 :]] if at < len(args) and args[at] in names else None


def options_by_name(command: click.Command, ctx: click.Context) -> dict[str, click.Option]:
    options = [each for each in command.get_params(ctx) if isinstance(each, click.Option)]
    return {name: option for option in options for name in option.opts}


def write_section(
    formatter: click.HelpFormatter, title: str, rows: Sequence[tuple[str, str]]
) -> None:
    if rows:
        with formatter.section(title):
            formatter.write_dl(rows)


def write_options(
    formatter: click.HelpFormatter,
    title: str,
    params: Iterable[click.Parameter],
    ctx: click.Context,
) -> None:
    options = (each for each in params if isinstance(each, click.Option))
    records = filter(None, (each.get_help_record(ctx) for each in options))
    write_section(formatter, title, [(names.ljust(_NAMES_WIDTH), help) for names, help in records])


def write_examples(formatter: click.HelpFormatter, examples: Sequence[str]) -> None:
    """Unwrapped, so that each can be pasted."""
    with formatter.section("Examples"):
        for example in examples:
            formatter.write(f"{'':{formatter.current_indent}}tf-memory {example}".rstrip() + "\n")


def _split(word: str) -> tuple[str, str | None]:
    """An option's name, and the value that is attached to it."""
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        return name, value if equals else None
    return word[:2], word[2:] or None


def _refuse_wrong_dashes(ctx: click.Context, word: str, known: dict[str, click.Option]) -> None:
    """`-ttl` would be read as the tenant `tl`, and `—ttl` as a value."""
    name = word.partition("=")[0]
    meant = f"--{name.lstrip(_DASHES)}"
    if name.startswith(tuple(_DASHES)) and name != meant and meant in known:
        raise click.UsageError(f"There is no option {name}. Did you mean {meant}?", ctx)


def _unknown(ctx: click.Context, name: str, known: dict[str, click.Option]) -> click.UsageError:
    from difflib import get_close_matches

    near = get_close_matches(name.lower(), known, n=2, cutoff=0.7)
    hint = f"Did you mean {' or '.join(near)}?" if near else _AS_DATA
    return click.UsageError(f"There is no option {name}. {hint}", ctx)
