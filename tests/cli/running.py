"""The `betarank` command, in this process."""

import csv
import io
import logging

from click.testing import CliRunner

from betarank.cli import main


def betarank(*arguments, **variables):
    root = logging.getLogger()
    handlers = root.handlers[:]
    try:
        return CliRunner().invoke(main, list(map(str, arguments)), env=variables, catch_exceptions=False)
    finally:
        root.handlers = handlers  # The command's own writes to a stream that is closed by now.


def rows_of(*arguments):
    """The command's CSV output, without the header."""
    result = betarank(*arguments, "--format", "csv")
    assert result.exit_code == 0, result.stderr
    return list(csv.reader(io.StringIO(result.stdout)))[1:]
