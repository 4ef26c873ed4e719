"""`betarank verify`."""

import click
from click.core import ParameterSource

from betarank.cli.options import DATABASE, KAFKA, LOGS, with_settings
from betarank.cli.terminal import printable
from betarank.errors import Failure
from betarank.settings import Settings


@click.command()
@with_settings(*KAFKA, *DATABASE, "memory", *LOGS)
@click.option("--against", metavar="URL", help="Also compare with the site's own PostgreSQL or SQLite.")
@click.option(
    "--query",
    metavar="SQL",
    help="Gives thread, comment, up, down and perhaps parent of each visible comment.",
)
@click.option("--partial", is_flag=True, help="The query is about some threads only: leave the others out.")
@click.option(
    "--wait",
    type=click.IntRange(1, 86_400),
    default=30,
    show_default=True,
    metavar="SECONDS",
    help="How long to watch comments that differ. A vote may take a third of it to reach Kafka.",
)
def verify(settings: Settings, against: str | None, query: str | None, partial: bool, wait: int) -> None:
    """Check that the workers' state, the rankings topic and SQL agree, and perhaps the site's own tallies
    too. Print what differs and exit 1.
    """
    if against is None:
        source = click.get_current_context().get_parameter_source
        for name in ("query", "partial", "wait"):
            if source(name) is not ParameterSource.DEFAULT:
                raise click.UsageError(f"--{name} needs --against, the URL of the site's database")
        faults = _check_our_copies(settings)
    elif query is None:
        raise click.UsageError("--against needs --query, which gives thread, comment, up and down")
    else:
        from betarank.admin.against.site_rows import SiteRows
        from betarank.admin.against.watch import watched
        from betarank.cli.site_differences import report

        site = SiteRows(against, query)
        faults = _check_our_copies(settings)
        with watched(settings, site, wait, partial=partial) as watch:
            faults += report(watch, site.has_parents)
    if faults:
        raise Failure("; ".join(faults))


def _check_our_copies(settings: Settings) -> list[str]:
    from betarank.admin.verify import verify as find_differences

    differences = find_differences(settings)
    for difference in differences:
        click.echo(printable(difference))
    if differences:
        return ["the state, the rankings topic and SQL differ"]
    click.echo("The state, the rankings topic and SQL agree.")
    return []
