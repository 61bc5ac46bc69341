"""The way between records and one topic's messages."""

from collections.abc import Iterable, Mapping

from google.cloud.pubsub_v1.subscriber.message import Message as StreamedMessage
from google.pubsub_v1.types import PubsubMessage

from topicferry._read import read
from topicferry._record import Header, Record
from topicferry._values import parse_settings
from topicferry._write import Message, write


class Route:
    """One topic's settings. Threads may share it."""

    def __init__(self, text: str) -> None:
        """Take the value FERRY_ROUTE of `topicferry handoff`. Raise ValueError for any other text."""
        try:
            self._settings = parse_settings(text)
        except ValueError as error:
            cure = "copy it whole from topicferry handoff, and use a library of the same release"
            raise ValueError(f"the route {error}; {cure}") from None

    @property
    def topic(self) -> str:
        """The Pub/Sub topic's full name."""
        return self._settings.topic

    @property
    def endpoint(self) -> str | None:
        """Where to publish, since Pub/Sub keeps order only within a region. None for the client's default."""
        return self._settings.endpoint or None

    def record(self, message: StreamedMessage | PubsubMessage) -> Record:
        """Read any message of the route's topic, whoever published it. Nothing that it holds makes this raise.

        Give what a subscriber's callback gets, the `message` of what a pull returns, or that of a push request's body:
        `PubsubMessage.from_json(json.dumps(body["message"]), ignore_unknown_fields=True)`.
        """
        return read(self._settings, message)

    def message(
        self,
        key: bytes | None,
        value: bytes | None,
        headers: Iterable[tuple[str, bytes | None]] | Mapping[str, bytes | None] | None = None,
        *,
        partition: int | None = None,
    ) -> Message:
        """Make the message for a record, with the ordering key that the bridge gives the same key.

        None is null, so a value of None is a tombstone. `partition` is for a producer that chooses its Kafka partitions
        itself. Each call makes a new record: to retry a publish, publish the same message again.

        A header named like a parameter of `PublisherClient.publish` (self, topic, data, ordering_key, retry, timeout)
        reaches every reader of records, but not as an attribute, so a subscription's filter cannot see it.

        Raises:
            TooManyHeadersError: The key and headers do not fit in a message.
            ValueError: The topic has no such partition, or the route names no partitioner and needs one.
            TypeError: The key, the value or a header's value is neither bytes nor None.
        """
        pairs = headers.items() if isinstance(headers, Mapping) else headers or ()
        return write(self._settings, key, value, [Header(*pair) for pair in pairs], partition)
