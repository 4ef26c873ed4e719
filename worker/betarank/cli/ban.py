"""`betarank ban`, and what `unban` shares with it."""

import os

import click

from betarank.cli.options import KAFKA, LOGS, with_settings
from betarank.cli.reading import open_file
from betarank.cli.terminal import warn
from betarank.cli.voters import send_for_each
from betarank.errors import BadInput
from betarank.settings import Settings


def status_command(name: str, status: str, about: str) -> click.Command:
    """A command that gives voters this status."""

    @click.command(name, help=about)
    @with_settings(*KAFKA, *LOGS)
    @click.argument("voters", metavar="[VOTER]...", nargs=-1)
    @click.option("--file", metavar="FILE", help="A file with one id on each line, or - for standard input.")
    @click.option("--force", is_flag=True, help="Also replace the version that is held, however high.")
    def command(settings: Settings, voters: tuple[str, ...], file: str | None, force: bool) -> None:
        named = _named(voters, file)
        send_for_each(settings, named, {"type": "voter", "status": status, "force": force or None})
        count = f"{len(named):,} voter{'' if len(named) == 1 else 's'}"
        click.echo(f"Sent {count} as {status} to {settings.prefix}.votes.")

    return command


def _named(voters: tuple[str, ...], file: str | None) -> dict[str, str]:
    """Each id, and where it was given."""
    if not voters and file is None:
        raise click.UsageError("Give the voters' ids, or a file of them with --file.")
    for voter in voters:
        if voter == "-" or os.path.isfile(voter):
            raise BadInput(
                f"{voter!r} names a file. To read ids from it, put --file before it; "
                "if it is a voter's id, give it in such a file"
            )
    named = {voter: f"VOTER {at}" for at, voter in enumerate(voters, 1)}
    if file is not None:
        from betarank.files.voters import read_voters

        name = "standard input" if file == "-" else file
        with open_file(file) as opened:
            named |= {voter: f"{name}, line {at}" for voter, at in read_voters(opened, name, warn).items()}
    return named


ban = status_command(
    "ban",
    "banned",
    "Stop counting these voters' votes, earlier and later. They are kept, and `unban` undoes it.",
)
