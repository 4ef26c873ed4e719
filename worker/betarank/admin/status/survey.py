"""One look at the workers' group, the last checkpoints, the topics' ends and SQL, in that order."""

import asyncio
import time
from collections import Counter
from contextlib import closing, suppress

from betarank.admin.bridge_lag import unread_by_bridge
from betarank.admin.status.lag import Lag
from betarank.admin.status.probes import LOOK_SECONDS, CachingCluster, looking_at
from betarank.admin.status.report import Backlog, Figures, Findings, Partition, Report, Worker
from betarank.admin.status.sql_delay import measure_delay, read_marks
from betarank.errors import Failure
from betarank.kafka.cluster import Cluster, Topic
from betarank.kafka.errors import Transient
from betarank.kafka.members import Member, group_members
from betarank.kafka.offsets import spans
from betarank.settings import Settings
from betarank.state.head import Head
from betarank.store.queries import Reader as SqlReader
from betarank.stream.layout import last_heads
from betarank.stream.position import Position

# Seconds to wait for the end of a rebalance, or for a coordinator, and between two looks meanwhile.
_SETTLING_SECONDS, _POLL_SECONDS = 3, 0.1


def survey(settings: Settings) -> Report:
    with closing(SqlReader(settings.database_url)) as sql:
        is_checked = settings.database or not sql.file_is_missing
        return asyncio.run(_Survey(CachingCluster(settings), sql if is_checked else None).report())


class _Survey:
    def __init__(self, cluster: Cluster, sql: SqlReader | None) -> None:
        self._cluster, self._sql, self._prefix = cluster, sql, cluster.settings.prefix
        self._problems = Findings()
        self._workers: list[Worker] | None = None
        self._changelog: Topic | None = None
        self._heads: dict[int, Head] = {}
        self._positions: dict[int, Position] = {}
        self._partitions: list[Partition] = []
        self._bridge: dict[str, int] | None = None

    async def report(self) -> Report:
        try:
            await self._cluster.greet()
        except Failure as error:
            self._problems.add(str(error))
        else:
            await self._find_workers()
            async with looking_at("the state", self._problems, seconds=None):  # Each step has its limit.
                await self._read_state()
            self._give_roles()
        await asyncio.gather(self._measure_lag(), self._measure_sql(), self._measure_bridge())
        problems, background = self._problems.sentences(), Findings()
        for partition in self._partitions:
            for work in partition.background:
                background.add(work, partition.partition)
        return Report(
            ok=not problems,
            problems=problems,
            background=background.sentences(),
            database=self._sql.name if self._sql else None,
            bridge=self._bridge,
            total=_total(self._partitions),
            workers=self._workers,
            partitions=self._partitions,
        )

    async def _find_workers(self) -> None:
        async with looking_at("the workers", self._problems):
            deadline = time.monotonic() + _SETTLING_SECONDS
            while True:
                is_last = time.monotonic() > deadline
                try:
                    members = await group_members(self._cluster, self._prefix)
                    if is_last or all(member.partitions is not None for member in members):
                        break
                except Transient:
                    if is_last:
                        raise
                await asyncio.sleep(_POLL_SECONDS)
            self._workers = sorted(map(self._worker, members), key=lambda worker: (worker.host, worker.id))
            if not members:
                self._problems.add("no worker is running")

    def _worker(self, member: Member) -> Worker:
        """Faust assigns a standby its partitions of the changelog, and only the owner those of the votes."""
        if member.partitions is None:
            return Worker(member.id, member.host, None, None)
        active, held = (
            set(member.partitions.get(f"{self._prefix}.{role}", ())) for role in ("votes", "changelog")
        )
        return Worker(member.id, member.host, sorted(active), sorted(held - active))

    async def _read_state(self) -> None:
        name = f"{self._prefix}.changelog"
        if not (changelog := (await self._cluster.describe([name])).get(name)):
            raise Failure(f"{name} does not exist. Check --prefix, and that a worker has run")
        # Read the offsets before the heads. Then a partition that was empty and has no head has not begun.
        held, heads = await spans(self._cluster, changelog), await last_heads(self._cluster, changelog)
        positions = {number: at for number, head in heads.items() if (at := Position.of(head, number))}
        count = next((position.partitions for position in positions.values()), len(changelog.leaders))
        self._changelog = changelog
        self._partitions = [Partition(partition=number) for number in range(count)]
        for number, partition in enumerate(self._partitions):
            if number in heads:
                _fill_in(partition, heads[number], positions.get(number))
        if advice := next((head.moving.advice for head in heads.values() if head.moving), None):
            self._problems.add(advice)  # Positions and marks mean nothing until the move is finished.
            return
        for number in range(count):
            if number in positions:
                self._heads[number], self._positions[number] = heads[number], positions[number]
            elif number in held and not held[number].stable:
                self._problems.add("no worker has committed a first checkpoint", number)
                self._positions[number] = Position(count, count)
            else:
                self._problems.add(f"cannot read the last checkpoint in {name}", number)

    def _give_roles(self) -> None:
        if any(worker.active is None for worker in self._workers or ()):
            self._problems.add("the workers' group is rebalancing, so Kafka doesn't say who owns what")
            return
        for worker in self._workers or ():
            active, standby = set(worker.active or ()), set(worker.standby or ())
            for partition in self._partitions:
                if partition.partition in active:
                    partition.owner = worker.id
                elif partition.partition in standby:
                    partition.standbys.append(worker.id)
        if self._workers and (ownerless := [each.partition for each in self._partitions if not each.owner]):
            self._problems.add("no worker is the owner", *ownerless)

    async def _measure_lag(self) -> None:
        if self._changelog:
            lag = Lag(self._cluster, self._changelog, self._problems)
            await lag.measure(self._positions, self._partitions)

    async def _measure_bridge(self) -> None:
        """It is only shown, and is never a problem: the group outlives a bridge that was retired."""
        if self._changelog:
            with suppress(Failure, Transient, TimeoutError):
                async with asyncio.timeout(LOOK_SECONDS):
                    unread = await unread_by_bridge(self._cluster)
                self._bridge = {name: sum(map(len, each)) for name, each in unread.items()} or None

    async def _measure_sql(self) -> None:
        marks = await read_marks(self._sql, self._prefix, self._heads, self._problems) if self._sql else None
        if marks is not None and self._changelog:
            await measure_delay(
                self._cluster, self._changelog, self._heads, marks, self._partitions, self._problems
            )


