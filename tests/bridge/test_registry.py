"""Framed records, through Confluent's client and a stand-in for the registry's two requests that it makes."""

import io
import json
import threading
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest

from betarank.bridge.changes import Absent
from betarank.bridge.registry import Registry
from betarank.errors import BadInput, Failure
from betarank.local.child import LOOPBACK
from tests.bridge.driver import Driver
from tests.bridge.records import Connector, comment, vote

SCORE = {"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 0}
IDS = [{"name": name, "type": "long"} for name in ("person_id", "comment_id")]
KEY = {"type": "record", "name": "Key", "fields": IDS}
ROW = {"type": "record", "name": "site.Value", "fields": [*IDS, {"name": "score", "type": SCORE}]}
SIDES = [{"name": name, "type": ["null", "site.Value"]} for name in ("before", "after")]
CHANGE = {"type": "record", "name": "site.Envelope", "fields": [*SIDES, {"name": "op", "type": "string"}]}
REFERENCE = {"name": "site.Value", "subject": "row", "version": 1}
ANSWERS = {
    "/schemas/ids/1": {"schema": json.dumps(KEY)},
    "/schemas/ids/2": {"schema": json.dumps(CHANGE), "references": [REFERENCE]},
    "/schemas/ids/3": {"schema": "{}", "schemaType": "JSON"},
    "/schemas/ids/4": {"schema": "message Vote {}", "schemaType": "PROTOBUF"},
    "/subjects/row/versions/1": {"schema": json.dumps(ROW), "subject": "row", "version": 1, "id": 9},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = ANSWERS.get(self.path.partition("?")[0])
        status = self.server.fault or (200 if answer else 404)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer if status == 200 else {"error_code": 1, "message": "no"}).encode())


@pytest.fixture
def server():
    with HTTPServer((LOOPBACK, 0), Handler) as server:
        server.fault = None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def driver(server):
    return Driver(unframe=Registry(f"http://{LOOPBACK}:{server.server_port}", None).unframe)


def framed(number, body):
    return b"\0" + number.to_bytes(4) + body


def avro(number, schema, value):
    fastavro.parse_schema(ROW, named := {})
    fastavro.schemaless_writer(body := io.BytesIO(), fastavro.parse_schema(schema, named), value)
    return framed(number, body.getvalue())


def avro_vote(person):
    table, row = vote(person, 10, Decimal(-1))
    return table, avro(1, KEY, row), avro(2, CHANGE, {"before": None, "after": row, "op": "c"})


def test_avro_and_framed_json_are_read_once_the_registry_is_back(server, driver):
    [(table, key, value)] = Connector().write(comment(10, 1))
    driver.publish([(table, framed(3, key), framed(3, value)), avro_vote(1), avro_vote(2)])
    server.fault = 503
    with pytest.raises(Absent):
        driver.relay()
    server.fault = None
    driver.restart()
    cut_short, tombstone = (*avro_vote(3)[:2], avro_vote(3)[2][:-3]), (*avro_vote(1)[:2], None)
    assert driver.relay([cut_short, tombstone]) == {("1", None): [("10", 0, 1)]}
    assert driver.rejects == ["comment_votes: it is not Avro of the registry's schema 2"]


@pytest.mark.parametrize(
    ("number", "fault", "error", "cause"),
    [
        (4, None, BadInput, "PROTOBUF"),
        (5, None, BadInput, "no schema 5"),
        (2, 401, Failure, "refused access"),
    ],
)
def test_a_registry_that_does_not_fit_stops_the_bridge(server, driver, number, fault, error, cause):
    server.fault = fault
    with pytest.raises(error, match=cause):
        driver.relay([("comment_votes", None, framed(number, b"\2\2"))])
