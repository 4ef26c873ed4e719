"""`betarank bridge`."""

import gc
import os
import signal

import click

from betarank.cli.extras import require
from betarank.cli.options import BRIDGE, KAFKA, LOGS, read_toml, with_settings
from betarank.errors import BadInput
from betarank.settings import Settings
from betarank.stream.allocator import tune_allocator

# The port is one above a worker's, so that both can run on one machine.
_HTTP = "127.0.0.1:6067"


@click.command()
@with_settings(
    *KAFKA, *LOGS, "data", "memory", "http", "partitions", "replicas", "accept_gap", defaults={"http": _HTTP}
)
def bridge(settings: Settings) -> None:
    """Turn a site's change topics, as Debezium writes them, into events in the votes topic, until SIGTERM or
    Ctrl-C. The file of --config names the topics and the columns, under [bridge].
    """
    from betarank.bridge.tables import parse_site

    if not (file := click.get_current_context().params["config"]):
        raise BadInput("give --config, with a file that has [bridge.votes]: see docs/bridge.md")
    site, unframe = parse_site(read_toml(file).get(BRIDGE), str(file)), None
    for number in (signal.SIGTERM, signal.SIGINT):  # Until it relays, there is nothing to finish.
        signal.signal(number, lambda *_: os._exit(0))
    tune_allocator(settings.memory)
    gc.disable()  # Collecting during imports only costs time. The bridge enables it again.
    if site.registry:
        require("registry")
        from betarank.bridge.registry import Registry

        unframe = Registry(site.registry, site.registry_ca).unframe
    from betarank.bridge.run import run
    from betarank.bridge.status import BridgeStatus
    from betarank.web.bridge_routes import bridge_routes
    from betarank.web.server import serving

    status = BridgeStatus()
    run(settings, site, unframe, status, serving(settings.http, bridge_routes(site, status)))
