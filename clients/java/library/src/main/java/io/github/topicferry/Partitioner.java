package io.github.topicferry;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.ByteString;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.CharBuffer;
import java.nio.charset.CharsetDecoder;
import java.util.Map;
import java.util.zip.CRC32;

/** Places a key as a Kafka producer does. */
interface Partitioner {
  /** The names are those of a route's {@code kafka.partitioner}. */
  Map<String, Partitioner> BY_NAME =
      Map.of(
          "murmur2", (key, count) -> (murmur2(key) & Integer.MAX_VALUE) % count,
          "crc32", (key, count) -> (int) (crc32(key) % count),
          "fnv1a", (key, count) -> Math.abs(fnv1a(key) % count),
          "java-hash", (key, count) -> Math.abs(text(key).hashCode() % count),
          "lite-sha256", Partitioner::liteSha256);

  int partition(ByteString key, int count);

  /** Hashes with the seed of Kafka's Java producer. */
  private static int murmur2(ByteString key) {
    final int m = 0x5bd1e995;
    ByteBuffer data = key.asReadOnlyByteBuffer().order(ByteOrder.LITTLE_ENDIAN);
    int hash = 0x9747b28c ^ key.size();
    while (data.remaining() >= 4) {
      int k = data.getInt() * m;
      hash = (hash * m) ^ ((k ^ (k >>> 24)) * m);
    }
    if (data.hasRemaining()) {
      for (int shift = 0; data.hasRemaining(); shift += 8) {
        hash ^= Byte.toUnsignedInt(data.get()) << shift;
      }
      hash *= m;
    }
    hash = (hash ^ (hash >>> 13)) * m;
    return hash ^ (hash >>> 15);
  }

  private static long crc32(ByteString key) {
    CRC32 crc = new CRC32();
    crc.update(key.asReadOnlyByteBuffer());
    return crc.getValue();
  }

  private static int fnv1a(ByteString key) {
    int hash = 0x811c9dc5;
    for (byte b : key.toByteArray()) {
      hash = (hash ^ Byte.toUnsignedInt(b)) * 0x01000193;
    }
    return hash;
  }

  /** Replaces each byte that is not UTF-8, as the bridge does. Java would join some of them. */
  private static String text(ByteString key) {
    ByteBuffer bytes = key.asReadOnlyByteBuffer();
    CharBuffer text = CharBuffer.allocate(key.size());
    CharsetDecoder decoder = UTF_8.newDecoder();
    while (decoder.decode(bytes, text, true).isError()) {
      bytes.get();
      text.put(decoder.replacement());
    }
    return text.flip().toString();
  }

  private static int liteSha256(ByteString key, int count) {
    return new BigInteger(1, Wire.sha256(key)).mod(BigInteger.valueOf(count)).intValue();
  }
}
