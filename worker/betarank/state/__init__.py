"""A partition's state: events applied to it, how it is stored, and what changed. No I/O and no clock.

Start with partition.py. docs/storage.md has the design and the stored format.
"""
