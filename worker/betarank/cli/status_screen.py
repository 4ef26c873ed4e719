"""The report of `betarank status` in one screen, however many partitions and workers there are."""

from collections.abc import Iterator

from rich.filesize import decimal

from betarank.admin.status.report import Backlog, Partition, Report, Worker, runs
from betarank.cli.output import write, write_texts
from betarank.cli.terminal import printable

# Workers and partitions that get a line each. With the rest, that fits 24 lines.
_WORKERS_SHOWN, _PARTITIONS_SHOWN = 4, 5
# Characters from the end of a member's id, which is a random UUID.
_ID_CHARACTERS = 6
_UNKNOWN = "unknown"


def write_screen(report: Report) -> None:
    count = len(report.problems)
    verdict = "OK" if report.ok else f"NOT OK: {count} problem{'s' * (count > 1)}"
    lines = [verdict, *(f"  - {problem}" for problem in report.problems), ""]
    lines += [f"{label:12}{text}" for label, text in _summary(report)]
    write_texts([printable("\n".join(lines)), "\n"])
    if report.partitions:
        worst = sorted(report.partitions, key=_trouble, reverse=True)[:_PARTITIONS_SHOWN]
        are_all = len(worst) == len(report.partitions)
        write_texts(["\n" if are_all else f"\nThe {len(worst)} partitions furthest behind:\n"])
        rows = list(map(_row, worst))
        write([{column: [row[column] for row in rows] for column in rows[0]}], "table")


def _summary(report: Report) -> Iterator[tuple[str, str]]:
    total, workers, partitions = report.total, report.workers, report.partitions
    if workers:
        shown = workers[: _WORKERS_SHOWN - (len(workers) > _WORKERS_SHOWN)]
        yield from (("" if at else "Workers", _worker(worker)) for at, worker in enumerate(shown))
        if others := len(workers) - len(shown):
            yield "", f"and {others:,} more"
    else:
        yield "Workers", _UNKNOWN if workers is None else "none"
    if partitions:
        yield "Partitions", _roles(partitions, workers)
    if report.bridge:
        behind = [f"{count:,} unread in {name}" for name, count in report.bridge.items() if count]
        yield "Bridge", ", ".join(behind) or "none unread"
    yield "Votes", _backlog(total.votes)
    yield "Forwarded", _backlog(total.forwarded)
    if report.database:
        delay = total.sql_delay_seconds
        state = _UNKNOWN if delay is None else f"{_duration(delay)} behind" if delay else "up to date"
        yield "SQL", f"{state}, at {report.database}"
    else:
        yield "SQL", "not checked: give --database"
    if total.comments is not None:
        counts = f"{total.comments:,} comments, {total.voter_records:,} voters' votes"
        size = decimal(total.store_bytes or 0)
        yield "State", f"{counts}, {total.erased_voters:,} erased voters; {size} on the owners' disks"
        for label, by_reason in (("Rejected", total.rejects), ("Dropped", total.drops)):
            yield label, ", ".join(f"{count:,} {reason}" for reason, count in by_reason.items()) or "none"
    yield from (("" if at else "Background", work) for at, work in enumerate(report.background))


def _worker(worker: Worker) -> str:
    name = f"{worker.id[-_ID_CHARACTERS:]} at {worker.host}"
    if worker.active is None:
        return f"{name}, rebalancing"
    return f"{name} owns {runs(worker.active) or 'none'}; standby for {runs(worker.standby or ()) or 'none'}"


def _roles(partitions: list[Partition], workers: list[Worker] | None) -> str:
    if workers is None or any(worker.active is None for worker in workers):
        return f"{len(partitions):,}"
    owned = sum(bool(partition.owner) for partition in partitions)
    warm = sum(bool(partition.standbys) for partition in partitions)
    return f"{len(partitions):,}: {owned:,} with an owner, {warm:,} with a standby"


def _backlog(backlog: Backlog | None) -> str:
    if not backlog or not backlog.records:
        return "none unread" if backlog else _UNKNOWN
    return f"{backlog.records:,} unread, the oldest for {_duration(backlog.seconds)}"


def _trouble(partition: Partition) -> tuple[bool, float, int]:
    """A key to sort partitions by: one that can't be seen or has no owner is worst, then the most delayed."""
    backlog = Backlog.total([partition.votes, partition.forwarded]) or Backlog()
    seconds = max(backlog.seconds or 0, partition.sql_delay_seconds or 0)
    return not (partition.owner and partition.votes), seconds, backlog.records


def _row(partition: Partition) -> dict[str, str]:
    votes, forwarded = partition.votes, partition.forwarded
    return {
        "partition": str(partition.partition),
        "owner": (partition.owner or "-")[-_ID_CHARACTERS:],
        "standbys": str(len(partition.standbys)),
        "unread": f"{votes.records:,}" if votes else "?",
        "oldest": _duration(votes.seconds if votes else None),
        "forwarded": f"{forwarded.records:,}" if forwarded else "?",
        "SQL delay": _duration(partition.sql_delay_seconds),
        "comments": "?" if partition.comments is None else f"{partition.comments:,}",
    }


def _duration(seconds: float | None) -> str:
    """
    >>> [_duration(seconds) for seconds in (0, 0.25, 119, 600, 10**6)]
    ['0 s', '0.2 s', '119 s', '10 min', '12 days']
    """
    if seconds is None:
        return "?"
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{round(seconds, 1 if seconds < 10 else 0):g} s"
