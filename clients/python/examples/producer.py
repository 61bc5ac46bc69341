"""Publishes each line of its input as a record, and exits 0 once Pub/Sub holds them all.

It takes FERRY_ROUTE from `topicferry handoff --topic`.
Google's client puts PUBSUB_EMULATOR_HOST, if set, before the route's endpoint, and then looks for no credentials.
"""

from collections import deque
from concurrent.futures import Future

from google.cloud.pubsub_v1 import PublisherClient
from google.cloud.pubsub_v1.types import PublisherOptions

from plumbing import read_records, setting
from topicferry import Route

HEADERS = [("source", b"shop"), ("format", b"text")]
IN_FLIGHT = 1000  # Bounds the records that wait for Pub/Sub's answer.


def main() -> None:
    route = Route(setting("FERRY_ROUTE"))
    publisher = PublisherClient(
        publisher_options=PublisherOptions(enable_message_ordering=True),
        client_options={"api_endpoint": route.endpoint},
    )
    pending: deque[Future[str]] = deque()
    for key, value in read_records():
        pending.append(route.message(key, value, HEADERS).publish(publisher))
        while pending and (pending[0].done() or len(pending) >= IN_FLIGHT):
            pending.popleft().result()  # Raises if the publish has failed.
    for future in pending:
        future.result()


if __name__ == "__main__":
    main()
