"""A standby: a store that follows another until it is promoted. See docs/reference/backup.md.

`Store.standby` says whether a store is one, and how far behind it is.
"""

from tf_memory.standby.admission import Losses
from tf_memory.standby.follower import Follower
from tf_memory.standby.record import promote
from tf_memory.standby.rounds import Round

__all__ = ["Follower", "Losses", "Round", "promote"]
