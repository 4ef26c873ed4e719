"""Recognising a database's change record that was sent as an event, to give its sender a useful message.

Only values that have been refused come here.
"""

import msgspec

_ADVICE = "Point the connector at topics of its own, and let `betarank bridge` read those"
# A registry's serializers write a zero byte and then the schema's id in four bytes.
_REGISTRY_HEADER_BYTES = 5


class _Fields(msgspec.Struct, gc=False):
    """The fields that give a wrapper away. Each is empty if it is absent."""

    schema: msgspec.Raw = msgspec.Raw()
    payload: msgspec.Raw = msgspec.Raw()
    before: msgspec.Raw = msgspec.Raw()
    after: msgspec.Raw = msgspec.Raw()
    op: msgspec.Raw = msgspec.Raw()
    deleted: msgspec.Raw = msgspec.field(default=msgspec.Raw(), name="__deleted")


_decode_fields = msgspec.json.Decoder(_Fields).decode


def wrapper_message(value: bytes) -> str | None:
    """What to tell the sender, if the value is in a wrapper that `bridge` takes off."""
    wrapper = _wrapper(value)
    return wrapper and f"the value is no event: it has {wrapper}. {_ADVICE}"


def _wrapper(value: bytes) -> str | None:
    if value.startswith(b"\0"):
        is_framed = len(value) >= _REGISTRY_HEADER_BYTES and value[1] != ord("{")  # That would be UTF-16.
        return "a schema registry's five-byte header" if is_framed else None
    try:
        fields = _decode_fields(value)
    except (msgspec.DecodeError, UnicodeError):
        return None
    if fields.schema and fields.payload:
        return "Kafka Connect's `schema`/`payload` envelope"
    if sum(map(bool, (fields.before, fields.after, fields.op))) > 1:  # Some converters leave out a null.
        return "Debezium's `before`/`after` envelope"
    return "the `__deleted` of a row that Debezium flattened" if fields.deleted else None
