"""The two texts that `topicferry handoff` prints: a route's settings, and what a group had consumed."""

import re
from dataclasses import dataclass
from urllib.parse import unquote_plus

from topicferry import _wire
from topicferry._hash import PARTITIONERS

MAX_PARTITIONS = 999_999_999
_BY_PARTITION = ("lanes", "partition", "partition-number")

_COUNT = r"0*[1-9][0-9]{0,8}"
_TEXT = r"(?s).+"
_SETTING_FORMS = {
    "topic": _TEXT,
    "endpoint": _TEXT,
    "ordering": "|".join(("key", "none", *_BY_PARTITION)),
    "kafka_topic": _TEXT,
    "partitions": _COUNT,
    "lanes": _COUNT,
    "partitioner": "|".join(PARTITIONERS),
    "key": "none|ordering_key_or_empty",
    "key_attribute": _TEXT,
    "timestamp_attribute": _TEXT,
}
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")

_OFFSET_FORM = re.compile(r"(k\.[\w-]{8}\.\d+)=(\d{1,18})", re.ASCII)
_ID_FORM = re.compile(r"[kp]\.[\w-]{8}\.[^=]+", re.ASCII)


def _words(text: str) -> list[str]:
    words = text.split() if isinstance(text, str) else []  # os.environ.get gives None.
    if words[:1] != [_wire.VERSION]:
        raise ValueError(f"does not start with {_wire.VERSION}")
    return words[1:]


def _unknown(word: str) -> ValueError:
    return ValueError(f"has {word!r}, which this library does not know")


@dataclass(frozen=True, slots=True)
class Settings:
    """A route's. One that it does not give is empty, or 0."""

    topic: str
    digest: str
    partitions: int
    lanes: int
    ordering: str
    endpoint: str = ""
    kafka_topic: str = ""
    partitioner: str = ""
    key: str = ""
    key_attribute: str = ""
    timestamp_attribute: str = ""

    @property
    def names_partition(self) -> bool:
        return self.ordering in _BY_PARTITION


def parse_settings(text: str) -> Settings:
    given = dict(map(_setting, _words(text)))
    needed = ["topic", "ordering"]
    if given.get("ordering") in _BY_PARTITION:
        needed += ["kafka_topic", "partitions"]
    if given.get("ordering") == "lanes":
        needed += ["lanes"]
    if missing := [name for name in needed if name not in given]:
        raise ValueError("lacks " + " and ".join(missing))
    partitions, lanes = int(given.pop("partitions", 0)), int(given.pop("lanes", 0))
    return Settings(digest=_wire.digest(given["topic"].encode(), 6), partitions=partitions, lanes=lanes, **given)


def _setting(word: str) -> tuple[str, str]:
    name, _, escaped = word.partition("=")
    value = unquote_plus(escaped)
    if name not in _SETTING_FORMS or _BAD_ESCAPE.search(escaped) or not re.fullmatch(_SETTING_FORMS[name], value):
        raise _unknown(word)
    return name, value


class Consumed:
    """The IDs of what a group had consumed in Kafka before its cutover."""

    def __init__(self, text: str) -> None:
        self._below: dict[str, int] = {}  # The first offset that was not consumed, by what precedes it in an ID.
        self._ids: set[str] = set()
        if isinstance(text, str) and text.strip() == "none":
            return
        for word in _words(text):
            if offset := _OFFSET_FORM.fullmatch(word):
                self._below[offset[1]] = int(offset[2])
            elif _ID_FORM.fullmatch(word):
                self._ids.add(word)
            else:
                raise _unknown(word)

    def __contains__(self, record_id: str) -> bool:
        if record_id in self._ids:
            return True
        partition, _, last = record_id.rpartition(".")
        offset = _wire.int64(last) if partition in self._below and last.isdigit() else None
        return offset is not None and offset < self._below[partition]
