"""`betarank send`."""

import logging
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import click

from betarank.cli.options import KAFKA, LOGS, with_settings
from betarank.cli.reading import Source, with_source
from betarank.errors import Failure
from betarank.settings import Settings

if TYPE_CHECKING:
    from betarank.events.batch import Batch

log = logging.getLogger(__name__)
log.setLevel(logging.INFO)  # Whatever --log-level is: after a kill, the log has the only copy of the token.


@click.command()
@with_settings(*KAFKA, *LOGS, "partitions", "replicas")
@with_source(alone=False)
@click.option("--resume", "resumed", metavar="TOKEN", help="Finish the send that printed this token.")
def send(settings: Settings, source: Source, resumed: str | None) -> None:
    """Send the events in FILE to the votes topic. If any row is wrong, nothing is sent. A send that is cut
    short can be finished with --resume, and nothing counts twice.
    """
    from betarank.admin.resume import Token
    from betarank.admin.send import resume, send_file

    token, way_on, before = None if resumed is None else Token.parse(resumed), "", 0

    def announce(token: Token) -> None:
        nonlocal way_on
        way_on = f"run the same command with --resume {token}"
        log.info("sending. If this is cut short, %s", way_on)

    def batches() -> Iterator["Batch"]:
        with closing(checked.chunks("Sending")) as chunks:  # Closing it removes the progress bar.
            yield from (chunk.batch for chunk in chunks)

    with source.checked() as checked:
        try:
            if token:
                before = resume(settings, batches, checked.checksum, token, announce)
            else:
                send_file(settings, batches(), checked.checksum, announce)
        except Failure as error:
            if way_on:
                raise Failure(f"{error}. To finish with nothing counted twice, {way_on}") from None
            raise
        except (KeyboardInterrupt, SystemError):  # In compiled code, Ctrl-C becomes a SystemError.
            if way_on:
                log.warning("cut short. To finish with nothing counted twice, %s", way_on)
            raise
    sent, earlier = checked.events - before, f", after the {before:,} that it had" if token else ""
    click.echo(f"Sent {sent:,} event{'' if sent == 1 else 's'} to {settings.prefix}.votes{earlier}.")
