package io.github.topicferry;

/** Tries a step again in place. A nack would cost every record behind it a delivery attempt. */
final class Retry {
  private static final long[] WAITS_MILLIS = {10, 50, 250};

  interface Step<E extends Exception> {
    void run() throws E;
  }

  interface Question<E extends Exception> {
    boolean ask() throws E;
  }

  interface Sleeper {
    void sleep(long millis) throws InterruptedException;
  }

  private final Sleeper sleeper;

  Retry(Sleeper sleeper) {
    this.sleeper = sleeper;
  }

  <E extends Exception> void run(Step<E> step) throws E {
    ask(
        () -> {
          step.run();
          return true;
        });
  }

  /** Returns or throws what the last try does. An interrupt ends the tries. */
  <E extends Exception> boolean ask(Question<E> question) throws E {
    for (long wait : WAITS_MILLIS) {
      try {
        return question.ask();
      } catch (Exception e) {
        if (e instanceof InterruptedException || !slept(wait)) {
          throw e;
        }
      }
    }
    return question.ask();
  }

  private boolean slept(long millis) {
    try {
      sleeper.sleep(millis);
      return true;
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      return false;
    }
  }
}
