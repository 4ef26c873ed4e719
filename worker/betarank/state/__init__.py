"""A partition's state: events applied to it, how it is stored, and what changed. No I/O and no clock.

Start with partition.py. docs/architecture.md has the picture and the stored format.
"""
