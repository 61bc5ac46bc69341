package io.github.topicferry;

import static java.util.stream.Collectors.toList;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(60)
class FilterTest {
  private static final FerryRecord FIRST = record("x", "1", "a");
  private static final FerryRecord SECOND = record("y", "2", "a");

  static FerryRecord record(String id, String messageId, String orderingKey) {
    return FerryRecord.newBuilder(id).setDelivery(messageId, orderingKey).build();
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "p.74Kwg8P1."})
  void refusesRecordWithoutId(String id) {
    assertThrows(
        IllegalArgumentException.class, () -> new Filter("none").once(record(id, "", ""), r -> {}));
  }

  /** Gives the filter a record, and names the outcome as the vectors do. */
  static String outcome(Filter filter, FerryRecord record, boolean fail)
      throws InterruptedException {
    AtomicBoolean called = new AtomicBoolean();
    IOException failure = new IOException("the handler has failed");
    try {
      boolean handled =
          filter.once(
              record,
              given -> {
                assertSame(record, given);
                called.set(true);
                if (fail) {
                  throw failure;
                }
              });
      assertEquals(called.get(), handled);
      return handled ? "handled" : "dropped";
    } catch (IOException e) {
      assertSame(failure, e);
      return "failed";
    } catch (OutOfTurnException e) {
      assertFalse(called.get());
      return "refused";
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void copyWaitsForTheOneThatIsBeingHandled(boolean firstFails) throws Exception {
    Filter filter = new Filter("none");
    FutureTask<String> copy = new FutureTask<>(() -> outcome(filter, FIRST, false));
    Filter.Handler<Exception> handler =
        record -> {
          startAndAwaitBlocked(copy);
          assertEquals("handled", outcome(filter, record("other", "3", "b"), false));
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
    FutureTask<String> copy = new FutureTask<>(() -> outcome(filter, FIRST, false));
    filter.once(
        FIRST,
        record -> {
          startAndAwaitBlocked(copy).interrupt();
          Throwable cause = assertThrows(ExecutionException.class, copy::get).getCause();
          assertTrue(cause instanceof InterruptedException);
        });
    assertEquals("dropped", outcome(filter, FIRST, false));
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

  /** Throws an Error, the worst kind of failure, at the step that is named. */
  private static final class BrokenStore implements Store {
    final Error failure = new Error("down");
    String broken = "";

    void step(String name) {
      if (broken.equals(name)) {
        throw failure;
      }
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

  @ParameterizedTest
  @ValueSource(strings = {"seen", "handle", "mark"})
  void anyFailureMakesLaterRecordsWait(String step) throws Exception {
    BrokenStore store = new BrokenStore();
    Filter filter = new Filter("none", store);
    store.broken = step;
    assertSame(
        store.failure,
        assertThrows(Error.class, () -> filter.once(FIRST, record -> store.step("handle"))));
    store.broken = "";
    assertEquals("refused", outcome(filter, SECOND, false));
    assertEquals("handled", outcome(filter, FIRST, false));
  }

  @Test
  void brokenStoreDoesNotLetLaterRecordsGoFirst() throws Exception {
    BrokenStore store = new BrokenStore();
    Filter filter = new Filter("none", store);
    assertEquals("failed", outcome(filter, FIRST, true));
    store.broken = "seen";
    assertEquals("refused", outcome(filter, SECOND, false));
    store.broken = "";
    assertEquals("handled", outcome(filter, FIRST, false));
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
