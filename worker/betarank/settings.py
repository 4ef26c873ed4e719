"""Every setting, defined once."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    brokers: str = "127.0.0.1:9092"
    prefix: str = "betarank"
    database: str = ""  # Empty: SQLite in the data folder.
    data: Path = Path("betarank-data")
    http: str = "127.0.0.1:6066"
    partitions: int | None = None  # None: as the votes topic has, or 12 for a new one.
    replicas: int | None = None  # None: three, or every broker of a smaller cluster.
    standbys: int = 1
    method: str = "pairwise"
    prior: tuple[int, int] = (1, 1)
    top: int = 100
    rerank: bool = False
    accept_gap: bool = False
    session_timeout: float = 6.0
    log_format: str = "text"
    log_level: str = "info"
    tls: bool = False
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = None

    @property
    def database_url(self) -> str:
        return self.database or f"sqlite:///{self.data / f'{self.prefix}.sqlite'}"
