"""Who gets which partition, as workers come and go."""

from collections import Counter
from math import ceil

from hypothesis import given, settings
from hypothesis import strategies as st

from betarank.stream.assignor import Holding, assign

NOTHING = Holding(set(), set())


def grown(workers, partitions, standbys):
    """A group whose workers joined one by one."""
    shares = {}
    for worker in range(workers):
        shares = assign(shares | {f"w{worker}": NOTHING}, partitions, standbys)
    return shares


def check(before, after, partitions, standbys):
    loads = [len(holding.active) for holding in after.values()]
    assert after.keys() == before.keys() and max(loads) - min(loads) <= 1
    assert sorted(p for holding in after.values() for p in holding.active) == list(range(partitions))
    copies = Counter(p for holding in after.values() for p in holding.standby)
    assert copies == Counter(dict.fromkeys(range(partitions), min(standbys, len(after) - 1)))
    assert not any(holding.active & holding.standby for holding in after.values())


@given(st.data(), st.integers(1, 30), st.integers(0, 4))
def test_any_claims_give_even_shares(data, partitions, standbys):
    """Also claims that overlap, or name partitions that don't exist."""
    numbers = st.sets(st.integers(0, partitions + 1))
    claims = data.draw(st.lists(st.builds(Holding, numbers, numbers), min_size=1, max_size=12))
    before = {f"w{worker}": claim for worker, claim in enumerate(claims)}
    check(before, assign(before, partitions, standbys), partitions, standbys)


@settings(max_examples=300)
@given(st.randoms(use_true_random=True), st.integers(1, 50), st.integers(0, 4))
def test_few_partitions_move_and_standbys_come_first(rng, partitions, standbys):
    after = {}
    for step in range(15):
        before = {worker: holding for worker, holding in after.items() if rng.random() > 0.15}
        before |= {f"w{step}.{n}": NOTHING for n in range(rng.randint(not before, 2))}
        after = assign(before, partitions, standbys)
        check(before, after, partitions, standbys)

        least, extra = divmod(partitions, len(before))
        had = [len(holding.active) for holding in before.values()]
        most_that_can_stay = sum(min(n, least) for n in had) + min(extra, sum(n > least for n in had))
        assert sum(len(after[w].active & before[w].active) for w in before) == most_that_can_stay

        cold = {w: after[w].active - before[w].active - before[w].standby for w in before}
        read_anew = set().union(*cold.values())
        assert not any(cold[w] and before[w].standby & read_anew for w in before)

        fair = ceil(partitions * min(standbys, len(after) - 1) / len(after))
        assert max(len(holding.standby) for holding in after.values()) <= fair + 2 * standbys


def test_a_fifth_worker_gets_its_share_of_twelve_partitions():
    assert sorted(len(holding.active) for holding in grown(5, 12, 1).values()) == [2, 2, 2, 3, 3]


def test_every_partition_of_a_dead_worker_goes_to_its_standby():
    for workers in (2, 3, 4):
        shares = grown(workers, 12, 1)
        for dead in shares:
            before = {worker: holding for worker, holding in shares.items() if worker != dead}
            for worker, holding in assign(before, 12, 1).items():
                assert holding.active <= before[worker].active | before[worker].standby


def test_a_rebalance_among_the_same_workers_changes_nothing():
    for workers in range(1, 15):
        shares = grown(workers, 12, 1)
        assert assign(shares, 12, 1) == shares
