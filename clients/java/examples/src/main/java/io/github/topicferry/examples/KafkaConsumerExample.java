package io.github.topicferry.examples;

import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** {@link Consumer} as it was on Kafka. It takes KAFKA_BROKERS, KAFKA_TOPIC and KAFKA_GROUP. */
public final class KafkaConsumerExample {
  private KafkaConsumerExample() {}

  /** Runs until SIGTERM. */
  public static void main(String[] args) {
    Plumbing.run(KafkaConsumerExample::consume);
  }

  private static void consume() throws IOException {
    String topic = Plumbing.env("KAFKA_TOPIC");
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers", Plumbing.env("KAFKA_BROKERS"),
            "group.id", Plumbing.env("KAFKA_GROUP"),
            "auto.offset.reset", "earliest",
            "enable.auto.commit", false,
            "key.deserializer", ByteArrayDeserializer.class,
            "value.deserializer", ByteArrayDeserializer.class);
    AtomicBoolean stopping = new AtomicBoolean();
    Plumbing.onStop(() -> stopping.set(true));

    try (KafkaConsumer<byte[], byte[]> consumer = new KafkaConsumer<>(settings)) {
      consumer.subscribe(List.of(topic));
      while (!stopping.get()) {
        ConsumerRecords<byte[], byte[]> records = consumer.poll(Duration.ofMillis(200));
        for (ConsumerRecord<byte[], byte[]> record : records) {
          Plumbing.print(record.key(), record.value());
        }
        if (!records.isEmpty()) {
          consumer.commitSync();
        }
      }
    }
  }
}
