"""Every setting, defined once: flags, variables, TOML keys, `--help` and the docs' table come from here."""

# ruff: noqa: RUF009  (`_setting` returns a `field`, not a shared default)

import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from betarank.errors import BadInput

# Comments. With the longest ids and counts, a ranking record of this many stays under Kafka's 1 MB.
TOP_MAX = 1000
# Characters. Kafka allows 249 in a topic's name, and ours add a suffix.
PREFIX_CHARACTERS_MAX = 200
# Votes. A prior stands for votes already seen; one this strong already drowns the real ones.
PRIOR_MAX = 1_000_000
# Partitions. Each has its own producer and state, so anything near this is a typing mistake.
PARTITIONS_MAX = 10_000
# Bytes. The libraries and their buffers take most of this.
MEMORY_MIN = 2**29

START_OF_PARTITION, END_OF_PARTITION = -2, -1
"""`resume_from` is a time, or one of these. Kafka's ListOffsets request takes them in place of a time."""


class Form(NamedTuple):
    """The syntax of a setting's value. `parse` raises ValueError for a text that is not `expected`.

    `placeholder` stands for the value in `--help`, and `words` are offered by shell completion.
    """

    placeholder: str
    expected: str
    parse: Callable[[str], Any]
    words: tuple[str, ...] = ()


class Size(int):
    """A number of bytes that prints as it would be typed."""

    def __str__(self) -> str:
        return f"{self >> 30}GiB" if self % 2**30 == 0 else f"{-(-self >> 20)}MiB"


def _require(condition: object, value: Any) -> Any:
    """The value, if the condition holds. It lets a parser be one expression."""
    if not condition:
        raise ValueError
    return value


def _number(kind: Callable[[str], float], low: float, high: float, placeholder: str = "N") -> Form:
    expected = f"a {'whole ' if kind is int else ''}number from {low:,} to {high:,}"
    return Form(placeholder, expected, lambda text: _require(low <= kind(text) <= high, kind(text)))


def _choice(*words: str) -> Form:
    spelt = {word.lower(): word for word in words}
    return Form(
        f"[{'|'.join(words)}]",
        f"one of {', '.join(words)}",
        lambda text: _require(text.lower() in spelt, spelt.get(text.lower())),
        words,
    )


def _address(text: str, lowest_port: int = 0) -> str:
    match = re.fullmatch(r"(?:[\w.-]+|\[[\w:.%]+\]):([0-9]{1,5})", text.strip())
    return str(_require(match and lowest_port <= int(match[1]) < 2**16, text.strip()))


def _prior(text: str) -> tuple[int, int]:
    a, b = map(_number(int, 1, PRIOR_MAX).parse, text.split(","))
    return a, b


def _start(text: str) -> int:
    """Milliseconds since 1970, `START_OF_PARTITION` or `END_OF_PARTITION`."""
    if text.lower() in ("start", "end"):
        return START_OF_PARTITION if text.lower() == "start" else END_OF_PARTITION
    time = datetime.fromisoformat(text)
    return int(_require(time.tzinfo and time.timestamp() >= 0, round(1000 * time.timestamp())))


def _memory(text: str) -> Size:
    """As in Kubernetes, M and G are powers of ten, and Mi and Gi powers of two."""
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(?:([mgt])(i?))?b?", text.strip().lower())
    number, unit, binary = _require(match, match).groups()
    size = round(float(number) * (1024 if binary else 1000) ** ("_kmgt".index(unit or "_")))
    return Size(_require(size >= MEMORY_MIN, size))


def _switch(text: str) -> bool:
    yes, no = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
    return _choice(*yes, *no).parse(text) in yes


SWITCH = Form("", "true or false", _switch)
_FILE = Form("FILE", "a file that exists", lambda text: _require(Path(text).is_file(), Path(text)))
_TEXT = Form("TEXT", "a text", lambda text: _require(text, text))
_FOLDER = Form("DIR", "a folder", lambda text: _require(text and not Path(text).is_file(), Path(text)))
_ADDRESS = Form("HOST:PORT", "HOST:PORT", _address)
_BROKERS = Form(
    "HOST:PORT",
    "HOST:PORT, or several with commas between",
    lambda text: ",".join(_address(part, lowest_port=1) for part in text.split(",")),
)
_PREFIX = Form(
    "NAME",
    f"1 to {PREFIX_CHARACTERS_MAX} letters, digits, dots, hyphens or underscores, as in a topic's name",
    lambda text: _require(re.fullmatch(rf"[A-Za-z0-9._-]{{1,{PREFIX_CHARACTERS_MAX}}}", text), text),
)
_URL = Form(
    "URL",
    "a URL that starts with postgresql:// or sqlite:///",
    lambda text: _require(re.match(r"(postgres(ql)?|sqlite)(\+\w+)?://", text), text),
)
_START = Form("WHERE", "start, end, or a time with its zone, such as 2027-01-31T12:00:00Z", _start)
_MEMORY = Form("SIZE", f"a size from {MEMORY_MIN >> 20}MiB up, such as 768MiB or 4GiB", _memory)
_PRIOR = Form("A,B", f"two whole numbers from 1 to {PRIOR_MAX:,}, such as 3,2", _prior)


