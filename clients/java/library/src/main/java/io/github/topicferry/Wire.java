package io.github.topicferry;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.hash.Hashing;
import com.google.common.primitives.Longs;
import com.google.protobuf.ByteString;
import java.util.Arrays;
import java.util.Base64;
import java.util.Comparator;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** The attributes, as docs/reference/formats.md defines them. */
final class Wire {
  /** Starts the values of {@code topicferry handoff}, and the attributes that mark a message. */
  static final String VERSION = "1";

  static final String OWN_PREFIX = "ferry_";
  static final String KEY = "key";
  static final String ID = "ferry_id";
  static final String VIA = "ferry_via";
  static final String RECORD = "ferry_record";
  static final String TOMBSTONE = "ferry_tombstone";

  /** The most bytes in an attribute's value, and in an ordering key. */
  static final int MAX_TEXT = 1024;

  /** The order of names' bytes in UTF-8, which is not that of Java's strings. */
  static final Comparator<Header> BY_NAME =
      Comparator.comparing(header -> header.name().getBytes(UTF_8), Arrays::compareUnsigned);

  private static final Set<String> CONNECTOR_NAMES =
      Set.of(KEY, "kafka.topic", "kafka.partition", "kafka.offset", "kafka.timestamp");

  private Wire() {}

  /** Tells what is no header. A bare message leaves the connector's names to its publisher. */
  static boolean isReserved(String name, boolean bare) {
    return name.startsWith(OWN_PREFIX)
        || isGoogles(name)
        || (!bare && CONNECTOR_NAMES.contains(name));
  }

  private static boolean isGoogles(String name) {
    return name.regionMatches(true, 0, "goog", 0, 4);
  }

  static boolean isText(@Nullable ByteString bytes) {
    return bytes != null && bytes.size() <= MAX_TEXT && bytes.isValidUtf8();
  }

  static @Nullable ByteString utf8(@Nullable String text) {
    return text == null ? null : ByteString.copyFromUtf8(text);
  }

  static String base64(byte[] bytes) {
    return Base64.getUrlEncoder().withoutPadding().encodeToString(bytes);
  }

  static byte[] sha256(ByteString bytes) {
    return Hashing.sha256().hashBytes(bytes.toByteArray()).asBytes();
  }

  static String digest(ByteString bytes, int size) {
    return base64(Arrays.copyOf(sha256(bytes), size));
  }

  /** Tells a message from another to which an application has passed its attributes on. */
  static String checksum(ByteString data, Map<String, String> attributes) {
    long sum = Xxh64.hash(data);
    for (Map.Entry<String, String> attribute : attributes.entrySet()) {
      String name = attribute.getKey();
      if (!name.equals(VIA) && !isGoogles(name)) {
        sum += (hash(name) | 1) * hash(attribute.getValue());
      }
    }
    return base64(Longs.toByteArray(sum));
  }

  private static long hash(String text) {
    return Xxh64.hash(ByteString.copyFromUtf8(text));
  }
}
