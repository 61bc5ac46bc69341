"""The attributes, and the message Extra that ferry_x0, ferry_x1 and so on hold. See docs/reference/formats.md."""

import base64
import functools
import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from topicferry._hash import MASK64, xxh64
from topicferry._record import Header

# Starts the values of `topicferry handoff`, and the attributes that this package reads and writes.
VERSION = "1"

OWN_PREFIX = "ferry_"
EXTRA_PREFIX = "ferry_x"
KEY = "key"
ID = "ferry_id"
VIA = "ferry_via"
RECORD = "ferry_record"
TOMBSTONE = "ferry_tombstone"
_CONNECTOR_NAMES = frozenset({KEY, "kafka.topic", "kafka.partition", "kafka.offset", "kafka.timestamp"})

EXTRA_KEY, EXTRA_HEADER, EXTRA_ORDER, _EXTRA_TIMESTAMP = 1, 2, 3, 4
HEADER_NAME, HEADER_VALUE = 1, 2
_WIRE_VARINT, _WIRE_BYTES = 0, 2

_BASE64URL = re.compile(r"[A-Za-z0-9_-]*")
_INTEGER = re.compile(r"([+-]?)0*([0-9]{1,19})")


def _is_googles(name: str) -> bool:
    return name[:4].lower() == "goog"


def is_reserved(name: str, bare: bool = False) -> bool:
    """A bare message has none of the connector's attributes, so their names are free."""
    return (not bare and name in _CONNECTOR_NAMES) or name.startswith(OWN_PREFIX) or _is_googles(name)


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def digest(data: bytes, size: int) -> str:
    return base64url(hashlib.sha256(data).digest()[:size])


def int64(text: str) -> int | None:
    """Read a number as the bridge does. int() would also take spaces, underscores and the digits of other scripts."""
    form = _INTEGER.fullmatch(text)
    if not form:
        return None
    number = int(form[1] + form[2])
    return number if -(2**63) <= number < 2**63 else None


@functools.lru_cache(maxsize=1024)
def _weight(name: str) -> int:
    return 0 if name == VIA or _is_googles(name) else xxh64(name.encode()) | 1


def checksum(data: bytes, attributes: Mapping[str, str]) -> str:
    """Tell a message from another to which an application has passed its attributes on."""
    total = xxh64(data)
    for name, value in attributes.items():
        if weight := _weight(name):
            total += weight * xxh64(value.encode())
    return base64url((total & MASK64).to_bytes(8, "big"))


@dataclass(slots=True)
class Extra:
    """What plain attributes cannot say of a record."""

    key: bytes | None = None
    headers: list[Header] = field(default_factory=list)
    order: bytes = b""
    timestamp: int = 0
    bare: bool = False  # set with timestamp


def read_extra(attributes: Mapping[str, str]) -> Extra:
    """Raise ValueError if it is damaged."""
    extra = Extra()
    parts: list[str] = []
    while part := attributes.get(f"{EXTRA_PREFIX}{len(parts)}"):
        parts.append(part)
    if not parts:
        return extra
    for number, varint, data in _read_fields(_from_base64url("".join(parts))):
        if number == EXTRA_KEY:
            extra.key = data
        elif number == EXTRA_HEADER:
            header = {inner: value for inner, _, value in _read_fields(data or b"")}
            name = header.get(HEADER_NAME) or b""
            extra.headers.append(Header(name.decode(errors="replace"), header.get(HEADER_VALUE)))
        elif number == EXTRA_ORDER:
            extra.order = data or b""
        elif number == _EXTRA_TIMESTAMP:
            extra.timestamp, extra.bare = varint if varint < 2**63 else varint - 2**64, True
    return extra


def _from_base64url(text: str) -> bytes:
    """The bridge's decoder skips line breaks. Python's would skip any foreign character."""
    text = text.replace("\r", "").replace("\n", "")
    if not _BASE64URL.fullmatch(text):
        raise ValueError("not base64url")
    return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))


def _read_fields(encoded: bytes) -> Iterator[tuple[int, int, bytes | None]]:
    """Yield each protobuf field's number, and its varint or its bytes. Extra has no other kind."""
    at = 0
    while at < len(encoded):
        tag, at = _read_varint(encoded, at)
        value, at = _read_varint(encoded, at)
        if tag & 7 == _WIRE_VARINT:
            yield tag >> 3, value, None
        elif tag & 7 == _WIRE_BYTES and at + value <= len(encoded):
            yield tag >> 3, 0, encoded[at : at + value]
            at += value
        else:
            raise ValueError("a damaged field")


def _read_varint(encoded: bytes, at: int) -> tuple[int, int]:
    value = 0
    for i, byte in enumerate(encoded[at : at + 10]):
        value |= (byte & 0x7F) << 7 * i
        if byte < 0x80 and value <= MASK64:
            return value, at + i + 1
    raise ValueError("a damaged varint")


def pack_field(number: int, value: bytes | None) -> bytes:
    """Encode a protobuf field of bytes. Null is an absent field."""
    if value is None:
        return b""
    head, size = bytearray([number << 3 | _WIRE_BYTES]), len(value)
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + value
