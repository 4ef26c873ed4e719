"""`betarank status`."""

import click

from betarank.cli.options import DATABASE, KAFKA, LOGS, with_settings
from betarank.cli.output import write_json
from betarank.settings import Settings


@click.command()
@with_settings(*KAFKA, *DATABASE, *LOGS)
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table", show_default=True)
def status(settings: Settings, form: str) -> None:
    """Say whether all is right, and how far behind the workers and SQL are. Exit 1 if it is not."""
    from betarank.admin.status.survey import survey
    from betarank.cli.status_screen import write_screen

    report = survey(settings)
    (write_json if form == "json" else write_screen)(report)
    if not report.ok:
        click.get_current_context().exit(1)
