"""`betarank resize`."""

import asyncio

import click

from betarank.cli.options import KAFKA, LOGS, parse_flag, with_settings
from betarank.cli.progress import showing_progress
from betarank.settings import Settings


@click.command()
@with_settings(*KAFKA, "memory", "accept_gap", *LOGS)
@click.argument("n")
def resize(settings: Settings, n: str) -> None:
    """Spread the threads over N partitions, and enlarge the topics that need it. Stop the workers first:
    producers and `serve` can go on. If it is cut short, run it again.
    """
    from betarank.admin.resize import resize as move_threads
    from betarank.admin.resources import resources

    count = parse_flag("partitions", n, "N")
    with resources(settings) as context, showing_progress("Resizing") as progress:
        before = asyncio.run(move_threads(context, count, progress))
    if before == count:
        click.echo(f"{settings.prefix} has {count} partitions already.")
    else:
        click.echo(f"Resized {settings.prefix} from {before} to {count} partitions. Start the workers.")
