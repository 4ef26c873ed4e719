"""`betarank restore`."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path

import click

from betarank.cli.options import KAFKA, LOGS, parse_flag, with_settings
from betarank.cli.progress import showing_progress
from betarank.settings import Settings


@click.command()
@with_settings(*KAFKA, "partitions", "replicas", "memory", *LOGS, own_flags=["partitions"])
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--partitions", "setting_partitions", metavar="N", help="Of the state.  [default: as in FILE]")
@click.option(
    "--from",
    "start",
    metavar="start|end|TIME",
    help="Where the votes that FILE lacks begin, in a votes topic that is not the one it read.",
)
def restore(settings: Settings, file: Path, start: str | None) -> None:
    """Write the backup FILE into a prefix that has no state. Workers then go on from there. If it is cut
    short, run it again.
    """
    from betarank.admin.backup_file import Backup
    from betarank.admin.resources import resources
    from betarank.admin.restore import restore as write_state

    where = None if start is None else parse_flag("resume_from", start, "--from")
    with file.open("rb") as opened:
        with showing_progress("Checking") as progress:
            backup = Backup(opened, progress)
        with resources(settings) as context, showing_progress("Restoring") as progress:
            heads = asyncio.run(write_state(context, backup, where, progress))
    taken = datetime.fromtimestamp(backup.summary.time / 1000, UTC).isoformat(timespec="seconds")
    comments = sum(head.comments for head in heads)
    click.echo(
        f"Restored {comments:,} comments of {backup.summary.prefix}, as of {taken}, to {len(heads)} "
        f"partitions of {settings.prefix}. Start the workers with {heads[0].flags}."
    )
