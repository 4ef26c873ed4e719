"""`betarank backup`."""

import asyncio
import signal
from pathlib import Path

import click

from betarank.cli.options import KAFKA, LOGS, with_settings
from betarank.cli.progress import showing_progress
from betarank.cli.terminal import printable
from betarank.errors import BadInput
from betarank.settings import Settings


@click.command()
@with_settings(*KAFKA, "memory", "accept_gap", *LOGS)
@click.argument("file", type=click.Path(dir_okay=False, readable=False, path_type=Path))
def backup(settings: Settings, file: Path) -> None:
    """Write all state to FILE, while votes flow. It replaces an earlier backup only once it is complete.
    Only its owner may read FILE, as it holds the key to the voters' ids.
    """
    from betarank.admin.backup import back_up
    from betarank.admin.resources import resources

    if str(file) == "-":
        raise BadInput("FILE must be the name of a file: a backup doesn't go to standard output")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the unfinished file is removed.
    with resources(settings) as context, showing_progress("Backing up") as progress:
        heads = asyncio.run(back_up(context, file, progress))
    comments, votes = sum(head.comments for head in heads), sum(head.voter_records for head in heads)
    click.echo(
        f"Wrote {comments:,} comments and {votes:,} voters' votes to {printable(str(file))}, in "
        f"{file.stat().st_size:,} bytes."
    )
