/**
 * Lets an application on Google's Pub/Sub client read and write the records of a topic that
 * topicferry moves from Kafka.
 *
 * <p>A {@link Route} turns any message into a {@link FerryRecord}, and a key, value and headers
 * into a message. A {@link Filter} drops repeats. Both are made from the values that {@code
 * topicferry handoff} prints.
 */
@NullMarked
package io.github.topicferry;

import org.jspecify.annotations.NullMarked;
