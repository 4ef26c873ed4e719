"""The `betarank` command. Each subcommand is the function of its name in the module of its name."""

import functools
import importlib
import os
import signal
import sys
from typing import Any, NoReturn

import click
from click.shell_completion import CompletionItem

from betarank.cli.terminal import printable, without_passwords
from betarank.cli.wrapped_errors import check_address_space, is_ctrl_c, memory_failure
from betarank.columns import notice
from betarank.errors import BadInput, Failure

# Listed here so that `--help` and completion import none of them.
COMMANDS = {
    "demo": "Watch made-up votes being ranked, on a local Kafka.",
    "rank": "Rank the comments in a file, with no Kafka.",
    "evaluate": "Score each method on a log of votes.",
    "run": "Run the worker.",
    "bridge": "Turn a site's change topics, from Debezium, into events.",
    "serve": "Serve the read API and the live page from SQL alone.",
    "send": "Send a file's events to the votes topic.",
    "show": "Print a stored ranking.",
    "status": "Say whether all is right, and how far behind.",
    "rejected": "Show what the workers refused and why, or give it back for mending.",
    "verify": "Check that the state, the rankings topic and SQL agree.",
    "ban": "Stop counting some voters' votes.",
    "unban": "Count those voters' votes again.",
    "erase": "Have the workers forget a voter.",
    "backup": "Write all state to a file, while votes flow.",
    "restore": "Write a backup into a prefix that has no state.",
    "resize": "Spread the threads over more partitions.",
    "broker": "Run a single-node Apache Kafka on loopback.",
    "compare": "Give the chance that one tally beats another.",
    "cycles": "Search for tallies that beat each other in a circle.",
    "coin": "Work through the coin puzzle.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [
            CompletionItem(name, help=job) for name, job in COMMANDS.items() if name.startswith(incomplete)
        ]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115 (None if closed, as by `2>&-`)
        # Our matrices are small, and each copy of OpenBLAS would reserve a stack and 32 MiB for every core.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        notice.before_compiling = _say_compiling
        try:
            check_address_space()
            super().invoke(ctx)
            if sys.stdout:
                sys.stdout.flush()  # Here a closed pipe or a full disk can still be handled.
        except click.ClickException as error:
            error.message = printable(without_passwords(error.message))
            raise
        except BadInput as error:
            _stop(error, 2)
        except BrokenPipeError:
            raise  # Click ends quietly.
        except (Exception, KeyboardInterrupt) as error:
            if is_ctrl_c(error):
                sys.exit(128 + signal.SIGINT)
            if shortage := memory_failure(error):
                _stop(shortage, 1)
            if isinstance(error, Failure | OSError):
                _stop(error, 1)
            raise


@functools.cache
def _say_compiling() -> None:
    """Once, and only to a person: a script would see other output on its first run than on later ones."""
    if sys.stderr.isatty():
        print("Compiling for this machine, which can take a minute. Later runs reuse it.", file=sys.stderr)


def _stop(error: Exception, status: int) -> NoReturn:
    from betarank.cli.logs import log_if_json

    message = without_passwords(str(error))
    if not log_if_json(Failure(message)):
        click.echo(f"Error: {printable(message)}", err=True)
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        sys.stdout = None  # Or Python would try again as it exits, and print a second error.
    sys.exit(status)


@click.group(
    "betarank",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="betarank", message="%(package)s %(version)s")
def main() -> None:
    """Rank comments by their votes, in the exact pairwise Bayesian order."""
