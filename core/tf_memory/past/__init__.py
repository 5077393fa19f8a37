"""The past of a store: recording it, a key's history, and rewinding. See docs/guides/past.md.

`tf_memory.open(location, at=...)` and `Store.at` give the store as it was.
"""

from tf_memory.past.change_log import ChangeLog, is_cheap_to_follow
from tf_memory.past.key_history import Revision, history, revisions
from tf_memory.past.key_timeline import Timeline, revision_of, timeline
from tf_memory.past.recorded_times import Extent, extent, neighbour, step
from tf_memory.past.recorder import KEEP_FOR, Pass, Recorder
from tf_memory.past.rewinding import Move, Rewind, RewindStep, plan_rewind
from tf_memory.recording.coverage import Gap

__all__ = [
    "KEEP_FOR",
    "ChangeLog",
    "Extent",
    "Gap",
    "Move",
    "Pass",
    "Recorder",
    "Revision",
    "Rewind",
    "RewindStep",
    "Timeline",
    "extent",
    "history",
    "is_cheap_to_follow",
    "neighbour",
    "plan_rewind",
    "revision_of",
    "revisions",
    "step",
    "timeline",
]
