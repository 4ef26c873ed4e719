"""The OpenAPI description. `python -m betarank.web.openapi > schemas/openapi.json` renews the copy."""

import json
from typing import Any

import msgspec

from betarank.web.shapes import (
    CommentQuery,
    Error,
    Health,
    Page,
    Pages,
    Permalink,
    RankingQuery,
    RankingsQuery,
    Threads,
    ThreadsQuery,
)

# The version of the API, which changes only when the API does.
_VERSION = "1"


_ETAG = {"ETag": {"description": "Weak: it leaves out `version` and cursors.", "schema": {"type": "string"}}}
_IF_NONE_MATCH = {
    "name": "If-None-Match",
    "in": "header",
    "required": False,
    "description": "The `ETag` of an earlier answer, a list of them, or `*`.",
    "schema": {"type": "string"},
}


def description() -> dict[str, Any]:
    (page, pages, permalink, threads, health, error), schemas = msgspec.json.schema_components(
        [Page, Pages, Permalink, Threads, Health, Error], ref_template="#/components/schemas/{name}"
    )

    def responses(meaning: str, schema: dict[str, Any], faults: dict[str, str]) -> dict[str, Any]:
        faults = {
            "400": "A parameter is wrong.",
            **faults,
            "503": "The database is away, or too many requests are waiting.",
        }
        return {
            "200": _json(meaning, schema) | {"headers": _ETAG},
            "304": {"description": "The answer still has a tag in `If-None-Match`.", "headers": _ETAG},
            **{status: _json(cause, error) for status, cause in faults.items()},
        }

    too_large = {"422": "There are too many comments to rank by another method."}
    ranking = responses(
        "A page of the group.", page, {"404": "The thread has no stored comment."} | too_large
    )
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
        "/rankings": (
            "getRankings",
            "The first pages of many threads, at one moment.",
            _parameters(RankingsQuery),
            responses("A page for each thread.", pages, too_large),
        ),
        "/comment": (
            "getComment",
            "Where a comment and its ancestors stand.",
            _parameters(CommentQuery),
            responses("The comment.", permalink, {"404": "The comment is not stored."} | too_large),
        ),
        "/threads": (
            "findThreads",
            "Find threads by a part of their id.",
            _parameters(ThreadsQuery),
            responses("The threads.", threads, {}),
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
    ] + [_IF_NONE_MATCH]


if __name__ == "__main__":
    print(json.dumps(description(), indent=2))
