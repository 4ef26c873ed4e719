"""The log on standard error: lines for people, or JSON for collectors."""

import json
import logging
from datetime import UTC, datetime

from betarank.cli.terminal import printable
from betarank.settings import Settings

# Libraries that log a lot. Faust logs under the modules of our subclasses, so those are listed too.
_CHATTY = ("faust", "mode", "aiokafka", "betarank.stream.app", "betarank.stream.table")


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def log_if_json(error: Exception) -> bool:
    """If the log is in JSON, write the fatal error there, so that every line is JSON. Returns if it did."""
    if is_json := any(isinstance(each.formatter, _JsonFormatter) for each in logging.getLogger().handlers):
        logging.getLogger("betarank").error("%s", error)
    return is_json


def start_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    text = _TextFormatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_JsonFormatter() if settings.log_format == "json" else text)
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.captureWarnings(True)
    logging.getLogger("betarank").setLevel(level)
    for library in _CHATTY:
        # Never their debug level: there they print whole requests, with voter ids and the password.
        logging.getLogger(library).setLevel(logging.INFO if level == logging.DEBUG else logging.ERROR)
