"""Read and write, with Google's Pub/Sub client, the records of a topic that topicferry moves from Kafka.

A `Route` turns any message into a `Record`, and a key, value and headers into a `Message`. A `Filter` drops repeats.
Both are made from the values that `topicferry handoff` prints.
"""

from topicferry._filter import Filter, OutOfTurnError
from topicferry._record import Header, Record
from topicferry._route import Route
from topicferry._store import MemoryStore, Store
from topicferry._write import Message, TooManyHeadersError

__all__ = [
    "Filter",
    "Header",
    "MemoryStore",
    "Message",
    "OutOfTurnError",
    "Record",
    "Route",
    "Store",
    "TooManyHeadersError",
]
