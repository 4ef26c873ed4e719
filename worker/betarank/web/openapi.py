"""The OpenAPI description. `python -m betarank.web.openapi > schemas/openapi.json` renews the copy."""

import json
from typing import Any

import msgspec

from betarank.web.shapes import Error, Health, Page, RankingQuery, Threads, ThreadsQuery

# The version of the API, which changes only when the API does.
_VERSION = "1"


def description() -> dict[str, Any]:
    (page, threads, health, error), schemas = msgspec.json.schema_components(
        [Page, Threads, Health, Error], ref_template="#/components/schemas/{name}"
    )
    faults = {
        "400": _json("A parameter is wrong.", error),
        "503": _json("The database is away, or too many requests are waiting.", error),
    }
    ranking = faults | {
        "200": _json("A page of the group.", page),
        "404": _json("The thread has no stored comment.", error),
        "422": _json("There are too many comments to rank by another method.", error),
    }
    probe = {"200": _json("Yes.", health), "503": _json("No, for these reasons.", health)}
    operations = {
        "/threads/{thread}": (
            "getThread",
            "Page one group of a thread.",
            _parameters(RankingQuery, "thread"),
            ranking,
        ),
        "/ranking": (
            "getRanking",
            "The same, for ids such as `..` that clients alter in a path.",
            _parameters(RankingQuery),
            ranking,
        ),
        "/threads": (
            "findThreads",
            "Find threads by the start of their id.",
            _parameters(ThreadsQuery),
            faults | {"200": _json("The threads.", threads)},
        ),
        "/livez": ("getLiveness", "Does the process move?", [], probe),
        "/readyz": ("getReadiness", "Does SQL work, and has a worker recovered?", [], probe),
        "/metrics": (
            "getMetrics",
            "Prometheus metrics.",
            [],
            {"200": {"description": "The metrics.", "content": {"text/plain": {}}}},
        ),
    }
    fields = ("operationId", "summary", "parameters", "responses")
    return {
        "openapi": "3.1.0",
        "info": {"title": "betarank read API", "version": _VERSION},
        "paths": {path: {"get": dict(zip(fields, get, strict=True))} for path, get in operations.items()},
        "components": {"schemas": schemas},
    }


def _json(meaning: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": meaning, "content": {"application/json": {"schema": schema}}}


def _parameters(query: type, in_path: str = "") -> list[dict[str, Any]]:
    shape = msgspec.json.schema(query)["$defs"][query.__name__]
    return [
        {
            "name": name,
            "in": "path" if name == in_path else "query",
            "required": name in shape["required"],
            "description": schema.pop("description"),
            "schema": schema["anyOf"][0] if "anyOf" in schema else schema,  # A URL has no null.
        }
        for name, schema in shape["properties"].items()
    ]


if __name__ == "__main__":
    print(json.dumps(description(), indent=2))
