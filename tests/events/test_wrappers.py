"""A change record in the votes topic is rejected by name, under the reasons that there have always been."""

import json

import pytest

from betarank.columns.texts import Texts
from betarank.events.decode import MESSAGE_CHARACTERS_MAX, decode
from tests.events.bad_records import BAD_RECORDS, GOOD, with_field

ROW = json.loads(GOOD)
CHANGE = {"before": None, "after": ROW, "source": {"connector": "postgresql"}, "op": "c"}


@pytest.mark.parametrize(
    ("value", "reason", "wrapper"),
    [
        ({"schema": {"type": "struct"}, "payload": ROW}, "bad-field", "`schema`/`payload`"),
        ({"schema": None, "payload": CHANGE}, "bad-field", "`schema`/`payload`"),
        ({"schema": {"doc": "x" * 20_000}, "payload": CHANGE}, "too-large", "`schema`/`payload`"),
        (CHANGE, "bad-field", "`before`/`after`"),
        ({"before": ROW, "op": "d"}, "bad-field", "`before`/`after`"),
        ({"comment_id": 1, "score": 1, "__deleted": "true"}, "bad-field", "`__deleted`"),
        (b"\0\0\0\0\7" + GOOD, "bad-json", "registry's five-byte"),
        (b"\0\0\0\1\xf4\2t\2c\2", "bad-json", "registry's five-byte"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_reject_names_the_wrapper_and_the_bridge(value, reason, wrapper):
    value = json.dumps(value).encode() if isinstance(value, dict) else value
    _, [reject] = decode(Texts.of_bytes([GOOD, value, GOOD]))
    assert (reject.index, reject.reason) == (1, reason) and len(reject.message) <= MESSAGE_CHARACTERS_MAX
    assert wrapper in reject.message and "`betarank bridge`" in reject.message


def test_other_faults_keep_their_message_and_an_event_may_have_such_fields():
    others = [value for value, _ in BAD_RECORDS if value]
    others += [b"\0", GOOD.decode().encode("utf-16-be"), b'{"payload": 1}', b'{"after": 1}']
    _, rejects = decode(Texts.of_bytes([*others, with_field(b'"schema":1,"payload":2,"before":0,"after":1')]))
    assert len(rejects) == len(others) and not any("bridge" in reject.message for reject in rejects)
