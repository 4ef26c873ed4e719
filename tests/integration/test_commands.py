"""`send`, `ban`, `erase` and `show` against real Kafka and a real worker."""

import json
import subprocess

from betarank.files.lines import BLOCK_CHARACTERS
from tests.cli.running import betarank, rows_of
from tests.integration.site import BETARANK, eventually


def kafka(site):
    return ["--brokers", site.brokers, "--prefix", site.prefix]


def send_from_a_pipe(site, text, *flags):
    command = [BETARANK, "send", "-", *kafka(site), *flags]
    return subprocess.run(command, input=text, capture_output=True, text=True)


def test_nothing_is_sent_from_a_file_whose_last_line_is_bad(sqlite_site):
    good = 2 * BLOCK_CHARACTERS // len("t,a,1\n")
    run = send_from_a_pipe(sqlite_site, "thread,comment,vote\n" + "t,a,1\n" * good + "t,a,2\n")
    assert run.returncode == 2 and f"standard input, line {good + 2}: `vote` must be" in run.stderr
    assert sqlite_site.records("votes") == []


def test_send_assumes_no_thread_for_a_pipe_and_no_time_zone(sqlite_site):
    text = "comment,voter,vote,version\na,u,1,1970-01-01 01:00:02\n"
    assert "give --thread" in send_from_a_pipe(sqlite_site, text).stderr
    assert "has no time zone" in send_from_a_pipe(sqlite_site, text, "--thread=t").stderr
    assert send_from_a_pipe(sqlite_site, text, "--thread=t", "--zone=Europe/Berlin").returncode == 0
    assert [(record.key(), json.loads(record.value())) for record in sqlite_site.records("votes")] == [
        (b"t", {"thread": "t", "comment": "a", "voter": "u", "vote": 1, "version": 2000})
    ]


def test_what_is_sent_is_shown_as_rank_has_it_until_a_voter_is_erased(sqlite_site, tmp_path):
    site, path = sqlite_site, tmp_path / "t.csv"
    path.write_text("comment,parent,voter,vote\na,,u,1\na,,v,1\n=b,,v,1\nr,a,u,-1\ns,a,v,0\n")
    assert betarank("send", path, *kafka(site), "--partitions", site.partitions).stdout.startswith("Sent 7 ")
    site.worker()
    show, ranked = ["show", "t", "--database", site.database], rows_of("rank", path)

    def shows(rows):
        assert rows_of(*show) == rows

    eventually(lambda: shows(ranked))
    assert rows_of(*show, "--limit=1") == [ranked[0], ranked[2]]
    assert rows_of(*show, "--parent=a") == ranked[2:]
    assert rows_of(*show, "--parent=", "--limit=1") == ranked[:1]
    unknown = betarank("show", "other", "--database", site.database)
    assert unknown.exit_code == 1 and "no thread 'other'" in unknown.stderr

    assert betarank("erase", "u", "--mode=retract", *kafka(site)).exit_code == 0
    path.write_text("comment,parent,up,down\na,,1,0\n=b,,1,0\nr,a,0,0\ns,a,0,0\n")
    eventually(lambda: shows(rows_of("rank", path)))


def test_a_ban_reaches_every_partition_and_can_be_undone(sqlite_site, tmp_path):
    site, threads = sqlite_site, [f"t{number}" for number in range(8)]
    site.worker()

    def settles_on(up):
        site.settles_on({(thread, None): [("c", up, 0)] for thread in threads})

    site.send([{"thread": t, "comment": "c", "vote": 1, "voter": name} for t in threads for name in "uvw"])
    (path := tmp_path / "ids.csv").write_text("voter\nv\nnobody\n")
    assert betarank("ban", "u", "--file", path, *kafka(site)).stdout.startswith("Sent 3 voters as banned")
    settles_on(1)
    site.send([{"type": "thread", "thread": (hidden := threads.pop()), "status": "hidden"}])
    assert betarank("unban", "u", *kafka(site)).exit_code == 0
    settles_on(2)
    assert betarank("verify", *kafka(site), "--database", site.database).exit_code == 0
    site.send([{"type": "thread", "thread": hidden, "status": "visible"}])
    threads.append(hidden)
    settles_on(2)
