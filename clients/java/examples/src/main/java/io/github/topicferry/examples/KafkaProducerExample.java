package io.github.topicferry.examples;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** {@link Producer} as it was on Kafka. It takes KAFKA_BROKERS and KAFKA_TOPIC. */
public final class KafkaProducerExample {
  private KafkaProducerExample() {}

  /** Exits 0 once Kafka holds every record. */
  public static void main(String[] args) {
    Plumbing.run(KafkaProducerExample::produce);
  }

  private static void produce() throws Exception {
    String topic = Plumbing.env("KAFKA_TOPIC");
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers", Plumbing.env("KAFKA_BROKERS"),
            "enable.idempotence", true,
            "key.serializer", ByteArraySerializer.class,
            "value.serializer", ByteArraySerializer.class);

    try (KafkaProducer<byte[], byte[]> producer = new KafkaProducer<>(settings)) {
      Plumbing.Unconfirmed unconfirmed = new Plumbing.Unconfirmed();
      for (Plumbing.Line line; (line = Plumbing.readLine()) != null; ) {
        var record = new ProducerRecord<>(topic, line.keyArray(), line.valueArray());
        record.headers().add("source", "shop".getBytes(UTF_8));
        record.headers().add("format", "text".getBytes(UTF_8));
        unconfirmed.add(producer.send(record));
      }
      unconfirmed.awaitAll();
    }
  }
}
