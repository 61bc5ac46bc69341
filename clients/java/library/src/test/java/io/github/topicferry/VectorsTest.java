package io.github.topicferry;

import static java.util.stream.Collectors.toList;
import static org.junit.jupiter.api.Assertions.assertAll;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.google.protobuf.ByteString;
import com.google.protobuf.util.Timestamps;
import com.google.pubsub.v1.PubsubMessage;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.function.ThrowingConsumer;

/** Runs the vectors that the bridge and all the libraries share. */
class VectorsTest {
  @TestFactory
  Stream<DynamicTest> reads() throws IOException {
    return cases("read.json", VectorsTest::checkRead);
  }

  private static void checkRead(JsonObject vector) {
    JsonObject want = vector.getAsJsonObject("record");
    FerryRecord got = route(vector).record(message(vector.getAsJsonObject("message")));
    assertEquals(text(want, "id"), got.id());
    assertEquals(bytes(want, "key"), got.key());
    assertEquals(bytes(want, "value"), got.value());
    assertEquals(headers(want), got.headers());
    assertEquals(want.get("timestamp").getAsLong(), got.timestamp().toEpochMilli());
    assertEquals(has(want, "resent") && want.get("resent").getAsBoolean(), got.resent());
    String schemaId = text(want, "schema_id");
    assertEquals(schemaId.isEmpty() ? null : schemaId, got.schemaId());
  }

  @TestFactory
  Stream<DynamicTest> writes() throws IOException {
    Set<String> nonces = new HashSet<>();
    return cases("write.json", vector -> checkWrite(vector, nonces));
  }

  private static void checkWrite(JsonObject vector, Set<String> nonces) {
    if (!has(vector, "message")) {
      assertThrows(TooManyHeadersException.class, () -> write(vector));
      return;
    }
    PubsubMessage got = write(vector);
    String marker = got.getAttributesOrThrow("ferry_record");
    String nonce = marker.split("\\.", -1)[2];
    assertTrue(nonce.matches("[\\w-]{16}") && nonces.add(nonce), nonce);
    assertEquals(
        message(vector.getAsJsonObject("message")),
        got.toBuilder()
            .putAttributes("ferry_record", marker.replace(nonce, "A".repeat(16)))
            .build());
  }

  private static PubsubMessage write(JsonObject vector) {
    ByteString key = bytes(vector, "key");
    ByteString value = bytes(vector, "value");
    return has(vector, "partition")
        ? route(vector).messageIn(vector.get("partition").getAsInt(), key, value, headers(vector))
        : route(vector).message(key, value, headers(vector));
  }

  @TestFactory
  Stream<DynamicTest> filters() throws IOException {
    return cases("filter.json", VectorsTest::checkFilter);
  }

  private static void checkFilter(JsonObject vector) throws InterruptedException {
    Store store = new MemoryStore(100);
    Filter filter = new Filter(text(vector, "consumed"), store, millis -> {});
    for (JsonElement step : some(vector.get("steps"))) {
      String[] words = step.getAsString().split(" ", -1);
      FerryRecord record = FilterTest.record(words[0], words[1], words[2].replace("-", ""));
      String want = words[3];
      if (want.equals("elsewhere")) {
        store.mark(record.id());
      } else {
        int failing = Map.of("retried", 3, "failed", 100).getOrDefault(want, 0);
        assertEquals(want, FilterTest.outcome(filter, record, failing), step.toString());
      }
    }
  }

  @Test
  void refusesInvalidValuesWithTheCure() throws IOException {
    JsonObject invalid = load("invalid.json").getAsJsonObject();
    for (JsonElement text : some(invalid.get("routes"))) {
      assertRefused(text.getAsString(), Route::parse);
    }
    for (JsonElement text : some(invalid.get("consumed"))) {
      assertRefused(text.getAsString(), Filter::new);
    }
  }

  private static void assertRefused(String text, ThrowingConsumer<String> parse) {
    Exception e = assertThrows(IllegalArgumentException.class, () -> parse.accept(text), text);
    assertTrue(e.toString().contains("topicferry handoff"), e.toString());
  }

  private static JsonElement load(String file) throws IOException {
    return JsonParser.parseString(Files.readString(Path.of("../../testdata", file)));
  }

  private static List<JsonElement> some(JsonElement array) {
    assertFalse(array.getAsJsonArray().isEmpty(), "there are no vectors");
    return array.getAsJsonArray().asList();
  }

  private static Stream<DynamicTest> cases(String file, ThrowingConsumer<JsonObject> check)
      throws IOException {
    Stream<JsonObject> vectors = some(load(file)).stream().map(JsonElement::getAsJsonObject);
    return DynamicTest.stream(
        vectors,
        vector -> text(vector, "name"),
        // Surefire's summary shows a dynamic test's number only.
        vector -> assertAll(text(vector, "name"), () -> check.accept(vector)));
  }

  private static boolean has(JsonObject object, String name) {
    return object.has(name) && !object.get(name).isJsonNull();
  }

  private static String text(JsonObject object, String name) {
    return has(object, name) ? object.get(name).getAsString() : "";
  }

  private static @Nullable ByteString bytes(JsonObject object, String name) {
    return has(object, name)
        ? ByteString.copyFrom(Base64.getDecoder().decode(text(object, name)))
        : null;
  }

  private static Route route(JsonObject vector) {
    return Route.parse(text(vector, "route"));
  }

  private static List<Header> headers(JsonObject object) {
    return object.getAsJsonArray("headers").asList().stream()
        .map(JsonElement::getAsJsonObject)
        .map(header -> new Header(text(header, "name"), bytes(header, "value")))
        .collect(toList());
  }

  private static PubsubMessage message(JsonObject object) {
    PubsubMessage.Builder message =
        PubsubMessage.newBuilder()
            .setData(Objects.requireNonNullElse(bytes(object, "data"), ByteString.EMPTY))
            .setOrderingKey(text(object, "ordering_key"))
            .setMessageId(text(object, "message_id"));
    if (has(object, "attributes")) {
      Map<String, JsonElement> attributes = object.getAsJsonObject("attributes").asMap();
      attributes.forEach((name, value) -> message.putAttributes(name, value.getAsString()));
    }
    if (has(object, "publish_time")) {
      message.setPublishTime(Timestamps.fromMillis(object.get("publish_time").getAsLong()));
    }
    return message.build();
  }
}
