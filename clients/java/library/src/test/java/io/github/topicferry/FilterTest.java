package io.github.topicferry;

import static java.util.stream.Collectors.toList;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntConsumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(60)
class FilterTest {
  private static final FerryRecord FIRST = record("x", "1", "a");
  private static final FerryRecord SECOND = record("y", "2", "a");
  private static final List<String> STEPS = List.of("seen", "handle", "mark");

  private final List<Long> waits = new ArrayList<>();

  static FerryRecord record(String id, String messageId, String orderingKey) {
    return FerryRecord.newBuilder(id).setDelivery(messageId, orderingKey).build();
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "p.74Kwg8P1."})
  void refusesRecordWithoutId(String id) {
    assertThrows(
        IllegalArgumentException.class, () -> new Filter("none").once(record(id, "", ""), r -> {}));
  }

  /** Gives the filter a record whose first calls fail, and names the outcome as the vectors do. */
  static String outcome(Filter filter, FerryRecord record, int failing)
      throws InterruptedException {
    AtomicInteger calls = new AtomicInteger();
    IOException failure = new IOException("the handler has failed");
    try {
      boolean handled =
          filter.once(
              record,
              given -> {
                assertSame(record, given);
                if (calls.incrementAndGet() <= failing) {
                  throw failure;
                }
              });
      assertEquals(handled ? failing + 1 : 0, calls.get());
      return !handled ? "dropped" : failing > 0 ? "retried" : "handled";
    } catch (IOException e) {
      assertSame(failure, e);
      assertEquals(4, calls.get());
      return "failed";
    } catch (OutOfTurnException e) {
      assertEquals(0, calls.get());
      return "refused";
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void copyWaitsForTheOneThatIsBeingHandled(boolean firstFails) throws Exception {
    Filter filter = new Filter("none", new MemoryStore(), waits::add);
    FutureTask<String> copy = new FutureTask<>(() -> outcome(filter, FIRST, 0));
    Filter.Handler<Exception> handler =
        record -> {
          if (waits.isEmpty()) {
            startAndAwaitBlocked(copy);
            assertEquals("handled", outcome(filter, record("other", "3", "b"), 0));
          }
          assertFalse(copy.isDone());
          if (firstFails) {
            throw new IOException();
          }
        };
    if (firstFails) {
      assertThrows(IOException.class, () -> filter.once(FIRST, handler));
    } else {
      assertTrue(filter.once(FIRST, handler));
    }
    assertEquals(firstFails ? "handled" : "dropped", copy.get());
  }

  @Test
  void interruptEndsTheWaitForTheCopy() throws Exception {
    Filter filter = new Filter("none");
    FutureTask<String> copy = new FutureTask<>(() -> outcome(filter, FIRST, 0));
    filter.once(
        FIRST,
        record -> {
          startAndAwaitBlocked(copy).interrupt();
          Throwable cause = assertThrows(ExecutionException.class, copy::get).getCause();
          assertTrue(cause instanceof InterruptedException);
          assertEquals("refused", outcome(filter, SECOND, 0));
        });
    assertEquals("dropped", outcome(filter, FIRST, 0));
    assertEquals("handled", outcome(filter, SECOND, 0));
  }

  private static Thread startAndAwaitBlocked(FutureTask<String> task) throws InterruptedException {
    Thread thread = new Thread(task);
    thread.start();
    while (thread.getState() != Thread.State.WAITING) {
      assertFalse(task.isDone(), "the copy did not wait");
      Thread.sleep(1);
    }
    return thread;
  }

  /** A store and a handler. It notes each call, and tells the broken step which try this is. */
  private static final class Parts implements Store {
    final List<String> calls = new ArrayList<>();
    final IntConsumer failure;
    String broken;

    Parts(String broken, IntConsumer failure) {
      this.broken = broken;
      this.failure = failure;
    }

    void step(String name) {
      calls.add(name);
      if (broken.equals(name)) {
        failure.accept(Collections.frequency(calls, name));
      }
    }

    void handle(FerryRecord record) {
      step("handle");
    }

    @Override
    public boolean seen(String id) {
      step("seen");
      return false;
    }

    @Override
    public void mark(String id) {
      step("mark");
    }
  }

  private static void down(int attempt) {
    throw new IllegalStateException("try " + attempt);
  }

  @ParameterizedTest
  @ValueSource(strings = {"seen", "handle", "mark"})
  void eachStepIsRetriedByItself(String step) throws Exception {
    Parts parts =
        new Parts(
            step,
            attempt -> {
              if (attempt < 4) {
                down(attempt);
              }
            });
    assertTrue(new Filter("none", parts, waits::add).once(FIRST, parts::handle));
    List<String> want = new ArrayList<>(STEPS);
    want.addAll(STEPS.indexOf(step), Collections.nCopies(3, step));
    assertEquals(want, parts.calls);
    assertEquals(List.of(10L, 50L, 250L), waits);
  }

  @ParameterizedTest
  @ValueSource(strings = {"seen", "handle", "mark"})
  void lastFailureComesThrough(String step) throws Exception {
    Parts parts = new Parts(step, FilterTest::down);
    Filter filter = new Filter("none", parts, waits::add);
    assertEquals("try 4", failureOf(filter, FIRST, parts, IllegalStateException.class));
    assertSecondWaits(filter);
  }

  @ParameterizedTest
  @ValueSource(strings = {"seen", "handle", "mark"})
  void errorIsNotRetried(String step) throws Exception {
    Parts parts =
        new Parts(
            step,
            attempt -> {
              throw new Error("try " + attempt);
            });
    Filter filter = new Filter("none", parts);
    assertEquals("try 1", failureOf(filter, FIRST, parts, Error.class));
    assertSecondWaits(filter);
  }

  @ParameterizedTest
  @ValueSource(strings = {"seen", "handle", "mark"})
  void interruptEndsTheTriesAndStaysSet(String step) throws Exception {
    Parts parts = new Parts(step, FilterTest::down);
    Filter filter = new Filter("none", parts);
    Thread.currentThread().interrupt();
    assertEquals("try 1", failureOf(filter, FIRST, parts, IllegalStateException.class));
    assertTrue(Thread.interrupted());
    assertSecondWaits(filter);
  }

  @Test
  void interruptedExceptionIsNotRetried() throws Exception {
    Filter filter = new Filter("none", new MemoryStore(), waits::add);
    InterruptedException failure = new InterruptedException();
    Filter.Handler<InterruptedException> handler =
        record -> {
          throw failure;
        };
    assertSame(failure, assertThrows(Exception.class, () -> filter.once(FIRST, handler)));
    assertEquals(List.of(), waits);
    assertSecondWaits(filter);
  }

  @Test
  void brokenStoreBehindFailedRecordDoesNotMoveTheWait() throws Exception {
    Parts parts = new Parts("", FilterTest::down);
    Filter filter = new Filter("none", parts, waits::add);
    assertEquals("failed", outcome(filter, FIRST, 4));
    parts.broken = "seen";
    failureOf(filter, record("z", "3", "a"), parts, IllegalStateException.class);
    assertSecondWaits(filter);
  }

  /** Returns the message of what the filter throws, and mends the broken step. */
  private static String failureOf(
      Filter filter, FerryRecord record, Parts parts, Class<? extends Throwable> kind) {
    Throwable thrown = assertThrows(kind, () -> filter.once(record, parts::handle));
    assertEquals(parts.broken, parts.calls.get(parts.calls.size() - 1));
    parts.broken = "";
    return String.valueOf(thrown.getMessage());
  }

  private static void assertSecondWaits(Filter filter) throws InterruptedException {
    assertEquals("refused", outcome(filter, SECOND, 0));
    assertEquals("handled", outcome(filter, FIRST, 0));
    assertEquals("handled", outcome(filter, SECOND, 0));
  }

  @Test
  void memoryStoreKeepsOnlyTheLatestMarks() {
    Store store = new MemoryStore(2);
    Stream.of("a", "b", "a", "c").forEach(store::mark);
    assertEquals(
        List.of("a", "c"), Stream.of("a", "b", "c").filter(store::seen).collect(toList()));
    assertThrows(IllegalArgumentException.class, () -> new MemoryStore(0));
  }

  @Test
  void unsetVariableIsNotTakenForNone() {
    assertThrows(IllegalArgumentException.class, () -> new Filter(null));
  }
}
