package io.github.topicferry;

import static java.util.Objects.requireNonNull;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import org.jspecify.annotations.Nullable;

/**
 * Lets each record be handled once. It is thread-safe. Give each subscription its own.
 *
 * <pre>{@code
 * try {
 *   filter.once(route.record(message), this::handle);
 *   reply.ack();
 * } catch (Exception e) {
 *   reply.nack();
 * }
 * }</pre>
 */
public final class Filter {
  /**
   * The application's work on a record.
   *
   * @param <E> what it throws when it fails
   */
  @FunctionalInterface
  public interface Handler<E extends Exception> {
    /** Does all the work before it returns, since the record then counts as handled. */
    void handle(FerryRecord record) throws E;
  }

  private final Consumed consumed;
  private final Store store;
  private final Retry retry;
  private final Turns turns = new Turns();

  /** The IDs that are being handled, each with a latch that opens afterwards. */
  private final Map<String, CountDownLatch> busy = new ConcurrentHashMap<>();

  /** Makes a filter as {@link #Filter(String, Store)} does, with a new {@link MemoryStore}. */
  public Filter(@Nullable String consumed) {
    this(consumed, new MemoryStore());
  }

  /**
   * Makes a filter that keeps its marks in a store.
   *
   * @param consumed the value {@code FERRY_CONSUMED} that {@code topicferry handoff} prints after
   *     the group's cutover, or {@code none} for a subscription that has had no cutover
   * @throws IllegalArgumentException if that text is null or cannot be read
   */
  public Filter(@Nullable String consumed, Store store) {
    this(consumed, store, Thread::sleep);
  }

  Filter(@Nullable String consumed, Store store, Retry.Sleeper sleeper) {
    this.retry = new Retry(sleeper);
    this.consumed = new Consumed(consumed);
    this.store = requireNonNull(store, "the store is null; leave it out to get a MemoryStore");
  }

  /**
   * Calls the handler, unless the record was handled before or consumed in Kafka, and marks the
   * record once the handler has returned. Ack the message if this returns, and nack it if this
   * throws.
   *
   * <p>It waits while another thread handles a copy of the record, since that may yet fail.
   *
   * <p>If the handler or a method of the store throws, that step is tried again, up to 4 times in
   * all with 310 ms of waits. So the handler must undo or tolerate its partial work. An {@link
   * Error}, an {@link InterruptedException} or an interrupt ends the tries. What was thrown last
   * comes through unchanged.
   *
   * @return whether the handler was called
   * @throws OutOfTurnException if an earlier record of the ordering key must come again first
   * @throws IllegalArgumentException if the record has no ID
   * @throws InterruptedException if the thread is interrupted while it waits for a copy
   */
  public <E extends Exception> boolean once(FerryRecord record, Handler<E> handler)
      throws E, OutOfTurnException, InterruptedException {
    if (record.id().isEmpty() || record.id().endsWith(".")) {
      // All such records would count as copies of the first.
      throw new IllegalArgumentException(
          "the record has no ID; give it one, or read it from a message that has its ID");
    }
    if (consumed.has(record.id())) {
      return false;
    }
    CountDownLatch done = new CountDownLatch(1);
    for (CountDownLatch copy; (copy = busy.putIfAbsent(record.id(), done)) != null; ) {
      try {
        copy.await();
      } catch (InterruptedException e) {
        turns.failBeforeTurn(record);
        throw e;
      }
    }
    try {
      if (seen(record)) {
        turns.pass(record);
        return false;
      }
      handleInTurn(record, handler);
      return true;
    } finally {
      busy.remove(record.id());
      done.countDown();
    }
  }

  private boolean seen(FerryRecord record) {
    try {
      return retry.ask(() -> store.seen(record.id()));
    } catch (Throwable e) {
      turns.failBeforeTurn(record);
      throw e;
    }
  }

  private <E extends Exception> void handleInTurn(FerryRecord record, Handler<E> handler)
      throws E, OutOfTurnException {
    if (!turns.take(record)) {
      throw new OutOfTurnException();
    }
    try {
      retry.run(() -> handler.handle(record));
      retry.run(() -> store.mark(record.id()));
    } catch (Throwable e) {
      turns.fail(record);
      throw e;
    }
  }
}
