"""producer.py as it was on Kafka. It takes KAFKA_BROKERS and KAFKA_TOPIC.

This client's default partitioner is the one that a route calls crc32.
"""

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from plumbing import read_records, setting

HEADERS = [("source", b"shop"), ("format", b"text")]
IN_FLIGHT = 1000  # Bounds the records that wait for Kafka's answer.


def main() -> None:
    def confirm(error: KafkaError | None, _: Message) -> None:
        if error is not None:
            raise KafkaException(error)  # Comes out of poll or flush.

    topic = setting("KAFKA_TOPIC")
    producer = Producer({"bootstrap.servers": setting("KAFKA_BROKERS"), "enable.idempotence": True})
    for key, value in read_records():
        producer.produce(topic, key=key, value=value, headers=[*HEADERS], on_delivery=confirm)
        producer.poll(0)
        while len(producer) >= IN_FLIGHT:
            producer.poll(0.1)
    producer.flush()


if __name__ == "__main__":
    main()
