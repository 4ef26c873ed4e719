"""Keys and values that are framed for a schema registry: a zero byte, a schema's id, then Avro or JSON."""

import io
import json
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import fastavro
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from betarank.bridge.cells import BadRow
from betarank.bridge.changes import FRAME_BYTES, Absent, Misfit
from betarank.errors import BadInput, Failure

# Seconds for the registry to answer.
_REQUEST_SECONDS = 5
# Seconds until we believe that an id is unknown. A registry's follower hears of a new schema a little late.
_UNKNOWN_SECONDS = 2


class Registry:
    def __init__(self, url: str, authorities: str | None) -> None:
        settings = {"url": url, "timeout": _REQUEST_SECONDS, "max.retries": 0, "ssl.ca.location": authorities}
        try:
            self._client = SchemaRegistryClient(settings)
        except (ValueError, OSError) as error:
            raise BadInput(f"`registry` or `registry_ca` under [bridge] can't be used: {error}") from None
        self._avro: dict[int, Any] = {}
        """Each id's parsed schema, or None for JSON."""

    def unframe(self, framed: bytes, read_json: Callable[[bytes], Any]) -> Any:
        """It waits for the registry at each new id. Raises `Absent`, `Misfit` or `BadRow`."""
        number, body = int.from_bytes(framed[1:FRAME_BYTES]), framed[FRAME_BYTES:]
        if number not in self._avro:
            self._avro[number] = self._load(number)
        if (schema := self._avro[number]) is None:
            return read_json(body)
        try:
            return fastavro.schemaless_reader(io.BytesIO(body), schema, None)
        except (EOFError, ValueError, IndexError, OverflowError, MemoryError, StopIteration):
            raise BadRow(f"it is not Avro of the registry's schema {number}") from None

    def _load(self, number: int) -> Any:
        if not (schema := _ask(partial(self._client.get_schema, number))):
            time.sleep(_UNKNOWN_SECONDS)
            schema = _ask(partial(self._client.get_schema, number))
        if not schema:
            raise Misfit(f"the registry has no schema {number}: check `registry` under [bridge]")
        if schema.schema_type not in (None, "AVRO", "JSON"):
            raise Misfit(f"schema {number} is {schema.schema_type}: have Connect write Avro or JSON")
        return None if schema.schema_type == "JSON" else self._parse(schema, {})

    def _parse(self, schema: Schema, named: dict[str, Any]) -> Any:
        """`named` gathers the types that the schemas define, for those that refer to them."""
        for reference in schema.references or ():
            if reference.name not in named:
                subject, version = str(reference.subject), reference.version or 1
                if not (other := _ask(partial(self._client.get_version, subject, version))):
                    raise Misfit(f"the registry lacks version {version} of {subject}, which a schema needs")
                self._parse(other.schema, named)
        return fastavro.parse_schema(json.loads(schema.schema_str or ""), named)


def _ask(request: Callable[[], Any]) -> Any:
    """The registry's answer, or None if it has no such thing."""
    try:
        return request()
    except SchemaRegistryError as error:
        if error.http_status_code in (401, 403):
            raise Failure(f"the registry refused access ({error}): check the login in its URL") from None
        if error.http_status_code == 404:
            return None
        raise Absent(str(error)) from None
    except Exception as error:  # The client lets out the errors of whichever HTTP library it has found.
        raise Absent(f"{type(error).__name__}: {error}") from None
