"""From a message to a record."""

import re
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from google.cloud.pubsub_v1.subscriber.message import Message as StreamedMessage
from google.pubsub_v1.types import PubsubMessage

from topicferry import _wire
from topicferry._record import Header, Record
from topicferry._values import Settings

# Starts the attributes that a subscription's dead-letter policy adds.
_FORWARDED_PREFIX = "CloudPubSubDeadLetterSource"
_GOOGLE_TRACE = "googclient_traceparent"
_TRACE = "traceparent"

_VIA_FORM = re.compile(r"1\.(?:[\w-]{8})+([\w-]{8})\.([\w-]{11})", re.ASCII)
_RECORD_FORM = re.compile(r"1\.([\w-]{8})\.([\w-]{16})(?:\.\d{1,9})?", re.ASCII)
_SCHEMA_FORM = re.compile(r" (?:id|guid)=(\S+)", re.ASCII)

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MILLISECOND = timedelta(milliseconds=1)


class _Received(NamedTuple):
    """Either of the client's two kinds of message."""

    data: bytes
    attributes: dict[str, str]
    ordering_key: str
    id: str
    published: int

    @property
    def value(self) -> bytes | None:
        return None if not self.data and self.attributes.get(_wire.TOMBSTONE) == "1" else self.data


def read(route: Settings, message: StreamedMessage | PubsubMessage) -> Record:
    m = _receive(message)
    own = {name: value for name, value in m.attributes.items() if not name.startswith(_FORWARDED_PREFIX)}
    record = _restore(route, m, own)
    if record is None and len(own) < len(m.attributes):  # They may have been the record's headers.
        record = _restore(route, m, m.attributes)
    return record or _adopt(route, m)


def _receive(message: StreamedMessage | PubsubMessage) -> _Received:
    # Times stay integers: a float's milliseconds can come out one short.
    if isinstance(message, PubsubMessage):
        m = PubsubMessage.pb(message)  # Its wrapper is slow, and raises on a time that no datetime holds.
        published = m.publish_time.seconds * 1000 + m.publish_time.nanos // 1_000_000
    else:
        m, published = message, (message.publish_time - _EPOCH) // _MILLISECOND
    attributes = m.attributes
    return _Received(m.data, {name: attributes[name] for name in attributes}, m.ordering_key, m.message_id, published)


def _restore(route: Settings, m: _Received, attributes: dict[str, str]) -> Record | None:
    """Give back the record that the bridge or a library made a message of, if either did so for this topic."""
    try:
        extra = _wire.read_extra(attributes)
    except ValueError:
        return None
    headers = _merge(extra, attributes)
    via = _VIA_FORM.fullmatch(attributes.get(_wire.VIA, ""))
    if via and via[1] == route.digest and attributes.get(_wire.ID) and via[2] == _wire.checksum(m.data, attributes):
        record_id, timestamp = attributes[_wire.ID], _kafka_timestamp(extra, attributes)
        resent, schema = "ferry_resend" in attributes, _SCHEMA_FORM.search(attributes.get("ferry_schema", ""))
    elif (written := _RECORD_FORM.fullmatch(attributes.get(_wire.RECORD, ""))) and written[1] == route.digest:
        record_id = f"p.{route.digest}.{written[2]}.{_wire.checksum(m.data, attributes)}"
        timestamp, resent, schema = _publishers_timestamp(route, m), False, None
        if _GOOGLE_TRACE in attributes and all(header.name != _TRACE for header in headers):
            headers.append(Header(_TRACE, attributes[_GOOGLE_TRACE].encode()))
    else:
        return None
    return Record(
        key=attributes[_wire.KEY].encode() if _wire.KEY in attributes and not extra.bare else extra.key,
        value=m.value,
        headers=tuple(headers),
        timestamp=timestamp,
        id=record_id,
        resent=resent,
        schema_id=schema[1] if schema else None,
        message_id=m.id,
        ordering_key=m.ordering_key,
    )


def _adopt(route: Settings, m: _Received) -> Record:
    """Make of any other message the record that the bridge would write to Kafka."""
    attributes = dict(m.attributes)
    attributes.pop("googclient_deliveryattempt", None)
    if m.value is None:
        del attributes[_wire.TOMBSTONE]
    if _GOOGLE_TRACE in attributes and _TRACE not in attributes:
        attributes[_TRACE] = attributes.pop(_GOOGLE_TRACE)
    return Record(
        key=_publishers_key(route, m),
        value=m.value,
        headers=tuple(Header(name, attributes[name].encode()) for name in sorted(attributes)),
        timestamp=_publishers_timestamp(route, m),
        id=f"p.{route.digest}.{m.id}",
        message_id=m.id,
        ordering_key=m.ordering_key,
    )


def _publishers_key(route: Settings, m: _Received) -> bytes | None:
    if route.key == "none":
        return None
    if route.key_attribute:
        key = m.attributes.get(route.key_attribute)
        return None if key is None else key.encode()
    return m.ordering_key.encode() if m.ordering_key or route.key == "ordering_key_or_empty" else None


def _publishers_timestamp(route: Settings, m: _Received) -> int:
    millis = _wire.int64(m.attributes.get(route.timestamp_attribute, ""))
    return m.published if millis is None or millis < 0 else millis


def _kafka_timestamp(extra: _wire.Extra, attributes: dict[str, str]) -> int:
    for name in ("ferry_timestamp", "kafka.timestamp"):
        if name in attributes and not extra.bare and (millis := _wire.int64(attributes[name])) is not None:
            return millis
    return extra.timestamp


def _merge(extra: _wire.Extra, attributes: dict[str, str]) -> list[Header]:
    """Put the packed headers and the plain ones in their order. That is lost if attributes have been added since."""
    names = sorted(name for name in attributes if not _wire.is_reserved(name, extra.bare))
    plain = [Header(name, attributes[name].encode()) for name in names]
    if sorted(extra.order) != [0] * len(extra.headers) + list(range(1, len(plain) + 1)):
        return extra.headers + plain
    packed = iter(extra.headers)
    return [plain[rank - 1] if rank else next(packed) for rank in extra.order]
