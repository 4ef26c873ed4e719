"""Checking --method and --prior against every partition at the start, whichever this worker will get."""

from collections import defaultdict

from betarank.errors import Failure
from betarank.settings import Settings
from betarank.state.head import Head, other_method


def check_stored_method(heads: dict[int, Head], settings: Settings) -> None:
    if settings.rerank:
        return
    partitions: dict[str, list[int]] = defaultdict(list)
    for partition, head in heads.items():
        partitions[head.flags].append(partition)
    if len(partitions) > 1:
        found = ", but ".join(f"{flags} on partitions {numbers}" for flags, numbers in partitions.items())
        raise Failure(
            f"the stored rankings use {found}, as a --rerank has not reached them all: stop every worker, "
            "then start them all with the method and prior that you want, and --rerank"
        )
    for flags in partitions.keys() - {Head(settings.method, settings.prior, settings.top).flags}:
        raise other_method(flags)
