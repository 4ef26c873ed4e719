"""Creating topics that are as safe as the cluster allows, with the settings that it accepts."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from betarank.errors import Failure
from betarank.kafka import requests
from betarank.kafka.cluster import REQUEST_SECONDS, Cluster
from betarank.kafka.configs import POLICIES, REPLICAS_DEFAULT, choices
from betarank.kafka.errors import Transient, kafka_errors

log = logging.getLogger(__name__)

# Seconds to find a controller that answers: enough to elect one after a broker's death.
CONTROLLER_SECONDS = 30

_BY_HAND = "create the topics as docs/operating.md describes"
_REFUSED_SETTINGS = (errors.PolicyViolationError, errors.InvalidConfigurationError)


class _TooFewBrokers(Failure):
    """The cluster has nowhere to put that many replicas."""


class _Try(NamedTuple):
    """One set of settings with which to try creating a topic."""

    config: dict[str, str]
    differences: list[str]
    """How it falls short of the best settings, in words."""


async def create_topics(cluster: Cluster, roles: dict[str, str], partitions: int) -> None:
    """`roles` maps each topic's name to its role. It is no error if another process creates them first."""
    await _at_controller(cluster, lambda admin: _create_with_most_replicas(cluster, admin, roles, partitions))


async def add_partitions(cluster: Cluster, names: list[str], partitions: int) -> None:
    """Raise each of these topics to this many partitions, unless it has them already."""

    async def add(admin: AIOKafkaAdminClient) -> None:
        for name in names:
            with kafka_errors():
                try:
                    await admin.create_partitions({name: NewPartitions(partitions)})
                except errors.InvalidPartitionsError:
                    continue  # It has that many already.
                except errors.BrokerResponseError as error:
                    if error.retriable:
                        raise
                    raise Failure(
                        f"cannot add partitions to {name} ({error}): raise its count to {partitions} "
                        "yourself, and run this again"
                    ) from None
            log.info("raised %s to %d partitions", name, partitions)

    await _at_controller(cluster, add)


async def _at_controller(cluster: Cluster, job: Callable[[AIOKafkaAdminClient], Awaitable[None]]) -> None:
    """Run admin requests, and retry with a new client while the cluster has no controller that answers."""
    deadline = time.monotonic() + CONTROLLER_SECONDS
    while True:
        admin = AIOKafkaAdminClient(
            bootstrap_servers=cluster.bootstrap,
            client_id="betarank",
            request_timeout_ms=1000 * REQUEST_SECONDS,
            **cluster.security,
        )
        try:
            await _metadata(cluster)
            with kafka_errors():
                await admin.start()
            return await job(admin)
        except Transient:
            if time.monotonic() > deadline:
                raise
        finally:
            await admin.close()
        await asyncio.sleep(0.2)


async def _create_with_most_replicas(
    cluster: Cluster, admin: AIOKafkaAdminClient, roles: dict[str, str], partitions: int
) -> None:
    """Metadata lists only the brokers that are up, but a KRaft controller also gives replicas to the others.

    So ask for the full number first, and settle for fewer only if nothing shows that the cluster is larger.
    """
    replicas = cluster.settings.replicas or REPLICAS_DEFAULT
    while True:
        try:
            created = await _create(admin, roles, partitions, replicas)
            break
        except _TooFewBrokers:
            if cluster.settings.replicas or replicas == 1:
                raise
        if (size := await _size_in_evidence(cluster, admin)) >= replicas:
            raise Failure(
                f"cannot create {next(iter(roles))} with {replicas} replicas, as Kafka has {size} or more "
                f"brokers and only {len(cluster.brokers)} up: start the others, or accept fewer copies for "
                f"good with --replicas {len(cluster.brokers)}"
            )
        replicas -= 1
    if created and replicas == 2 and not cluster.settings.replicas:
        log.warning(
            "Kafka has only 2 brokers, so the new topics have 2 replicas and min.insync.replicas=1. If it "
            "has a third that is down, raise both when that is back"
        )


async def _size_in_evidence(cluster: Cluster, admin: AIOKafkaAdminClient) -> int:
    """The least number of brokers that the cluster must have, as far as the ACLs let us see."""
    nodes = {node for node, *_ in (await _metadata(cluster)).brokers}
    default = ConfigResource(ConfigResourceType.BROKER, str(min(nodes)), {"default.replication.factor": None})
    with kafka_errors():
        topics, [response] = await admin.describe_topics(), await admin.describe_configs([default])
    [(*_, entries)] = response.resources  # There are no entries if we may not read them.
    for topic in topics:
        nodes.update(node for partition in topic["partitions"] for node in partition["replicas"])
    return max([len(nodes), *(int(value) for _, value, *_ in entries)])


async def _metadata(cluster: Cluster) -> Any:
    """Raises `Transient` while the metadata names no live controller, which aiokafka's admin client needs."""
    metadata = await cluster.ask(requests.metadata([]))
    if metadata.controller not in {node for node, *_ in metadata.brokers}:
        raise Transient("Kafka has no controller")
    return metadata


async def _create(admin: AIOKafkaAdminClient, roles: dict[str, str], partitions: int, replicas: int) -> bool:
    """Create the topics, falling back to weaker settings for any that the cluster refuses.

    A hosted service explains its refusal only in free text, so we find what it accepts by trying. Returns
    False if another process had created them all.
    """
    tries, first_refusals = {name: _tries(role, replicas) for name, role in roles.items()}, dict[str, str]()
    pending, created = {name: next(tries[name]) for name in roles}, False
    while pending:
        topics = [NewTopic(name, partitions, replicas, None, each.config) for name, each in pending.items()]
        with kafka_errors():
            response = await admin.create_topics(topics)
        for name, code, message in response.topic_errors:
            error, tried = errors.for_code(code), pending.pop(name)
            cause = first_refusals.setdefault(name, message or error.message)
            if not code:
                created = True
                log.info("created %s with %d partitions and %d replicas", name, partitions, replicas)
                if tried.differences:
                    log.warning(
                        "%s has %s, as Kafka refused ours (%s)", name, ", ".join(tried.differences), cause
                    )
            elif error in _REFUSED_SETTINGS and (following := next(tries[name], None)):
                pending[name] = following
            elif error is errors.InvalidReplicationFactorError:
                raise _TooFewBrokers(f"cannot create {name} ({message or error.message}): lower --replicas")
            elif error.retriable:
                raise Transient(f"cannot create {name} ({message or error.message})")
            elif error is not errors.TopicAlreadyExistsError:
                raise Failure(f"cannot create {name} ({cause}): {_BY_HAND}")
    return created


def _tries(role: str, replicas: int) -> Iterator[_Try]:
    """Every mix of our choices and the cluster's defaults, the closest to the best first: 144 at most."""
    wanted = choices(role, replicas)
    for ranks in sorted(product(*(range(len(values) + 1) for values in wanted.values())), key=sum):
        config, differences = {"cleanup.policy": POLICIES[role]}, []
        for (key, values), rank in zip(wanted.items(), ranks, strict=True):
            if rank < len(values):
                config[key] = str(values[rank])
            if rank:
                given = f"{key}={config[key]}" if key in config else f"the cluster's {key}"
                differences.append(f"{given} in place of {values[0]}")
        yield _Try(config, differences)
