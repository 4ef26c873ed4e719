"""Events applied to a partition's state, and what changed. No I/O and no clock."""
