package io.github.topicferry;

/** Reports a key and headers that exceed the 70 kB or so that a message's attributes hold. */
public final class TooManyHeadersException extends IllegalArgumentException {
  private static final long serialVersionUID = 1;

  TooManyHeadersException() {
    super(
        "the key and headers do not fit in a message's attributes;"
            + " move the largest into the value");
  }
}
