"""The full screens, and the dialogs that act on a screen: help, the palette and "compare with".

Each builds on those before it: `base` (bars, filter, undo), `travel` (the past), `entries` (the
actions on one key), then `keys` (a list of keys) or `findings`. `diffs` is for lists of changes.
"""
