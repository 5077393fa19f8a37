"""`tf-memory completion`, and answering a shell that asks for completions."""

import os

import click
from click.shell_completion import BashComplete, add_completion_class, shell_complete

from tf_memory_console.cli import options
from tf_memory_console.cli.session import Session

_BASH = """\
%(complete_func)s() {
    local type value
    COMPREPLY=()
    while IFS=, read -r type value; do
        case $type in
            plain) COMPREPLY+=("$value") ;;
            dir | file) compopt -o default ;;
        esac
    done < <(_TF_MEMORY_LINE="${COMP_LINE:0:COMP_POINT}" _TF_MEMORY_WORD="$2" \\
        %(complete_var)s=bash_complete %(prog_name)s)
}
complete -F %(complete_func)s %(prog_name)s
"""


class _Bash(BashComplete):
    """Bash splits words at colons, which most keys have, so this reads the line as it was typed."""

    source_template = _BASH

    def source(self) -> str:
        return self.source_template % self.source_vars()

    def complete(self) -> str:
        if "_TF_MEMORY_LINE" not in os.environ:
            return super().complete()
        # The added "|" keeps the last word when it is empty. An unclosed quote is allowed.
        words = click.shell_completion.split_arg_string(os.environ["_TF_MEMORY_LINE"] + "|")
        typed, replaced = words[-1][:-1], os.environ.get("_TF_MEMORY_WORD", "")
        found = self.get_completions(words[1:-1], typed)
        if typed.startswith("--") and "=" in typed:
            typed = typed.partition("=")[2]
        settled = max(len(typed) - len(replaced), 0)
        return "\n".join(f"{item.type},{item.value[settled:]}" for item in found)


def complete(program: click.Command, session: Session, instruction: str) -> bool:
    """Answer a shell, or print its script. False if the instruction is unknown."""
    add_completion_class(_Bash)
    name = program.name or ""
    return not shell_complete(program, {"obj": session}, name, "_TF_MEMORY_COMPLETE", instruction)


@options.command(
    [click.Argument(["shell"], type=click.Choice(["bash", "zsh", "fish"]))],
    [
        "completion bash > ~/.local/share/bash-completion/completions/tf-memory",
        "completion zsh > ~/.zfunc/_tf-memory",
        "completion fish > ~/.config/fish/completions/tf-memory.fish",
    ],
)
def run(session: Session, shell: str) -> None:
    """Print the script that completes commands, names and keys."""
    complete(click.get_current_context().find_root().command, session, f"{shell}_source")
