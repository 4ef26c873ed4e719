"""The limits on an event."""

# An event is a few ids and a number; anything near this size is a producer's mistake.
EVENT_BYTES_MAX = 16_384

# Levels of objects and arrays. The JSON library's own limit differs between versions of Python.
NESTING_MAX = 200

# Three ids must fit in one entry of a PostgreSQL index, and a thousand in one record of the rankings topic.
ID_BYTES_MAX = 256

# Votes in an imported count. Beyond it, floats stop telling neighbouring tallies apart.
COUNT_MAX = 10**12
