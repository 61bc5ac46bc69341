package io.github.topicferry;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import com.google.protobuf.Timestamp;
import com.google.pubsub.v1.PubsubMessage;
import java.io.IOException;
import java.time.Instant;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Random;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class RouteTest {
  private static final String BY_KEY = "1 topic=projects/p/topics/one ordering=key";
  private static final String BY_PARTITION =
      "1 topic=projects/p/topics/one ordering=partition kafka_topic=a partitions=";
  private static final Route ROUTE = Route.parse(BY_KEY);
  private static final ByteString SECRET = ByteString.copyFromUtf8("secret");

  @Test
  void givesTheTopicAndEndpoint() {
    assertEquals("projects/p/topics/one", ROUTE.topic());
    assertEquals(Optional.empty(), ROUTE.endpoint());
    assertEquals(Optional.of("eu:443"), Route.parse(BY_KEY + " endpoint=eu%3A443\n").endpoint());
  }

  @ParameterizedTest
  @ValueSource(strings = {"endpoint=%4", "endpoint=%+1", "endpoint=", "lanes=٣", "lanes=%2B3"})
  void refusesWhatOnlyJavaWouldRead(String word) {
    Exception e =
        assertThrows(IllegalArgumentException.class, () -> Route.parse(BY_KEY + " " + word));
    assertTrue(e.toString().contains(word), e.toString());
  }

  @Test
  void recordsWithNoKeyUseEveryPartition() {
    Route route = Route.parse(BY_PARTITION + "2 partitioner=murmur2");
    Set<String> used = new HashSet<>();
    for (int i = 0; i < 200; i++) {
      used.add(route.message(null, null).getOrderingKey());
    }
    assertEquals(Set.of("a/0", "a/1"), used);
  }

  @Test
  void partitionIsNeverGuessed() {
    Route route = Route.parse(BY_PARTITION + "2");
    assertThrows(IllegalStateException.class, () -> route.message(SECRET, null));
    assertThrows(IllegalArgumentException.class, () -> route.messageIn(-1, SECRET, null));
    assertThrows(IllegalArgumentException.class, () -> route.messageIn(2, SECRET, null));
    assertEquals("a/1", route.messageIn(1, SECRET, null).getOrderingKey());
  }

  @Test
  void javaHashReplacesEachByteOfBrokenText() {
    Route route = Route.parse(BY_PARTITION + "997 partitioner=java-hash");
    assertEquals(
        route.message(ByteString.copyFromUtf8("��a��"), null).getOrderingKey(),
        route.message(ByteString.fromHex("e28261f09f"), null).getOrderingKey());
  }

  @Test
  void loneSurrogatesInNamesLoseNoHeader() throws IOException {
    PubsubMessage message =
        ROUTE.message(
            null,
            null,
            Header.of("a" + Character.MIN_HIGH_SURROGATE, "1"),
            Header.of("aZ", "2"),
            Header.of("a" + Character.MIN_LOW_SURROGATE, "3"));
    assertEquals(
        List.of(Header.of("a?", "1"), Header.of("aZ", "2"), Header.of("a?", "3")),
        ROUTE.record(PubsubMessage.parseFrom(message.toByteString())).headers());
  }

  /** Reads a library's message that has the text as its Extra. */
  private static FerryRecord withExtra(String text) {
    return ROUTE.record(
        ROUTE.message(null, SECRET).toBuilder().putAttributes("ferry_x0", text).build());
  }

  @Test
  void extraIsDecodedAsTheBridgeDoes() {
    assertEquals(ByteString.copyFromUtf8("kk"), withExtra("CgJraw").key());
    assertEquals(ByteString.copyFromUtf8("kk"), withExtra("CgJr\naw").key());
    assertNull(withExtra("CgJraw==").key());
  }

  @Test
  void nameThatIsNotTextHasReplacementCharacters() {
    String extra = Wire.base64(ByteString.fromHex("12040a0261ff").toByteArray());
    assertEquals(List.of(new Header("a�", null)), withExtra(extra).headers());
  }

  @Test
  void anyExtraCanBeRead() {
    byte[] alphabet = ByteString.fromHex("0001020308090a0b0c121a207f80ff").toByteArray();
    Random random = new Random(1);
    for (int i = 0; i < 5000; i++) {
      byte[] extra = new byte[random.nextInt(12)];
      for (int j = 0; j < extra.length; j++) {
        extra[j] = alphabet[random.nextInt(alphabet.length)];
      }
      assertEquals(SECRET, withExtra(Wire.base64(extra)).value());
    }
  }

  @Test
  void anyPublishTimeAndPathCanBeRead() {
    PubsubMessage message =
        PubsubMessage.newBuilder()
            .setData(SECRET)
            .setPublishTime(Timestamp.newBuilder().setSeconds(Long.MAX_VALUE).setNanos(-1))
            .putAttributes("ferry_id", "x")
            .putAttributes("ferry_via", "1." + "A".repeat(800_000) + ".AAAAAAAAAAA")
            .build();
    assertEquals(SECRET, ROUTE.record(message).value());
  }

  @ParameterizedTest
  @ValueSource(strings = {"١٢٣", "9223372036854775808"})
  void timeThatTheBridgeCannotReadIsThePublishTime(String time) {
    PubsubMessage message =
        PubsubMessage.newBuilder()
            .putAttributes("at", time)
            .setPublishTime(Timestamp.newBuilder().setSeconds(7).setNanos(1_999_999))
            .build();
    assertEquals(
        Instant.ofEpochMilli(7001),
        Route.parse(BY_KEY + " timestamp_attribute=at").record(message).timestamp());
  }

  @Test
  void textOfRecordsShowsNoPayload() {
    FerryRecord record =
        FerryRecord.newBuilder("x")
            .setKey(SECRET)
            .setValue(SECRET)
            .setHeaders(List.of(new Header("token", SECRET), new Header("none", null)))
            .build();
    assertEquals(
        "FerryRecord{id=x, key=<6 bytes>, value=<6 bytes>, headers=[token=<6 bytes>, none=null],"
            + " timestamp=1970-01-01T00:00:00Z, resent=false, schemaId=null}",
        record.toString());
  }
}
