"""The limits on an event."""

# An event is a few ids and a number; anything near this size is a producer's mistake.
EVENT_BYTES_MAX = 16_384

# Three ids must fit one entry of a PostgreSQL index, and a thousand one ranking record.
ID_BYTES_MAX = 256

# Votes in an imported count. Beyond it, floats stop telling neighbouring tallies apart.
COUNT_MAX = 10**12
