"""The console. docs/reference/console.md is its manual."""

from tf_memory_console.tui.launch import run_console, run_demo

__all__ = ["run_console", "run_demo"]
