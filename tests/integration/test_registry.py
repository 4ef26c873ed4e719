"""The bridge reads Avro and JSON that are framed for a real schema registry, and waits while that is away.

Building the registry takes a minute and hundreds of downloads, so these run only on request:

    BETARANK_TEST_REGISTRY=1 python3 run.py test tests/integration/test_registry.py
"""

import json
import os

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.integration.pipeline import pipeline_to
from tests.integration.registry import Registry

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("BETARANK_TEST_REGISTRY"), reason="BETARANK_TEST_REGISTRY is not set"
    ),
    pytest.mark.timeout(900),
]

TOPICS = [f"site.public.{table}" for table in ("people", "posts", "comments", "comment_votes")]
CHANGED_VOTES = TOPICS[-1]


@pytest.fixture
def registry(program):
    with Registry(program("mvn")) as registry:
        yield registry


@pytest.fixture
def pipeline(site, data, registry):
    with pipeline_to(site, data) as pipeline:
        pipeline.settings = f'[bridge]\nregistry = "{registry.url}"\n{pipeline.settings}'
        yield pipeline


def wait_for_a_tombstone(pipeline):
    """The first one comes after the whole snapshot."""
    pipeline.wait_until(
        lambda: any(record.value() is None for record in pipeline.site.records(CHANGED_VOTES))
    )


def test_debeziums_avro_is_read_although_the_registry_is_away_at_first(pipeline, site, registry):
    config = pipeline.connector["config"]
    config = {name: value for name, value in config.items() if "converter" not in name}
    pipeline.connector["config"] = config | registry.avro_converter()
    site.worker()
    with pipeline.forum.in_use(seed=2):
        pipeline.connect([registry.converter_jars])
        wait_for_a_tombstone(pipeline)
        first = site.records(CHANGED_VOTES)[0]
        assert first.key()[0] == first.value()[0] == 0

        registry.kill()
        bridge = pipeline.bridge()
        pipeline.wait_until(lambda: "registry" in bridge.output())
        pipeline.wait_for_more(CHANGED_VOTES, 300)
        assert (site.records("votes"), site.rejected()) == ([], [])
        registry.start()
        pipeline.wait_for_more("votes", 1)

        # A column's new type makes a new schema, which the running bridge has to ask for.
        pipeline.forum.query("alter table comment_votes alter score type integer")
        pipeline.wait_for_more(CHANGED_VOTES, 100)

    pipeline.settles()
    assert len({record.value()[:5] for record in site.records(CHANGED_VOTES) if record.value()}) == 2


def test_debeziums_json_is_read_when_framed_by_confluents_serializer(pipeline, site, registry):
    """Confluent's converter for JSON Schema is not on Maven, so the records are copied to other topics."""
    with pipeline.forum.in_use(seed=3):
        pipeline.connect()
        wait_for_a_tombstone(pipeline)
    pipeline.forum.query("update comment_votes set score = -1 where id = 0")
    pipeline.wait_until(lambda: site.records(CHANGED_VOTES)[-1].key() == b'{"id":0}')

    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Row", "type": "object"}
    frame = JSONSerializer(json.dumps(schema), SchemaRegistryClient({"url": registry.url}))
    producer = Producer(site.client | {"enable.idempotence": True})
    for name in TOPICS:
        topic = site.topic(f"framed.{name}")
        as_key, as_value = (
            SerializationContext(topic, field) for field in (MessageField.KEY, MessageField.VALUE)
        )
        for record in site.records(name):
            key, value = json.loads(record.key()), json.loads(record.value() or "null")
            producer.produce(topic, frame(value, as_value), frame(key, as_key))
        assert producer.flush(60) == 0

    pipeline.settings = pipeline.settings.replace("{prefix}.", "{prefix}.framed.")
    site.worker()
    pipeline.bridge()
    pipeline.settles()
