package io.github.topicferry;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import com.google.protobuf.ByteString;
import com.google.pubsub.v1.PubsubMessage;
import java.security.SecureRandom;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** Turns a record into a message's data and attributes. */
final class MessageWriter {
  /** Leaves four of Pub/Sub's hundred to Google's client, which adds some when it traces. */
  private static final int MAX_ATTRIBUTES = 96;

  private static final int MAX_NAME = 256;
  private static final int NONCE_BYTES = 12;
  private static final SecureRandom RANDOM = new SecureRandom();

  private final String digest;

  MessageWriter(String digest) {
    this.digest = digest;
  }

  PubsubMessage.Builder write(
      @Nullable Integer partition,
      @Nullable ByteString key,
      @Nullable ByteString value,
      List<Header> headers) {
    byte[] nonce = new byte[NONCE_BYTES];
    RANDOM.nextBytes(nonce);
    String marker = String.join(".", Wire.VERSION, digest, Wire.base64(nonce));
    PubsubMessage.Builder message = PubsubMessage.newBuilder();
    message.putAttributes(Wire.RECORD, partition == null ? marker : marker + "." + partition);
    if (value == null) {
      message.putAttributes(Wire.TOMBSTONE, "1");
    } else {
      message.setData(value);
    }
    ByteString packedKey = key;
    if (key != null && Wire.isText(key)) {
      message.putAttributes(Wire.KEY, key.toStringUtf8());
      packedKey = null;
    }
    int room = MAX_ATTRIBUTES - message.getAttributesCount();
    return message.putAllAttributes(fit(packedKey, List.copyOf(headers), room));
  }

  /** Gives as many headers as it can an attribute, for subscriptions' filters. Packs the rest. */
  private static Map<String, String> fit(
      @Nullable ByteString packedKey, List<Header> headers, int room) {
    List<Integer> plain = new ArrayList<>();
    Set<String> named = new HashSet<>();
    for (int i = headers.size() - 1; i >= 0; i--) { // In Kafka the last header of a name counts.
      if (canBePlain(headers.get(i)) && named.add(headers.get(i).name())) {
        plain.add(i);
      }
    }
    // The smallest are packed first, since each frees an attribute for the fewest bytes.
    int[] sizes = headers.stream().mapToInt(header -> Extra.pack(header).size()).toArray();
    plain.sort(Comparator.comparingInt(i -> sizes[i]));
    for (int first = Math.max(plain.size() - room, 0); first <= plain.size(); first++) {
      Map<String, String> attributes = pack(packedKey, headers, plain.subList(first, plain.size()));
      if (attributes.size() <= room) {
        return attributes;
      }
    }
    throw new TooManyHeadersException();
  }

  private static boolean canBePlain(Header header) {
    return !header.name().isEmpty()
        && header.name().getBytes(UTF_8).length <= MAX_NAME
        && !Wire.isReserved(header.name(), false)
        && Wire.isText(header.value());
  }

  /** Returns the headers at the indexes {@code plain} as attributes, and all else as Extra. */
  private static Map<String, String> pack(
      @Nullable ByteString packedKey, List<Header> headers, List<Integer> plain) {
    List<Integer> byName = new ArrayList<>(plain);
    byName.sort(Comparator.comparing(headers::get, Wire.BY_NAME));
    Map<String, String> attributes = new HashMap<>();
    Extra extra = new Extra();
    extra.key = packedKey;
    extra.order = new byte[headers.size()];
    boolean needed = packedKey != null;
    for (int i = 0; i < headers.size(); i++) {
      Header header = headers.get(i);
      int rank = byName.indexOf(i) + 1;
      if (rank == 0) {
        extra.headers.add(header);
      } else {
        attributes.put(header.name(), requireNonNull(header.value()).toStringUtf8());
      }
      extra.order[i] = (byte) rank;
      needed |= rank != i + 1;
    }
    if (needed) {
      extra.writeTo(attributes);
    }
    return attributes;
  }
}
