"""`betarank verify`."""

import click

from betarank.cli.options import DATABASE, KAFKA, LOGS, with_settings
from betarank.cli.terminal import printable
from betarank.errors import Failure
from betarank.settings import Settings


@click.command()
@with_settings(*KAFKA, *DATABASE, "memory", *LOGS)
def verify(settings: Settings) -> None:
    """Check that the workers' state, the rankings topic and SQL agree. Print what differs and exit 1."""
    from betarank.admin.verify import verify as find_differences

    differences = find_differences(settings)
    for difference in differences:
        click.echo(printable(difference))
    if differences:
        raise Failure("the state, the rankings topic and SQL differ")
    click.echo("The state, the rankings topic and SQL agree.")
