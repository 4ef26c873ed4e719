"""Threads make and free buffers as checkpoints do, in a process of their own."""

import platform
import subprocess
import sys

import pytest

SCRIPT = """
from concurrent.futures import ThreadPoolExecutor
import psutil
from betarank.stream.allocator import release_free_memory, tune_allocator

def held():
    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) >> 20

def checkpoint():
    buffers = [bytearray(2**20 * size) for size in (30, 20, 1, 1, 1, 1, 10)]
    return bytearray(2**13)

tune_allocator(2**29)
start, threads = held(), [ThreadPoolExecutor(1) for _ in range(6)]
kept = [thread.submit(checkpoint).result() for thread in 3 * threads]
after_checkpoints = held() - start
cache = threads[0].submit(lambda: [bytearray(2**16) for _ in range(1600)]).result()
del cache[:-1]
release_free_memory()
print(after_checkpoints, held() - start)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it tunes only glibc")
def test_freed_buffers_and_a_dropped_cache_go_back_to_the_system():
    after_checkpoints, after_the_cache = map(
        int, subprocess.check_output([sys.executable, "-c", SCRIPT]).split()
    )
    assert after_checkpoints < 16 and after_the_cache < 4
