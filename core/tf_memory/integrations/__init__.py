"""Stores for other libraries, each behind an extra. See docs/reference/library.md."""
