package io.github.topicferry.examples;

import com.google.cloud.pubsub.v1.Publisher;
import com.google.pubsub.v1.PubsubMessage;
import io.github.topicferry.Header;
import io.github.topicferry.Route;
import java.util.List;

/**
 * Publishes each line of its input as a record: KEY, a tab and VALUE. A key alone is a tombstone.
 *
 * <p>It takes FERRY_ROUTE from {@code topicferry handoff --topic}.
 */
public final class Producer {
  private Producer() {}

  /** Exits 0 once Pub/Sub holds every record. */
  public static void main(String[] args) {
    Plumbing.run(Producer::produce);
  }

  private static void produce() throws Exception {
    Route route = Route.parse(Plumbing.env("FERRY_ROUTE"));
    Publisher.Builder builder = Publisher.newBuilder(route.topic()).setEnableMessageOrdering(true);
    Publisher publisher = Plumbing.connect(builder, route);
    List<Header> headers = List.of(Header.of("source", "shop"), Header.of("format", "text"));

    Plumbing.Unconfirmed unconfirmed = new Plumbing.Unconfirmed();
    for (Plumbing.Line line; (line = Plumbing.readLine()) != null; ) {
      PubsubMessage message = route.message(line.key, line.value, headers);
      unconfirmed.add(publisher.publish(message));
    }
    unconfirmed.awaitAll();
    publisher.shutdown();
  }
}
