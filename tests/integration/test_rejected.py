"""`betarank rejected`, on what real workers have refused."""

import json
from datetime import UTC, datetime

from confluent_kafka import Producer

from tests.cli.running import betarank
from tests.integration.floods import send_batches
from tests.integration.operating import HOME, open_transaction, says
from tests.integration.site import PATIENCE_S, eventually

WORDY = b'{"thread": "t", "comment": "a", "vote": "up"}'
HOSTILE = '{"thread": "t", "comment": "\x1b[2J\u202e\x9b\nbad-id  9", "vote": 1}'.encode()
# Two hours ago, in seconds since 1970.
START = int(datetime.now(UTC).timestamp()) - 7200


def run(site, *arguments, status=0):
    done = betarank(*arguments, "--brokers", site.brokers, "--prefix", site.prefix)
    assert done.exit_code == status, done.stderr
    return done


def counts(site, *flags):
    summaries = json.loads(run(site, "rejected", "--format=json", *flags).stdout)
    return {each["reason"]: each["count"] for each in summaries}


def test_what_is_given_back_counts_once_when_mended_and_sent(site):
    site.worker()
    pretty = json.dumps(json.loads(WORDY) | {"comment": "b  é"}, indent="\t", ensure_ascii=False).encode()
    latin = '{"thread": "t", "comment": "é", "vote": 1}'.encode("latin-1")
    values = [WORDY, WORDY, pretty.replace(b"\n", b"\r\n"), latin, None, b" \n", b"x" * 960_000, HOSTILE]
    site.send(values, partition=HOME)
    site.send([WORDY], partition=HOME, key="k" * 40_000)  # Its key is cut, and its value is not.
    send_batches(site, [0], [bytes(2**20)] * 33)
    eventually(lambda: len(site.rejected()) == 10)

    # As after a restore: all of them again, on another partition.
    producer = Producer(site.client)
    for record in site.records("rejected"):
        again = {"headers": record.headers(), "partition": 1 - record.partition()}
        producer.produce(site.topic("rejected"), record.value(), **again)
    assert not producer.flush(PATIENCE_S)
    expected = {"bad-field": 4, "bad-json": 3, "no-value": 1, "too-large": 1, "batch-too-large": 1}
    assert counts(site) == expected

    table = run(site, "rejected").stdout
    says(table, f"partition {HOME}, offset 1: ", WORDY.decode(), r"\u001b[2J\u202e\u009b\nbad-id", "xx…")
    given = run(site, "rejected", "--format=jsonl")
    assert (table + given.stdout).replace("\n", "").isprintable()
    votes = site.topic("votes")
    says(given.stderr, f"2 records, first {votes}[1] at offset 4: left out, as the value is null or blank")
    says(given.stderr, "offset 6: left out, as the rejected topic has only the start", "offset 3: not UTF-8")
    says(given.stderr, f"{votes}[0] at offset 0: left out, as the value is a whole compressed batch")

    lines = given.stdout.splitlines(keepends=True)
    assert len(lines) == 6 and json.loads(lines[2]) == json.loads(pretty)
    assert json.loads(lines.pop(4)) == json.loads(HOSTILE, strict=False)
    (file := site.folder / "mend.jsonl").write_text(mended := "".join(lines).replace('"up"', "1"))
    says(run(site, "send", file, status=2).stderr, "line 4")
    file.write_text(mended.replace(r"\xe9", "é"))
    run(site, "send", file)
    site.settles_on({("t", None): [("a", 3, 0), ("b  é", 1, 0), ("é", 1, 0)]})


def forge(producer, site, offset, second, value, reason="bad-field"):
    """A rejected record of the votes topic's partition 0, whose own headers look like ours."""
    why = {"reason": reason, "message": "wrong", "partition": "0", "offset": str(offset)}
    headers = [("betarank.offset", "7"), ("own", None), *((f"betarank.{k}", v) for k, v in why.items())]
    where = {"partition": (offset + second) % 3, "timestamp": 1000 * (START + second)}
    producer.produce(site.topic("rejected"), value, headers=headers, **where)


def at(second):
    return datetime.fromtimestamp(START + second, UTC).isoformat()


def test_filters_repeats_and_transactions_in_a_flood(site):
    says(run(site, "rejected", status=1).stderr, "does not exist", "--prefix")
    site.partitions = 3
    site.create_topic("rejected")
    says(run(site, "rejected").stdout, "holds no record")
    with open_transaction(site, "rejected"):
        pass
    producer, flood = Producer(site.client), 20_000  # More than a block, so that repeats lie across two.
    for second in (0, 3601, 3602):
        for offset in reversed(range(flood)):
            forge(producer, site, offset, second, b'{"n": %d}' % offset)
    forge(producer, site, 5, 3601, b"another value at that place", "bad-json")
    producer.produce(site.topic("rejected"), b"a stranger's")
    assert not producer.flush(PATIENCE_S)

    with open_transaction(site, "rejected"):
        given = run(site, "rejected", "--format=jsonl", "--reason=bad-field", "--reason=bad-id")
    assert given.stdout.splitlines() == [f'{{"n": {offset}}}' for offset in range(flood)]
    says(given.stderr, "left out 1 of the records")
    assert counts(site, "--since=90m") == {"bad-json": 1}
    [summary] = json.loads(
        run(site, "rejected", "--format=json", "--since", at(0), "--until", at(3601)).stdout
    )
    assert (summary["count"], datetime.fromisoformat(summary["last"]).isoformat()) == (flood, at(0))
    assert [example["offset"] for example in summary["examples"]] == [flood - 1, flood - 2, flood - 3]
    says(run(site, "rejected", "--since=2027-01-31T12:00", status=2).stderr, "--since must be a time with")
