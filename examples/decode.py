"""Gives back the Kafka record that topicferry made a Pub/Sub message from (docs/reference/formats.md).

    record = decode(message.data, message.attributes)

On a route with a schema, the value is the message's data, without the registry's framing.

Run as a script, it checks itself: python3 examples/decode.py mapping/testdata/v1*.json
"""

import base64
import itertools
import json
import sys
from typing import NamedTuple, Optional

CONNECTOR_NAMES = {"key", "kafka.topic", "kafka.partition", "kafka.offset", "kafka.timestamp"}


class Record(NamedTuple):
    key: Optional[bytes]
    value: Optional[bytes]
    headers: list  # of (name, value or None), as bytes
    timestamp: int  # epoch milliseconds


def decode(data, attributes):
    if not attributes.get("ferry_via", "").startswith("1."):
        raise ValueError("not a message of wire format 1")
    names = itertools.takewhile(attributes.__contains__, (f"ferry_x{n}" for n in itertools.count()))
    fields = list(_fields(base64.urlsafe_b64decode("".join(attributes[name] for name in names) + "==")))
    extra = dict(fields)
    bare = 4 in extra

    plain = sorted(
        (name.encode(), value.encode())
        for name, value in attributes.items()
        if not name.startswith("ferry_") and not name.lower().startswith("goog") and (bare or name not in CONNECTOR_NAMES)
    )
    packed = (dict(_fields(body)) for number, body in fields if number == 2)
    packed = ((header.get(1, b""), header.get(2)) for header in packed)
    headers = [plain[rank - 1] if rank else next(packed) for rank in extra[3]] if 3 in extra else plain

    key = attributes["key"].encode() if "key" in attributes and not bare else extra.get(1)
    timestamp = extra[4] if bare else int(attributes.get("ferry_timestamp") or attributes["kafka.timestamp"])
    return Record(key, None if "ferry_tombstone" in attributes else data, headers, timestamp)


def _fields(message):
    """Yields the (number, value) of protobuf fields that are varints or bytes."""
    stream = iter(message)
    while (tag := _varint(stream)) is not None:
        value = _varint(stream)
        yield tag >> 3, bytes(itertools.islice(stream, value)) if tag & 7 == 2 else value


def _varint(stream):
    value = 0
    for place, byte in enumerate(stream):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value - (1 << 64) if value >> 63 else value
    return None


def _check(path):
    def raw(text):
        return None if text is None else base64.b64decode(text)

    with open(path, encoding="utf-8") as file:
        vectors = json.load(file)
    for v in vectors:
        want = Record(raw(v["key"]), raw(v["value"]), [(raw(n), raw(x)) for n, x in v["headers"] or []], v["timestamp"])
        if decode(want.value or b"", v["attributes"]) != want:
            sys.exit(f"wrong: {v['name']}")
    print(f"{len(vectors)} vectors decoded")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        _check(argument)
