package io.github.topicferry;

import static java.util.Objects.requireNonNull;

import com.google.protobuf.ByteString;
import java.time.Instant;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What a Kafka consumer would have got. It is immutable.
 *
 * <p>{@link Route#record} reads one from a message, and {@link #newBuilder} makes one for a test.
 */
public final class FerryRecord {
  private final String id;
  private final @Nullable ByteString key;
  private final @Nullable ByteString value;
  private final List<Header> headers;
  private final Instant timestamp;
  private final boolean resent;
  private final @Nullable String schemaId;
  final String messageId;
  final String orderingKey;

  private FerryRecord(Builder builder) {
    id = builder.id;
    key = builder.key;
    value = builder.value;
    headers = builder.headers;
    timestamp = builder.timestamp;
    resent = builder.resent;
    schemaId = builder.schemaId;
    messageId = builder.messageId;
    orderingKey = builder.orderingKey;
  }

  /** Starts a record with a null key and value, no headers, and the epoch as its timestamp. */
  public static Builder newBuilder(String id) {
    return new Builder(id);
  }

  /** Returns the identity, which every copy of the record has and no other record does. */
  public String id() {
    return id;
  }

  /** Returns the key, or null if it is null. */
  public @Nullable ByteString key() {
    return key;
  }

  /** Returns the value, or null for a tombstone. */
  public @Nullable ByteString value() {
    return value;
  }

  /** Returns the headers in their order, as a list that cannot be changed. */
  public List<Header> headers() {
    return headers;
  }

  /** Returns Kafka's timestamp, or the publish time of a record born in Pub/Sub. */
  public Instant timestamp() {
    return timestamp;
  }

  /** Tells whether an operator sent the record again, so that it may follow newer ones. */
  public boolean resent() {
    return resent;
  }

  /**
   * Returns the registry's ID or GUID of the writer's schema if the bridge took the value out of
   * its framing, and otherwise null.
   */
  public @Nullable String schemaId() {
    return schemaId;
  }

  /** Shows only the sizes of the key and the values, so that it is safe to log. */
  @Override
  public String toString() {
    return String.format(
        "FerryRecord{id=%s, key=%s, value=%s, headers=%s, timestamp=%s, resent=%s, schemaId=%s}",
        id, sizeOf(key), sizeOf(value), headers, timestamp, resent, schemaId);
  }

  static String sizeOf(@Nullable ByteString bytes) {
    return bytes == null ? "null" : "<" + bytes.size() + " bytes>";
  }

  /** Builds a {@link FerryRecord}. */
  public static final class Builder {
    private final String id;
    private @Nullable ByteString key;
    private @Nullable ByteString value;
    private List<Header> headers = List.of();
    private Instant timestamp = Instant.EPOCH;
    private boolean resent;
    private @Nullable String schemaId;
    private String messageId = "";
    private String orderingKey = "";

    private Builder(String id) {
      this.id = requireNonNull(id, "the ID is null; give each record one of its own");
    }

    /** Sets {@link FerryRecord#key}. */
    public Builder setKey(@Nullable ByteString key) {
      this.key = key;
      return this;
    }

    /** Sets {@link FerryRecord#value}. */
    public Builder setValue(@Nullable ByteString value) {
      this.value = value;
      return this;
    }

    /** Sets {@link FerryRecord#headers} to a copy of the list. */
    public Builder setHeaders(List<Header> headers) {
      this.headers = List.copyOf(headers);
      return this;
    }

    /** Sets {@link FerryRecord#timestamp}. */
    public Builder setTimestamp(Instant timestamp) {
      this.timestamp = requireNonNull(timestamp, "the timestamp is null; leave it unset instead");
      return this;
    }

    /** Sets {@link FerryRecord#resent}. */
    public Builder setResent(boolean resent) {
      this.resent = resent;
      return this;
    }

    /** Sets {@link FerryRecord#schemaId}. */
    public Builder setSchemaId(@Nullable String schemaId) {
      this.schemaId = schemaId;
      return this;
    }

    Builder setDelivery(String messageId, String orderingKey) {
      this.messageId = messageId;
      this.orderingKey = orderingKey;
      return this;
    }

    /** Returns the record. */
    public FerryRecord build() {
      return new FerryRecord(this);
    }
  }
}
