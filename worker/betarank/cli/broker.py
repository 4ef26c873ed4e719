"""`betarank broker`: a single-node Apache Kafka in the foreground."""

import contextlib
import signal
from pathlib import Path

import click

from betarank.cli.extras import require


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=9092, show_default=True, help="0 is any free port."
)
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default="betarank-data/kafka",
    show_default=True,
    help="The folder for its topics and its log.",
)
def broker(port: int, data: Path) -> None:
    """Run a single-node Apache Kafka on loopback, until Ctrl-C.

    The first run fetches Kafka's jars into your cache folder, and a Java if the machine has none
    of version 17 or later.
    """
    require("broker")
    from betarank.local.kafka import Broker

    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    click.echo("Starting Kafka; the first run has to fetch it.", err=True)
    with contextlib.suppress(KeyboardInterrupt), Broker(port, data) as kafka:
        click.echo(f"Kafka is ready at {kafka.address}")
        kafka.watch()
