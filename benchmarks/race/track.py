"""A prefix and its votes topic, on which several runners can race in turn."""

import functools
import itertools
import json
import uuid
from contextlib import ExitStack, suppress

from confluent_kafka import KafkaError, KafkaException

from benchmarks.race import bulk
from tests import servers
from tests.integration.site import Site, eventually


class Track(ExitStack):
    def __init__(self, options, load):
        super().__init__()
        self.options, self.load = options, load
        self._end = None

    def __enter__(self):
        with ExitStack() as held:
            self.prefix = held.enter_context(servers.fresh_prefix(self.options.brokers))
            self.site = Site(self.options.brokers, self.prefix, None, "unused", self.options.partitions)
            self._producer = self.site.producer({"compression.type": "lz4"})
            self.mark()  # It waits until the new partitions have leaders, which a bulk send does not.
            self.push(held.pop_all())
        return self

    @functools.cached_property
    def tallies(self):
        return self.load.tallies()

    def fill(self):
        """Send the load unless that has been done, and return the mark that follows it."""
        self._end = self._end or self.send_load(self.load)
        return self._end

    def send_load(self, load):
        """Returns the mark that follows it."""
        bulk.send(self.options.brokers, self.site.topic("votes"), load.chunks(), load.mispartitioned)
        return self.mark()

    def send(self, records):
        """Queue (key, value) pairs, as a site's producer does."""
        count = self.options.partitions
        for key, value in records:
            partition = bulk.partition_of(key, count, True) if self.load and self.load.mispartitioned else -1
            while True:
                with suppress(BufferError):
                    self._producer.produce(self.site.topic("votes"), value, key, partition)
                    break
                self._producer.poll(0.01)

    def mark(self):
        """Send a vote on one new thread of each partition, and return those threads."""
        self._producer.list_topics(self.site.topic("votes"))  # It may have more partitions by now.
        threads, name = {}, uuid.uuid4().hex[:8]
        for thread in (f"mark-{name}-{n}" for n in itertools.count()):
            threads[bulk.partition_of(thread.encode(), self.options.partitions)] = thread
            if len(threads) == self.options.partitions:
                break
        self.send(
            (t.encode(), json.dumps({"thread": t, "comment": "c", "vote": 1})) for t in threads.values()
        )
        self._producer.flush()
        return list(threads.values())

    def written(self):
        """The topics that a runner has made."""
        names = self.site.admin.list_topics(timeout=30).topics
        return sorted(name for name in names if self.prefix in name and name != self.site.topic("votes"))

    def clear(self):
        """Delete the last runner's topics and its group, which Kafka refuses until its session is over."""
        if topics := self.written():
            eventually(self._delete_group)
            for deleted in self.site.admin.delete_topics(topics).values():
                deleted.result()
            eventually(lambda: not self.written())

    def _delete_group(self):
        try:
            self.site.admin.delete_consumer_groups([self.prefix])[self.prefix].result()
        except KafkaException as error:
            assert error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND, error
