package io.github.topicferry;

import java.util.LinkedHashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** A map that keeps the entries that were put last. It is not thread-safe. */
final class Recent<V> {
  private final Map<String, V> entries = new LinkedHashMap<>();
  private final int capacity;

  Recent(int capacity) {
    this.capacity = capacity;
  }

  @Nullable V get(String key) {
    return entries.get(key);
  }

  void put(String key, V value) {
    entries.remove(key); // Or it would keep its old place.
    entries.put(key, value);
    if (entries.size() > capacity) {
      entries.remove(entries.keySet().iterator().next());
    }
  }

  void remove(String key) {
    entries.remove(key);
  }
}
