package io.github.topicferry;

import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** What a group had consumed in Kafka before its cutover. */
final class Consumed {
  private static final Pattern OFFSET = Pattern.compile("(k\\.[\\w-]{8}\\.\\d+)=(\\d{1,18})");
  private static final Pattern ID = Pattern.compile("[kp]\\.[\\w-]{8}\\.[^=]+");
  private static final Pattern KAFKA_ID = Pattern.compile("(k\\.[\\w-]{8}\\.\\d+)\\.(\\d{1,18})");

  /** The first offset that was not consumed, by what precedes the offset in an ID. */
  private final Map<String, Long> below = new HashMap<>();

  private final Set<String> ids = new HashSet<>();

  Consumed(@Nullable String text) {
    if (text != null && text.strip().equals("none")) {
      return;
    }
    Values values =
        new Values(
            "the text of what was consumed",
            "copy it whole from topicferry handoff after the cutover, or give none");
    for (String word : values.split(text)) {
      Matcher offset = OFFSET.matcher(word);
      if (offset.matches()) {
        below.put(offset.group(1), Long.valueOf(offset.group(2)));
      } else if (ID.matcher(word).matches()) {
        ids.add(word);
      } else {
        throw values.unknown(word);
      }
    }
  }

  boolean has(String id) {
    Matcher parts = KAFKA_ID.matcher(id);
    return ids.contains(id)
        || (parts.matches()
            && Long.parseLong(parts.group(2)) < below.getOrDefault(parts.group(1), 0L));
  }
}
