"""The console. docs/console.md is its manual, and docs/architecture.md shows how it is built."""

from tf_memory_console.tui.launch import run_console, run_demo

__all__ = ["run_console", "run_demo"]
