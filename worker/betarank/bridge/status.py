"""What the bridge's probes and metrics read."""

import time
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class BridgeStatus:
    """Times are of `time.monotonic()`."""

    beat: float = field(default_factory=time.monotonic)
    """When the event loop last moved."""
    recovered: bool = False
    restarting_since: float | None = None
    kafka_failing_since: float | None = None
    registry_failing_since: float | None = None
    missing_topics: list[str] = field(default_factory=list)
    lag: dict[str, int] = field(default_factory=dict)
    changes: Counter[str] = field(default_factory=Counter)
    rejects: Counter[str] = field(default_factory=Counter)
    """These three are for each change topic."""
    events: int = 0
    moves: int = 0
    restarts: int = 0
    comments: int = 0
    waiting: int = 0
    store_bytes: int = 0
