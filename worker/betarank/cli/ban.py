"""`betarank ban`, and what `unban` shares with it."""

import json
import os
from collections.abc import Callable

import click

from betarank.cli.options import KAFKA, LOGS, with_settings
from betarank.cli.reading import open_file
from betarank.cli.terminal import warn
from betarank.errors import BadInput
from betarank.settings import Settings

# Events that are checked and written at once.
_EVENTS_AT_ONCE = 10_000


def status_command(name: str, status: str, about: str) -> click.Command:
    """A command that gives voters this status."""
    options: list[Callable[..., Callable[..., None]]] = [
        click.option("--force", is_flag=True, help="Also replace the version that is held, however high."),
        click.option(
            "--file", metavar="FILE", help="A file with one id on each line, or - for standard input."
        ),
        click.argument("voters", metavar="[VOTER]...", nargs=-1),
        with_settings(*KAFKA, *LOGS),
    ]

    def command(settings: Settings, voters: tuple[str, ...], file: str | None, force: bool) -> None:
        _send(settings, _named(voters, file), {"type": "voter", "status": status, "force": force or None})

    run: Callable[..., None] = command
    for option in options:
        run = option(run)
    return click.command(name, help=about)(run)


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


def _send(settings: Settings, named: dict[str, str], event: dict[str, object]) -> None:
    from betarank.admin.send import send
    from betarank.columns.texts import Texts
    from betarank.events.decode import decode

    voters, batches = list(named), []
    for start in range(0, len(voters), _EVENTS_AT_ONCE):
        some = voters[start : start + _EVENTS_AT_ONCE]
        batch, rejects = decode(Texts.of([json.dumps(event | {"voter": voter}) for voter in some]))
        if rejects:
            raise BadInput(f"{named[some[rejects[0].index]]} is no id: {rejects[0].message}")
        batches.append(batch)
    send(settings, batches, create=False)  # Under a misspelt prefix, no worker would ever see them.
    count = f"{len(voters):,} voter{'' if len(voters) == 1 else 's'}"
    click.echo(f"Sent {count} as {event['status']} to {settings.prefix}.votes.")


ban = status_command(
    "ban",
    "banned",
    "Stop counting these voters' votes, earlier and later. They are kept, and `unban` undoes it.",
)