def _setting(default: Any, form: Form, meaning: str, *, secret: bool = False, flag: bool = True) -> Any:
    """A secret is never shown, and can also be read from the file that `<name>_file` names."""
    about = {"form": form, "meaning": meaning, "secret": secret, "flag": flag}
    return field(default=default, repr=not secret, metadata=about)


@dataclass(frozen=True)
class Settings:
    brokers: str = _setting("127.0.0.1:9092", _BROKERS, "Kafka's addresses, with commas between.")
    prefix: str = _setting("betarank", _PREFIX, "What the names of the topics start with.")
    database: str = _setting("", _URL, "PostgreSQL or SQLite. Unset: SQLite in the data folder.", secret=True)
    data: Path = _setting(Path("betarank-data"), _FOLDER, "The worker's folder, for its copy of the state.")
    memory: Size = _setting(Size(2**30), _MEMORY, "The most that the process holds, mapped files aside.")
    http: str = _setting("127.0.0.1:6066", _ADDRESS, "Where the page, API and metrics are. Port 0: any free.")
    partitions: int | None = _setting(
        None, _number(int, 1, PARTITIONS_MAX), "Of the state. Unset: as stored, as the votes topic, or 12."
    )
    replicas: int | None = _setting(
        None, _number(int, 1, 100), "Copies of a new topic. Unset: 3, or every broker of a smaller cluster."
    )
    standbys: int = _setting(1, _number(int, 0, 100), "Other workers that keep a partition's state warm.")
    method: str = _setting("pairwise", _choice("pairwise", "wilson", "average", "net"), "How to rank.")
    prior: tuple[int, int] = _setting((1, 1), _PRIOR, "The Beta prior: 1,1 plus imagined up- and downvotes.")
    top: int = _setting(100, _number(int, 1, TOP_MAX), "Comments in a record of the rankings topic.")
    rerank: bool = _setting(False, SWITCH, "Rank every stored thread again if the method or prior changed.")
    accept_gap: bool = _setting(False, SWITCH, "Go on although Kafka has lost votes that were never counted.")
    resume_from: int | None = _setting(
        None, _START, "With --accept-gap: where new votes begin in a topic that was created again."
    )
    session_timeout: float = _setting(
        6.0, _number(float, 1, 1800, "SECONDS"), "How long a silent worker keeps its partitions."
    )
    log_format: str = _setting("text", _choice("text", "json"), "The form of the log on standard error.")
    log_level: str = _setting("info", _choice("debug", "info", "warning", "error"), "The least to log.")
    tls: bool = _setting(False, SWITCH, "Reach Kafka over TLS. A CA or a certificate turns it on too.")
    tls_ca: Path | None = _setting(None, _FILE, "The authorities to trust (PEM). Unset: the system's.")
    tls_cert: Path | None = _setting(None, _FILE, "Our certificate for mutual TLS (PEM).")
    tls_key: Path | None = _setting(None, _FILE, "Its key (PEM), if the certificate's file lacks it.")
    sasl_mechanism: str | None = _setting(
        None, _choice("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"), "How to log in to Kafka."
    )
    sasl_username: str | None = _setting(None, _TEXT, "Who to log in as.")
    sasl_password: str | None = _setting(None, _TEXT, "That user's password.", secret=True, flag=False)

    def __post_init__(self) -> None:
        if self.tls_key and not self.tls_cert:
            raise BadInput("tls_key needs tls_cert")
        if self.resume_from is not None and not self.accept_gap:
            raise BadInput("resume_from needs accept_gap")
        if self.tls_ca or self.tls_cert:  # Whoever gives these must never get a plaintext connection.
            object.__setattr__(self, "tls", True)
        sasl = ("sasl_mechanism", "sasl_username", "sasl_password")
        missing = [name for name in sasl if not getattr(self, name)]
        if 0 < len(missing) < len(sasl):
            raise BadInput(f"logging in to Kafka also needs {' and '.join(missing)}")

    @property
    def database_url(self) -> str:
        return self.database or f"sqlite:///{self.data / f'{self.prefix}.sqlite'}"


SETTINGS = {setting.name: setting for setting in fields(Settings)}
