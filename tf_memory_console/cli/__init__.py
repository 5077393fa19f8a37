"""The command line, `tf-memory`. It loads only the command that was asked for."""

import sys
from typing import NoReturn


def main() -> NoReturn:
    try:
        from tf_memory_console.cli.program import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:  # before the program was loaded, or while it said its last words
        status = 130
    sys.exit(status)
