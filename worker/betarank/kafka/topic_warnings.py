"""Telling the operator of topics that work, but are less safe or keep more than those that we would make."""

import logging
from collections.abc import Iterator

from betarank.errors import Failure
from betarank.kafka import requests
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.configs import (
    CLEANING,
    REPLICAS_DEFAULT,
    in_sync_wanted,
    read_configs,
    tombstone_retention_ms,
)

log = logging.getLogger(__name__)

# Milliseconds that the changelog should keep tombstones: a recovery of the largest state takes less.
TOMBSTONE_RETENTION_MS_MIN = 600_000


async def warn_of_weak_settings(cluster: Cluster, topics: dict[str, Topic]) -> None:
    """`topics` has the topic of each role."""
    names = [topic.name for topic in topics.values()]
    try:
        configs = await read_configs(cluster, names)
    except Failure:
        return  # An ACL is missing, and `check_topics` will say which.
    replicas = {
        name: min((len(nodes) for _, _, _, _, nodes, *_ in partitions), default=0)
        for _, name, _, _, partitions, *_ in (await cluster.ask(requests.metadata(names))).topics
    }
    possible = cluster.settings.replicas or min(REPLICAS_DEFAULT, len(cluster.brokers))
    for role, topic in topics.items():
        config = configs[topic.name]
        for risk in _risks(role, config, replicas[topic.name], possible):
            log.warning("%s %s", topic.name, risk)
        for key, (best, *_) in CLEANING[role].items():
            if key.endswith(".ms") and not 0 <= int(config.get(key, best)) <= int(best):
                log.info(
                    "%s has %s=%s, not %s, so erased data stays longer", topic.name, key, config[key], best
                )
    if not int(topics["changelog"].id, 16):
        log.warning(
            "Kafka gives its topics no ids, so a topic that is deleted and made again can go unnoticed: "
            "betarank needs inter.broker.protocol.version=2.8 or later"
        )


def _risks(role: str, config: dict[str, str], replicas: int, possible: int) -> Iterator[str]:
    if replicas < possible:
        yield (
            f"has a replication factor of {replicas} where {possible} is possible: raise it with "
            f"kafka-reassign-partitions, or accept it with --replicas {replicas}"
        )
    wanted = in_sync_wanted(replicas)
    in_sync = int(config.get("min.insync.replicas", wanted))
    if in_sync < min(wanted, 2):
        yield (
            f"has min.insync.replicas={in_sync}, so the loss of one broker can lose acknowledged records: "
            f"set it to {wanted}"
        )
    if in_sync > replicas:
        yield f"has min.insync.replicas={in_sync} with fewer replicas, so Kafka may refuse every write"
    if replicas > 1 and config.get("unclean.leader.election.enable") == "true":
        yield (
            "has unclean.leader.election.enable=true, so an election can lose acknowledged records: set it "
            "to false"
        )
    if role == "changelog" and 0 < (kept := tombstone_retention_ms(config)) < TOMBSTONE_RETENTION_MS_MIN:
        yield f"has delete.retention.ms={kept}, and a recovery that takes longer has to start again: raise it"
