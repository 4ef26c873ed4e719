"""The optional parts of the package."""

import importlib.metadata
import importlib.util
import json
import shlex

from betarank.errors import Failure

_MODULES = {
    "broker": ("jgo", "rattler"),
    "plot": ("matplotlib",),
    "registry": ("confluent_kafka", "fastavro"),
}


def require(extra: str) -> None:
    """Stop with the install command unless this extra is installed."""
    if not all(map(importlib.util.find_spec, _MODULES[extra])):
        requirement = shlex.quote(f"betarank[{extra}] @ {_origin()}")
        raise Failure(f"this needs the extra '{extra}'. Install it with: pip install {requirement}")


def _origin() -> str:
    """The folder, wheel or git URL that betarank was installed from. Its name alone is not on PyPI."""
    recorded = importlib.metadata.distribution("betarank").read_text("direct_url.json")
    if not recorded:
        return "file:///PATH/TO/betarank"
    origin = json.loads(recorded)
    if repository := origin.get("vcs_info"):
        return f"{repository['vcs']}+{origin['url']}@{repository['commit_id']}"
    return str(origin["url"])
