"""Who changed what, when and why. The journal is rows in a scope of its own, on any backend."""
