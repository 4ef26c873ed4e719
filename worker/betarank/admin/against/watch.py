"""One look at every comment on both sides, and then more at those that differed, until time is up."""

import asyncio
import logging
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing, contextmanager

from betarank.admin.against.our_rows import OurRows
from betarank.admin.against.site_rows import SiteRows
from betarank.admin.against.suspects import Suspects, temporary_suspects
from betarank.admin.against.verdicts import History, Verdict, judge
from betarank.admin.against.workers import Behind, Workers
from betarank.admin.kafka_access import kafka_faults
from betarank.admin.status.probes import CachingCluster
from betarank.errors import Failure
from betarank.settings import Settings
from betarank.store.database import Unavailable
from betarank.store.queries import Reader as SqlReader

log = logging.getLogger(__name__)

# The share of the wait that a change may take from the site's database to Kafka, which we can't observe.
FEED_SHARE = 1 / 3
# Looks that are spread over the wait, if they are quick. Each runs a query on the site's database.
_LOOKS = 20
# Looks that are taken however long each lasts, so that a vote that came and went is not taken for a fault.
_LOOKS_MIN = 3
# Suspects that are asked for by their ids. Their list then has under a megabyte.
_NARROWED_MAX = 20_000


class Watch:
    def __init__(self, site: SiteRows, ours: OurRows, suspects: Suspects, partial: bool) -> None:
        """Takes the first look."""
        self._site, self._ours, self.suspects = site, ours, suspects
        self.first = suspects.find(ours.all(), site.all(), votes_only=not site.has_parents, partial=partial)
        self._site_read_at = [time.monotonic()]
        self._window_starts: list[int | None] = [None]
        self.trouble: str | None = None
        """Set if a delay could explain what was seen. Then nothing is called a difference."""
        self.feed_is_silent = False
        """Whether no record reached the votes topic during the watch."""

    def run(self, runner: asyncio.Runner, workers: Workers, seconds: float) -> None:
        """Look at the suspects again and again for this long, or until all of them agree."""
        start, feed_seconds = self._site_read_at[0], seconds * FEED_SHARE
        next_look = start + seconds / _LOOKS
        while not self._all_agree() and (
            time.monotonic() < start + seconds
            or len(self._window_starts) < _LOOKS_MIN
            or self._window_starts[-1] is None
        ):
            time.sleep(max(next_look - time.monotonic(), 0))
            now = time.monotonic()
            next_look = now + seconds / _LOOKS
            # Kafka should by now have every change that the first `arrived` readings of the site saw. Once
            # those are in SQL too, this look can be judged against the readings from there on.
            if arrived := bisect_right(self._site_read_at, now - feed_seconds):
                try:
                    runner.run(workers.catch_up(max(start + seconds, now + feed_seconds)))
                except Behind as behind:
                    self.trouble = f"{behind}: see `betarank status`"
                    return
            self._look_again()
            self._site_read_at.append(time.monotonic())
            self._window_starts.append(arrived - 1 if arrived else None)
        self.feed_is_silent = len(workers.votes_ends) == 1
        if any(verdict is Verdict.AGREES_LATE for verdict, _ in self._verdicts()):
            self.trouble = (
                f"some of the site's changes took over {feed_seconds:.3g} s to arrive: try again when "
                "what sends them has caught up, or give a longer --wait"
            )

    def unsettled(self) -> Iterator[tuple[Verdict, History]]:
        """The suspects that differ or are undecided."""
        for verdict, history in self._verdicts():
            if verdict in (Verdict.DIFFERS, Verdict.UNDECIDED):
                yield Verdict.UNDECIDED if self.trouble else verdict, history

    def _all_agree(self) -> bool:
        return not any(self.unsettled())

    def _verdicts(self) -> Iterator[tuple[Verdict, History]]:
        for history in self.suspects:
            yield judge(history, self._window_starts, votes_only=not self._site.has_parents), history

    def _look_again(self) -> None:
        if self.first.suspects > _NARROWED_MAX:
            self.suspects.look_again(self._ours.all(), self._site.all())
        else:
            ids = [(history.thread, history.comment) for history in self.suspects]
            self.suspects.look_again(self._ours.at_least(ids), self._site.at_least({id for _, id in ids}))


@contextmanager
def watched(settings: Settings, site: SiteRows, seconds: float, *, partial: bool) -> Iterator[Watch]:
    """Run a watch to its end, and give it. Its suspects can be read until the block ends."""
    with temporary_suspects() as suspects:
        with (
            closing(SqlReader(settings.database_url)) as sql,
            asyncio.Runner() as runner,
            kafka_faults("Try again"),
        ):
            try:
                workers = runner.run(Workers.find(CachingCluster(settings), sql))
                watch = Watch(
                    site, OurRows(sql, workers.layout.partitions, site.has_parents), suspects, partial
                )
                if count := watch.first.suspects:
                    log.info(
                        "%d comments are unlike the site's just now: watching them for %g s", count, seconds
                    )
                watch.run(runner, workers, seconds)
            except Unavailable as error:
                raise Failure(f"cannot use {error}") from None
        yield watch
