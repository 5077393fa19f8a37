"""The commands, a file for each. Each reads its arguments, asks the library, and shows the answer.

To add `tf-memory NAME`, add `NAME.py` here, with a function `run` under `@options.command`. The
help, completion and the tests of all commands find it; `program._SECTIONS` gives it its place in
the help. If NAME is a keyword, add an underscore.
"""
