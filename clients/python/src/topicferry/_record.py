"""What a handler gets."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Header(NamedTuple):
    """One of a record's headers: a pair, as in Kafka's clients. Names may repeat, and a value of None is null."""

    name: str
    value: bytes | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """What a Kafka consumer would have got. Its text form shows no key, value or header.

    `Route.record` makes one of a message. A handler's test can make its own: `Record(key=b"7", value=b"paid")`.
    """

    key: bytes | None = field(default=None, repr=False)
    """None if it is null."""
    value: bytes | None = field(default=None, repr=False)
    """None for a tombstone."""
    headers: Sequence[Header] = field(default=(), repr=False)
    """In the order in which they were written."""
    timestamp: int = -1
    """Epoch milliseconds: Kafka's, or the publish time of a record born in Pub/Sub. -1 if it has none."""
    id: str = ""
    """The same on every copy of the record, and no other record has it."""
    resent: bool = False
    """An operator has sent the record again, so it may come after newer ones of its key."""
    schema_id: str | None = None
    """The registry's ID or GUID of the writer's schema, if the bridge took the value out of its framing."""
    message_id: str = field(default="", repr=False, compare=False)
    """That of the message that brought this copy. A `Filter` needs it and the ordering key to keep the order."""
    ordering_key: str = field(default="", repr=False, compare=False)
    """That of the message. It need not be the key."""
