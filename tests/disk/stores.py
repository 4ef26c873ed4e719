"""Looking into a worker's local stores, and harming them."""

import os
import re
from contextlib import closing

from betarank.disk.local_store import LocalStore

REFILLED = "is filled anew"
"""What a worker logs when it gives up a local store."""


def store_files(data, partition="*"):
    return sorted(data.glob(f"*.state/*.{partition}.*"))


def opened(path):
    """The store of a worker that has ended."""
    return closing(LocalStore(path, os.open(path, os.O_RDWR)))


def all_records(store):
    return store.scan(b"", b"\xff", 10**9)


def damage(path):
    """Change a byte in the key of each thread whose id starts with t. The file's structure stays whole."""
    with path.open("r+b") as file:
        for found in re.finditer(b"thread/t", file.read()):
            os.pwrite(file.fileno(), b"T", found.end() - 1)
