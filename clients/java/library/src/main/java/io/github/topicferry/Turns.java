package io.github.topicferry;

/** Keeps an ordering key's records in order after one of them has failed. */
final class Turns {
  /** Bounds the failed and the refused messages. Flow control keeps them far fewer. */
  private static final int MAX_WAITING = 100_000;

  /** One attempt at a message that did not succeed. Two attempts at it are not equal. */
  private static final class Failure {
    final String messageId;

    Failure(String messageId) {
      this.messageId = messageId;
    }
  }

  private final Recent<Failure> byOrderingKey = new Recent<>(MAX_WAITING);

  /** The failure that each refused message has waited for, by message ID. */
  private final Recent<Failure> refused = new Recent<>(MAX_WAITING);

  /**
   * Refuses what the client had already received behind a failed message. Handled now, such a
   * record would be dropped when it comes again after the failed one, and its key would end on the
   * older value.
   *
   * <p>A refused message that comes again first shows that the failed one is gone: dead-lettered,
   * or handled elsewhere.
   */
  synchronized boolean take(FerryRecord record) {
    Failure last = byOrderingKey.get(record.orderingKey);
    if (last != null
        && !last.messageId.equals(record.messageId)
        && !last.equals(refused.get(record.messageId))) {
      refused.put(record.messageId, last);
      return false;
    }
    byOrderingKey.remove(record.orderingKey);
    return true;
  }

  synchronized void fail(FerryRecord record) {
    if (!record.orderingKey.isEmpty()) {
      byOrderingKey.put(record.orderingKey, new Failure(record.messageId));
    }
  }

  /** Makes later records wait for this one, unless it must itself wait for an earlier failure. */
  synchronized void failBeforeTurn(FerryRecord record) {
    if (take(record)) {
      fail(record);
    }
  }

  /** Ends the wait for a failed message that another process has handled since. */
  synchronized void pass(FerryRecord record) {
    Failure last = byOrderingKey.get(record.orderingKey);
    if (last != null && last.messageId.equals(record.messageId)) {
      byOrderingKey.remove(record.orderingKey);
    }
  }
}
