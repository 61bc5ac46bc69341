package io.github.topicferry;

/**
 * Reports a record that must wait for an earlier one of its ordering key, which has failed. Nack
 * it, and Pub/Sub delivers both again.
 */
public final class OutOfTurnException extends Exception {
  private static final long serialVersionUID = 1;

  OutOfTurnException() {
    super("an earlier record of the ordering key has failed, and must come again first");
  }
}
