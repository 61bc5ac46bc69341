package io.github.topicferry;

import static java.util.stream.Collectors.toList;

import com.google.common.base.CharMatcher;
import com.google.common.base.Splitter;
import com.google.protobuf.ByteString;
import com.google.protobuf.CodedInputStream;
import com.google.protobuf.CodedOutputStream;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.protobuf.WireFormat;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** What plain attributes cannot say of a record: the message Extra of the formats' reference. */
final class Extra {
  private static final String PREFIX = "ferry_x";
  private static final int KEY = 1;
  private static final int HEADER = 2;
  private static final int ORDER = 3;
  private static final int TIMESTAMP = 4;
  private static final int HEADER_NAME = 1;
  private static final int HEADER_VALUE = 2;

  @Nullable ByteString key;
  final List<Header> headers = new ArrayList<>();

  /** A byte per header: 0 takes the next of those here, and n the nth plain one by name. */
  byte[] order = {};

  /** Only a bare message has it. */
  @Nullable Long timestamp;

  /** Returns what the attributes hold, which may be nothing, or null if it is damaged. */
  static @Nullable Extra read(Map<String, String> attributes) {
    StringBuilder text = new StringBuilder();
    for (int part = 0; !attributes.getOrDefault(PREFIX + part, "").isEmpty(); part++) {
      text.append(attributes.get(PREFIX + part));
    }
    // The bridge's decoder refuses padding and skips line breaks. Java's does the opposite.
    if (text.indexOf("=") >= 0) {
      return null;
    }
    try {
      return parse(Base64.getUrlDecoder().decode(CharMatcher.anyOf("\r\n").removeFrom(text)));
    } catch (IOException | IllegalArgumentException damaged) {
      return null;
    }
  }

  private static Extra parse(byte[] encoded) throws IOException {
    Extra extra = new Extra();
    CodedInputStream in = CodedInputStream.newInstance(encoded);
    for (int tag; (tag = in.readTag()) != 0; ) {
      if (tag == bytesTag(KEY)) {
        extra.key = in.readBytes();
      } else if (tag == bytesTag(HEADER)) {
        extra.headers.add(parseHeader(in.readBytes().newCodedInput()));
      } else if (tag == bytesTag(ORDER)) {
        extra.order = in.readByteArray();
      } else if (tag == (TIMESTAMP << 3 | WireFormat.WIRETYPE_VARINT)) {
        extra.timestamp = in.readInt64();
      } else {
        skip(in, tag);
      }
    }
    return extra;
  }

  private static Header parseHeader(CodedInputStream in) throws IOException {
    String name = "";
    ByteString value = null;
    for (int tag; (tag = in.readTag()) != 0; ) {
      if (tag == bytesTag(HEADER_NAME)) {
        name = in.readBytes().toStringUtf8();
      } else if (tag == bytesTag(HEADER_VALUE)) {
        value = in.readBytes();
      } else {
        skip(in, tag);
      }
    }
    return new Header(name, value);
  }

  /** Skips a field of a later release. Extra has only varints and bytes. */
  private static void skip(CodedInputStream in, int tag) throws IOException {
    int type = WireFormat.getTagWireType(tag);
    if (type != WireFormat.WIRETYPE_VARINT && type != WireFormat.WIRETYPE_LENGTH_DELIMITED) {
      throw new InvalidProtocolBufferException("a field has the wire type " + type);
    }
    in.skipField(tag);
  }

  private static int bytesTag(int number) {
    return number << 3 | WireFormat.WIRETYPE_LENGTH_DELIMITED;
  }

  /** Adds the attributes that hold the key, the headers and their order. */
  void writeTo(Map<String, String> attributes) {
    ByteString encoded = field(KEY, key);
    for (Header header : headers) {
      encoded = encoded.concat(pack(header));
    }
    if (order.length > 0) {
      encoded = encoded.concat(field(ORDER, ByteString.copyFrom(order)));
    }
    String text = Wire.base64(encoded.toByteArray());
    int part = 0;
    for (String slice : Splitter.fixedLength(Wire.MAX_TEXT).split(text)) {
      attributes.put(PREFIX + part++, slice);
    }
  }

  static ByteString pack(Header header) {
    ByteString name = field(HEADER_NAME, ByteString.copyFromUtf8(header.name()));
    return field(HEADER, name.concat(field(HEADER_VALUE, header.value())));
  }

  /** Encodes a field, of which a null value leaves nothing. */
  private static ByteString field(int number, @Nullable ByteString value) {
    if (value == null) {
      return ByteString.EMPTY;
    }
    byte[] encoded = new byte[CodedOutputStream.computeBytesSize(number, value)];
    try {
      CodedOutputStream.newInstance(encoded).writeBytes(number, value);
    } catch (IOException e) {
      throw new AssertionError("the array has the field's size", e);
    }
    return ByteString.copyFrom(encoded);
  }

  /** Puts these headers and the plain ones in order, which is lost if attributes were added. */
  List<Header> merge(Map<String, String> attributes) {
    List<Header> plain =
        attributes.entrySet().stream()
            .filter(attribute -> !Wire.isReserved(attribute.getKey(), timestamp != null))
            .map(attribute -> Header.of(attribute.getKey(), attribute.getValue()))
            .sorted(Wire.BY_NAME)
            .collect(toList());
    List<Header> merged = new ArrayList<>();
    if (ordersAll(plain.size())) {
      Iterator<Header> packed = headers.iterator();
      for (byte rank : order) {
        merged.add(rank == 0 ? packed.next() : plain.get(Byte.toUnsignedInt(rank) - 1));
      }
    } else {
      merged.addAll(headers);
      merged.addAll(plain);
    }
    return merged;
  }

  /** Tells whether the order names each header exactly once. */
  private boolean ordersAll(int plainCount) {
    int[] ranks = new int[order.length];
    Arrays.setAll(ranks, i -> Byte.toUnsignedInt(order[i]));
    Arrays.sort(ranks);
    int[] expected = new int[headers.size() + plainCount];
    Arrays.setAll(expected, i -> Math.max(i + 1 - headers.size(), 0));
    return Arrays.equals(ranks, expected);
  }
}
