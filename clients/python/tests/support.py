"""What the tests share."""

import json
import queue
from pathlib import Path
from unittest import mock

from google.cloud.pubsub_v1.subscriber.message import Message as StreamedMessage
from google.pubsub_v1.types import PubsubMessage

from topicferry import OutOfTurnError

BY_KEY = "1 topic=projects/p/topics/one ordering=key"


def vectors(name):
    loaded = json.loads((Path(__file__).resolve().parents[2] / "testdata" / name).read_bytes())
    assert loaded, f"no vectors in {name}"
    return loaded


def pulled(data=b"", attributes=None, ordering_key="", message_id="42", publish_time=0):
    """Return a message as a pull gives it."""
    message = PubsubMessage(data=data, attributes=attributes, ordering_key=ordering_key, message_id=message_id)
    time = PubsubMessage.pb(message).publish_time
    time.seconds, time.nanos = publish_time // 1000, publish_time % 1000 * 1_000_000
    return message


def streamed(message):
    """Return a message as a subscriber's callback gets it."""
    return StreamedMessage(PubsubMessage.pb(message), "ack", 0, queue.Queue())


class HandlerError(Exception):
    pass


FAILING_CALLS = {"retried": 3, "failed": 100}


def skip_waits(test):
    """Until the test ends, let a mock take the filter's waits, and return it."""
    patch = mock.patch("topicferry._filter.sleep")
    test.addCleanup(patch.stop)
    return patch.start()


def outcome(repeats, record, failing=0):
    """Give a filter a record whose first calls fail, and name what happens as filter.json does."""
    calls = []

    def handle(given):
        calls.append(given)
        if len(calls) <= failing:
            raise HandlerError

    try:
        result = repeats.once(record, handle)
    except (HandlerError, OutOfTurnError) as error:
        result = type(error)
    return {
        (1, True): "handled",
        (4, True): "retried",
        (4, HandlerError): "failed",
        (0, False): "dropped",
        (0, OutOfTurnError): "refused",
    }[len(calls), result]
