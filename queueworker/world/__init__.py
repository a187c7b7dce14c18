"""A cluster in memory, with a clock that can be set, on which the syncs' real decisions run."""
