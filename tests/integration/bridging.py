"""A `betarank bridge` beside a site, fed with change records."""

import re

from betarank.local.child import LOOPBACK, Child
from tests.bridge.records import SETTINGS
from tests.integration.site import BETARANK, PATIENCE_S, Worker
from tests.ports import claim_port


class Bridge(Worker):
    """It is killed, and its log printed, when the site closes."""

    def __init__(self, site, *flags, settings=SETTINGS, data="bridge", **options):
        self.http, self.data = f"{LOOPBACK}:{claim_port()}", site.folder / data
        file = site.folder / f"bridge-{self.http.rpartition(':')[2]}.toml"
        file.write_text(settings.replace("{prefix}", site.prefix))
        usual = ["--brokers", site.brokers, "--prefix", site.prefix, "--partitions", site.partitions]
        command = [BETARANK, "bridge", "--config", file, "--http", self.http, "--data", self.data, *usual]
        Child.__init__(self, list(map(str, [*command, *flags])), file.with_suffix(".log"), **options)
        site.callback(lambda: print(f"--- {file.stem} ---\n{self.output()}"))
        site.callback(self.crash)

    def metric(self, name):
        """The sum of its series."""
        values = re.findall(rf"^betarank_bridge_{name}\b\S* (\S+)$", self.get("/metrics")[1], re.M)
        return sum(map(float, values))

    def last_words(self, status):
        assert self.wait(PATIENCE_S) == status and "Traceback" not in self.output(), self.output()
        return self.output().splitlines()[-1]


def publish(site, records):
    """Write (table, key, value) to the tables' topics, which have the site's number of partitions."""
    for table in {table for table, _, _ in records}:
        site.create_topic(f"site.{table}")
    producer = site.producer()
    for count, (table, key, value) in enumerate(records, 1):
        producer.produce(site.topic(f"site.{table}"), value, key)
        if count % 50_000 == 0:
            producer.flush(PATIENCE_S)
    assert producer.flush(PATIENCE_S) == 0
