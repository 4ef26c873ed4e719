"""How the leader of the group shares the partitions among the workers. There is no I/O here."""

from collections import Counter
from collections.abc import Mapping
from math import ceil
from typing import NamedTuple


class Holding(NamedTuple):
    active: set[int]
    standby: set[int]


def assign(before: Mapping[str, Holding], partitions: int, standbys: int) -> dict[str, Holding]:
    """Each worker's new partitions, from those that it says it had.

    The counts of active partitions differ by at most one. As few move as that allows, and those go to a
    standby if one has room. It takes time in proportion to partitions * workers * standbys.

    >>> assign({"old": Holding({0, 1}, set()), "new": Holding(set(), set())}, partitions=2, standbys=1)
    {'old': Holding(active={1}, standby={0}), 'new': Holding(active={0}, standby={1})}
    """
    owners = _choose_owners(before, partitions)
    after = {worker: Holding(set(), set()) for worker in before}
    for partition, owner in owners.items():
        after[owner].active.add(partition)
    if standbys := min(standbys, len(before) - 1):
        for partition, worker in _choose_standbys(before, owners, standbys):
            after[worker].standby.add(partition)
    return after


def _choose_owners(before: Mapping[str, Holding], partitions: int) -> dict[int, str]:
    # A worker that was cut off may still claim a partition that another has taken. Only one claim counts.
    claims = {partition: worker for worker, holding in before.items() for partition in holding.active}
    owners = {partition: claims[partition] for partition in range(partitions) if partition in claims}
    orphans = set(range(partitions)) - owners.keys()
    load = Counter(owners.values())

    # If the count doesn't divide, some workers get one more. First come those that have that many now, and
    # then those that are the standby of the most partitions with no owner.
    least, extra = divmod(partitions, len(before))
    in_line = sorted(
        before, key=lambda worker: (load[worker] <= least, -len(before[worker].standby & orphans))
    )
    room = {worker: least + (place < extra) - load[worker] for place, worker in enumerate(in_line)}

    for standbys_only in (True, False):
        for partition in [*sorted(orphans), *sorted(set(range(partitions)) - orphans)]:
            owner = owners.get(partition)
            if owner is not None and room[owner] >= 0:
                continue
            takers = [worker for worker in before if room[worker] > 0]
            if standbys_only:
                takers = [worker for worker in takers if partition in before[worker].standby]
            if takers:
                owners[partition] = max(takers, key=room.__getitem__)
                room[owners[partition]] -= 1
                if owner is not None:
                    room[owner] += 1
    return owners


def _choose_standbys(
    before: Mapping[str, Holding], owners: dict[int, str], standbys: int
) -> set[tuple[int, str]]:
    """Pairs of a partition and a worker.

    An owner's partitions are spread over all the others. If it dies they each take a few, and each has
    a copy of those. A standby stays unless it has more than its part, of one owner's partitions or of all.
    """
    chosen: set[tuple[int, str]] = set()
    copies, following, following_owner = Counter[int](), Counter[str](), Counter[tuple[str, str]]()
    most = ceil(len(owners) * standbys / len(before))
    most_of = {
        owner: ceil(count * standbys / (len(before) - 1)) for owner, count in Counter(owners.values()).items()
    }

    def is_full(worker: str, owner: str) -> bool:
        return following[worker] >= most or following_owner[worker, owner] >= most_of[owner]

    def choose(partition: int, worker: str) -> None:
        chosen.add((partition, worker))
        copies[partition] += 1
        following[worker] += 1
        following_owner[worker, owners[partition]] += 1

    for worker, holding in before.items():
        for partition in sorted(holding.standby & owners.keys()):
            owner = owners[partition]
            if worker != owner and copies[partition] < standbys and not is_full(worker, owner):
                choose(partition, worker)
    for partition, owner in sorted(owners.items()):
        free = [worker for worker in before if worker != owner and (partition, worker) not in chosen]
        free.sort(
            key=lambda worker: (
                is_full(worker, owner),
                partition not in before[worker].standby,
                following_owner[worker, owner],
                following[worker],
            )
        )
        for worker in free[: standbys - copies[partition]]:
            choose(partition, worker)
    return chosen
