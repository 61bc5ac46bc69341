package io.github.topicferry.examples;

import com.google.api.gax.batching.FlowControlSettings;
import com.google.cloud.pubsub.v1.MessageReceiver;
import com.google.cloud.pubsub.v1.Subscriber;
import io.github.topicferry.Filter;
import io.github.topicferry.Route;

/**
 * Prints each record of a subscription once, as KEY, a tab and VALUE. A tombstone is its key alone.
 *
 * <p>It takes FERRY_ROUTE, FERRY_SUBSCRIPTION and FERRY_CONSUMED from {@code topicferry handoff
 * --group}.
 */
public final class Consumer {
  private Consumer() {}

  /** Runs until SIGTERM. */
  public static void main(String[] args) {
    Plumbing.run(Consumer::consume);
  }

  private static void consume() {
    Route route = Route.parse(Plumbing.env("FERRY_ROUTE"));
    Filter filter = new Filter(Plumbing.env("FERRY_CONSUMED"));
    MessageReceiver receiver =
        (message, reply) -> {
          try {
            filter.once(route.record(message), r -> Plumbing.print(r.key(), r.value()));
            reply.ack();
          } catch (Exception e) {
            System.err.println("message " + message.getMessageId() + " will come again: " + e);
            reply.nack();
          }
        };

    FlowControlSettings limits =
        FlowControlSettings.newBuilder()
            .setMaxOutstandingElementCount(1000L)
            .setMaxOutstandingRequestBytes(64L << 20)
            .build();
    Subscriber.Builder builder =
        Subscriber.newBuilder(Plumbing.env("FERRY_SUBSCRIPTION"), receiver)
            .setFlowControlSettings(limits);
    Subscriber subscriber = Plumbing.connect(builder, route);
    subscriber.startAsync();
    Plumbing.onStop(subscriber::stopAsync); // It finishes what it holds, and sends the acks.
    subscriber.awaitTerminated();
  }
}
