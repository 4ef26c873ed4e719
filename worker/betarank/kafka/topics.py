"""The topics: creating those that are missing, and checking those that exist."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from betarank.errors import Failure
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.configs import (
    BATCH_BYTES_MAX,
    BATCH_BYTES_MIN,
    DAY_MS,
    POLICIES,
    read_configs,
    tombstone_retention_ms,
)
from betarank.kafka.coordinators import check_coordinators
from betarank.kafka.creation import CONTROLLER_SECONDS, add_partitions, create_topics
from betarank.kafka.errors import Transient, UnknownTopic, denied
from betarank.kafka.topic_warnings import warn_of_weak_settings

PARTITIONS_DEFAULT = 12
PARTITIONED = ("votes", "forwarded", "changelog")
"""The roles whose topics need a partition for each of the state's."""
RESTORE = (
    "stop the workers, delete the changelog topic and run `betarank restore`. With no backup, load the "
    "history into a new --prefix and a new database"
)
SEND_AGAIN = "send again those events that your site still has"
"""These two are the advice in errors about lost state and lost votes."""

# For each role, what a wrong cleanup.policy does, and what to do if it has already done so.
_HARM = {
    "votes": "compaction would keep only the last vote of each thread",
    "forwarded": "compaction would lose forwarded votes",
    "changelog": "Kafka would delete stored tallies",
    "rankings": "Kafka would delete the rankings of quiet threads",
    "rejected": "it would refuse records with no key",
    "bridge": "Kafka would delete what the bridge has learnt",
}
_REMEDY = {"votes": SEND_AGAIN, "forwarded": RESTORE, "changelog": RESTORE} | dict.fromkeys(
    ("rankings", "rejected"), "delete the topic, and the worker makes a new one"
)
_REMEDY["bridge"] = "delete the topic, and have the connector take a new snapshot"
# Kafka's codes for the operations that a worker needs on every topic, and those that it can do without.
_OPERATIONS = {"Read": 3, "Write": 4, "DescribeConfigs": 10}
_NEEDLESS = {"votes": "Write", "rankings": "Read", "rejected": "Read"}


class Topics(NamedTuple):
    votes: Topic
    forwarded: Topic
    changelog: Topic
    rankings: Topic
    rejected: Topic


async def ensure_topics(
    cluster: Cluster, roles: tuple[str, ...] = Topics._fields, partitions: int | None = None
) -> list[Topic]:
    """The topics of these roles, the votes topic first, each created if it was missing.

    Only a worker or a restore asks for all roles. Then the coordinators are checked too, and weak settings
    are logged. A caller that gives `partitions` must itself enlarge the topics that have fewer.
    """
    settings, is_worker = cluster.settings, roles == Topics._fields
    names = {f"{settings.prefix}.{role}": role for role in roles}
    found = await cluster.describe(list(names))
    counts = {role: len(found[name].leaders) for name, role in names.items() if name in found}
    count = partitions or counts.get("changelog") or settings.partitions or counts.get("forwarded")
    count = count or counts.get("votes") or PARTITIONS_DEFAULT
    if (
        not partitions
        and "changelog" not in counts
        and counts.get("votes", count) < (settings.partitions or 0)
    ):
        raise Failure(
            f"{settings.prefix}.votes has {counts['votes']} partitions, not {settings.partitions}: leave "
            "--partitions out, or raise its count"
        )
    if is_worker:
        await check_coordinators(cluster)  # First, as the internal topics can reveal a broker that is down.
    if missing := {name: role for name, role in names.items() if name not in found}:
        await create_topics(cluster, missing, count)
        found = await _once_known(cluster, dict.fromkeys(names, 1))
    if is_worker:
        await warn_of_weak_settings(cluster, {role: found[name] for name, role in names.items()})
    return [found[name] for name in names]


async def ensure_bridge_topic(cluster: Cluster) -> Topic:
    """The topic of the bridge's state, created if it was missing, and checked."""
    name = f"{cluster.settings.prefix}.bridge"
    await check_coordinators(cluster)
    if not await cluster.describe([name]):
        await create_topics(cluster, {name: "bridge"}, 1)
    topic = (await _once_known(cluster, {name: 1}))[name]
    _check_access("bridge", topic)
    _check_config("bridge", name, (await read_configs(cluster, [name]))[name])
    return topic


