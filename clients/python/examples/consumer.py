"""Prints each record of a subscription once, until it is stopped.

It takes FERRY_ROUTE, FERRY_SUBSCRIPTION and FERRY_CONSUMED from `topicferry handoff --group`.
Google's client puts PUBSUB_EMULATOR_HOST, if set, before the route's endpoint, and then looks for no credentials.
"""

import logging

from google.cloud.pubsub_v1 import SubscriberClient
from google.cloud.pubsub_v1.subscriber.message import Message
from google.cloud.pubsub_v1.types import FlowControl

from plumbing import on_stop, print_record, setting
from topicferry import Filter, Record, Route


def handle(record: Record) -> None:
    print_record(record.key, record.value)


def main() -> None:
    subscription = setting("FERRY_SUBSCRIPTION")
    route, repeats = Route(setting("FERRY_ROUTE")), Filter(setting("FERRY_CONSUMED"))

    def receive(message: Message) -> None:
        try:
            repeats.once(route.record(message), handle)
            message.ack()
        except Exception as error:
            logging.warning("message %s will come again: %s", message.message_id, error)
            message.nack()

    with SubscriberClient(client_options={"api_endpoint": route.endpoint}) as subscriber:
        # A client that stops does not give back all that it holds. Short leases let the next one have that soon.
        flow = FlowControl(max_messages=1000, max_bytes=50_000_000, max_duration_per_lease_extension=20)
        receiving = subscriber.subscribe(subscription, receive, flow, await_callbacks_on_shutdown=True)
        on_stop(receiving.cancel)
        receiving.result()  # After a cancel it returns once the acks that are due have been sent.


if __name__ == "__main__":
    main()
