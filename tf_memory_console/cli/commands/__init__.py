"""The commands. Each reads its arguments, asks the library, and shows the answer."""
