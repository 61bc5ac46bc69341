package io.github.topicferry;

import com.google.common.base.CharMatcher;
import com.google.common.base.Splitter;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** One kind of text that {@code topicferry handoff} prints, and its errors. */
final class Values {
  private static final Splitter WORDS = Splitter.on(CharMatcher.whitespace()).omitEmptyStrings();

  private final String subject;
  private final String cure;

  Values(String subject, String cure) {
    this.subject = subject;
    this.cure = cure;
  }

  /** Returns the words after the version. */
  List<String> split(@Nullable String text) {
    if (text == null) {
      throw invalid("is missing");
    }
    List<String> words = WORDS.splitToList(text);
    if (words.isEmpty() || !words.get(0).equals(Wire.VERSION)) {
      throw invalid("does not start with " + Wire.VERSION);
    }
    return words.subList(1, words.size());
  }

  IllegalArgumentException unknown(String word) {
    return invalid("has \"" + word + "\", which this library does not know");
  }

  IllegalArgumentException invalid(String problem) {
    return new IllegalArgumentException(subject + " " + problem + "; " + cure);
  }
}
