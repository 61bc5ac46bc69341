package io.github.topicferry;

import com.google.protobuf.ByteString;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** XXH64 with seed 0. */
final class Xxh64 {
  private static final long PRIME1 = 0x9e3779b185ebca87L;
  private static final long PRIME2 = 0xc2b2ae3d27d4eb4fL;
  private static final long PRIME3 = 0x165667b19e3779f9L;
  private static final long PRIME4 = 0x85ebca77c2b2ae63L;
  private static final long PRIME5 = 0x27d4eb2f165667c5L;

  private Xxh64() {}

  static long hash(ByteString bytes) {
    ByteBuffer data = bytes.asReadOnlyByteBuffer().order(ByteOrder.LITTLE_ENDIAN);
    long hash = (bytes.size() >= 32 ? stripes(data) : PRIME5) + bytes.size();
    while (data.remaining() >= 8) {
      hash = Long.rotateLeft(hash ^ round(0, data.getLong()), 27) * PRIME1 + PRIME4;
    }
    if (data.remaining() >= 4) {
      long word = Integer.toUnsignedLong(data.getInt());
      hash = Long.rotateLeft(hash ^ (word * PRIME1), 23) * PRIME2 + PRIME3;
    }
    while (data.hasRemaining()) {
      hash = Long.rotateLeft(hash ^ (Byte.toUnsignedLong(data.get()) * PRIME5), 11) * PRIME1;
    }
    hash = (hash ^ (hash >>> 33)) * PRIME2;
    hash = (hash ^ (hash >>> 29)) * PRIME3;
    return hash ^ (hash >>> 32);
  }

  private static long stripes(ByteBuffer data) {
    long[] sums = {PRIME1, PRIME2, 0, -PRIME1};
    sums[0] += PRIME2; // It overflows, which Error Prone refuses in a constant.
    while (data.remaining() >= 32) {
      for (int i = 0; i < sums.length; i++) {
        sums[i] = round(sums[i], data.getLong());
      }
    }
    long hash =
        Long.rotateLeft(sums[0], 1)
            + Long.rotateLeft(sums[1], 7)
            + Long.rotateLeft(sums[2], 12)
            + Long.rotateLeft(sums[3], 18);
    for (long sum : sums) {
      hash = (hash ^ round(0, sum)) * PRIME1 + PRIME4;
    }
    return hash;
  }

  private static long round(long sum, long word) {
    return Long.rotateLeft(sum + word * PRIME2, 31) * PRIME1;
  }
}
