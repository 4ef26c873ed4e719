"""`betarank run`."""

import gc
import os
import signal

import click

from betarank.cli.library_variables import library_variables_hidden
from betarank.cli.options import with_settings
from betarank.settings import SETTINGS, Settings
from betarank.stream.allocator import tune_allocator


@click.command()
@with_settings(*SETTINGS)
def run(settings: Settings) -> None:
    """Run the worker until SIGTERM or Ctrl-C. It creates the topics and tables that are missing."""
    for number in (signal.SIGTERM, signal.SIGINT):  # Until it joins its group, there is nothing to finish.
        signal.signal(number, lambda *_: os._exit(0))
    tune_allocator(settings.memory)
    gc.disable()  # Collecting during imports only costs time. The worker enables it again.
    with library_variables_hidden():
        from betarank.store.database import Database
        from betarank.stream.status import Status
        from betarank.stream.worker import run as run_worker
        from betarank.web.routes import routes
        from betarank.web.server import serving
        from betarank.web.warm_up import warm_up

    status, database = Status(), Database(settings.database_url)
    server = serving(settings.http, routes(database, status, settings))
    run_worker(settings, database, status, server, warm_up)
