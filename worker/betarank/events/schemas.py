"""The JSON Schemas of events and rankings. `python -m betarank.events.schemas schemas` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from betarank.events.ranking import Ranking
from betarank.events.types import EVENTS

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def schemas() -> dict[str, dict[str, Any]]:
    """Each schema under its file's name."""
    references, definitions = msgspec.json.schema_components(EVENTS)
    given = {"not": {"type": "null"}}
    definitions["Vote"]["if"] = {
        "anyOf": [
            {"required": ["version"], "properties": {"version": given}},
            {"required": ["force"], "properties": {"force": {"const": True}}},
        ]
    }
    definitions["Vote"]["then"] = {"required": ["voter"], "properties": {"voter": given}}
    return {
        "event.schema.json": {**_DIALECT, "title": "Event", "oneOf": list(references), "$defs": definitions},
        "ranking.schema.json": _DIALECT | msgspec.json.schema(Ranking),
    }


if __name__ == "__main__":
    for name, schema in schemas().items():
        Path(sys.argv[1], name).write_text(json.dumps(schema, indent=2) + "\n")
