package io.github.topicferry;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import com.google.protobuf.ByteString;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** One of a record's headers. Names may repeat, and a value may be null. It is immutable. */
public final class Header {
  private final String name;
  private final @Nullable ByteString value;

  /** Makes a header. A lone surrogate in its name becomes {@code ?}, as in Kafka's client. */
  public Header(String name, @Nullable ByteString value) {
    requireNonNull(name, "a header's name is null; give it a name, which may be empty");
    this.name = new String(name.getBytes(UTF_8), UTF_8);
    this.value = value;
  }

  /** Makes a header whose value is a text in UTF-8, or null. */
  public static Header of(String name, @Nullable String value) {
    return new Header(name, Wire.utf8(value));
  }

  /** Returns the name. Bytes that were not UTF-8 are replacement characters. */
  public String name() {
    return name;
  }

  /** Returns the value, or null if it is null. */
  public @Nullable ByteString value() {
    return value;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Header
        && name.equals(((Header) other).name)
        && Objects.equals(value, ((Header) other).value);
  }

  @Override
  public int hashCode() {
    return Objects.hash(name, value);
  }

  /** Shows the name, and only the size of the value. */
  @Override
  public String toString() {
    return name + "=" + FerryRecord.sizeOf(value);
  }
}
