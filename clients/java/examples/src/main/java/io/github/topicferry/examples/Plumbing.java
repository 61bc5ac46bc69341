package io.github.topicferry.examples;

import com.google.api.gax.core.NoCredentialsProvider;
import com.google.api.gax.grpc.GrpcTransportChannel;
import com.google.api.gax.rpc.FixedTransportChannelProvider;
import com.google.api.gax.rpc.TransportChannelProvider;
import com.google.cloud.pubsub.v1.Publisher;
import com.google.cloud.pubsub.v1.Subscriber;
import com.google.common.base.Throwables;
import com.google.common.primitives.Bytes;
import com.google.common.util.concurrent.Uninterruptibles;
import com.google.protobuf.ByteString;
import io.github.topicferry.Route;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import java.io.ByteArrayOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.jspecify.annotations.Nullable;

/** What the examples share: starting and stopping, connecting, and the format of a line. */
final class Plumbing {
  private static final String EMULATOR = System.getenv().getOrDefault("PUBSUB_EMULATOR_HOST", "");

  /** Unlike System.out, it has no buffer and reports errors. */
  private static final OutputStream STDOUT = new FileOutputStream(FileDescriptor.out);

  private static volatile Runnable stop = () -> {};
  private static volatile boolean outputFailed;

  private Plumbing() {}

  interface Example {
    void run() throws Exception;
  }

  /** Runs an example, and ends the process. A failure gives one line, and the status 1. */
  static void run(Example example) {
    int status = 1;
    try {
      example.run();
      status = outputFailed ? 1 : 0;
    } catch (Throwable e) {
      System.err.println(Throwables.getRootCause(e));
    }
    Runtime.getRuntime().halt(status); // After SIGTERM, exit would block and the status be 143.
  }

  /** Has SIGTERM, SIGINT or a closed stdout call the action, and wait for the example to end. */
  static void onStop(Runnable action) {
    stop = action;
    Thread example = Thread.currentThread();
    Runnable hook =
        () -> {
          action.run();
          Uninterruptibles.joinUninterruptibly(example);
        };
    Runtime.getRuntime().addShutdownHook(new Thread(hook));
  }

  /** Returns a variable's value, or ends the process. */
  static String env(String name) {
    String value = System.getenv().getOrDefault(name, "");
    if (value.isEmpty()) {
      String source = name.startsWith("FERRY_") ? "; topicferry handoff prints its value" : "";
      System.err.println("set the variable " + name + source);
      System.exit(1);
    }
    return value;
  }

  /** Builds a publisher at the route's endpoint, or at the emulator. */
  static Publisher connect(Publisher.Builder builder, Route route) throws IOException {
    if (EMULATOR.isEmpty()) {
      route.endpoint().ifPresent(builder::setEndpoint);
    } else {
      builder.setChannelProvider(emulator()).setCredentialsProvider(NoCredentialsProvider.create());
    }
    return builder.build();
  }

  /** Builds a subscriber at the route's endpoint, or at the emulator. */
  static Subscriber connect(Subscriber.Builder builder, Route route) {
    if (EMULATOR.isEmpty()) {
      route.endpoint().ifPresent(builder::setEndpoint);
    } else {
      builder.setChannelProvider(emulator()).setCredentialsProvider(NoCredentialsProvider.create());
    }
    return builder.build();
  }

  /** Opens the channel that Google's client does not, since it ignores PUBSUB_EMULATOR_HOST. */
  private static TransportChannelProvider emulator() {
    ManagedChannel channel =
        ManagedChannelBuilder.forTarget(EMULATOR)
            .usePlaintext()
            .maxInboundMessageSize(20 << 20) // A message may have 10 MB, and gRPC's default is 4.
            .build();
    return FixedTransportChannelProvider.create(GrpcTransportChannel.create(channel));
  }

  /** KEY, a tab and VALUE. A key alone is a tombstone. */
  static final class Line {
    final ByteString key;
    final @Nullable ByteString value;

    Line(byte[] bytes) {
      int tab = Bytes.indexOf(bytes, (byte) '\t');
      key = ByteString.copyFrom(bytes, 0, tab < 0 ? bytes.length : tab);
      value = tab < 0 ? null : ByteString.copyFrom(bytes, tab + 1, bytes.length - tab - 1);
    }

    byte[] keyArray() {
      return key.toByteArray();
    }

    byte @Nullable [] valueArray() {
      return value == null ? null : value.toByteArray();
    }
  }

  /** Waits for the next line of stdin, and returns null at its end. */
  static @Nullable Line readLine() throws IOException {
    ByteArrayOutputStream line = new ByteArrayOutputStream();
    int next;
    while ((next = System.in.read()) >= 0 && next != '\n') {
      line.write(next);
    }
    return next < 0 && line.size() == 0 ? null : new Line(line.toByteArray());
  }

  static void print(@Nullable ByteString key, @Nullable ByteString value) throws IOException {
    print(key == null ? null : key.toByteArray(), value == null ? null : value.toByteArray());
  }

  /** Prints a record as a line, in one write. */
  static synchronized void print(byte @Nullable [] key, byte @Nullable [] value)
      throws IOException {
    ByteArrayOutputStream line = new ByteArrayOutputStream();
    if (key != null) {
      line.write(key);
    }
    if (value != null) {
      line.write('\t');
      line.write(value);
    }
    line.write('\n');
    try {
      line.writeTo(STDOUT);
    } catch (IOException e) {
      outputFailed = true;
      stop.run();
      throw e;
    }
  }

  /** The records that wait for the server's answer. Its methods throw if one has failed. */
  static final class Unconfirmed {
    private static final int LIMIT = 1000;

    private final Queue<Future<?>> answers = new ArrayDeque<>();

    /** Blocks while too many wait. */
    void add(Future<?> answer) throws ExecutionException, InterruptedException {
      answers.add(answer);
      while (answers.size() > LIMIT || (!answers.isEmpty() && answers.element().isDone())) {
        answers.remove().get();
      }
    }

    void awaitAll() throws ExecutionException, InterruptedException {
      while (!answers.isEmpty()) {
        answers.remove().get();
      }
    }
  }
}
