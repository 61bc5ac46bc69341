"""From a key, a value and headers to a message."""

import random
import secrets
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from google.cloud.pubsub_v1 import PublisherClient

from topicferry import _wire
from topicferry._hash import PARTITIONERS, xxh64
from topicferry._record import Header
from topicferry._values import MAX_PARTITIONS, Settings

# Leaves four of Pub/Sub's hundred to Google's client, which adds some when it traces.
_MAX_ATTRIBUTES = 96
_MAX_NAME = 256
_MAX_TEXT = 1024
_NONCE_BYTES = 12

# PublisherClient.publish takes attributes as keyword arguments, so none can have the name of one of its parameters.
_PUBLISH_PARAMETERS = frozenset({"self", "topic", "data", "ordering_key", "retry", "timeout"})


class TooManyHeadersError(ValueError):
    """A key and headers exceed the 70 kB or so that a message's attributes hold."""


@dataclass(frozen=True, slots=True)
class Message:
    """A record as Pub/Sub takes it, from `Route.message`. Its text form shows only the topic."""

    topic: str
    data: bytes = field(repr=False)
    ordering_key: str = field(repr=False)
    attributes: dict[str, str] = field(repr=False)

    def publish(self, publisher: PublisherClient) -> Future[str]:
        """Call `publisher.publish` with this message, and return the client's future of the message ID.

        The publisher needs `enable_message_ordering`. If the future fails, the client refuses the ordering key until
        `publisher.resume_publish(message.topic, message.ordering_key)`. Then publish this same message again: it keeps
        its identity, so a `Filter` drops it if the first attempt did arrive.
        """
        attributes: dict[str, Any] = self.attributes  # A type checker cannot know that none is `retry` or `timeout`.
        return publisher.publish(self.topic, self.data, self.ordering_key, **attributes)


def write(
    route: Settings, key: bytes | None, value: bytes | None, headers: Sequence[Header], partition: int | None
) -> Message:
    _check_types(key, value, headers)
    partition = _partition(route, key, partition)
    marker = f"{_wire.VERSION}.{route.digest}.{secrets.token_urlsafe(_NONCE_BYTES)}"
    attributes = {_wire.RECORD: marker if partition is None else f"{marker}.{partition}"}
    if value is None:
        attributes[_wire.TOMBSTONE] = "1"
    text_key = _text(key)
    if text_key is not None:
        attributes[_wire.KEY] = text_key
    attributes |= _header_attributes(key if text_key is None else None, headers, _MAX_ATTRIBUTES - len(attributes))
    return Message(route.topic, value or b"", _ordering_key(route, key, partition), attributes)


def _check_types(key: object, value: object, headers: Sequence[Header]) -> None:
    if not all(isinstance(header.name, str) for header in headers):
        raise TypeError("a header's name is not a str; give headers as pairs of a str, and bytes or None")
    for what, given in (("the key", key), ("the value", value), *(("a header's value", h.value) for h in headers)):
        if not (given is None or isinstance(given, bytes)):
            raise TypeError(f"{what} is of type {type(given).__name__}; encode it as bytes, or give None for null")


def _partition(route: Settings, key: bytes | None, chosen: int | None) -> int | None:
    if chosen is not None:
        count = route.partitions or MAX_PARTITIONS
        if type(chosen) is not int or not 0 <= chosen < count:
            raise ValueError(f"the topic has no such partition; give an int from 0 to {count - 1}, or leave it out")
        return chosen
    if not route.names_partition:
        return None
    if not route.partitioner:
        raise ValueError("the route names no partitioner; give the partition that the record would have had in Kafka")
    if key is None:
        return random.randrange(route.partitions)
    return PARTITIONERS[route.partitioner](key) % route.partitions


def _ordering_key(route: Settings, key: bytes | None, partition: int | None) -> str:
    match route.ordering:
        case "lanes":
            return f"{route.kafka_topic}/{partition}/{xxh64(key or b'') % route.lanes}"
        case "partition":
            return f"{route.kafka_topic}/{partition}"
        case "partition-number":
            return str(partition)
        case "key" if key is not None:
            return _text(key) or _wire.OWN_PREFIX + _wire.digest(key, 16)
        case _:
            return ""


def _text(value: bytes | None) -> str | None:
    """Return the value as an attribute can hold it, if one can."""
    try:
        return None if value is None or len(value) > _MAX_TEXT else value.decode()
    except UnicodeDecodeError:
        return None


def _is_plain_name(name: str) -> bool:
    return 0 < len(name.encode()) <= _MAX_NAME and not _wire.is_reserved(name) and name not in _PUBLISH_PARAMETERS


def _header_attributes(packed_key: bytes | None, headers: Sequence[Header], room: int) -> dict[str, str]:
    """Give as many headers as possible an attribute of their own, for subscriptions' filters, and pack the rest."""
    # In Kafka the last header of a name counts.
    last = {name: i for i, (name, value) in enumerate(headers) if _is_plain_name(name) and _text(value) is not None}
    # The smallest are packed first, since each frees an attribute for the fewest bytes.
    plain = sorted(last.values(), key=lambda i: (len(_pack_header(headers[i])), -i))
    for first in range(max(len(plain) - room, 0), len(plain) + 1):
        attributes = _pack(packed_key, headers, plain[first:])
        if len(attributes) <= room:
            return attributes
    raise TooManyHeadersError("the key and headers do not fit in a message's attributes; move the largest to the value")


def _pack(packed_key: bytes | None, headers: Sequence[Header], plain: list[int]) -> dict[str, str]:
    """Return the headers at the indexes `plain` as attributes, and all else that the record needs as Extra."""
    plain = sorted(plain, key=lambda i: headers[i].name)
    attributes, order = {}, bytearray(len(headers))
    for rank, i in enumerate(plain, 1):
        attributes[headers[i].name], order[i] = (headers[i].value or b"").decode(), rank
    if packed_key is None and plain == list(range(len(headers))):
        return attributes
    text = _wire.base64url(
        _wire.pack_field(_wire.EXTRA_KEY, packed_key)
        + b"".join(_pack_header(header) for header, rank in zip(headers, order, strict=True) if not rank)
        + _wire.pack_field(_wire.EXTRA_ORDER, bytes(order) or None)
    )
    for part, at in enumerate(range(0, len(text), _MAX_TEXT)):
        attributes[f"{_wire.EXTRA_PREFIX}{part}"] = text[at : at + _MAX_TEXT]
    return attributes


def _pack_header(header: Header) -> bytes:
    name = _wire.pack_field(_wire.HEADER_NAME, header.name.encode())
    return _wire.pack_field(_wire.EXTRA_HEADER, name + _wire.pack_field(_wire.HEADER_VALUE, header.value))
