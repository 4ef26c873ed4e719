"""`betarank erase`."""

import click

from betarank.cli.options import KAFKA, LOGS, with_settings
from betarank.cli.voters import send_for_each
from betarank.settings import Settings


@click.command()
@with_settings(*KAFKA, *LOGS)
@click.argument("voter")
@click.option(
    "--mode",
    type=click.Choice(["retract", "anonymise"]),
    required=True,
    help="Take the voter's votes back, or leave them counted.",
)
def erase(settings: Settings, voter: str, mode: str) -> None:
    """Have the workers forget VOTER in every thread, and drop that voter's later votes, for good."""
    send_for_each(settings, {voter: "VOTER"}, {"type": "erase", "mode": mode})
    click.echo(f"Sent the erasure to {settings.prefix}.votes.")
