package io.github.topicferry;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.ByteString;
import com.google.pubsub.v1.PubsubMessage;
import java.net.URLDecoder;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ThreadLocalRandom;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * One topic's settings, with which its messages are read and written. It is immutable.
 *
 * <p>Build the {@code Publisher} with {@link #topic}, {@link #endpoint} and message ordering on.
 */
public final class Route {
  private static final int MAX_PARTITIONS = 999_999_999;
  private static final String COUNT = "0*[1-9]\\d{0,8}";
  private static final String ANY = "(?s).+";
  private static final Pattern BAD_ESCAPE = Pattern.compile("%(?!\\p{XDigit}{2})");
  private static final Values VALUES =
      new Values(
          "the route",
          "copy it whole from topicferry handoff, and use a library of the same release");

  /** The form of each setting's value. */
  private static final Map<String, String> FORMS =
      Map.of(
          "topic", ANY,
          "endpoint", ANY,
          "ordering", "key|lanes|partition|partition-number|none",
          "kafka_topic", ANY,
          "partitions", COUNT,
          "lanes", COUNT,
          "partitioner", String.join("|", Partitioner.BY_NAME.keySet()),
          "key", "none|ordering_key_or_empty",
          "key_attribute", ANY,
          "timestamp_attribute", ANY);

  private final String topic;
  private final @Nullable String endpoint;
  private final String ordering;
  private final boolean namesPartition;
  private final String kafkaTopic;
  private final int partitions;
  private final int lanes;

  /** Null if producers choose their partitions themselves. */
  private final @Nullable Partitioner partitioner;

  private final MessageReader reader;
  private final MessageWriter writer;

  private Route(Map<String, String> settings) {
    topic = need(settings, "topic");
    endpoint = settings.get("endpoint");
    ordering = need(settings, "ordering");
    namesPartition = !ordering.equals("key") && !ordering.equals("none");
    kafkaTopic = namesPartition ? need(settings, "kafka_topic") : "";
    partitions =
        namesPartition || settings.containsKey("partitions")
            ? Integer.parseInt(need(settings, "partitions"))
            : MAX_PARTITIONS;
    lanes = ordering.equals("lanes") ? Integer.parseInt(need(settings, "lanes")) : 1;
    partitioner = Partitioner.BY_NAME.get(settings.getOrDefault("partitioner", ""));
    String digest = Wire.digest(ByteString.copyFromUtf8(topic), 6);
    reader = new MessageReader(digest, settings);
    writer = new MessageWriter(digest);
  }

  /**
   * Reads the value {@code FERRY_ROUTE} of {@code topicferry handoff}.
   *
   * @throws IllegalArgumentException if the text is null or cannot be read
   */
  public static Route parse(@Nullable String text) {
    Map<String, String> settings = new HashMap<>();
    for (String word : VALUES.split(text)) {
      String[] parts = word.split("=", 2);
      String form = FORMS.get(parts[0]);
      if (form == null || parts.length < 2 || BAD_ESCAPE.matcher(word).find()) {
        throw VALUES.unknown(word);
      }
      String value = URLDecoder.decode(parts[1], UTF_8);
      if (!value.matches(form)) {
        throw VALUES.unknown(word);
      }
      settings.put(parts[0], value);
    }
    return new Route(settings);
  }

  private static String need(Map<String, String> settings, String name) {
    String value = settings.get(name);
    if (value == null) {
      throw VALUES.invalid("lacks " + name);
    }
    return value;
  }

  /** Returns the Pub/Sub topic's full name. */
  public String topic() {
    return topic;
  }

  /**
   * Returns the address at which to publish, since Pub/Sub keeps order only within a region. There
   * is none if the bridge uses the client's default.
   */
  public Optional<String> endpoint() {
    return Optional.ofNullable(endpoint);
  }

  /** Reads any message of the route's topic, whoever published it. It never throws. */
  public FerryRecord record(PubsubMessage message) {
    return reader.read(message);
  }

  /** Calls {@link #message(ByteString, ByteString, List)} with any number of headers. */
  public PubsubMessage message(
      @Nullable ByteString key, @Nullable ByteString value, Header... headers) {
    return message(key, value, List.of(headers));
  }

  /**
   * Makes the message for a record, with the ordering key that the bridge gives the same key. A
   * null value is a tombstone.
   *
   * <p>Each call makes a new record. To retry a publish, publish the same message again.
   *
   * @throws TooManyHeadersException if the key and headers do not fit in a message's attributes
   * @throws IllegalStateException if the route orders by partition and names no partitioner
   */
  public PubsubMessage message(
      @Nullable ByteString key, @Nullable ByteString value, List<Header> headers) {
    if (!namesPartition) {
      return write(null, key, value, headers);
    }
    if (partitioner == null) {
      throw new IllegalStateException(
          "the route names no partitioner,"
              + " so give messageIn the partition that the record would have had in Kafka");
    }
    int partition =
        key == null
            ? ThreadLocalRandom.current().nextInt(partitions)
            : partitioner.partition(key, partitions);
    return write(partition, key, value, headers);
  }

  /** Calls {@link #messageIn(int, ByteString, ByteString, List)} with any number of headers. */
  public PubsubMessage messageIn(
      int partition, @Nullable ByteString key, @Nullable ByteString value, Header... headers) {
    return messageIn(partition, key, value, List.of(headers));
  }

  /**
   * Makes a message as {@link #message(ByteString, ByteString, List)} does, for a producer that
   * chooses its Kafka partitions itself.
   *
   * @throws TooManyHeadersException if the key and headers do not fit in a message's attributes
   * @throws IllegalArgumentException if the topic has no such partition
   */
  public PubsubMessage messageIn(
      int partition, @Nullable ByteString key, @Nullable ByteString value, List<Header> headers) {
    if (partition < 0 || partition >= partitions) {
      throw new IllegalArgumentException(
          "the topic has no partition " + partition + "; give one from 0 to " + (partitions - 1));
    }
    return write(partition, key, value, headers);
  }

  private PubsubMessage write(
      @Nullable Integer partition,
      @Nullable ByteString key,
      @Nullable ByteString value,
      List<Header> headers) {
    return writer
        .write(partition, key, value, headers)
        .setOrderingKey(orderingKey(partition, key))
        .build();
  }

  private String orderingKey(@Nullable Integer partition, @Nullable ByteString key) {
    switch (ordering) {
      case "key":
        if (key == null) {
          return "";
        }
        return !key.isEmpty() && Wire.isText(key)
            ? key.toStringUtf8()
            : Wire.OWN_PREFIX + Wire.digest(key, 16);
      case "lanes":
        long hash = Xxh64.hash(key == null ? ByteString.EMPTY : key);
        return kafkaTopic + "/" + partition + "/" + Long.remainderUnsigned(hash, lanes);
      case "partition":
        return kafkaTopic + "/" + partition;
      case "partition-number":
        return String.valueOf(partition);
      default:
        return "";
    }
  }
}
