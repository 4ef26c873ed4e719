"""The decoder, the encoder and the published schemas agree, and a bad record harms no neighbour."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from aiokafka.partitioner import murmur2
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from betarank.columns.texts import Texts
from betarank.events.batch import Batch, Kind
from betarank.events.decode import decode
from betarank.events.encode import encode
from betarank.events.partitioner import partitions_of
from betarank.events.schemas import schemas
from tests.events.bad_records import BAD_RECORDS, GOOD, with_field
from tests.reference_threads import random_events
from tests.state.driver import Driver

SCHEMAS = Path(__file__).parents[2] / "schemas"


def validator(name):
    return Draft202012Validator(json.loads((SCHEMAS / name).read_text()))


def outcomes(values):
    """For each value, its reason or its event written again."""
    batch, rejects = decode(Texts.of_bytes(values))
    usable = batch.kind != Kind.SKIP
    assert [reject.index for reject in rejects] == np.flatnonzero(~usable).tolist()
    events, reasons = iter(encode(batch)), (reject.reason for reject in rejects)
    return [json.loads(next(events)) if ok else next(reasons) for ok in usable]


def test_the_published_schemas_are_those_of_the_code():
    for name, schema in schemas().items():
        Draft202012Validator.check_schema(schema)
        assert json.loads((SCHEMAS / name).read_text()) == schema


ODD_VALUES = [
    None,
    True,
    False,
    0,
    1,
    -1,
    2,
    10**12,
    10**12 + 1,
    2**63 - 1,
    2**63,
    -(2**63),
    -(2**63) - 1,
    0.5,
]
ODD_VALUES += ["", "1", "x" * 256, "x" * 257, "a\n", "\x7f", "\x85", "\xa0", [], {}]
ODD_VALUES += ["vote", "counts", "comment", "thread", "erase", "visible", "closed", "deleted", "retract"]
ODD_VALUES += ["voter", "hidden", "banned", "active"]
FIELDS = ["other", *Batch._fields[1:-1], "type"]


def test_the_decoder_takes_exactly_what_the_schema_allows():
    rng, events = random.Random(1), []
    for event in random_events(rng, 3000, ending=0.1, erasing=0.1, undoing=0.2):
        field = rng.choice(list(event) if rng.random() < 0.6 else FIELDS)
        events.append(event | {field: rng.choice(ODD_VALUES)})
        if rng.random() < 0.1 or (field == "created" and isinstance(events[-1][field], str)):
            del events[-1][field]  # The validator doesn't check the form of a time.
    taken = [isinstance(outcome, dict) for outcome in outcomes([json.dumps(e).encode() for e in events])]
    schema = validator("event.schema.json")
    assert [e for e, ok in zip(events, taken, strict=True) if ok != schema.is_valid(e)] == []
    assert 500 < sum(taken) < 2500


def test_rankings_follow_their_schema():
    driver = Driver(list(random_events(random.Random(1), 500, ending=0)))
    rankings = [json.loads(value) for _, value, _ in driver.checkpoint().rankings]
    assert len(rankings) > 10
    assert all(map(validator("ranking.schema.json").is_valid, rankings))


def test_encoding_keeps_every_field():
    events = list(random_events(random.Random(2), 2000, ending=0.1, erasing=0.1, undoing=0.2))
    events = [event for event in events if not isinstance(event.get("created"), str)]
    given_fields = [{k: v for k, v in event.items() if v is not None or k == "parent"} for event in events]
    assert outcomes([json.dumps(event).encode() for event in events]) == given_fields


@pytest.mark.parametrize(
    "time", ["1970-01-01T00:00:01.5Z", "1970-01-01 01:00:01.500999+01", "19700101t000001,5z"]
)
def test_an_iso_time_becomes_its_milliseconds(time):
    event = {"type": "comment", "thread": "t", "comment": "c"}
    assert outcomes([json.dumps(event | {"created": time}).encode()]) == [event | {"created": 1500}]


def test_an_integer_id_is_its_decimal_string_and_unknown_fields_are_ignored():
    value = b' {"thread": 7, "comment": -123456789012345678901234567890, "vote": 1, "status": 5, "up": []}\n'
    assert outcomes([value]) == [{"thread": "7", "comment": "-123456789012345678901234567890", "vote": 1}]


@pytest.mark.parametrize(("value", "reason"), BAD_RECORDS, ids=range(len(BAD_RECORDS)))
def test_a_bad_record_gets_its_reason_and_spares_its_neighbours(value, reason):
    assert outcomes([GOOD, value or b"", GOOD]) == [json.loads(GOOD), reason, json.loads(GOOD)]


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"type": "like"}, "`type` must be vote, counts, comment, thread, erase or voter, not 'like'"),
        (
            {"type": "comment", "status": "closed"},
            "`status` must be visible, hidden or deleted, not 'closed'",
        ),
        (
            {"type": "thread", "status": " - at `$.x`"},
            "`status` must be visible, hidden, closed or deleted, not ' - at `$.x`'",
        ),
        ({"type": "erase", "mode": "x" * 999}, "`mode` must be retract or anonymise, not 'xxx"),
    ],
)
def test_a_wrong_word_gets_the_list_of_right_ones(event, message):
    _, (reject,) = decode(Texts.of([json.dumps(event)]))
    assert reject.message.startswith(message) and len(reject.message) <= 200


def test_a_number_may_have_any_length_where_it_is_ignored_and_256_digits_as_an_id():
    values = [
        with_field(b'"%s":%s' % (field, b"9" * n)) for field in (b"x", b"voter") for n in (256, 257, 4000)
    ]
    good = json.loads(GOOD)
    assert outcomes(values) == [good, good, good, good | {"voter": "9" * 256}, "bad-id", "bad-id"]


def test_nesting_is_limited_at_200_levels_and_brackets_in_strings_do_not_count():
    nested = [with_field(b'"x":' + b"[" * depth + b"]" * depth) for depth in (199, 200)]
    quoted = with_field(b'"x":' + json.dumps(["\\", '"' + "[{" * 300]).encode())
    assert outcomes([*nested, quoted]) == [json.loads(GOOD), "bad-json", json.loads(GOOD)]


def test_half_an_object_in_each_of_two_values_does_not_make_up_for_two_in_one():
    halves = [b'{"x": {}', b', "thread": "t", "comment": "c", "vote": 1}', GOOD + GOOD]
    assert outcomes(halves) == ["bad-json"] * 3


@settings(max_examples=300)
@given(st.randoms(use_true_random=True))
def test_mangled_records_are_judged_alike_alone_and_together(rng):
    pieces = [
        b"{",
        b"}",
        b'"',
        b"\\",
        b"\n",
        b",",
        b"[",
        b"\xff",
        b"\0",
        b"9" * 30,
        b"\\ud800",
        b"null",
        GOOD,
        b"",
    ]
    values = []
    for event in random_events(rng, 4):
        value = rng.choice([GOOD, json.dumps(event).encode()])
        at = rng.randrange(len(value) + 1)
        values.append(value[:at] + rng.choice(pieces) + value[at + rng.randrange(3) :])
    assert outcomes(values) == [outcomes([value])[0] for value in values]


@given(st.lists(st.text(max_size=20), min_size=1), st.integers(1, 100))
def test_a_thread_goes_where_javas_partitioner_sends_it(threads, count):
    expected = [(murmur2(thread.encode()) & 0x7FFFFFFF) % count for thread in threads]
    assert partitions_of(Texts.of(threads), count).tolist() == expected