def _fill_in(partition: Partition, head: Head, position: Position | None) -> None:
    partition.checkpoint, partition.rejects, partition.drops = head.checkpoint, head.rejects, head.drops
    if not head.migration:
        partition.comments, partition.voter_records = head.comments, head.voter_records
        partition.erased_voters = head.erasures
        partition.store_bytes = position.store_bytes if position else 0
    work = {
        "stored format 1 is not yet converted": head.migration,
        "applying erasures and bans": head.sweep_from,
        "publishing all rankings again": head.republish_from,
        "being restored" if head.moving and head.moving.backup else "being resized": head.moving,
    }
    partition.background = [name for name, state in work.items() if state is not None]


def _total(partitions: list[Partition]) -> Figures:
    def known(field: str) -> list[int]:
        return [value for partition in partitions if (value := getattr(partition, field)) is not None]

    def sum_of(field: str) -> int | None:
        return sum(values) if (values := known(field)) else None

    def by_reason(field: str) -> dict[str, int]:
        return dict(sum((Counter(getattr(each, field)) for each in partitions), Counter[str]()).most_common())

    return Figures(
        votes=Backlog.total(partition.votes for partition in partitions),
        forwarded=Backlog.total(partition.forwarded for partition in partitions),
        sql_delay_seconds=max(known("sql_delay_seconds"), default=None),
        comments=sum_of("comments"),
        voter_records=sum_of("voter_records"),
        erased_voters=max(known("erased_voters"), default=None),  # Every partition holds them all.
        store_bytes=sum_of("store_bytes"),
        rejects=by_reason("rejects"),
        drops=by_reason("drops"),
    )
