"""`betarank serve`."""

import gc
import os
import signal

import click

from betarank.cli.library_variables import library_variables_hidden
from betarank.cli.options import DATABASE, LOGS, with_settings
from betarank.settings import Settings
from betarank.stream.allocator import tune_allocator


@click.command()
@with_settings(*DATABASE, "http", "memory", *LOGS)
def serve(settings: Settings) -> None:
    """Serve the read API and the live page from SQL alone, until SIGTERM or Ctrl-C. It writes nothing and
    needs no Kafka. Without --prefix, it serves whichever prefix the database holds.
    """
    for number in (signal.SIGTERM, signal.SIGINT):  # Until it listens, there is nothing to finish.
        signal.signal(number, lambda *_: os._exit(0))
    tune_allocator(settings.memory)
    gc.disable()  # Importing makes no garbage. The server turns it on again.
    with library_variables_hidden():
        from betarank.web.standalone import serve as serve_from_sql

    # A setting that nobody gave is the default object itself, which `--prefix betarank` only equals.
    serve_from_sql(settings, None if settings.prefix is Settings.prefix else settings.prefix)
    os._exit(0)  # Python would wait for any thread that a frozen database keeps.
