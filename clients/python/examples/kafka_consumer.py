"""consumer.py as it was on Kafka. It takes KAFKA_BROKERS, KAFKA_TOPIC and KAFKA_GROUP."""

import logging
import threading
from contextlib import closing

from confluent_kafka import Consumer, KafkaException

from plumbing import on_stop, print_record, setting


def main() -> None:
    stopping = threading.Event()
    on_stop(stopping.set)
    topic = setting("KAFKA_TOPIC")
    config = {
        "bootstrap.servers": setting("KAFKA_BROKERS"),
        "group.id": setting("KAFKA_GROUP"),
        "auto.offset.reset": "earliest",
        "enable.auto.offset.store": False,  # Or a record could be committed before it is handled.
        "auto.commit.interval.ms": 1000,
    }

    with closing(Consumer(config)) as consumer:  # Closing commits, and leaves the group.
        consumer.subscribe([topic])
        while not stopping.is_set():
            message = consumer.poll(0.2)
            if message is None:
                continue
            if (error := message.error()) is None:
                print_record(message.key(), message.value())
                consumer.store_offsets(message)
            elif error.fatal():
                raise KafkaException(error)
            else:
                logging.warning("%s", error)


if __name__ == "__main__":
    main()
