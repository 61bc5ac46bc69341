"""Confluent's client for confluent_test.go. It reads a job as JSON, and answers with a JSON result for each of its topics.

The client looks for cloud credentials only if bearer authentication or an encryption rule is set, and neither is.
"""

import base64
import json
import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.serialization import MessageField, SerializationContext

from formats import FORMATS

PATIENCE = 120


def produce(job, topic, form, registry):
    """Writes the samples to Kafka, and then a tombstone."""
    serialize = form.serializer(registry, {"schema.id.serializer": header_schema_id_serializer} if topic["InHeader"] else {})
    producer, failures = Producer({"bootstrap.servers": job["Brokers"], "enable.idempotence": True}), []
    for value in [*form.samples, None]:
        context = SerializationContext(topic["Kafka"], MessageField.VALUE, [("trace", b"t")])
        data = serialize(value, context)
        producer.produce(topic["Kafka"], data, b"order-1", headers=context.headers, on_delivery=lambda error, _: failures.append(error))
    if producer.flush(PATIENCE) or any(failures):
        raise KafkaException(failures)
    return []


def compose(job, topic, form, registry):
    """Gives the samples as a publisher that knows nothing of Kafka would write them."""
    return [base64.b64encode(form.write(value, topic["Encoding"], topic["Definition"])).decode() for value in form.samples]


def consume(job, name):
    consumer = Consumer({"bootstrap.servers": job["Brokers"], "group.id": name, "enable.auto.commit": False,
                         "enable.partition.eof": True, "fetch.wait.max.ms": 10})
    consumer.assign([TopicPartition(name, 0, OFFSET_BEGINNING)])
    try:
        while (record := consumer.poll(PATIENCE)) is not None and not record.error():
            yield record
        error = None if record is None else record.error()
        if error is None or error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
    finally:
        consumer.close()


def judge(job, topic, form, registry):
    """Lists what is wrong with the messages in Pub/Sub, and with the records that came back to Kafka."""
    deserialize = form.deserializer(registry)

    def read_message(data):
        return form.read(base64.b64decode(data), topic["Encoding"], topic["Definition"])

    def read_record(record):
        return deserialize(record.value(), SerializationContext(topic["Kafka"], MessageField.VALUE, record.headers()))

    returned = [*form.samples, *([None] if topic["Tombstone"] else []), *form.samples]
    return [*differences("message", topic["Messages"], read_message, form.samples),
            *differences("record", list(consume(job, topic["Kafka"])), read_record, returned)]


def differences(noun, found, read, wanted):
    if len(found) != len(wanted):
        yield f"{len(found)} {noun}s, want {len(wanted)}"
    for number, (one, want) in enumerate(zip(found, wanted, strict=False)):
        try:
            if (got := read(one)) != want:
                yield f"{noun} {number} is {got!r}, want {want!r}"
        except Exception as error:
            yield f"{noun} {number} cannot be read: {error!r}"


def main():
    job, action = json.load(sys.stdin), {"produce": produce, "compose": compose, "judge": judge}[sys.argv[1]]
    with SchemaRegistryClient({"url": job["Registry"]}) as registry:
        json.dump([action(job, topic, FORMATS[topic["Format"]](), registry) for topic in job["Topics"]], sys.stdout)


if __name__ == "__main__":
    main()
