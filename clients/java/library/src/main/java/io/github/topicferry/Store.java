package io.github.topicferry;

/**
 * Remembers which records were handled. It must be thread-safe.
 *
 * <p>A store that cannot answer must throw, never guess. {@link Filter#once} tries again, and
 * passes the last failure on.
 */
public interface Store {
  /** Tells whether the ID was marked. */
  boolean seen(String id);

  /** Notes that the record with the ID was handled. */
  void mark(String id);
}
