"""A worker under steady votes must log no warning, leak nothing and count right. See docs/monitoring.md."""

import json
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from itertools import count, cycle, product
from pathlib import Path

import click
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests import servers
from tests.integration.site import Site, eventually
from tests.stream.complaints import complaints

THREADS, COMMENTS, VOTERS = 100, 20, 50
# Votes in each step, and its seconds. Every voter has voted on every comment after 50 s.
STEP_VOTES, STEP_SECONDS = 200, 0.1
# Steps between two samples of the worker, each with a read of a page and of the probes.
SAMPLE_STEPS = 10
# Growth after the warm-up that is not yet a leak. Allocators keep some memory, and pools start threads late.
GROWTH_MAX = {"MiB resident": 8, "descriptors": 2, "threads": 2}


def vote(site, worker, seconds, seed):
    """Returns the tallies that must result, and the samples."""
    rng, producer, process = random.Random(seed), site.producer(), psutil.Process(worker.pid)
    ballots = list(product(range(THREADS), range(COMMENTS), range(VOTERS)))
    rng.shuffle(ballots)
    turns, last, samples, start = cycle(ballots), {}, [], time.monotonic()
    for step in count():
        for _ in range(STEP_VOTES):
            thread, comment, voter = (
                f"{kind}{number}" for kind, number in zip("tcv", next(turns), strict=True)
            )
            event = {"thread": thread, "comment": comment, "voter": voter, "vote": rng.choice([1, 1, -1])}
            last[thread, comment, voter] = event["vote"]
            producer.produce(site.topic("votes"), json.dumps(event), thread)
        producer.poll(0)
        if step % SAMPLE_STEPS == 0:
            page = f"/threads/{thread}" if len(last) == len(ballots) else "/threads"
            for path in (page, "/metrics", "/livez", "/readyz"):
                if (answer := worker.get(path))[0] != 200:
                    raise click.ClickException(f"{path} answered {answer}")
            memory = process.memory_info()
            sizes = (memory.rss - memory.shared) / 2**20, process.num_fds(), process.num_threads()
            samples.append(dict(zip(GROWTH_MAX, sizes, strict=True)))
        if time.monotonic() - start > seconds:
            break
        time.sleep(max(start + (step + 1) * STEP_SECONDS - time.monotonic(), 0))
    if producer.flush(60):
        raise click.ClickException("some votes were not delivered")
    cpu = sum(process.cpu_times()[:2])
    click.echo(f"{(step + 1) * STEP_VOTES:,} votes in {seconds:.0f} s, and {cpu:.0f} s of the worker's CPU")
    return Counter((thread, comment, vote) for (thread, comment, _), vote in last.items()), samples


def leaks(samples):
    warm = samples[len(samples) // 3 :]
    quarter = len(warm) // 4
    for name, allowed in GROWTH_MAX.items():
        early, late = (statistics.median(s[name] for s in part) for part in (warm[:quarter], warm[-quarter:]))
        click.echo(f"{name}: {early:.1f} after the warm-up, {late:.1f} at the end")
        if late - early > allowed:
            yield f"{late - early:.1f} more {name}"


def wrong_tallies(site, expected):
    def counted(groups):
        return +Counter(
            {
                (thread, comment, vote): votes
                for (thread, _), rows in groups.items()
                for comment, up, down in rows
                for vote, votes in ((1, up), (-1, down))
            }
        )

    for place, read in (("SQL", site.in_sql), ("the rankings topic", site.in_topic)):
        try:
            eventually(lambda read=read: counted(read()) == expected)
            click.echo(f"every tally is right in {place}")
        except AssertionError:
            yield f"wrong tallies in {place}"


def show_loop_delays(worker):
    buckets = {
        sample.labels["le"]: int(sample.value)
        for family in text_string_to_metric_families(worker.get("/metrics")[1])
        for sample in family.samples
        if sample.name == "betarank_loop_delay_seconds_bucket"
    }
    total = buckets.pop("+Inf")
    over = ", ".join(f"{total - within:,} over {bound} s" for bound, within in buckets.items())
    click.echo(f"the loop's delays, of {total:,}: {over}")


@click.command(help=__doc__)
@click.option("--minutes", type=click.FloatRange(min=3), default=30, show_default=True)
@click.option("--seed", default=0, show_default=True)
def soak(minutes, seed):
    with ExitStack() as stack:
        [broker] = stack.enter_context(servers.kafka_cluster())
        database = f"{stack.enter_context(servers.Postgres()).url}/postgres"
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="betarank-soak-")))
        site = stack.enter_context(Site(broker.address, "soak", folder, database, partitions=12))
        worker = site.worker()
        expected, samples = vote(site, worker, 60 * minutes, seed)
        show_loop_delays(worker)
        faults = [*leaks(samples), *wrong_tallies(site, expected)]
        if status := worker.stop():
            faults.append(f"the worker exited with status {status}")
        faults += complaints(worker)
    click.echo("\n".join(["FAILED", *faults]) if faults else "passed")
    sys.exit(bool(faults))


if __name__ == "__main__":
    soak()
