"""Files and the rows of queries to events, and what the worker would make of those."""
