"""A partition's state: events applied to it, how it is stored, and what changed. No I/O and no clock.

docs/storage.md has the design, the stored format and the words that this package uses. `PartitionState` in
partition.py is the way in, and a vote takes this way from there to the changelog:

1. cache.py brings the vote's thread into memory, where hot.py lays out threads and comments as arrays.
2. apply.py counts the vote as if it were its voter's first on that comment, and queues it (entries.py).
3. At the next checkpoint, flush.py has revotes.py look for an earlier vote of that voter and correct the
   tally. Then it ranks the comment again.
4. voter_runs.py and comment_runs.py put the vote and the tally in the thread's manifest (manifests.py), or in
   a new run if the manifest is full.
5. changelog.py holds those records until the partition's owner takes them, with the head and the new rankings
   (rankings.py), and commits them to Kafka.
6. unsent.py remembers that SQL lacks the change, and later hands over its rows.

Work that is too slow for one checkpoint is in chores.py, roster_walk.py, walks.py and migration.py.
"""
