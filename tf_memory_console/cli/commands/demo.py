"""`tf-memory demo`."""

from tf_memory_console.cli import options, stdin
from tf_memory_console.cli.session import Session


@options.command([options.READ_ONLY], ["demo"])
def run(session: Session) -> None:
    """Try the console on a throwaway store with live traffic."""
    stdin.require_terminal()
    from tf_memory_console.tui import run_demo

    run_demo(read_only=session.settings.read_only)
