"""`betarank serve`."""

import gc
import os
import signal
from dataclasses import replace

import click

from betarank.cli.library_variables import library_variables_hidden
from betarank.cli.options import DATABASE, LOGS, with_settings
from betarank.settings import Settings
from betarank.stream.allocator import tune_allocator

# The default of --prefix for this command, as its help shows it.
_ANY_PREFIX = "whichever-the-database-holds"


@click.command()
@with_settings(*DATABASE, "http", "memory", *LOGS, defaults={"prefix": _ANY_PREFIX})
def serve(settings: Settings) -> None:
    """Serve the read API and the live page from SQL alone, until SIGTERM or Ctrl-C. It writes nothing and
    needs no Kafka. Without --prefix, it serves whichever prefix the database holds.
    """
    for number in (signal.SIGTERM, signal.SIGINT):  # Until the server listens, exit at once.
        signal.signal(number, lambda *_: os._exit(0))
    tune_allocator(settings.memory)
    gc.disable()  # Importing makes no garbage. The server turns it on again.
    with library_variables_hidden():
        from betarank.web.standalone import serve as serve_from_sql

    if settings.prefix == _ANY_PREFIX:  # The usual default still names the default SQLite file.
        serve_from_sql(replace(settings, prefix=Settings.prefix), expected_prefix=None)
    else:
        serve_from_sql(settings, expected_prefix=settings.prefix)
    os._exit(0)  # A normal exit would wait for any Python thread that is stuck on a frozen database.