async def enlarge_topics(cluster: Cluster, topics: Topics, partitions: int) -> Topics:
    """The same topics, large enough for a state of so many partitions."""
    needed = {getattr(topics, role).name: partitions for role in PARTITIONED}
    if small := [topic.name for topic in topics if len(topic.leaders) < needed.get(topic.name, 0)]:
        await add_partitions(cluster, small, partitions)
    found = await _once_known(cluster, {topic.name: 1 for topic in topics} | needed)
    return Topics(*(same_topic(topic, found) for topic in topics))


async def check_topics(cluster: Cluster, topics: Topics) -> tuple[Topics, float]:
    """Fail if a topic was recreated, lacks an ACL, or has a setting that would lose or refuse records.

    Returns the topics as they are now, and how many seconds the changelog keeps tombstones.
    """
    found = await cluster.describe([topic.name for topic in topics])
    topics = Topics(*(same_topic(topic, found) for topic in topics))
    for role, topic in zip(Topics._fields, topics, strict=True):
        _check_access(role, topic)
    configs = await read_configs(cluster, [topic.name for topic in topics])
    for role, topic in zip(Topics._fields, topics, strict=True):
        _check_config(role, topic.name, configs[topic.name])
    return topics, tombstone_retention_ms(configs[topics.changelog.name]) / 1000


def same_topic(topic: Topic, found: dict[str, Topic]) -> Topic:
    """The topic's entry in newer metadata. It raises if the topic is missing there, or was recreated."""
    if topic.name not in found:
        raise UnknownTopic(topic.name)
    if found[topic.name].id != topic.id:
        raise deleted(topic.name)
    return found[topic.name]


def deleted(name: str) -> Failure:
    return Failure(
        f"{name} was deleted while in use: start again. If that has lost anything, the worker will name it, "
        "and the way out"
    )


def too_few_partitions(topic: Topic, needed: int) -> Failure:
    return Failure(f"{topic.name} has {len(topic.leaders)} partitions: raise its count to {needed}")


async def _once_known(cluster: Cluster, counts: dict[str, int]) -> dict[str, Topic]:
    """Wait until metadata shows each topic with this many partitions. Brokers learn of them with a delay."""
    with suppress(TimeoutError):
        async with asyncio.timeout(CONTROLLER_SECONDS):
            while True:
                with suppress(Transient):
                    found = await cluster.describe(list(counts))
                    if all(name in found and len(found[name].leaders) >= counts[name] for name in counts):
                        return found
                await asyncio.sleep(0.02)
    raise Transient(
        f"some of {', '.join(counts)} are still missing, {CONTROLLER_SECONDS} s after their creation"
    )


def _check_access(role: str, topic: Topic) -> None:
    """Check the ACLs now, or a missing one would show only at the first reject or the next recovery."""
    for operation, code in _OPERATIONS.items():
        if topic.operations >= 0 and not topic.operations >> code & 1 and operation != _NEEDLESS.get(role):
            raise denied(f"{operation} on the topic {topic.name}")


def _check_config(role: str, name: str, config: dict[str, str]) -> None:
    policy, needed = config["cleanup.policy"], POLICIES[role]
    if policy != needed:
        raise Failure(
            f"{name} has cleanup.policy={policy}, so {_HARM[role]}: set cleanup.policy={needed}. "
            f"If records are already gone, {_REMEDY[role]}"
        )
    if role != "votes" and int(config["max.message.bytes"]) < BATCH_BYTES_MIN:
        raise Failure(
            f"{name} would refuse large checkpoints: set its max.message.bytes={BATCH_BYTES_MAX}, or at "
            f"least {BATCH_BYTES_MIN}"
        )
    if role == "changelog" and not tombstone_retention_ms(config):
        raise Failure(
            f"{name} has delete.retention.ms=0, so a worker that reads it could miss a deletion: set "
            f"delete.retention.ms={DAY_MS}"
        )
