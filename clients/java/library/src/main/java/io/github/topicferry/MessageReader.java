package io.github.topicferry;

import com.google.protobuf.ByteString;
import com.google.protobuf.Timestamp;
import com.google.pubsub.v1.PubsubMessage;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Turns any message into a record. */
final class MessageReader {
  /** Starts the attributes that a subscription's dead-letter policy adds. */
  private static final String FORWARDED_PREFIX = "CloudPubSubDeadLetterSource";

  private static final String DELIVERY_ATTEMPT = "googclient_deliveryattempt";
  private static final String GOOGLE_TRACE = "googclient_traceparent";
  private static final String TRACE = "traceparent";

  private static final Pattern VIA = Pattern.compile("1\\.([\\w-]{16,})\\.([\\w-]{11})");
  private static final Pattern RECORD =
      Pattern.compile("1\\.([\\w-]{8})\\.([\\w-]{16})(?:\\.\\d{1,9})?");
  private static final Pattern SCHEMA = Pattern.compile(" (?:id|guid)=(\\S+)");
  private static final Pattern NUMBER = Pattern.compile("[+-]?\\d+");

  private final String digest;
  private final String keySource;
  private final @Nullable String keyAttribute;
  private final @Nullable String timestampAttribute;

  MessageReader(String digest, Map<String, String> settings) {
    this.digest = digest;
    keySource = settings.getOrDefault("key", "ordering_key");
    keyAttribute = settings.get("key_attribute");
    timestampAttribute = settings.get("timestamp_attribute");
  }

  FerryRecord read(PubsubMessage message) {
    Map<String, String> own = new HashMap<>(message.getAttributesMap());
    boolean forwarded = own.keySet().removeIf(name -> name.startsWith(FORWARDED_PREFIX));
    FerryRecord.Builder record = restore(message, own);
    if (record == null && forwarded) { // They may have been the record's headers.
      record = restore(message, message.getAttributesMap());
    }
    if (record == null) {
      record = adopt(message);
    }
    return record
        .setValue(isTombstone(message) ? null : message.getData())
        .setDelivery(message.getMessageId(), message.getOrderingKey())
        .build();
  }

  /** Gives back the record of which the bridge or a library made a message for this topic. */
  private FerryRecord.@Nullable Builder restore(
      PubsubMessage message, Map<String, String> attributes) {
    Extra extra = Extra.read(attributes);
    if (extra == null) {
      return null;
    }
    List<Header> headers = extra.merge(attributes);
    String id = attributes.getOrDefault(Wire.ID, "");
    Matcher written = RECORD.matcher(attributes.getOrDefault(Wire.RECORD, ""));
    FerryRecord.Builder record;
    if (!id.isEmpty() && isBridged(message.getData(), attributes)) {
      Matcher schema = SCHEMA.matcher(attributes.getOrDefault("ferry_schema", ""));
      record =
          FerryRecord.newBuilder(id)
              .setTimestamp(Instant.ofEpochMilli(bridgedMillis(attributes, extra)))
              .setResent(attributes.containsKey("ferry_resend"))
              .setSchemaId(schema.find() ? schema.group(1) : null);
    } else if (written.matches() && written.group(1).equals(digest)) {
      record = born(message, written.group(2) + "." + Wire.checksum(message.getData(), attributes));
      String trace = attributes.get(GOOGLE_TRACE);
      if (trace != null && headers.stream().noneMatch(header -> header.name().equals(TRACE))) {
        headers.add(Header.of(TRACE, trace));
      }
    } else {
      return null;
    }
    String key = extra.timestamp == null ? attributes.get(Wire.KEY) : null;
    return record.setKey(key == null ? extra.key : Wire.utf8(key)).setHeaders(headers);
  }

  private boolean isBridged(ByteString data, Map<String, String> attributes) {
    Matcher via = VIA.matcher(attributes.getOrDefault(Wire.VIA, ""));
    return via.matches()
        && via.group(1).length() % digest.length() == 0
        && via.group(1).endsWith(digest)
        && via.group(2).equals(Wire.checksum(data, attributes));
  }

  /** Makes of any other message the record that the bridge would write to Kafka. */
  private FerryRecord.Builder adopt(PubsubMessage message) {
    Map<String, String> attributes = new HashMap<>(message.getAttributesMap());
    attributes.remove(DELIVERY_ATTEMPT);
    if (isTombstone(message)) {
      attributes.remove(Wire.TOMBSTONE);
    }
    if (attributes.containsKey(GOOGLE_TRACE) && !attributes.containsKey(TRACE)) {
      attributes.put(TRACE, attributes.remove(GOOGLE_TRACE));
    }
    List<Header> headers = new ArrayList<>();
    attributes.forEach((name, value) -> headers.add(Header.of(name, value)));
    headers.sort(Wire.BY_NAME);
    return born(message, message.getMessageId()).setKey(keyOf(message)).setHeaders(headers);
  }

  /** Starts a record that was born in Pub/Sub. */
  private FerryRecord.Builder born(PubsubMessage message, String identity) {
    Long millis =
        timestampAttribute == null
            ? null
            : number(message.getAttributesMap().get(timestampAttribute));
    if (millis == null || millis < 0) {
      Timestamp published = message.getPublishTime();
      millis = published.getSeconds() * 1000 + published.getNanos() / 1_000_000;
    }
    return FerryRecord.newBuilder("p." + digest + "." + identity)
        .setTimestamp(Instant.ofEpochMilli(millis));
  }

  private @Nullable ByteString keyOf(PubsubMessage message) {
    if (keySource.equals("none")) {
      return null;
    }
    if (keyAttribute != null) {
      return Wire.utf8(message.getAttributesMap().get(keyAttribute));
    }
    ByteString key = message.getOrderingKeyBytes();
    return key.isEmpty() && keySource.equals("ordering_key") ? null : key;
  }

  private static boolean isTombstone(PubsubMessage message) {
    return message.getData().isEmpty()
        && message.getAttributesOrDefault(Wire.TOMBSTONE, "").equals("1");
  }

  private static long bridgedMillis(Map<String, String> attributes, Extra extra) {
    if (extra.timestamp != null) {
      return extra.timestamp;
    }
    for (String name : List.of("ferry_timestamp", "kafka.timestamp")) {
      Long millis = number(attributes.get(name));
      if (millis != null) {
        return millis;
      }
    }
    return 0;
  }

  /** Reads ASCII digits only, as the bridge does. Long.valueOf alone takes any script's. */
  private static @Nullable Long number(@Nullable String text) {
    try {
      return text != null && NUMBER.matcher(text).matches() ? Long.valueOf(text) : null;
    } catch (NumberFormatException tooLarge) {
      return null;
    }
  }
}
