package io.github.topicferry;

/** Remembers the latest IDs, for one process and until that ends. It is thread-safe. */
public final class MemoryStore implements Store {
  /** How many IDs a store remembers unless told otherwise. */
  public static final int DEFAULT_CAPACITY = 200_000;

  private final Recent<Boolean> ids;

  /** Makes a store of {@link #DEFAULT_CAPACITY}. */
  public MemoryStore() {
    this(DEFAULT_CAPACITY);
  }

  /**
   * Makes a store that remembers the last {@code capacity} IDs that were marked.
   *
   * @throws IllegalArgumentException if the capacity is less than 1
   */
  public MemoryStore(int capacity) {
    if (capacity < 1) {
      throw new IllegalArgumentException(
          "a store of capacity " + capacity + " would remember nothing; give 1 or more");
    }
    ids = new Recent<>(capacity);
  }

  @Override
  public synchronized boolean seen(String id) {
    return ids.get(id) != null;
  }

  @Override
  public synchronized void mark(String id) {
    ids.put(id, true);
  }
}
