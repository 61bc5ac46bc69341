"""The hashes of the checksum, the lanes and Kafka's partitioners."""

import hashlib
import struct
import zlib
from array import array
from collections.abc import Callable

_MASK32 = 2**32 - 1
MASK64 = 2**64 - 1


def _abs_int32(number: int) -> int:
    return min(number, 2**32 - number)


def _murmur2(key: bytes) -> int:
    """As Kafka's Java producer has it: with its seed, and the sign bit cleared."""
    m, whole = 0x5BD1E995, len(key) & ~3
    h = 0x9747B28C ^ len(key)
    for (word,) in struct.iter_unpack("<I", key[:whole]):
        k = word * m & _MASK32
        h = (h * m ^ (k ^ k >> 24) * m) & _MASK32
    if whole < len(key):
        h = (h ^ int.from_bytes(key[whole:], "little")) * m & _MASK32
    h = (h ^ h >> 13) * m & _MASK32
    return (h ^ h >> 15) & 0x7FFFFFFF


def _fnv1a(key: bytes) -> int:
    h = 0x811C9DC5
    for byte in key:
        h = (h ^ byte) * 0x01000193 & _MASK32
    return _abs_int32(h)


# The bridge replaces each byte that is not UTF-8, where errors="replace" would take several for one.
_REPLACEMENTS = dict.fromkeys(range(0xDC80, 0xDD00), "\ufffd")


def _java_hash(key: bytes) -> int:
    text, h = key.decode(errors="surrogateescape").translate(_REPLACEMENTS), 0
    for (unit,) in struct.iter_unpack("<H", text.encode("utf-16-le")):
        h = (31 * h + unit) & _MASK32
    return _abs_int32(h)


# Named as in a route's kafka.partitioner. The partition is the hash modulo the number of partitions.
PARTITIONERS: dict[str, Callable[[bytes], int]] = {
    "murmur2": _murmur2,
    "crc32": zlib.crc32,
    "fnv1a": _fnv1a,
    "java-hash": _java_hash,
    "lite-sha256": lambda key: int.from_bytes(hashlib.sha256(key).digest(), "big"),
}

_P1 = 0x9E3779B185EBCA87
_P2 = 0xC2B2AE3D27D4EB4F
_P3 = 0x165667B19E3779F9
_P4 = 0x85EBCA77C2B2AE63
_P5 = 0x27D4EB2F165667C5


def _side_by_side(*sums: int) -> int:
    return sum((value & MASK64) << 128 * i for i, value in enumerate(sums))


_SEEDS = _side_by_side(_P1 + _P2, _P2, 0, -_P1)
_MASKS = _side_by_side(MASK64, MASK64, MASK64, MASK64)


def _stripes(data: bytes) -> int:
    """Hash whole stripes of 32 bytes.

    Python's cost is per operation, so XXH64's four sums share one integer. Each has 128 bits, which hold its products.
    """
    words = array("Q", bytes(2 * len(data)))
    words[::2] = array("Q", data)
    sums, masks, p1, p2, from_bytes = _SEEDS, _MASKS, _P1, _P2, int.from_bytes
    for (stripe,) in struct.iter_unpack("64s", words):
        sums = sums + (from_bytes(stripe, "little") * p2 & masks) & masks
        sums = ((sums << 31 | sums >> 33) & masks) * p1
    a, b, c, d = struct.unpack("<Q8xQ8xQ8xQ8x", sums.to_bytes(64, "little"))
    h: int = (a << 1 | a >> 63) + (b << 7 | b >> 57) + (c << 12 | c >> 52) + (d << 18 | d >> 46)
    sums = (sums & masks) * p2 & masks
    sums = ((sums << 31 | sums >> 33) & masks) * p1
    for word in struct.unpack("<Q8xQ8xQ8xQ8x", sums.to_bytes(64, "little")):
        h = (h ^ word) * p1 + _P4 & MASK64
    return h


# By the number of bytes after the last stripe: its words of 8 bytes, then perhaps one of 4.
_TAILS = [struct.Struct("<" + "Q" * (size // 8) + "I" * (size % 8 // 4)).unpack_from for size in range(32)]


def xxh64(data: bytes) -> int:
    """XXH64 with seed 0. High bits never reach low ones in a sum or product, so it masks only before shifting right."""
    size = len(data)
    h = (_stripes(data[: size & ~31]) if size >= 32 else _P5) + size
    words: tuple[int, ...] = _TAILS[size & 31](data, size & ~31)
    for word in words[: size >> 3 & 3]:
        k = word * _P2 & MASK64
        h = (h ^ (k << 31 | k >> 33) * _P1) & MASK64
        h = (h << 27 | h >> 37) * _P1 + _P4
    if size & 4:
        h = (h ^ words[-1] * _P1) & MASK64
        h = (h << 23 | h >> 41) * _P2 + _P3
    for byte in data[size & ~3 :]:
        h = (h ^ byte * _P5) & MASK64
        h = (h << 11 | h >> 53) * _P1
    h &= MASK64
    h = (h ^ h >> 33) * _P2 & MASK64
    h = (h ^ h >> 29) * _P3 & MASK64
    return h ^ h >> 32
